"""Keeping to the peer's windows, and sharing a connection (§5.2, §6.9)."""

import pytest

from support import http1
from support import http2_frames as frames
from support.bulk import KIB, MIB, Sender, expect_pattern, pattern
from support.http2_frames import MAX_WINDOW, Error, Setting, Type
from support.outrider import is_sanitized

NO_WINDOW = {"settings": {Setting.INITIAL_WINDOW_SIZE: 0}, "auto_grant": False}


def wait_until_stalled(exchange, *sources):
    """Returns once round trips on both sides bring the sources no more window."""
    before = None
    while before != (before := sum(source.sent for source in sources)):
        for connection in (exchange.far.connection, exchange.peer) * 2:
            connection.settle()


def has_just(stream, count):
    stream.wait_for_body(count)
    stream.connection.settle()
    return stream.received == count


class TestPeersWindows:
    """§6.9.1, §6.9.2"""

    def test_streams_window_is_used_to_the_byte(self, start_exchange):
        exchange = start_exchange(near=NO_WINDOW)
        exchange.far.send(pattern(30_000), end=True)
        total = 0
        for count in (1, 99, 20_000):
            exchange.near.grant(count)
            total += count
            assert has_just(exchange.near, total)
        exchange.near.grant(30_000 - total)
        assert exchange.near.wait_for_end().body == pattern(30_000)

    def test_connections_window_is_shared_to_the_byte(self, start_exchange):
        exchange = start_exchange(near={"auto_grant_connection": False})
        pair = (exchange, exchange.another())
        for each in pair:
            each.far.send(pattern(50_000), end=True)
        exchange.peer.wait(lambda: exchange.peer.receive_window == 0, "the window to be used")
        exchange.peer.settle()
        exchange.peer.grant(100_000 - frames.INITIAL_WINDOW)
        assert [each.near.wait_for_end().body for each in pair] == [pattern(50_000)] * 2

    def test_new_initial_size_moves_open_windows_even_below_zero(self, start_exchange):
        exchange = start_exchange(near=NO_WINDOW)
        exchange.far.send(pattern(1000))
        exchange.peer.change_settings({Setting.INITIAL_WINDOW_SIZE: 100})
        assert has_just(exchange.near, 100)
        exchange.peer.change_settings({Setting.INITIAL_WINDOW_SIZE: 40})
        exchange.near.grant(60)
        assert has_just(exchange.near, 100)
        exchange.near.grant(1)
        assert has_just(exchange.near, 101)

    @pytest.mark.parametrize("trailers", [None, [("x-end", "1")]])
    def test_end_of_a_message_needs_no_window(self, start_exchange, trailers):
        exchange = start_exchange(near=NO_WINDOW)
        if trailers:
            exchange.far.send_fields(trailers, end=True)
        else:
            exchange.far.send(b"", end=True)
        assert exchange.near.wait_for_end().trailers == trailers

    def test_trailers_wait_behind_data(self, start_exchange):
        exchange = start_exchange(near=NO_WINDOW)
        exchange.far.send(b"body")
        exchange.far.send_fields({"x-end": "1"}, end=True)
        wait_until_stalled(exchange, exchange.far)
        assert not exchange.near.ended
        exchange.near.grant(4)
        assert (exchange.near.wait_for_end().body, exchange.near.trailers) == (
            b"body", [("x-end", "1")]
        )

    def test_closed_window_is_not_a_stall(self, start_exchange):
        exchange = start_exchange({"http.stall_timeout": "100ms"}, near=NO_WINDOW)
        exchange.far.send(pattern(MIB), end=True)
        assert exchange.app.is_silent(0.4)
        exchange.near.resume()
        assert exchange.near.wait_for_end().body == pattern(MIB)


class TestOurWindows:
    """§6.9.1"""

    def test_data_past_the_streams_window_is_an_error(self, start_exchange):
        exchange = start_exchange(far=NO_WINDOW)
        exchange.near.send(pattern(16 * MIB))
        wait_until_stalled(exchange, exchange.near)
        assert exchange.near.send_window == 0
        exchange.peer.send(frames.data(1, b"x"))
        assert exchange.near.wait_for_reset() == Error.FLOW_CONTROL_ERROR

    def test_padding_is_credited_back(self, start_exchange):
        maxima = ("http2.max_stream_window_size", "http2.max_connection_window_size")
        exchange = start_exchange(dict.fromkeys(maxima, "64KiB"))
        peer, stream = exchange.peer, exchange.near
        for _ in range(1000):
            with peer.lock:
                peer.wait(lambda: min(peer.send_window, stream.send_window) >= 257, "window")
                peer.send_window -= 257
                stream.send_window -= 257
                peer.send(frames.frame(Type.DATA, frames.PADDED, 1, b"\xffx" + bytes(255)))
        assert exchange.far.wait_for_body(1000).body == b"x" * 1000


