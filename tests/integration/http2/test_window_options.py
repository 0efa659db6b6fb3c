"""How much window the proxy grants, and when (§5.2.3, §6.9.1)."""

import random

import pytest

from support.bulk import KIB, MIB
from support.http2_frames import INITIAL_WINDOW, PREFACE, Error, Setting, Type

# A sink that never makes the proxy wait.
WIDE = {
    "settings": {Setting.INITIAL_WINDOW_SIZE: 1024 * MIB},
    "window": 1024 * MIB,
    "auto_grant": False,
    "auto_grant_connection": False,
    "keep_bodies": False,
}
# What 1 Gbit/s holds in a round trip of 20 ms.
BANDWIDTH_DELAY_PRODUCT = 2_500_000


def deliver(exchange, size):
    """Sends, and waits for the sink to have it all and for any window that this earns."""
    exchange.near.send(bytes(size))
    exchange.near.wait_until_sent()
    exchange.far.wait_for_body(exchange.near.sent)
    exchange.peer.ping()


def windows(exchange, level, size, count):
    """The stream's or connection's window after each of `count` deliveries."""
    holder = exchange.near if level == "stream" else exchange.peer
    exchange.peer.settle()
    seen = [holder.send_window]
    for _ in range(count):
        deliver(exchange, size)
        seen.append(holder.send_window)
    return seen


each_level = pytest.mark.parametrize("level", ["stream", "connection"])


class TestDefaults:
    def test_steady_upload_may_keep_a_gigabit_link_full(self, start_exchange):
        exchange = start_exchange(far=WIDE)
        windows(exchange, "stream", 128 * KIB, 64)
        for _ in range(96):
            deliver(exchange, 128 * KIB)
            window = min(exchange.near.send_window, exchange.peer.send_window)
            assert window >= BANDWIDTH_DELAY_PRODUCT

    def test_that_window_is_reached_within_ten_round_trips(self, start_exchange):
        exchange = start_exchange(far=WIDE)
        for _ in range(10):
            window = min(exchange.near.send_window, exchange.peer.send_window)
            if window >= BANDWIDTH_DELAY_PRODUCT:
                break
            # In pieces, as a link delivers it; only what was granted before the round is spent.
            for at in range(0, window, 64 * KIB):
                deliver(exchange, min(64 * KIB, window - at))
        assert window >= BANDWIDTH_DELAY_PRODUCT

    def test_small_messages_earn_no_window_updates(self, start_exchange):
        exchange = start_exchange(far=WIDE)
        deliver(exchange, 100)
        before = len(exchange.peer.received(Type.WINDOW_UPDATE))
        for _ in range(50):
            each = exchange.another()
            for stream in (each.near, each.far):
                stream.send(bytes(100), end=True)
            each.far.wait_for_end()
        exchange.peer.settle()
        assert len(exchange.peer.received(Type.WINDOW_UPDATE)) == before

    def test_updates_are_far_fewer_than_data_frames(self, start_exchange):
        exchange = start_exchange(far=WIDE)
        windows(exchange, "stream", 64 * KIB, 256)
        assert len(exchange.peer.received(Type.WINDOW_UPDATE)) < 64


