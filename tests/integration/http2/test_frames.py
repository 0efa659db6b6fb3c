"""Frames (§4, §6), from a client and from an application. Stream 1 is open, and 101 is idle."""

import struct

import pytest

from support import http2_frames as frames
from support.bulk import KIB, pattern
from support.http2 import request_fields
from support.http2_frames import (
    ACK, END_HEADERS, END_STREAM, HAS_PRIORITY, PADDED, Error, Setting, Type, frame
)

TRAILER = b"\x00\x01x\x01y"  # A literal field that changes no table.
UNFINISHED_BLOCK = frame(Type.HEADERS, END_STREAM, 1, TRAILER)
UNKNOWN_TYPE = 0xEE


def trailers(block):
    return frames.headers(1, block, end=True)


CONNECTION_ERRORS = {
    Error.PROTOCOL_ERROR: {
        "4.3 DATA inside a field block": UNFINISHED_BLOCK + frames.data(1, b"x"),
        "4.3 PING inside a field block": UNFINISHED_BLOCK + frames.ping(),
        "5.1 DATA on an idle stream": frames.data(101, b"x"),
        "5.1 RST_STREAM on an idle stream": frames.rst_stream(101),
        "5.1 WINDOW_UPDATE on an idle stream": frames.window_update(101, 1),
        "5.1.1 HEADERS on an even stream": frames.headers(2, TRAILER),
        "5.5 unknown frame inside a field block": UNFINISHED_BLOCK + frame(UNKNOWN_TYPE, 0, 1),
        "6.1 DATA on stream 0": frames.data(0, b"x"),
        "6.1 padding as long as the payload": frame(Type.DATA, PADDED, 1, b"\x04abc"),
        "6.2 HEADERS on stream 0": frames.headers(0, TRAILER),
        "6.2 padding longer than the block":
            frame(Type.HEADERS, PADDED | END_HEADERS | END_STREAM, 1, b"\x06" + TRAILER),
        "6.3 PRIORITY on stream 0": frames.priority(0, 1),
        "6.4 RST_STREAM on stream 0": frames.rst_stream(0),
        "6.5 SETTINGS on a stream": frame(Type.SETTINGS, 0, 1),
        "6.5.2 ENABLE_PUSH of 2": frames.settings({Setting.ENABLE_PUSH: 2}),
        "6.5.2 MAX_FRAME_SIZE too small": frames.settings({Setting.MAX_FRAME_SIZE: 16_383}),
        "6.5.2 MAX_FRAME_SIZE too large": frames.settings({Setting.MAX_FRAME_SIZE: 2**24}),
        "6.6 PUSH_PROMISE": frame(Type.PUSH_PROMISE, END_HEADERS, 1, b"\0\0\0\2" + TRAILER),
        "6.7 PING on a stream": frame(Type.PING, 0, 1, bytes(8)),
        "6.8 GOAWAY on a stream": frame(Type.GOAWAY, 0, 1, bytes(8)),
        "6.9 connection increment of 0": frames.window_update(0, 0),
        "6.10 CONTINUATION of nothing": frame(Type.CONTINUATION, END_HEADERS, 1, TRAILER),
        "6.10 CONTINUATION on another stream":
            UNFINISHED_BLOCK + frame(Type.CONTINUATION, END_HEADERS, 3),
    },
    Error.FRAME_SIZE_ERROR: {
        "4.2 HEADERS over MAX_FRAME_SIZE": frame(Type.HEADERS, END_HEADERS, 1, TRAILER * 3277),
        "4.2 HEADERS too short for its priority":
            frame(Type.HEADERS, HAS_PRIORITY | END_HEADERS, 1, bytes(4)),
        "6.4 RST_STREAM of 3 bytes": frame(Type.RST_STREAM, 0, 1, bytes(3)),
        "6.5 SETTINGS of 5 bytes": frame(Type.SETTINGS, 0, 0, bytes(5)),
        "6.5 acknowledgement with a payload": frame(Type.SETTINGS, ACK, 0, bytes(6)),
        "6.7 PING of 7 bytes": frame(Type.PING, 0, 0, bytes(7)),
        "6.8 GOAWAY of 7 bytes": frame(Type.GOAWAY, 0, 0, bytes(7)),
        "6.9 WINDOW_UPDATE of 5 bytes": frame(Type.WINDOW_UPDATE, 0, 1, b"\0\0\0\1\0"),
    },
    Error.COMPRESSION_ERROR: {
        "4.3 index 0": trailers(b"\x80"),
        "4.3 index past the table": trailers(b"\xff\x7f"),
        "4.3 block that ends inside a field": trailers(TRAILER[:-1]),
        "4.3 Huffman padding of a whole byte": trailers(b"\x00\x01x\x82\x1f\xff"),
        "4.3.1 table larger than was allowed": trailers(b"\x3f\xe1\xff\x7f" + TRAILER),
    },
    Error.FLOW_CONTROL_ERROR: {
        "6.5.2 INITIAL_WINDOW_SIZE of 2^31": frames.settings({Setting.INITIAL_WINDOW_SIZE: 2**31}),
        "6.9.1 connection window past 2^31-1": frames.window_update(0, frames.MAX_WINDOW),
        "6.9.2 INITIAL_WINDOW_SIZE that overflows a window":
            frames.window_update(1, 1)
            + frames.settings({Setting.INITIAL_WINDOW_SIZE: frames.MAX_WINDOW}),
    },
}
STREAM_ERRORS = {
    Error.PROTOCOL_ERROR: {
        "5.3.2 stream that depends on itself": frames.priority(1, depends_on=1),
        "6.9 increment of 0": frames.window_update(1, 0),
    },
    Error.FRAME_SIZE_ERROR: {"6.3 PRIORITY of 4 bytes": frame(Type.PRIORITY, 0, 1, bytes(4))},
    Error.FLOW_CONTROL_ERROR: {
        "6.9.1 window past 2^31-1": frames.window_update(1, frames.MAX_WINDOW)
    },
}


