"""Frames as they stream (§5), and the limits on them."""

import random

from support.waiting import wait_until
from support.websocket import (
    BINARY, CLOSE, CONTINUATION, EXTENSIONS, PING, PONG, RSV1, RSV2, RSV3, TEXT, Frame,
    assert_carries, close_payload, each_pairing_and_tls, each_version, meanwhile,
)

SIZES = [0, 1, 124, 125, 126, 127, 8191, 8192, 16384, 65535, 65536, 65537, 2**20 + 1]
DATA = random.Random(5).randbytes(max(SIZES))


@each_pairing_and_tls
def test_payloads_arrive_intact_at_every_length_boundary(rig):
    for source, sink in rig.open_both_ways():
        wire = b"".join(source.frame(BINARY, DATA[:size]) for size in SIZES * 2)
        with meanwhile(source.wire.send, wire):
            for size in SIZES * 2:
                assert sink.read_frame() == Frame(BINARY, DATA[:size])


@each_version
def test_frames_arrive_intact_at_every_split(rig):
    sent = [
        Frame(TEXT, b"ab", fin=False),
        Frame(PING, DATA[:125]),
        Frame(CONTINUATION, DATA[:126], fin=False),
        Frame(CONTINUATION),
        Frame(BINARY, DATA[:65536]),
    ]
    for source, sink in rig.open_both_ways():
        wire = b"".join(source.frame(each.opcode, each.payload, fin=each.fin) for each in sent)
        for split in range(1, len(wire) - 65530):
            source.wire.send(wire[:split])
            assert_turn_has_passed(source, sink)
            source.wire.send(wire[split:])
            assert sink.wire.read(len(wire)) == wire


def assert_turn_has_passed(source, sink):
    """A message the other way, by when the proxy has read what `source` sent before."""
    sink.send(TEXT, b"turn")
    assert source.read_frame() == Frame(TEXT, b"turn")


@each_version
def test_start_of_a_frame_goes_on_before_its_end_has_come(rig):
    for source, sink in rig.open_both_ways():
        start = source.frame(BINARY, b"start", size=50 * 2**20)
        source.wire.send(start)
        assert sink.wire.read(len(start)) == start


def bad_frames(end):
    return {
        "RSV1": end.frame(TEXT, b"a", reserved=RSV1),
        "RSV2": end.frame(TEXT, b"a", reserved=RSV2),
        "RSV3": end.frame(PING, reserved=RSV3),
        "data opcode": end.frame(3),
        "control opcode": end.frame(11),
        "masking": end.frame(TEXT, b"a", masked=not end.is_client),
        "fragmented ping": end.frame(PING, fin=False),
        "long ping": end.frame(PING, bytes(126)),
        "stray continuation": end.frame(CONTINUATION, b"a"),
        "top bit of the length": end.frame(BINARY, size=2**63),
        "half a close code": end.frame(CLOSE, b"\x03"),
        **{code: end.frame(CLOSE, close_payload(code)) for code in (999, 1005, 1015, 5000)},
    }


@each_version
def test_bad_frame_closes_both_ends_with_1002_behind_what_was_good(rig):
    names = list(bad_frames(rig.open()[0]))
    for name in names:
        for source, sink in rig.open_both_ways():
            good = source.frame(TEXT, b"good")
            source.wire.send(good + bad_frames(source)[name] + good)
            assert sink.read_frame() == Frame(TEXT, b"good"), name
            assert (source.read_close(), sink.read_close()) == (1002, 1002), name
            sink.send_close(1002)
            client = source if source.is_client else sink
            assert client.wire.read_to_end() == b"", name
    assert rig.closes("proxy", 1002) == 2 * len(names)
    rig.wait_for_sessions(1)


def test_message_inside_another_is_a_bad_frame(rig):
    client, _ = rig.open()
    client.wire.send(client.frame(TEXT, b"a", fin=False) + client.frame(TEXT, b"b"))
    reason = b"a message begins inside another"
    assert client.read_frame() == Frame(CLOSE, close_payload(1002, reason))
    wait_until(lambda: rig.proxy.log(code="1002", side="downstream"), "the cause in the log")


def test_only_the_first_frame_of_a_message_may_say_that_it_is_compressed(rig):
    terms = {EXTENSIONS: "permessage-deflate"}
    client, _ = rig.open(terms, terms)
    client.send(TEXT, b"a", fin=False, reserved=RSV1)
    client.send(CONTINUATION, b"b", reserved=RSV1)
    assert client.read_close() == 1002


