"""Each known abuse (§10.5), on both sides of its limit and, where it can come from either, in both
roles. Periods are an hour long, so that no count depends on the machine's speed."""

import pytest

from support import http2_frames as frames
from support.bulk import GIB, KIB, MIB, pattern
from support.http2 import request_fields
from support.http2_application import echo
from support.http2_frames import ACK, Error, Setting, Type
from support.limits import HITS, hits
from support.waiting import wait_until

FRAME_RATE = "http2.max_received_frame_rate"
RESET_RATE = "http2.max_reset_stream_rate"
CANCEL_RATE = "http2.max_cancel_stream_rate"
THRESHOLD = "http2.stream_window_data_threshold"

EARNED_BY_A_STREAM = 4
NO_WINDOW = {"settings": {Setting.INITIAL_WINDOW_SIZE: 0}, "auto_grant": False}

WASTE = {
    "ping": frames.ping(),
    "ping ack": frames.frame(Type.PING, ACK, 0, bytes(8)),
    "settings": frames.settings({}),
    "settings ack": frames.frame(Type.SETTINGS, ACK),
    "empty data": frames.data(1, b""),
    "padding": frames.frame(Type.DATA, frames.PADDED, 1, b"\x02\0\0"),
    "priority": frames.priority(1, depends_on=3),
    "priority of an idle stream": frames.priority(99, depends_on=1),
    "unknown": frames.frame(0xFA, 0, 0, b"?"),
    "window update": frames.window_update(0, 1),
}


def assert_calmed(proxy, peer, limit):
    goaway = peer.wait_for_goaway()
    assert (goaway.error, goaway.debug) == (Error.ENHANCE_YOUR_CALM, limit.encode())
    assert proxy.metric(HITS, limit=limit) == 1
    (line,) = proxy.log(limit=limit)
    assert line["peer"] == "%s:%d" % peer.socket.getsockname()


def assert_finishes(exchange):
    for source, sink in ((exchange.near, exchange.far), (exchange.far, exchange.near)):
        source.send(b"the end", end=True)
        assert sink.wait_for_end().body.endswith(b"the end")


class TestUnproductiveFrames:
    """CVE-2019-9512, 9513, 9515 and 9518"""

    @pytest.mark.parametrize("kind", WASTE)
    def test_limit_draws_goaway_and_the_open_stream_still_finishes(self, start_exchange, kind):
        exchange = start_exchange({FRAME_RATE: "50/1h"})
        exchange.peer.send(WASTE[kind] * (50 + EARNED_BY_A_STREAM - 1))
        exchange.peer.ping()
        assert not hits(exchange.proxy)
        exchange.peer.send(WASTE[kind] * 2)
        assert_calmed(exchange.proxy, exchange.peer, FRAME_RATE)
        assert_finishes(exchange)
        exchange.peer.wait_for_close()

    def test_flood_that_goes_on_ends_the_open_streams_too(self, exchange):
        exchange.peer.send(frames.ping() * 20_000)
        assert exchange.peer.wait_for_error() == Error.ENHANCE_YOUR_CALM
        assert len(exchange.peer.received(Type.PING, ACK)) < 2100
        assert exchange.far.wait_for_reset() != Error.NO_ERROR

    def test_stream_begun_after_the_goaway_is_refused(self, h2_proxy, h2_client, h2_app):
        h2_client.request()
        h2_app.next_request()
        h2_client.send(frames.ping() * 1100)
        assert h2_client.wait_for_goaway().last_stream == 1
        assert h2_client.request().wait_for_reset() == Error.REFUSED_STREAM

    def test_application_that_floods_is_replaced_by_a_new_connection(self, h2_client, h2_app):
        h2_app.handler = echo
        h2_client.fetch()
        h2_app.connections[0].send(frames.ping() * 1100)
        h2_app.connections[0].wait_for_close()
        assert h2_client.fetch().status == 200 and not h2_client.goaways

    def test_data_on_a_reset_stream_counts_once_it_is_past_the_window(self, start_exchange):
        exchange = start_exchange({FRAME_RATE: "20/1h", "http2.max_stream_window_size": "1KiB"})
        exchange.far.reset()
        exchange.near.wait_for_reset()
        exchange.peer.send(frames.data(1, b"x") * KIB)
        exchange.peer.ping()
        assert not hits(exchange.proxy)
        exchange.peer.send(frames.data(1, b"x") * 30)
        assert_calmed(exchange.proxy, exchange.peer, FRAME_RATE)

    def test_new_rate_reaches_an_open_connection(self, exchange):
        exchange.proxy.ctl("set", f"{FRAME_RATE}=5/1h")
        exchange.peer.send(frames.ping() * 20)
        assert_calmed(exchange.proxy, exchange.peer, FRAME_RATE)

    def test_hits_are_all_counted_and_logged_at_a_bounded_rate(self, start_outrider, app, connect):
        proxy = start_outrider(upstream=app, options={"http2.max_concurrent_streams": 1})
        client = connect(proxy, preface=None)
        with client.lock:
            client.send(frames.PREFACE, frames.settings({}))
            streams = [client.request() for _ in range(1001)]
        streams[-1].wait_for_reset()
        assert hits(proxy) == {"http2.max_concurrent_streams": 1000}
        assert 0 < len(proxy.log(limit="http2.max_concurrent_streams")) < 200


