"""Connections to the application: reuse, repetition and ports (RFC 9110 §9.2.2, RFC 9112 §9.3)."""

import collections
import contextlib
import pathlib
import subprocess
import time

import pytest

from support.application import ScriptedApplication
from support.bulk import KIB, pattern
from support.http1 import request, response

KEEP_IDLE = {"http1.upstream_idle_timeout": "1m"}


@pytest.fixture(params=["tcp", "unix"])
def any_app(request, cleanup, tmp_path):
    path = tmp_path / "app" if request.param == "unix" else None
    return cleanup.enter_context(contextlib.closing(ScriptedApplication(path)))


@pytest.fixture
def proxy(start_outrider, app):
    return start_outrider(upstream=app, options=KEEP_IDLE)


def serve_one(client, app, *args, **kwargs):
    """Answers one GET with `response(...)`, and returns the connection that it came on."""
    client.send(request())
    incoming = app.next_request()
    incoming.respond(*args, **kwargs)
    assert client.read_response().status == 200
    return incoming.connection


class TestReuse:
    def test_clients_share_a_kept_connection(self, start_outrider, any_app):
        proxy = start_outrider(upstream=any_app, options=KEEP_IDLE)
        assert len({serve_one(proxy.connect(), any_app) for _ in range(10)}) == 1

    def test_concurrent_requests_each_have_a_connection(self, start_outrider, any_app):
        proxy = start_outrider(upstream=any_app)
        clients = [proxy.connect() for _ in range(50)]
        for number, client in enumerate(clients):
            client.send(request("GET", f"/{number}"))
        for incoming in reversed([any_app.next_request() for _ in clients]):
            incoming.respond(body=incoming.target.encode())
        for number, client in enumerate(clients):
            assert client.read_response().body == b"/%d" % number

    @pytest.mark.parametrize(
        "answer", [{"fields": {"Connection": "close"}}, {"version": "1.0"}], ids=str
    )
    def test_connection_that_the_application_will_close_is_not_reused(self, client, app, answer):
        assert serve_one(client, app, **answer) is not serve_one(client, app)

    def test_connection_that_is_already_closed_is_never_picked(self, proxy, client, app):
        upstream = serve_one(client, app)
        upstream.half_close()
        upstream.ends_with()
        client.send(request("POST", body=b"once"))
        app.next_request().respond()
        assert client.read_response().status == 200

    def test_bytes_past_the_end_of_a_response_answer_no_later_request(self, client, app):
        client.send(request())
        app.next_request().connection.send(response(body=b"first") + response(body=b"stray"))
        assert client.read_response().body == b"first"
        client.send(request())
        app.next_request().respond(body=b"second")
        assert client.read_response().body == b"second"

    def test_408_sent_on_an_idle_connection_reaches_no_client(self, client, app):
        upstream = serve_one(client, app)
        upstream.send(response(408))
        assert upstream.ends_with() == b""
        assert serve_one(client, app) is not upstream

    def test_connection_left_in_the_middle_of_a_response_is_not_reused(self, proxy, client, app):
        client.send(request())
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": 100}, body=None)
        client.read_head()
        client.reset()
        assert incoming.connection.ends_with() == b""

    def test_idle_connection_is_closed_after_about_a_second(self, start_outrider, app):
        client = start_outrider(upstream=app).connect()
        began = time.monotonic()
        assert serve_one(client, app).ends_with() == b""
        assert time.monotonic() - began >= 0.5

    def test_idle_timeout_of_zero_turns_reuse_off(self, start_outrider, app):
        proxy = start_outrider(upstream=app, options={"http1.upstream_idle_timeout": "0s"})
        client = proxy.connect()
        assert len({serve_one(client, app) for _ in range(3)}) == 3

    def test_several_endpoints_take_turns(self, start_outrider, start_application):
        first, second = start_application(), start_application()
        client = start_outrider("--upstream", first.url, "--upstream", second.url).connect()
        for _ in range(10):
            client.exchange()
        assert len(first.requests) == len(second.requests) == 5