def each_of(table):
    return pytest.mark.parametrize(
        "error, wrong",
        [
            pytest.param(error, wrong, id=name)
            for error, cases in table.items()
            for name, wrong in cases.items()
        ],
    )


def error_of_either_kind(stream):
    """§5.4.1 lets any stream error be treated as the connection's."""
    goaways = stream.connection.goaways
    stream.connection.wait(lambda: stream.reset_error or goaways, "an error")
    return stream.reset_error or goaways[0].error


class TestErrors:
    """§5.4"""

    @each_of(CONNECTION_ERRORS)
    def test_connection_error_is_named_and_fails_the_exchange(self, exchange, error, wrong):
        exchange.peer.send(wrong)
        assert exchange.peer.wait_for_error() == error
        assert exchange.peer.goaways[-1].last_stream <= (1 if exchange.role == "client" else 0)
        exchange.far.wait_for_reset()
        assert not exchange.far.ended
        exchange.far.connection.ping()

    @each_of(STREAM_ERRORS)
    def test_stream_error_spares_the_other_streams(self, exchange, error, wrong):
        other = exchange.another()
        exchange.peer.send(wrong)
        assert exchange.near.wait_for_reset() == error
        exchange.far.wait_for_reset()
        assert not exchange.far.ended
        other.assert_works()

    def test_data_over_max_frame_size_goes_no_further(self, exchange):
        size = exchange.peer.peer_settings[Setting.MAX_FRAME_SIZE] + 1
        exchange.peer.send(frames.data(1, bytes(size)))
        assert error_of_either_kind(exchange.near) == Error.FRAME_SIZE_ERROR
        exchange.far.wait_for_reset()
        assert exchange.far.received == 0

    def test_priority_of_the_wrong_length_is_an_error_on_a_closed_stream_too(self, exchange):
        for stream in (exchange.near, exchange.far):
            stream.send(b"", end=True)
        exchange.near.wait_for_end()
        exchange.far.wait_for_end()
        exchange.peer.send(frame(Type.PRIORITY, 0, 1, bytes(4)))
        assert error_of_either_kind(exchange.near) == Error.FRAME_SIZE_ERROR

    def test_application_may_not_enable_push(self, h2_client, h2_app):
        stream = h2_client.request("POST")
        connection = h2_app.next_request().connection
        connection.send(frames.settings({Setting.ENABLE_PUSH: 1}))
        assert connection.wait_for_error() == Error.PROTOCOL_ERROR
        assert stream.wait_for_end().status == 502


