"""A client that closes its sending side. It may have left, or may be waiting for its answer."""

import pytest

from support.bulk import MIB, pattern
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request
from support.http2_application import Http2Application
from support.http2_frames import Error
from support.websocket import meanwhile


class TestHttp1Application:
    def test_giving_up_on_the_client_is_not_its_fault(self, proxy, client, app):
        client.send(request())
        incoming = app.next_request()
        client.close()
        assert incoming.connection.read_to_end() == b""
        incoming.connection.close()
        proxy.wait_for_metric("outrider_requests_total", 1, code=499)
        assert proxy.metric("outrider_request_failures_total") == 0
        assert app.is_silent()

    def test_an_empty_line_behind_the_request_does_not_hide_the_close(self, client, app):
        client.send(request("POST", body=b"a") + b"\r\n")
        incoming = app.next_request()
        client.close()
        assert incoming.connection.read_to_end() == b""

    def test_pipelined_requests_are_all_answered(self, client, app):
        client.send(request("GET", "/1") + request("GET", "/2"))
        client.half_close()
        first = app.next_request()
        assert first.connection.is_silent(0.2)
        first.respond(body=b"1")
        app.next_request().respond(body=b"2")
        assert [client.read_response().body for _ in range(2)] == [b"1", b"2"]

    def test_a_request_whose_client_left_at_once_arrives_whole(self, client, app):
        body = pattern(MIB)
        with meanwhile(lambda: (client.send(request("POST", body=body)), client.close())):
            incoming = app.next_head()
            assert incoming.read_body() == body


class TestHttp2Application:
    @pytest.fixture
    def app(self, cleanup):
        return cleanup.enter_context(Http2Application())

    @pytest.mark.parametrize("begun", [False, True], ids=["unanswered", "streaming"])
    def test_its_stream_is_cancelled_when_the_client_has_left(self, client, app, begun):
        client.send(request())
        incoming = app.next_request()
        if begun:
            incoming.respond(body=None, end=False)
            client.read_head()
        client.close()
        assert incoming.wait_for_reset() == Error.CANCEL

    def test_a_client_that_waits_gets_its_head_and_its_chunks_intact(self, client, app):
        client.send(request())
        client.half_close()
        incoming = app.next_request()
        assert client.receive()  # The proxy's check that somebody is there.
        incoming.respond(201, body=None, end=False)
        answer = client.read_head()
        assert (answer.start_line, answer.get("Transfer-Encoding")) == (
            "HTTP/1.1 201 Created", CHUNKED["Transfer-Encoding"]
        )
        assert client.receive()
        incoming.send(b"late", end=True)
        assert client.read_to_end().lstrip(b"0") == chunk(b"late") + LAST_CHUNK


@pytest.mark.parametrize("version", ["h1", "h2"])
def test_abandoned_long_polls_lock_nobody_out(start_outrider, start_application, cleanup, version):
    def poll(incoming):
        if version == "h2":
            if incoming.get(":path") == "/":
                incoming.respond()
        elif incoming.target == "/":
            incoming.respond()
        else:
            incoming.connection.read_to_end()

    if version == "h2":
        app = cleanup.enter_context(Http2Application(poll))
    else:
        app = start_application(poll)
    proxy = start_outrider(upstream=app, options={"server.max_connections": 20})
    for _ in range(20):
        with proxy.connect() as client:
            client.send(request("GET", "/poll"))
    assert proxy.fetch().status == 200
    proxy.wait_for_metric("outrider_connections", 0, side="downstream")
