"""Connections to an HTTP/2 application: sharing (§5.1.2), GOAWAY (§6.8) and repeats (§8.7)."""

import contextlib

import pytest

from support import http2_frames as frames
from support.application import Endpoint
from support.bulk import KIB, pattern
from support.http2_application import echo
from support.http2_frames import Error, Setting


def allowing(count):
    return {"settings": {Setting.MAX_CONCURRENT_STREAMS: count}}


class TestSharing:
    """§5.1.2"""

    def test_clients_of_either_version_share_one_connection(self, h2_proxy, h2_app, connect):
        h2_app.handler = echo
        streams = [connect(h2_proxy).request() for _ in range(10)]
        assert {stream.wait_for_end().status for stream in streams} == {200}
        assert {h2_proxy.fetch().status for _ in range(10)} == {200}
        assert len(h2_app.connections) == 1
        assert h2_proxy.metric("outrider_connections", protocol="h2", side="upstream") == 1

    @pytest.mark.parametrize("limit, count, connections", [(100, 150, 2), (1, 5, 5)])
    def test_streams_past_the_applications_limit_get_another_connection(
        self, start_outrider, start_h2_application, connect, limit, count, connections
    ):
        app = start_h2_application(**allowing(limit))
        client = connect(start_outrider(upstream=app))
        for _ in range(2):
            with client.lock:
                streams = [client.request() for _ in range(count)]
            incoming = [app.next_request() for _ in streams]
            assert len(app.connections) == connections
            for connection in app.connections:
                assert sum(request.connection is connection for request in incoming) <= limit
            for request in incoming:
                request.respond()
            assert {stream.wait_for_end().status for stream in streams} == {200}

    def test_limit_that_falls_applies_to_new_streams_only(self, h2_client, h2_app):
        first = h2_client.request()
        incoming = h2_app.next_request()
        incoming.connection.change_settings({Setting.MAX_CONCURRENT_STREAMS: 0})
        incoming.connection.ping()
        h2_client.request()
        assert h2_app.next_request().connection is not incoming.connection
        incoming.respond()
        assert first.wait_for_end().status == 200

    def test_application_that_allows_no_stream_is_not_dialled_without_end(
        self, start_outrider, start_h2_application, connect
    ):
        app = start_h2_application(**allowing(0))
        connect(start_outrider(upstream=app)).request()
        assert app.is_silent(0.3)
        assert len(app.accepted) < 10

    def test_request_cancelled_while_it_waits_for_a_connection_is_never_sent(
        self, start_outrider, start_h2_application, connect
    ):
        app = start_h2_application(preface=None)
        client = connect(start_outrider(upstream=app))
        cancelled = client.request(path="/cancelled")
        client.request(path="/kept")
        (connection,) = app.wait(lambda: [c for c in app.accepted if c.frames], "a preface")
        cancelled.reset()
        client.settle()
        connection.change_settings({})
        assert app.next_request().get(":path") == "/kept"


class TestGoaway:
    """§6.8"""

    def test_named_stream_finishes_and_the_later_one_goes_again(self, h2_client, h2_app):
        streams = [h2_client.request("POST", f"/{n}", {"x-n": n}, n.encode()) for n in "1357"]
        *taken, left = (h2_app.next_request() for _ in streams)
        old = left.connection
        old.send(frames.goaway(5))
        again = h2_app.next_request()
        assert (again.fields, again.body) == (left.fields, b"7") and again.connection is not old
        streams.append(h2_client.request("POST", body=b"9"))
        new = h2_app.next_request()
        assert new.connection is again.connection
        for request in (*taken, again, new):
            echo(request)
        assert b"".join(stream.wait_for_end().body for stream in streams) == b"13579"
        old.wait_for_close()

    def test_stream_whose_body_was_let_go_gets_503(self, h2_client, h2_app):
        stream = h2_client.request("POST", body=pattern(200 * KIB))
        h2_app.next_request().connection.send(frames.goaway(0))
        assert stream.wait_for_end().status == 503 and stream.proxy_error
        assert h2_app.is_silent()

    def test_upload_in_progress_goes_again_from_its_start(self, h2_client, h2_app):
        stream = h2_client.request("POST", body=pattern(30 * KIB), end=False)
        h2_app.next_head().wait_for_body(30 * KIB).connection.send(frames.goaway(0))
        again = h2_app.next_head()
        stream.send(pattern(200 * KIB, 30 * KIB))
        stream.send_fields({"x-sum": "1"}, end=True)
        assert (again.wait_for_end().body, again.trailers) == (pattern(230 * KIB), [("x-sum", "1")])

    def test_second_goaway_may_lower_the_last_stream(self, h2_client, h2_app):
        streams = [h2_client.request("POST", body=body) for body in (b"1", b"3")]
        first, _ = (h2_app.next_request() for _ in streams)
        first.connection.send(frames.goaway(frames.MAX_STREAM_ID))
        assert h2_app.is_silent()
        first.connection.send(frames.goaway(1))
        echo(h2_app.next_request())
        echo(first)
        assert [stream.wait_for_end().body for stream in streams] == [b"1", b"3"]

    def test_named_stream_that_is_never_answered_is_not_repeated(self, h2_client, h2_app):
        stream = h2_client.request("POST", "/pay", body=b"once")
        with h2_app.next_request().connection as connection:
            connection.send(frames.goaway(1, Error.INTERNAL_ERROR))
        assert stream.wait_for_end().status == 502
        assert h2_app.is_silent()

    def test_stream_that_was_being_answered_is_not_repeated(self, h2_client, h2_app):
        stream = h2_client.request("POST", "/pay", body=b"once")
        incoming = h2_app.next_request()
        incoming.respond(body=b"part", end=False)
        stream.wait_for_body(4)
        incoming.connection.send(frames.goaway(0))
        assert stream.wait_for_reset() not in (Error.NO_ERROR, Error.REFUSED_STREAM)
        assert h2_app.is_silent()

    def test_application_that_retires_each_connection_fails_no_request(self, h2_client, h2_app):
        def answer_twenty(request):
            if request.id <= 39:
                echo(request)
            if request.id == 39:
                request.connection.send(frames.goaway(39))

        h2_app.handler = answer_twenty
        for _ in range(20):
            streams = [h2_client.request("POST", body=b"%d" % n) for n in range(15)]
            assert [s.wait_for_end().body for s in streams] == [b"%d" % n for n in range(15)]