PROVOCATIONS = {
    "update of nothing": lambda stream: frames.window_update(stream.id, 0),
    "update that overflows": lambda stream: frames.window_update(stream.id, frames.MAX_WINDOW),
    "depends on itself": lambda stream: frames.priority(stream.id, depends_on=stream.id),
    "data after the end": lambda stream: frames.data(stream.id, b"", True) * 2,
    "empty name": lambda stream: frames.headers(stream.id, b"\x00\x00\x00", end=True),
}


class TestProvokedResets:
    """CVE-2019-9514, CVE-2019-9516 and CVE-2025-8671"""

    @pytest.mark.parametrize("kind", PROVOCATIONS)
    def test_eleventh_draws_goaway_and_the_open_stream_still_finishes(self, start_exchange, kind):
        exchange = start_exchange({RESET_RATE: "10/1h"})
        for victim in [exchange.another() for _ in range(11)]:
            assert not hits(exchange.proxy)
            exchange.peer.send(PROVOCATIONS[kind](victim.near))
            victim.near.wait_for_reset()
        assert_calmed(exchange.proxy, exchange.peer, RESET_RATE)
        assert_finishes(exchange)

    @pytest.mark.parametrize(
        "fields", [[("", "")] * 5000, [("x", "v" * 4000)] * 20], ids=["empty names", "oversized"]
    )
    def test_bad_heads_count_and_never_reach_the_application(
        self, start_outrider, h2_app, connect, fields
    ):
        proxy = start_outrider(upstream=h2_app, options={RESET_RATE: "3/1h"})
        client = connect(proxy)
        for _ in range(4):
            assert RESET_RATE not in hits(proxy)
            client.request(fields=fields).wait_for_outcome()
        assert_calmed(proxy, client, RESET_RATE)
        assert not h2_app.requests

    def test_streams_past_a_limit_that_the_client_knows_count(self, start_outrider, app, connect):
        options = {RESET_RATE: "10/1h", "http2.max_concurrent_streams": 1}
        proxy = start_outrider(upstream=app, options=options)
        client = connect(proxy)
        client.ping()
        client.request()
        for _ in range(11):
            assert RESET_RATE not in hits(proxy)
            assert client.request().wait_for_reset() == Error.REFUSED_STREAM
        assert client.wait_for_goaway().debug == RESET_RATE.encode()

    def test_client_that_never_acknowledges_our_settings_is_not_excused_for_ever(
        self, proxy, connect
    ):
        client = connect(proxy, preface=None)
        block = client.encode(request_fields(fields={"content-length": 0}))
        with client.lock:
            client.send(frames.PREFACE, frames.settings({}))
            client.send(*(frames.headers(client.new_stream().id, block) for _ in range(4500)))
        assert client.wait_for_goaway().debug == RESET_RATE.encode()


