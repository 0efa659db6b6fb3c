"""How a WebSocket ends (§7): by its ends, by keep-alive pings and by drains."""

import time

from support.drain import drain_and_wait, each_way_to_drain, wait_for_phase
from support.waiting import wait_until
from support.websocket import (
    BINARY, CLOSE, PING, PONG, TEXT, Frame, assert_carries, close_payload, each_pairing,
    each_version,
)

NO_HURRY = {"drain.deadline": "60s"}


@each_pairing
def test_close_passes_as_it_is_behind_the_last_messages(rig):
    for source, sink in rig.open_both_ways():
        bye = close_payload(4001, b"bye")
        source.wire.send(source.frame(CLOSE, bye) + source.frame(TEXT, b"too late"))
        assert sink.read_frame() == Frame(CLOSE, bye)
        sink.send(TEXT, b"last")
        sink.send(CLOSE)
        assert [source.read_frame(), source.read_frame()] == [Frame(TEXT, b"last"), Frame(CLOSE)]
        client, app = (source, sink) if source.is_client else (sink, source)
        assert client.wire.read_to_end() == b""
        client.wire.half_close()
        assert app.wire.read_to_end() == b""
        app.wire.half_close()
    rig.wait_for_sessions(0)
    assert rig.closes("downstream", "4xxx") == rig.closes("upstream", "4xxx") == 1
    assert rig.proxy.metric("outrider_websocket_closes_total") == 2


@each_pairing
def test_end_without_a_close_frame_stays_one(rig):
    for how in ("half_close", "reset"):
        for source, sink in rig.open_both_ways():
            getattr(source.wire, how)()
            assert sink.wire.read_to_end() == b""
            sink.wire.half_close()
    rig.wait_for_sessions(0)
    assert rig.closes("downstream", 1006) == rig.closes("upstream", 1006) == 2


def answer_pings(ends, count):
    for _ in range(count):
        for end in ends:
            ping = end.read_frame()
            assert ping.opcode == PING
            end.send(PONG, ping.payload)


@each_version
def test_keep_alive_pings_reach_an_open_websocket_and_their_answers_go_no_further(start_rig):
    rig = start_rig(max_received_frame_rate="1/1h")
    client, app = rig.open()
    rig.proxy.ctl("set", "websocket.ping_interval=1s")
    answer_pings((client, app), 2)
    assert_carries(client, app)
    rig.wait_for_no_buffer()


@each_version
def test_peer_that_does_not_answer_a_ping_is_closed(start_rig):
    rig = start_rig(ping_interval="1s")
    pairs = rig.open_both_ways()
    answer_pings([alive for _, alive in pairs], 1)
    for dead, alive in pairs:
        assert dead.read_frame().opcode == PING
        assert (dead.read_close(), alive.read_close(skip=True)) == (1011, 1011)
        alive.send_close(1011)
    rig.wait_for_sessions(0)


def test_ping_waits_for_the_end_of_a_frame_and_its_peer_is_not_blamed(start_rig):
    client, app = start_rig(ping_interval="1s").open()
    app.send(BINARY, size=2)
    for byte in b"ab":
        ping = app.read_frame()
        assert ping.opcode == PING
        app.wire.send(bytes([byte]))  # Any byte shows that it lives.
    assert client.read_frame() == Frame(BINARY, b"ab")
    assert client.read_frame().opcode == PING


@each_pairing
@each_way_to_drain
def test_drain_sends_1001_to_both_ends_and_waits_for_the_replies(start_rig, drain):
    rig = start_rig(NO_HURRY, drain_spread="1ms")
    client, app = rig.open()
    drain.begin(rig.proxy)
    assert (client.read_close(), app.read_close()) == (1001, 1001)
    app.send_close(1001)
    app.wire.half_close()
    assert client.wire.is_silent()
    assert rig.proxy.metric("outrider_websocket_sessions") == rig.closes("proxy", 1001) == 1
    client.send_close(1001)
    assert (client.wire.read_to_end(), app.wire.read_to_end()) == (b"", b"")
    client.wire.half_close()
    drain.wait_for_end(rig.proxy)


@each_version
def test_drain_lets_a_frame_end_first(start_rig):
    rig = start_rig(NO_HURRY, drain_spread="1ms")
    pairs = rig.open_both_ways()
    for source, sink in pairs:
        source.wire.send(source.frame(BINARY, b"abcdef")[:-3])
        sink.wire.read(len(source.frame(BINARY, b"abc")))
    rig.proxy.ctl("drain")
    for source, sink in pairs:
        assert source.read_close() == 1001
        rest = source.frame(BINARY, b"abcdef")[-3:]
        source.wire.send(rest + source.frame(CLOSE))
        assert sink.wire.read(3) == rest
        assert sink.read_close() == 1001


def test_drain_delivers_what_the_client_sent_before_its_reply(start_rig):
    rig = start_rig(NO_HURRY, drain_spread="1ms")
    client, app = rig.open()
    rig.proxy.signal()
    assert client.read_close() == 1001
    client.wire.send(client.frame(TEXT, b"under way") + client.frame(CLOSE, close_payload(1000)))
    assert app.read_frame() == Frame(TEXT, b"under way")
    assert app.read_close() == 1001
    app.wire.send(app.frame(TEXT, b"too late") + app.frame(CLOSE))
    assert client.wire.read_to_end() == b""


@each_version
def test_websocket_that_does_not_reply_is_cut_at_the_deadline(rig):
    client, app = rig.open()
    report = drain_and_wait(rig.proxy, "--deadline", "1s")
    assert (client.read_close(), app.read_close()) == (1001, 1001)
    assert int(report["cut_requests"]) == 1
    rig.wait_for_sessions(0)


def test_goodbyes_are_spread_and_resuming_keeps_those_not_yet_sent(start_rig):
    rig = start_rig({"drain.deadline": "1h"}, drain_spread="40s")
    pairs = [rig.open() for _ in range(100)]
    rig.proxy.ctl("drain")
    wait_until(lambda: rig.closes("proxy", 1001), "the first goodbye")
    rig.proxy.ctl("resume")
    wait_for_phase(rig.proxy, "serving")
    rig.proxy.connections()  # By when the worker has heard.
    gone = rig.closes("proxy", 1001)
    kept = [pair for pair in pairs if pair[0].wire.is_silent(0)]
    assert 0 < len(kept) == 100 - gone
    time.sleep(1.5)  # In which some four more would have been due.
    for pair in kept:
        assert_carries(*pair)


def test_spread_is_shortened_to_fit_the_deadline(start_rig):
    rig = start_rig({"drain.deadline": "2s"}, drain_spread="1h")
    clients = [rig.open()[0] for _ in range(10)]
    rig.proxy.ctl("drain")
    assert [client.read_close() for client in clients] == [1001] * 10