class TestRepeats:
    """§8.7"""

    def test_refused_stream_goes_again(self, h2_client, h2_app):
        stream = h2_client.request("POST", body=b"body")
        h2_app.next_request().reset(Error.REFUSED_STREAM)
        echo(h2_app.next_request())
        assert stream.wait_for_end().body == b"body"

    def test_refused_stream_goes_to_an_application_that_takes_it(
        self, start_outrider, start_h2_application, connect
    ):
        refusing = start_h2_application(lambda request: request.reset(Error.REFUSED_STREAM))
        willing = start_h2_application(echo)
        client = connect(start_outrider("--upstream", refusing.url, "--upstream", willing.url))
        assert {client.fetch("POST", body=b"body").body.decode() for _ in range(6)} == {"body"}
        assert refusing.requests

    def test_application_that_always_refuses_gives_503_after_a_few_tries(self, h2_client, h2_app):
        h2_app.handler = lambda request: request.reset(Error.REFUSED_STREAM)
        assert h2_client.fetch().status == 503
        assert 2 <= len(h2_app.requests) <= 10

    def test_refusal_after_an_answer_began_is_not_passed_on(self, h2_client, h2_app):
        stream = h2_client.request("POST", body=b"once")
        incoming = h2_app.next_request()
        incoming.respond(body=None, end=False)
        stream.wait_for_head()
        incoming.reset(Error.REFUSED_STREAM)
        assert stream.wait_for_reset() not in (Error.NO_ERROR, Error.REFUSED_STREAM)
        assert h2_app.is_silent()

    @pytest.mark.parametrize("how", ["close", Error.INTERNAL_ERROR, Error.NO_ERROR])
    def test_post_that_may_have_been_processed_gets_502_and_is_seen_once(
        self, h2_client, h2_app, how
    ):
        warm = h2_client.request()
        h2_app.next_request().respond()
        warm.wait_for_end()
        stream = h2_client.request("POST", "/pay", body=b"once")
        incoming = h2_app.next_request()
        if how == "close":
            incoming.connection.close()
        else:
            incoming.reset(how)
        assert stream.wait_for_end().status == 502 and stream.proxy_error
        assert h2_app.is_silent()

    def test_get_that_meets_the_close_of_a_used_connection_goes_again(self, h2_client, h2_app):
        warm = h2_client.request()
        h2_app.next_request().respond()
        warm.wait_for_end()
        stream = h2_client.request()
        h2_app.next_request().connection.close()
        h2_app.next_request().respond()
        assert stream.wait_for_end().status == 200

    def test_reset_without_error_does_not_complete_a_response(self, h2_client, h2_app):
        stream = h2_client.request()
        incoming = h2_app.next_request()
        incoming.respond(body=b"part", end=False)
        stream.wait_for_body(4)
        incoming.reset(Error.NO_ERROR)
        assert stream.wait_for_reset() != Error.NO_ERROR and not stream.ended


class TestAbsentApplication:
    def test_gives_502_that_names_the_cause(self, start_outrider, connect):
        with contextlib.closing(Endpoint()) as endpoint:
            client = connect(start_outrider(upstream="h2c://%s:%d" % endpoint.address))
            response = client.fetch()
            assert (response.status, response.proxy_error) == (502, "connection_refused")
            assert response.body.count(b"\n") == 1
            assert client.fetch("HEAD").body == b""

    def test_one_that_speaks_only_http1_gives_502(self, start_outrider, app, connect):
        stream = connect(start_outrider(upstream="h2c://%s:%d" % app.address)).request()
        app.next_head().respond(400)
        assert (stream.wait_for_end().status, stream.proxy_error) == (502, "http_protocol_error")