def cancel_at_once(client, count, body=None):
    """In one write, each request followed by its reset."""
    with client.lock:
        for _ in range(count):
            client.request("POST", "/cancelled", body=body).reset()


class TestRapidReset:
    """CVE-2023-44487"""

    def test_limit_draws_goaway_and_the_open_stream_still_finishes(
        self, start_outrider, h2_app, connect
    ):
        proxy = start_outrider(upstream=h2_app, options={CANCEL_RATE: "100/1h"})
        client = connect(proxy)
        stream = client.request()
        incoming = h2_app.next_request()
        cancel_at_once(client, 100)
        client.ping()
        assert not hits(proxy)
        cancel_at_once(client, 1)
        assert_calmed(proxy, client, CANCEL_RATE)
        incoming.respond()
        assert stream.wait_for_end().status == 200

    def test_flood_that_goes_on_ends_the_connection(self, h2_client, h2_app):
        h2_client.request()
        incoming = h2_app.next_request()
        cancel_at_once(h2_client, 3000)
        assert h2_client.wait_for_error() == Error.ENHANCE_YOUR_CALM
        assert incoming.wait_for_reset() == Error.CANCEL

    @pytest.mark.parametrize("shape", ["pairs", "with bodies", "with trailers", "batch"])
    def test_request_cancelled_in_the_same_read_never_reaches_the_application(
        self, h2_client, h2_app, shape
    ):
        h2_app.handler = echo
        h2_client.fetch()  # So that a connection to the application stands ready.
        with h2_client.lock:
            if shape in ("pairs", "with bodies"):  # These two span several reads.
                cancel_at_once(h2_client, 400, b"x" * 20 if shape == "with bodies" else None)
            else:
                streams = [h2_client.request("POST", "/cancelled", end=False) for _ in range(100)]
                for stream in streams if shape == "with trailers" else ():
                    stream.send_fields({"x-end": "1"}, end=True)
                for stream in streams:
                    stream.reset()
            kept = h2_client.request(path="/kept")
        assert kept.wait_for_end().status == 200
        first, *cancelled, last = [request.get(":path") for request in h2_app.requests]
        assert (first, last) == ("/", "/kept")
        # A read may end between a request and its reset.
        assert len(cancelled) <= (4 if shape in ("pairs", "with bodies") else 0)


class TestDribble:
    """CVE-2019-9511"""

    @pytest.mark.parametrize("level", ["stream", "connection"])
    def test_small_grants_are_gathered_and_then_served(self, start_exchange, level):
        wide = {"settings": {Setting.INITIAL_WINDOW_SIZE: MIB}, "auto_grant_connection": False}
        exchange = start_exchange(near=NO_WINDOW if level == "stream" else wide)
        first = 0 if level == "stream" else frames.INITIAL_WINDOW
        exchange.far.send(pattern(first + 10_000))
        exchange.near.wait_for_body(first)
        exchange.far.wait_until_sent()
        exchange.far.connection.settle()
        before = len(exchange.peer.received(Type.DATA))
        for _ in range(200):
            (exchange.near if level == "stream" else exchange.peer).grant(1)
            exchange.peer.ping()
        assert exchange.near.wait_for_body(first + 200).body == pattern(first + 200)
        assert len(exchange.peer.received(Type.DATA)) - before < 100
        assert hits(exchange.proxy).keys() == {THRESHOLD}

    def test_threshold_of_zero_sends_whatever_the_window_allows(self, start_exchange):
        exchange = start_exchange({THRESHOLD: 0}, near=NO_WINDOW)
        exchange.far.send(pattern(1000))
        for count in range(1, 20):
            exchange.near.grant(1)
            exchange.near.wait_for_body(count)
        assert not hits(exchange.proxy)

    def test_dribble_does_not_earn_its_updates(self, start_exchange):
        window = {"settings": {Setting.INITIAL_WINDOW_SIZE: 1}}
        exchange = start_exchange({THRESHOLD: 0, FRAME_RATE: "100/1h"}, near=window)
        exchange.far.send(pattern(200))
        assert_calmed(exchange.proxy, exchange.peer, FRAME_RATE)