def test_close_for_a_bad_frame_waits_for_the_end_of_a_frame_the_other_way(rig):
    client, app = rig.open()
    wire = app.frame(BINARY, DATA[:1000])
    app.wire.send(wire[:500])
    assert client.wire.read(500) == wire[:500]
    client.send(3)
    assert app.read_close() == 1002
    app.wire.send(wire[500:] + wire)
    assert client.wire.read(len(wire) - 500) == wire[500:]
    assert client.read_close() == 1002


@each_version
def test_message_over_the_limit_closes_with_1009_before_its_payload_has_come(start_rig):
    rig = start_rig(max_message_size=1000)
    for source, sink in rig.open_both_ways():
        for last in (400, 401):
            source.send(BINARY, DATA[:600], fin=False)
            source.send(PING, DATA[:100])
            assert [sink.read_frame().opcode for _ in range(2)] == [BINARY, PING]
            source.send(CONTINUATION, DATA[:last] if last == 400 else b"", size=last)
            if last == 400:
                assert sink.read_frame() == Frame(CONTINUATION, DATA[:400])
        assert (source.read_close(), sink.read_close()) == (1009, 1009)
    assert rig.hits("max_message_size") == rig.closes("proxy", 1009) == 2


def test_new_limit_reaches_an_open_websocket(rig):
    client, _ = rig.open()
    rig.proxy.ctl("set", "websocket.max_message_size=125")
    client.send(BINARY, DATA[:126])
    assert client.read_close() == 1009


@each_version
def test_flood_of_pings_pongs_or_empty_frames_closes_with_1008(start_rig):
    rig = start_rig(max_received_frame_rate="50/1h")
    for opcode in (PING, PONG, TEXT):
        for source, sink in rig.open_both_ways():
            source.wire.send(source.frame(opcode) * 200)
            assert [sink.read_frame() for _ in range(50)] == [Frame(opcode)] * 50
            assert (source.read_close(), sink.read_close()) == (1008, 1008)
    assert rig.hits("max_received_frame_rate") == 6


def test_data_earns_pings_and_empty_fragments_and_pings_earn_pongs(start_rig):
    client, app = start_rig(max_received_frame_rate="1/1h").open()
    for _ in range(100):
        app.wire.send(app.frame(TEXT, b"a", fin=False) + app.frame(CONTINUATION))
        assert client.read_message() == Frame(TEXT, b"a")
        assert_turn_has_passed(client, app)
        client.send(PING, b"there?")
        assert app.read_frame() == Frame(PING, b"there?")
        app.send(PONG, b"there?")
        assert client.read_frame() == Frame(PONG, b"there?")
    assert_carries(client, app)


def test_empty_messages_that_are_answered_are_no_flood(start_rig):
    client, app = start_rig(max_received_frame_rate="10/1h").open()
    for _ in range(1000):
        for source, sink in (client, app), (app, client):
            source.send(TEXT)
            assert sink.read_frame() == Frame(TEXT)
    assert_carries(client, app)


def test_frames_and_bytes_are_counted_by_side(rig):
    client, app = rig.open()
    up = client.frame(TEXT, b"a", fin=False) + client.frame(PING) + client.frame(CONTINUATION, b"b")
    down = app.frame(PONG) + app.frame(BINARY, DATA[:300]) * 2
    client.wire.send(up)
    app.wire.send(down)
    assert (app.wire.read(len(up)), client.wire.read(len(down))) == (up, down)
    metrics = rig.proxy.metrics()

    def series(name, label):
        return {(labels["side"], labels[label]): n for labels, n in metrics.series(name) if n}

    assert series("outrider_websocket_frames_total", "type") == {
        ("downstream", "text"): 1, ("downstream", "ping"): 1, ("downstream", "continuation"): 1,
        ("upstream", "pong"): 1, ("upstream", "binary"): 2,
    }
    assert series("outrider_websocket_bytes_total", "direction") == {
        ("downstream", "received"): len(up), ("upstream", "sent"): len(up),
        ("upstream", "received"): len(down), ("downstream", "sent"): len(down),
    }
    assert metrics.total("outrider_websocket_sessions_total") == 1
    assert metrics.total("outrider_connections", protocol="ws") == 2
