"""HTTP/2's frames (RFC 9113 §4, §6) as bytes. Nothing here refuses to build a wrong one."""

import dataclasses
import enum
import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HEADER_SIZE = 9
INITIAL_WINDOW = 65_535
MAX_WINDOW = MAX_STREAM_ID = 2**31 - 1
INITIAL_MAX_FRAME_SIZE = 16_384

END_STREAM = ACK = 0x01
END_HEADERS = 0x04
PADDED = 0x08
HAS_PRIORITY = 0x20

Type = enum.IntEnum(
    "Type",
    "DATA HEADERS PRIORITY RST_STREAM SETTINGS PUSH_PROMISE PING GOAWAY WINDOW_UPDATE CONTINUATION",
    start=0,
)
Error = enum.IntEnum(
    "Error",
    "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED"
    " FRAME_SIZE_ERROR REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM"
    " INADEQUATE_SECURITY HTTP_1_1_REQUIRED",
    start=0,
)
Setting = enum.IntEnum(
    "Setting",
    "HEADER_TABLE_SIZE ENABLE_PUSH MAX_CONCURRENT_STREAMS INITIAL_WINDOW_SIZE MAX_FRAME_SIZE"
    " MAX_HEADER_LIST_SIZE",
)


def error_named(code):
    """The Error, or the number itself if it has no name."""
    return Error(code) if code < len(Error) else code


@dataclasses.dataclass
class Frame:
    """A frame that arrived. The payload of DATA is not kept here."""

    type: int
    flags: int
    stream_id: int
    length: int
    payload: bytes


@dataclasses.dataclass
class Goaway:
    last_stream: int
    error: Error
    debug: bytes


def frame(kind, flags=0, stream_id=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream_id) + payload


def data(stream_id, payload, end=False):
    return frame(Type.DATA, END_STREAM if end else 0, stream_id, payload)


def headers(stream_id, block, end=False, piece=INITIAL_MAX_FRAME_SIZE):
    """HEADERS, and CONTINUATION for as long as the block has more than `piece` bytes left."""
    starts = range(0, max(len(block), 1), piece)
    return b"".join(
        frame(
            Type.CONTINUATION if at else Type.HEADERS,
            (END_STREAM if end and not at else 0) | (END_HEADERS if at == starts[-1] else 0),
            stream_id,
            block[at:at + piece],
        )
        for at in starts
    )


def priority(stream_id, depends_on=0, weight=15):
    return frame(Type.PRIORITY, 0, stream_id, struct.pack("!IB", depends_on, weight))


def rst_stream(stream_id, error=Error.CANCEL):
    return frame(Type.RST_STREAM, 0, stream_id, struct.pack("!I", error))


def settings_payload(values):
    return b"".join(struct.pack("!HI", *pair) for pair in values.items())


def settings(values):
    return frame(Type.SETTINGS, 0, 0, settings_payload(values))


def ping(payload=bytes(8)):
    return frame(Type.PING, 0, 0, payload)


def goaway(last_stream, error=Error.NO_ERROR):
    return frame(Type.GOAWAY, 0, 0, struct.pack("!II", last_stream, error))


def window_update(stream_id, increment):
    return frame(Type.WINDOW_UPDATE, 0, stream_id, struct.pack("!I", increment))
