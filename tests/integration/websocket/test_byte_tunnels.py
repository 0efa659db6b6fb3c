"""Upgrades to other protocols (RFC 9110 §7.8)."""

import contextlib
import random
import socket
import struct

import pytest

from support import http1
from support.drain import drain_and_wait
from support.waiting import wait_until
from support.websocket import meanwhile

SPDY = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}


@pytest.fixture
def tunnel(client, app):
    """The two ends, as `kubectl exec` makes them, with bytes right behind each head."""
    client.send(http1.request("POST", "/exec", SPDY, body=b"") + b"\xff early")
    request = app.next_head()
    assert (request.method, request.get("Upgrade")) == ("POST", "SPDY/3.1")
    request.connection.send(http1.response(101, SPDY, None) + b"\xff prompt")
    head = client.read_head()
    assert (head.status, head.get("Upgrade")) == (101, "SPDY/3.1")
    assert (request.connection.read(7), client.read(8)) == (b"\xff early", b"\xff prompt")
    return client, request.connection


@pytest.mark.parametrize("order", [1, -1], ids=["client", "application"])
def test_any_bytes_pass_and_go_on_one_way_after_a_half_close(tunnel, proxy, order):
    data = random.Random(3).randbytes(3 * 2**20)
    assert proxy.metric("outrider_connections", protocol="tcp") == 2

    def send_all(end):
        end.send(data)
        end.half_close()

    for source, sink in (tunnel[::order], tunnel[::-order]):
        with meanwhile(send_all, source):
            assert sink.read_to_end() == data
    proxy.wait_for_metric("outrider_connections", 0, protocol="tcp")
    assert proxy.metric("outrider_websocket_sessions_total") == 0


@pytest.mark.parametrize("order", [1, -1], ids=["client", "application"])
def test_reset_arrives_as_a_reset(tunnel, order):
    source, sink = tunnel[::order]
    source.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    source.close()
    with pytest.raises(ConnectionResetError):
        sink.socket.recv(1)


def test_reset_stays_a_reset_behind_bytes_that_the_client_has_yet_to_take(tunnel, proxy):
    client, application = tunnel
    application.socket.setblocking(False)

    def proxy_holds_some():
        with contextlib.suppress(BlockingIOError):
            application.socket.send(bytes(2**20))
        return proxy.metric("outrider_buffer_memory_bytes", state="in_use") > 100_000

    wait_until(proxy_holds_some, "the client's socket to fill")
    application.reset()
    with pytest.raises(ConnectionResetError):
        while client.socket.recv(2**20):
            pass


def test_client_that_only_writes_finds_out_that_the_application_has_gone(tunnel, proxy):
    client, application = tunnel
    application.close()

    def write_fails():
        try:
            client.socket.send(b"line\n")
        except ConnectionError:
            return True

    wait_until(write_fails, "a write to fail")
    proxy.wait_for_metric("outrider_connections", 0, protocol="tcp")


def test_drain_adds_no_byte_and_resets_both_ends_at_the_deadline(tunnel, proxy):
    drain_and_wait(proxy, "--deadline", "200ms")
    for end in tunnel:
        with pytest.raises(ConnectionResetError):
            end.socket.recv(1)


@pytest.mark.parametrize("protocol", ["SPDY/3.1", "websocket"])
def test_declined_upgrade_stays_http_for_the_request_behind_it(client, app, protocol):
    client.send(http1.request(fields={**SPDY, "Upgrade": protocol}) + http1.request("GET", "/next"))
    first = app.next_request()
    assert first.connection.is_silent()
    first.respond(body=b"plain")
    second = app.next_request()
    assert (second.target, second.get("CDN-Loop")) == ("/next", "outrider")
    second.respond(body=b"next")
    assert [client.read_response().body for _ in range(2)] == [b"plain", b"next"]


def test_switch_to_a_protocol_that_was_not_offered_is_a_502(client, app):
    client.send(http1.request(fields=SPDY))
    app.next_head().respond(101, {**SPDY, "Upgrade": "websocket"}, None)
    assert client.read_response().proxy_error == "http_protocol_error"