class TestUnreadSocket:
    """CVE-2019-9517"""

    def test_many_such_clients_hold_little_and_are_dropped_at_the_stall_timeout(
        self, start_outrider, start_application, connect
    ):
        body = bytes(8 * MIB)
        app = start_application(lambda request: request.respond(body=body))
        proxy = start_outrider(upstream=app, options={"http.stall_timeout": "1s"})
        for _ in range(10):
            client = connect(proxy, settings={Setting.INITIAL_WINDOW_SIZE: GIB}, window=GIB)
            client.set_reading(False)
            for _ in range(16):
                client.request()

        def are_dropped():
            # Each stream's full buffer would make 40 MiB.
            assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") < 28 * MIB
            return hits(proxy) == {"http.stall_timeout": 10}

        wait_until(are_dropped, "the clients to be dropped")
        proxy.wait_for_metric("outrider_buffer_memory_bytes", 0, state="in_use")


# A literal that enters the table, and the index that names it afterwards (RFC 7541 §6).
LARGE_ENTRY = b"\x40\x01x\x7f\xa1\x1e" + b"v" * 4000
THAT_ENTRY = b"\xbe"


class TestFieldBlocks:
    """CONTINUATION floods and HPACK expansion"""

    @pytest.mark.parametrize("count, served", [(176, True), (177, False)])
    def test_frames_per_block_are_bounded(self, exchange, count, served):
        exchange.peer.send(
            frames.frame(Type.HEADERS, frames.END_STREAM, 1),
            frames.frame(Type.CONTINUATION, 0, 1) * (count - 1),
            frames.frame(Type.CONTINUATION, frames.END_HEADERS if served else 0, 1, b"\0\1x\1y"),
        )
        if served:
            assert exchange.far.wait_for_end().trailers == [("x", "y")]
        else:
            assert exchange.peer.wait_for_error() == Error.ENHANCE_YOUR_CALM
            assert hits(exchange.proxy) == {"http.max_header_bytes": 1}

    def test_expansion_is_stopped_before_its_block_has_ended(self, start_exchange):
        exchange = start_exchange({"http.head_timeout": "1h"})
        exchange.peer.send(frames.frame(Type.HEADERS, 0, 1, LARGE_ENTRY + THAT_ENTRY * 300))
        assert exchange.peer.wait_for_error() == Error.ENHANCE_YOUR_CALM
        assert hits(exchange.proxy) == {"http.max_header_bytes": 1}

    def test_expansion_within_the_head_limit_passes_though_it_spans_reads(self, exchange):
        block = LARGE_ENTRY + THAT_ENTRY * 7 + LARGE_ENTRY * 4 + THAT_ENTRY * 4
        exchange.peer.send(frames.headers(1, block, end=True, piece=1500))
        assert exchange.far.wait_for_end().trailers == [("x", "v" * 4000)] * 16


class TestSlowRequests:
    def test_empty_body_whose_end_never_comes_gets_408(self, start_outrider, h2_app, connect):
        proxy = start_outrider(upstream=h2_app, options={"http.stall_timeout": "200ms"})
        stream = connect(proxy).request("POST", fields={"content-length": 0}, end=False)
        assert stream.wait_for_end().status == 408
        assert hits(proxy) == {"http.stall_timeout": 1} and not h2_app.requests

    def test_empty_body_whose_end_comes_later_is_served(self, h2_client, h2_app):
        stream = h2_client.request("POST", fields={"content-length": 0}, end=False)
        assert h2_app.is_silent()
        stream.send(b"", end=True)
        h2_app.next_request().respond()
        assert stream.wait_for_end().status == 200