class TestWhatIsIgnored:
    """§4.1, §5.5, §6.3"""

    def test_unknown_frames_settings_and_flags(self, exchange):
        exchange.peer.send(
            *(frame(UNKNOWN_TYPE, 0xFF, stream, b"anything") for stream in (0, 1, 101)),
            frames.settings({0xEEEE: 1}),
            frame(Type.DATA, 0xFF & ~(END_STREAM | PADDED), 1, b"flags"),
            frame(Type.PING, ACK, 0, b"unasked!"),
        )
        assert exchange.far.wait_for_body(5).body == b"flags"
        exchange.assert_works()
        assert not exchange.peer.received(Type.PING, ACK)

    def test_reserved_bits(self, exchange):
        exchange.peer.send(frames.data(2**31 | 1, b"bit"), frames.window_update(2**31, 2**31 | 1))
        assert exchange.far.wait_for_body(3).body == b"bit"
        exchange.assert_works()

    def test_priority_on_any_stream_opens_and_closes_none(self, exchange):
        exchange.peer.send(frames.priority(1, 101), frames.priority(101, 2**31 | 1, 255))
        exchange.peer.ping()
        assert exchange.another().near.id == 3
        exchange.assert_works()
        assert not exchange.far.connection.received(Type.PRIORITY)

    def test_unknown_error_code_resets_like_any_other(self, exchange):
        other = exchange.another()
        exchange.near.reset(0xFFFF)
        exchange.far.wait_for_reset()
        other.assert_works()


class TestData:
    """§6.1"""

    def test_padding_is_removed_and_empty_frames_end_nothing(self, exchange):
        exchange.peer.send(
            frame(Type.DATA, PADDED, 1, b"\x05one" + bytes(5)),
            frame(Type.DATA, PADDED, 1, b"\x00"),
            frames.data(1, b""),
            frame(Type.DATA, PADDED, 1, b"\xfftwo" + bytes(255)),
            frame(Type.DATA, PADDED | END_STREAM, 1, b"\x03" + bytes(3)),
        )
        assert exchange.far.wait_for_end().body == b"onetwo"

    def test_frames_may_be_cut_anywhere(self, exchange):
        wire = frame(Type.DATA, PADDED, 1, b"\x02cut\0\0") + frames.ping()
        for byte in wire + frames.headers(1, TRAILER, end=True, piece=2):
            exchange.peer.send(bytes([byte]))
            exchange.far.connection.ping()
        exchange.far.wait_for_end()
        assert (exchange.far.body, exchange.far.trailers) == (b"cut", [("x", "y")])


class TestFieldBlocks:
    """§4.3, §6.2, §6.10"""

    def test_head_may_have_padding_priority_and_continuations(self, client, app):
        stream = client.new_stream()
        block = client.encode(request_fields(path="/pieces"))
        first = b"\x03" + struct.pack("!IB", 0, 200) + block[:4] + bytes(3)
        client.send(
            frame(Type.HEADERS, PADDED | HAS_PRIORITY | END_STREAM, stream.id, first),
            frame(Type.CONTINUATION, 0, stream.id),
            frame(Type.CONTINUATION, END_HEADERS, stream.id, block[4:]),
        )
        assert app.next_request().target == "/pieces"

    def test_large_block_goes_on_in_continuations(self, exchange):
        value = pattern(20 * KIB).hex()
        exchange.near.send_fields({"x-large": value}, end=True)
        assert exchange.far.wait_for_end().trailers == [("x-large", value)]
        assert Type.CONTINUATION in exchange.far.types()

    @pytest.mark.parametrize("size", [0, 100, 65_536])
    def test_peers_table_size_is_respected(self, start_exchange, size):
        exchange = start_exchange(near={"settings": {Setting.HEADER_TABLE_SIZE: size}})
        for number in range(20):
            fields = [(f"x-{number % 3}", "v" * 60), ("x-same", "value")]
            exchange.far.send_fields(fields, end=True)
            assert exchange.near.wait_for_end().trailers == fields
            exchange = exchange.another()


class TestSettingsAndPing:
    """§6.5.3, §6.7"""

    def test_each_settings_is_acknowledged_once(self, exchange):
        for _ in range(3):
            exchange.peer.change_settings({})
        exchange.peer.settle()
        assert len(exchange.peer.received(Type.SETTINGS, ACK)) == 4

    def test_ping_is_answered_with_its_payload_and_not_forwarded(self, exchange):
        exchange.peer.send(frames.ping(b"8 bytes!"))
        exchange.assert_works()
        assert [ping.payload for ping in exchange.peer.received(Type.PING, ACK)] == [b"8 bytes!"]
        assert not exchange.far.connection.received(Type.PING)