class TestCloseAtTheMomentOfReuse:
    @pytest.mark.parametrize("death", ["close", "reset"])
    @pytest.mark.parametrize(
        "method, body", [("GET", None), ("DELETE", None), ("PUT", pattern(30 * KIB))],
        ids=["GET", "DELETE", "PUT"],
    )
    def test_idempotent_request_goes_again_unchanged(self, client, app, method, body, death):
        kept = serve_one(client, app)
        client.send(request(method, "/again", {"X-Name": "value"}, body))
        first = app.next_request()
        assert first.connection is kept
        getattr(kept, death)()
        second = app.next_request()
        assert (second.head, second.body) == (first.head, body or b"")
        second.respond()
        assert client.read_response().status == 200

    def test_upload_that_goes_again_continues_where_the_client_is(self, client, app):
        kept = serve_one(client, app)
        client.send(request("PUT", fields={"Content-Length": 10}) + b"first")
        kept.read_through(b"first")
        kept.close()
        again = app.next_head()
        client.send(b" rest")
        assert again.read_body() == b"first rest"

    @pytest.mark.parametrize("method", ["POST", "PATCH"])
    def test_other_request_is_seen_once_and_gives_502(self, client, app, method):
        serve_one(client, app)
        client.send(request(method, "/pay", body=b"amount=1"))
        app.next_request().connection.close()
        answer = client.read_response()
        assert (answer.status, answer.proxy_error) == (502, "connection_terminated")
        assert app.is_silent()

    def test_body_beyond_the_replay_buffer_does_not_go_again(self, start_outrider, app):
        options = {**KEEP_IDLE, "http.replay_buffer_size": "4KiB"}
        client = start_outrider(upstream=app, options=options).connect()
        serve_one(client, app)
        client.send(request("PUT", body=pattern(30 * KIB)))
        app.next_request().connection.close()
        assert client.read_response().status == 502
        assert app.is_silent()

    def test_request_whose_response_has_begun_does_not_go_again(self, client, app):
        kept = serve_one(client, app)
        client.send(request())
        app.next_request().connection.send(b"HTTP/1.1 2")
        kept.close()
        assert client.read_response().status == 502
        assert app.is_silent()

    def test_request_that_kills_each_connection_is_not_tried_on_all(self, proxy, client, app):
        others = [proxy.connect() for _ in range(10)]
        for other in others:
            other.send(request())
        for incoming in [app.next_request() for _ in others]:
            incoming.respond()
        for other in others:
            other.read_response()
        client.send(request("GET", "/poison"))
        tries = 0
        while client.is_silent(0.02):
            if not app.is_silent(0):
                app.next_request().connection.close()
                tries += 1
        assert client.read_response().status == 502
        assert 2 <= tries <= 3


def ports_in_time_wait(application):
    """How many of the proxy's ports towards the application the kernel is holding back."""
    rows = (line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines())
    remote = "0100007F:%04X" % application.address[1]
    return sum(row[2:4] == [remote, "06"] for row in rows)


def answer_and_close(incoming):
    incoming.read_body()
    incoming.respond(fields={"Connection": "close"})
    incoming.connection.close()


class TestApplicationThatClosesAfterEveryResponse:
    def test_only_the_first_few_posts_meet_an_unannounced_close(
        self, start_outrider, start_application
    ):
        def answer_and_close_a_moment_later(incoming):
            incoming.read_body()
            incoming.respond()
            incoming.connection.is_silent(0.01)
            incoming.connection.close()

        application = start_application(answer_and_close_a_moment_later)
        client = start_outrider(upstream=application).connect()
        statuses = [client.exchange("POST", body=b"x").status for _ in range(100)]
        assert set(statuses[10:]) == {200}, collections.Counter(statuses)
        assert len(application.requests) == statuses.count(200) >= 95

    def test_no_port_of_ours_is_left_in_time_wait(self, client, app):
        """The side that closes first holds its port for a minute, so that must not be the proxy."""
        before = ports_in_time_wait(app)
        for _ in range(200):
            serve_one(client, app, fields={"Connection": "close"}).close()
        assert ports_in_time_wait(app) - before < 20

    @pytest.mark.long
    @pytest.mark.timeout(600)
    def test_2000_requests_a_second_for_a_minute_all_succeed(
        self, start_outrider, start_application
    ):
        application = start_application(answer_and_close)
        proxy = start_outrider(upstream=application)
        load = ["h2load", "--h1", "--clients=20", "--rps=100", "--requests=120000", proxy.url]
        report = subprocess.run(load, capture_output=True, text=True, check=True).stdout
        print(report)
        assert "status codes: 120000 2xx" in report
        assert ports_in_time_wait(application) < 1000
