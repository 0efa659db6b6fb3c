"""When each timeout runs, and when it does not (RFC 9112 §9.5)."""

import os
import pathlib
import time

import pytest

from support.bulk import GIB, Sender
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request, response
from support.waiting import PATIENCE, wait_until

SHORT = 0.3
LONGER = 2 * SHORT


@pytest.fixture
def start_with_short(start_outrider, app):
    """Starts the proxy with the named timeouts set to SHORT."""
    return lambda *names: start_outrider(
        upstream=app, options={name: f"{SHORT * 1000:.0f}ms" for name in names}
    )


def complete_one_request(client, app):
    client.send(request())
    app.next_request().respond()
    assert client.read_response().status == 200


class TestHeadTimeout:
    def test_unfinished_head_gets_408_and_a_close(self, start_with_short):
        proxy = start_with_short("http.head_timeout")
        client = proxy.connect()
        began = time.monotonic()
        client.send(request()[:-2])
        answer = client.read_response()
        assert time.monotonic() - began >= 0.9 * SHORT
        assert (answer.status, answer.proxy_error) == (408, "http_request_error")
        assert client.read_to_end() == b""

    def test_trickle_of_bytes_does_not_put_it_off(self, start_with_short, app):
        client = start_with_short("http.head_timeout").connect()
        complete_one_request(client, app)
        client.send(b"GET / HTTP/1.1\r\nX-Slow: ")
        give_up = time.monotonic() + PATIENCE
        while client.is_silent(SHORT / 10):
            assert time.monotonic() < give_up
            client.send(b"x")
        assert client.read_response().status == 408

    def test_it_starts_at_the_first_byte_of_each_request(self, start_with_short, app):
        client = start_with_short("http.head_timeout").connect()
        for _ in range(2):
            assert client.is_silent(LONGER)
            complete_one_request(client, app)

    def test_empty_line_after_a_body_does_not_start_it(self, start_with_short, app):
        client = start_with_short("http.head_timeout").connect()
        client.send(request("POST", body=b"old browser") + b"\r\n")
        app.next_request().respond()
        client.read_response()
        assert client.is_silent(LONGER)


class TestIdleTimeout:
    @pytest.mark.parametrize("requests", [0, 1])
    def test_idle_connection_is_closed_without_a_408(self, start_with_short, app, requests):
        proxy = start_with_short("http.idle_timeout")
        began = time.monotonic()
        client = proxy.connect()
        for _ in range(requests):
            complete_one_request(client, app)
        assert client.read_to_end() == b""
        assert time.monotonic() - began >= 0.9 * SHORT


class TestStallTimeout:
    def test_body_of_declared_length_that_stops_gets_408(self, start_with_short, app):
        proxy = start_with_short("http.stall_timeout")
        client = proxy.connect()
        client.send(request("POST", fields={"Content-Length": 100}) + b"start")
        upstream = app.next_head().connection
        assert client.read_response().status == 408
        assert upstream.ends_with() == b"start"

    def test_slow_body_that_keeps_coming_is_not_stalled(self, start_with_short, app):
        client = start_with_short("http.stall_timeout").connect()
        client.send(request("POST", fields={"Content-Length": 30}))
        for _ in range(30):
            assert client.is_silent(LONGER / 30)
            client.send(b"x")
        assert app.next_request().body == b"x" * 30

    def test_client_that_takes_no_bytes_is_dropped(self, start_with_short, app):
        proxy = start_with_short("http.stall_timeout")
        proxy.connect().send(request())
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": GIB}, body=None)
        Sender(incoming.connection, GIB)
        proxy.wait_for_metric("outrider_requests_active", 0)
        proxy.wait_for_metric("outrider_connections", 0, side="downstream")

    def test_upload_that_the_application_holds_up_is_not_stalled(self, start_with_short, app):
        client = start_with_short("http.stall_timeout").connect()
        client.send(request("POST", fields={"Content-Length": GIB}))
        Sender(client, GIB).wait_until_stalled()
        assert client.is_silent(LONGER)

    def test_client_that_awaits_100_continue_is_not_stalled(self, start_with_short, app):
        client = start_with_short("http.stall_timeout").connect()
        client.send(request("PUT", fields={"Expect": "100-continue", "Content-Length": 4}))
        app.next_head()
        assert client.is_silent(LONGER)


class TestResponseTimeout:
    def test_silent_application_gives_504_and_is_hung_up_on(self, start_with_short, app):
        proxy = start_with_short("http.response_timeout")
        client = proxy.connect()
        began = time.monotonic()
        client.send(request())
        upstream = app.next_request().connection
        answer = client.read_response()
        assert time.monotonic() - began >= 0.9 * SHORT
        assert (answer.status, answer.proxy_error) == (504, "http_response_timeout")
        assert upstream.ends_with() == b""
        assert app.is_silent(0)

    def test_it_runs_only_from_the_requests_end_to_the_responses_head(self, start_with_short, app):
        client = start_with_short("http.response_timeout").connect()
        client.send(request("POST", fields=CHUNKED))
        incoming = app.next_head()
        assert client.is_silent(LONGER)
        client.send(LAST_CHUNK)
        incoming.read_body()
        incoming.respond(fields=CHUNKED, body=None)
        assert client.read_head().status == 200
        assert client.is_silent(LONGER)


def test_no_timeout_ends_a_quiet_stream_or_a_long_poll(start_with_short, app):
    timeouts = ["http.head_timeout", "http.idle_timeout", "http.stall_timeout"]
    client = start_with_short(*timeouts, "http1.upstream_idle_timeout").connect()
    client.send(request("POST", fields=CHUNKED) + chunk(b"first"))
    incoming = app.next_head()
    for sender, data in (
        (client, LAST_CHUNK),
        (incoming.connection, response(fields=CHUNKED, body=None)),
    ):
        assert client.is_silent(LONGER)
        sender.send(data)
    answer = client.read_head()
    assert client.is_silent(LONGER)
    incoming.connection.send(chunk(b"event") + LAST_CHUNK)
    assert (incoming.read_body(), answer.read_body()) == (b"first", b"event")


def seconds_until_probed(peer):
    """From the kernel's timer on the proxy's end of that connection; 0 if it has none."""
    ports = (peer.socket.getpeername()[1], peer.socket.getsockname()[1])
    ends = [f"0100007F:{port:04X}" for port in ports]
    rows = (line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines())
    kind, ticks = next((row[5] for row in rows if row[1:3] == ends), "00:0").split(":")
    return int(ticks, 16) / os.sysconf("SC_CLK_TCK") if kind == "02" else 0


def test_both_sides_probe_for_a_dead_peer_after_tcp_keepalive(start_outrider, app):
    client = start_outrider(upstream=app, options={"tcp.keepalive": "40s"}).connect()
    client.send(request())
    for peer in (client, app.next_request().connection):
        wait_until(lambda: 0 < seconds_until_probed(peer) <= 40, "a keep-alive timer")


def test_response_timeout_ends_an_upload_that_the_application_never_reads(start_outrider, app):
    options = {"http.response_timeout": "200ms", "http.stall_timeout": "300ms"}
    client = start_outrider(upstream=app, options=options).connect()
    client.send(request("POST", body=bytes(32 << 20)))  # The lingering close takes the rest.
    answer = client.read_response()
    assert (answer.status, answer.proxy_error) == (504, "http_response_timeout")
