"""What a WebSocket holds and reads: idle, busy and blocked."""

import json

import pytest

from support import http1, websocket
from support.bulk import MIB, Sender, expect_pattern
from support.waiting import wait_until
from support.websocket import (
    BINARY, PING, PONG, End, Frame, assert_carries, each_pairing_and_tls, each_version, meanwhile,
)


@each_pairing_and_tls
def test_idle_websocket_holds_no_buffer_after_data_a_ping_or_a_config_change(rig):
    client, app = rig.open()
    for source, sink in ((client, app), (app, client)):
        with meanwhile(source.send, BINARY, bytes(300_000)):
            assert len(sink.read_frame().payload) == 300_000
    rig.wait_for_no_buffer()
    client.send(PING, b"?")
    assert app.read_frame() == Frame(PING, b"?")
    app.send(PONG, b"?")
    assert client.read_frame() == Frame(PONG, b"?")
    rig.proxy.ctl("set", "buffer.min_size=16KiB")
    rig.wait_for_no_buffer()
    assert_carries(client, app)


@each_version
def test_timeouts_of_http_leave_a_silent_websocket_alone(rig):
    client, app = rig.open()
    timeouts = ("idle_timeout", "stall_timeout", "response_timeout")
    rig.proxy.ctl("set", *(f"http.{name}=100ms" for name in timeouts))
    for _ in range(3):
        assert rig.proxy.connect().ends_with() == b""
    assert_carries(client, app)


def test_config_that_adds_a_route_or_repeats_itself_loses_no_message(rig, tmp_path):
    client, app = rig.open()
    route = {"name": "other", "path_prefix": "/other", "upstream": "other"}
    config = tmp_path / "more.json"
    config.write_text(json.dumps({
        "version": 1,
        "listeners": [{"name": "http", "routes": [route]}],
        "upstreams": [{"name": "other", "endpoints": [rig.app.url]}],
    }))
    for _ in range(2):
        wire = client.frame(BINARY, b"across a change")
        client.wire.send(wire[:9])
        rig.proxy.ctl("apply", config)
        client.wire.send(wire[9:])
        assert app.read_frame() == Frame(BINARY, b"across a change")
        assert_carries(client, app)


def test_read_size_carries_over_from_http_and_goes_on_adapting(rig):
    def read_size():
        return int(rig.proxy.connections()[0]["read_size"])

    connection = rig.proxy.connect()
    with meanwhile(connection.send, http1.request("POST", body=bytes(4 * MIB))):
        rig.app.next_request().respond()
    connection.read_response()
    grown = read_size()
    assert grown > 16384
    connection.send(http1.request(fields=websocket.HANDSHAKE))
    app = websocket.accept(rig.app.next_head())
    client = End(connection.read_head(), is_client=True)
    assert read_size() >= grown // 2
    for _ in range(10):
        assert_carries(client, app)
    assert read_size() == 8192
    assert rig.proxy.metric("outrider_read_buffer_size_bytes_count", protocol="ws") >= 20


def test_peer_that_stops_reading_stops_the_other_and_then_gets_it_all(rig):
    for source, sink in rig.open_both_ways():
        header = source.frame(BINARY, size=40 * MIB)
        source.wire.send(header)
        sender = Sender(source.wire, 40 * MIB)
        sender.wait_until_stalled()
        assert sender.sent < 40 * MIB
        assert rig.proxy.metric("outrider_buffer_memory_bytes", state="in_use") < 2 * MIB
        assert sink.wire.read(len(header)) == header
        expect_pattern(sink.wire, 40 * MIB)
        assert_carries(source, sink)


@pytest.mark.parametrize("pairing", ["h2-h2"])
def test_closed_stream_window_holds_the_application_back(rig):
    client, app = rig.open()
    client.head.auto_grant = False
    wire = app.frame(BINARY, bytes(8 * MIB))
    app.wire.send(wire)
    wait_until(lambda: client.head.receive_window == 0, "the client's window to close")
    for _ in range(5):
        app.head.connection.settle()
    assert app.head.sent < len(wire)
    client.head.resume()
    assert client.wire.read(len(wire)) == wire