class TestBackpressure:
    """§5.2"""

    @pytest.mark.parametrize("size", [64 * KIB, 2 * MIB])
    def test_source_is_paused_at_the_streams_buffer_size(self, start_exchange, size):
        options = {"http2.max_stream_buffer_size": size, "http2.max_stream_window_size": "64KiB"}
        exchange = start_exchange(options, far=NO_WINDOW)
        exchange.near.send(pattern(4 * MIB), end=True)
        wait_until_stalled(exchange, exchange.near)
        assert size <= exchange.near.sent <= size + 128 * KIB
        exchange.far.resume()
        assert exchange.far.wait_for_end().body == pattern(4 * MIB)

    def test_window_does_not_grow_for_a_sink_that_takes_nothing(self, start_exchange):
        exchange = start_exchange(far=NO_WINDOW)
        exchange.near.send(pattern(16 * MIB))
        wait_until_stalled(exchange, exchange.near)
        assert exchange.near.sent < MIB

    def test_stalled_streams_do_not_block_one_that_can_move(self, start_exchange):
        exchange = start_exchange(far={"auto_grant": False})
        stalled = [exchange.another().near for _ in range(100)]
        body = pattern(4 * MIB)
        for stream in stalled:
            stream.send(body)
        wait_until_stalled(exchange, *stalled)
        moving = exchange.another()
        moving.far.resume()
        moving.near.send(body, end=True)
        assert moving.far.wait_for_end().body == body

    def test_streams_that_stall_with_grown_windows_do_not_block_another(self, start_exchange):
        wide = {"settings": {Setting.INITIAL_WINDOW_SIZE: MIB}, "window": MAX_WINDOW}
        exchange = start_exchange(
            {"http2.max_connection_buffer_size": "4MiB"},
            far={**wide, "auto_grant": False, "auto_grant_connection": False},
        )
        for _ in range(8):
            stalled = exchange.another()
            stalled.near.send(pattern(8 * MIB))
            stalled.far.wait_for_body(MIB)
            wait_until_stalled(stalled, stalled.near)
        moving = exchange.another()
        moving.near.send(pattern(MIB), end=True)
        assert moving.far.wait_for_end().body == pattern(MIB)

    def test_connections_buffer_size_bounds_what_an_honest_client_parks(self, start_exchange):
        exchange = start_exchange({"http2.max_connection_buffer_size": "1MiB"}, far=NO_WINDOW)
        parked = [exchange.another() for _ in range(40)]
        for each in parked:
            each.near.send(pattern(200 * KIB), end=True)
        for each in {each.peer: each for each in parked}.values():
            wait_until_stalled(each, *(other.near for other in parked))
            assert sum(stream.sent for stream in each.peer.streams.values()) <= MIB
        for each in parked:
            each.far.resume()
        for each in parked:
            assert each.far.wait_for_end().body == pattern(200 * KIB)

    def test_twenty_clients_that_stop_reading_delay_no_other(self, h2_proxy, h2_app, connect):
        h2_app.handler = lambda request: request.respond(body=body[:int(request.get(":path")[1:])])
        body = memoryview(pattern(64 * MIB))
        assert h2_proxy.fetch("GET", "/1024").body == pattern(KIB)
        before = h2_proxy.memory()
        for _ in range(10):
            connect(h2_proxy, auto_grant=False).request(path=f"/{len(body)}").wait_for_head()
            client = h2_proxy.connect()
            client.send(http1.request("GET", f"/{len(body)}"))
            client.read_head()
        sent = None
        while sent != (sent := sum(request.sent for request in h2_app.requests)):
            for connection in h2_app.connections * 3:
                connection.settle()
        assert h2_proxy.fetch("GET", "/1024").body == pattern(KIB)
        held = 32 * MIB * len(h2_app.connections)
        assert h2_proxy.metric("outrider_buffer_memory_bytes", state="in_use") < held
        assert is_sanitized() or h2_proxy.memory() - before < held + 8 * MIB

    def test_closed_window_pauses_an_http1_application(self, proxy, app, connect):
        stream = connect(proxy, auto_grant=False).request()
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": 32 * MIB}, body=None)
        Sender(incoming.connection, 32 * MIB).wait_until_stalled()
        assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") < MIB
        stream.resume()
        assert stream.wait_for_end().body == pattern(32 * MIB)

    def test_client_with_wide_windows_that_stops_reading_pauses_the_application(
        self, proxy, app, connect
    ):
        settings = {Setting.INITIAL_WINDOW_SIZE: 1024 * MIB}
        client = connect(proxy, settings=settings, window=1024 * MIB)
        stream = client.request()
        incoming = app.next_request()
        client.set_reading(False)
        incoming.respond(fields={"Content-Length": 48 * MIB}, body=None)
        Sender(incoming.connection, 48 * MIB).wait_until_stalled()
        assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") < MIB
        client.set_reading(True)
        assert stream.wait_for_end().body == pattern(48 * MIB)

    def test_http1_application_that_stops_reading_blocks_no_other_stream(self, client, app):
        other = client.request("PUT", end=False)
        moving = app.next_head()
        upload = client.request("PUT", fields={"content-length": 32 * MIB}, body=pattern(32 * MIB))
        stalled = app.next_head()
        sent = None
        while sent != (sent := upload.sent):
            client.settle()
        other.send(pattern(MIB), end=True)
        assert moving.read_body() == pattern(MIB) and upload.sent < 32 * MIB
        expect_pattern(stalled.connection, 32 * MIB)


def test_streams_share_the_connections_window_in_turns(start_exchange):
    settings = {Setting.INITIAL_WINDOW_SIZE: 4 * MIB}
    exchange = start_exchange(near={"settings": settings, "auto_grant_connection": False})
    exchange.far.send(bytes(frames.INITIAL_WINDOW))
    exchange.near.wait_for_body(frames.INITIAL_WINDOW)
    rivals = [exchange.another() for _ in range(4)]
    for rival in rivals:
        rival.far.send(pattern(MIB))
    wait_until_stalled(exchange, *(rival.far for rival in rivals))
    for _ in range(32):
        exchange.peer.grant(16 * KIB)
        exchange.peer.wait(lambda: exchange.peer.receive_window == 0, "the window to be used")
    assert min(rival.near.received for rival in rivals) >= 96 * KIB
