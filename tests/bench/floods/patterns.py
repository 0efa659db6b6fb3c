"""What one flooding connection sends."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS = range(5)
PING, WINDOW_UPDATE, CONTINUATION = 6, 8, 9
END_STREAM, ACK, END_HEADERS = 1, 1, 4

REPEATS = 5000  # Far past every default limit.


@dataclass(frozen=True)
class Pattern:
    """Sent again on a new connection whenever the proxy closes one."""

    opening: bytes
    limit: str = ""  # That it must hit, in the seconds that a run lasts.
    drip: bytes = b""  # Follows at each tick.
    reads: bool = True


def _frame(kind: int, flags: int = 0, stream: int = 0, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload


def _preface(window: int = 65535) -> bytes:
    settings = _frame(SETTINGS, payload=struct.pack("!HI", 4, window))
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + _frame(SETTINGS, ACK)


def _fields(path: bytes = b"/") -> bytes:
    return b"\x82\x86\x01\x01a\x04%c%s" % (len(path), path)  # GET http://a, in HPACK.


def _get(stream: int, path: bytes = b"/", more: bytes = b"") -> bytes:
    return _frame(HEADERS, END_HEADERS | END_STREAM, stream, _fields(path) + more)


def _update(stream: int, increment: int) -> bytes:
    return _frame(WINDOW_UPDATE, 0, stream, struct.pack("!I", increment))


def _each(count: int, make: Callable[[int], bytes]) -> bytes:
    return b"".join(make(stream) for stream in range(1, 2 * count, 2))


def patterns(streams: int) -> dict[str, Pattern]:
    """`streams` is how many downloads each connection holds open, where it holds any."""
    frame_rate = "http2.max_received_frame_rate"
    reset_rate = "http2.max_reset_stream_rate"
    head_size = "http.max_header_bytes"
    start = _preface()
    open_stream = _frame(HEADERS, END_HEADERS, 1, _fields())
    downloads = _each(streams, lambda stream: _get(stream, b"/download"))
    cancel = struct.pack("!I", 8)
    bomb = b"\x40\x01x\x7f\xa1\x1e" + b"v" * 4000 + b"\xbe" * 12000
    return {
        "ping": Pattern(start + _frame(PING, payload=bytes(8)) * REPEATS, frame_rate),
        "settings": Pattern(start + _frame(SETTINGS) * REPEATS, frame_rate),
        "empty-frames": Pattern(start + open_stream + _frame(DATA, 0, 1) * REPEATS, frame_rate),
        "unknown-frames": Pattern(start + _frame(0xFA) * REPEATS, frame_rate),
        "priority": Pattern(
            start + _each(REPEATS, lambda s: _frame(PRIORITY, 0, s, struct.pack("!IB", s + 2, 1))),
            frame_rate,
        ),
        "reset": Pattern(
            start + _each(REPEATS, lambda s: _frame(HEADERS, END_HEADERS, s, b"\x82")), reset_rate
        ),
        "provoked-reset": Pattern(
            start + _each(REPEATS, lambda s: _get(s) + _update(s, 0)), reset_rate
        ),
        "rapid-reset": Pattern(
            start + _each(REPEATS, lambda s: _get(s) + _frame(RST_STREAM, 0, s, cancel)),
            "http2.max_cancel_stream_rate",
        ),
        "empty-names": Pattern(
            start + _each(100, lambda s: _get(s, more=b"\0\0\0" * 1000)), reset_rate
        ),
        "continuation": Pattern(
            start + _frame(HEADERS, 0, 1) + _frame(CONTINUATION, 0, 1, b"\0\1x\1y" * 200) * 500,
            head_size,
        ),
        "hpack-expansion": Pattern(start + _each(10, lambda s: _get(s, more=bomb)), head_size),
        "dribble": Pattern(
            _preface(1) + downloads,
            "http2.stream_window_data_threshold",
            drip=_each(streams, lambda s: _update(s, 1)),
        ),
        "unread-socket": Pattern(_preface(2**30) + _update(0, 2**30) + downloads, reads=False),
        "slow-heads": Pattern(b"GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ", drip=b"x"),
        "slow-bodies": Pattern(
            b"POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 10485760\r\n\r\n", drip=b"x"
        ),
        "idle": Pattern(start),
        "pipelining": Pattern(b"GET /download HTTP/1.1\r\nHost: a\r\n\r\n" * REPEATS, reads=False),
    }