class TestOptions:
    @each_level
    def test_window_grows_to_its_maximum_and_no_further(self, start_exchange, level):
        exchange = start_exchange({f"http2.max_{level}_window_size": "200KiB"}, far=WIDE)
        assert 150 * KIB < max(windows(exchange, level, 16 * KIB, 100)) <= 200 * KIB

    def test_stream_maximum_under_the_protocols_first_window_is_announced(self, start_exchange):
        exchange = start_exchange({"http2.max_stream_window_size": "1KiB"}, far=WIDE)
        assert exchange.peer.peer_settings[Setting.INITIAL_WINDOW_SIZE] == KIB
        assert max(windows(exchange, "stream", 10 * KIB, 5)) <= KIB

    def test_body_sent_before_a_smaller_window_was_known_is_accepted(
        self, start_outrider, start_application, connect
    ):
        options = {"http2.max_stream_window_size": "1KiB"}
        proxy = start_outrider(upstream=start_application(), options=options)
        client = connect(proxy, preface=None)
        with client.lock:
            client.send(PREFACE)
            client.change_settings({})
            stream = client.request("PUT", body=bytes(INITIAL_WINDOW + 5000))
        assert stream.wait_for_end().received == INITIAL_WINDOW + 5000

    @each_level
    @pytest.mark.parametrize("threshold", [0, 20 * KIB])
    def test_no_update_comes_while_the_window_is_above_the_threshold(
        self, start_exchange, level, threshold
    ):
        options = {
            f"http2.{level}_window_update_threshold": threshold,
            f"http2.max_{level}_window_size": "128KiB",
        }
        seen = windows(start_exchange(options, far=WIDE), level, 8 * KIB, 50)
        left_at_update = [
            before - 8 * KIB for before, after in zip(seen, seen[1:]) if after > before - 8 * KIB
        ]
        assert left_at_update and max(left_at_update) <= threshold

    @each_level
    def test_margin_is_granted_beyond_what_the_reader_wants(self, start_exchange, level):
        def widest(margin):
            options = {f"http2.{level}_window_margin_size": margin}
            return max(windows(start_exchange(options, far=WIDE), level, 16 * KIB, 8))

        assert widest("2MiB") >= widest(0) + MIB

    def test_upload_finishes_with_every_option_at_its_least(self, start_exchange):
        options = {
            "http2.max_stream_window_size": "1KiB",
            "http2.max_connection_window_size": INITIAL_WINDOW,
            "http2.stream_window_margin_size": 0,
            "http2.connection_window_margin_size": 0,
            "http2.stream_window_update_threshold": 0,
            "http2.connection_window_update_threshold": 0,
            "http2.max_stream_buffer_size": "16KiB",
            "http2.max_connection_buffer_size": "1MiB",
            "http2.write_coalesce_size": "1KiB",
        }
        exchange = start_exchange(options)
        exchange.near.send(bytes(200 * KIB), end=True)
        assert exchange.far.wait_for_end().received == 200 * KIB

    @each_level
    def test_new_maximum_reaches_a_stream_in_progress(self, start_exchange, level):
        option = f"http2.max_{level}_window_size"
        exchange = start_exchange({option: "256KiB"}, far=WIDE)
        windows(exchange, level, 64 * KIB, 16)
        exchange.proxy.ctl("set", f"{option}=64KiB")
        windows(exchange, level, 64 * KIB, 8)
        assert max(windows(exchange, level, 16 * KIB, 16)) <= 64 * KIB
        exchange.proxy.ctl("set", f"{option}=1MiB")
        assert max(windows(exchange, level, 64 * KIB, 48)) > 512 * KIB

    def test_new_first_window_reaches_an_open_connection_by_settings(self, exchange):
        exchange.proxy.ctl("set", "http2.max_stream_window_size=2KiB")
        settings = exchange.peer.peer_settings
        exchange.peer.wait(lambda: settings[Setting.INITIAL_WINDOW_SIZE] == 2 * KIB, "SETTINGS")
        exchange.near.send(bytes(100 * KIB), end=True)
        assert exchange.far.wait_for_end().received == 100 * KIB


def test_streams_that_end_early_neither_leak_window_nor_inflate_it(start_exchange):
    options = {
        "http2.max_connection_window_size": "256KiB",
        "http2.max_connection_buffer_size": "1MiB",
    }
    first = start_exchange(options, far={"auto_grant": False})
    chance = random.Random(9113)
    for _ in range(90):
        exchange = first.another()
        exchange.near.send(bytes(chance.choice([0, 1, 20_000, 70_000, 150_000])))
        if chance.random() < 0.7:
            exchange.far.wait_for_body(min(exchange.near.sent, INITIAL_WINDOW))
        quitter, other = chance.sample([exchange.near, exchange.far], 2)
        quitter.reset()
        assert other.wait_for_reset() == Error.CANCEL
        assert exchange.peer.send_window <= 256 * KIB
    first.far.resume()
    assert 192 * KIB <= max(windows(first, "connection", 32 * KIB, 40)) <= 256 * KIB
