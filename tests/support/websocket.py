"""WebSocket for either role, over either HTTP version, with every frame in the test's hands."""

import base64
import concurrent.futures
import contextlib
import dataclasses
import hashlib
import socket
import struct
import zlib

import pytest

from support import http1, http2
from support.waiting import PATIENCE

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
RSV1, RSV2, RSV3 = 0x40, 0x20, 0x10
ENABLE_CONNECT_PROTOCOL = 8  # RFC 8441 §3.
KEY = "dGhlIHNhbXBsZSBub25jZQ=="
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE = {**UPGRADE, "Sec-WebSocket-Key": KEY}
EXTENSIONS = "sec-websocket-extensions"
_MASKING_KEY = b"\x37\xfa\x21\x3d"
_DEFLATE_TAIL = b"\x00\x00\xff\xff"


def accept_value(key):
    digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
    return base64.b64encode(digest).decode()


def _mask(data, key):
    keys = (key * (len(data) // 4 + 1))[:len(data)]
    return (int.from_bytes(data, "big") ^ int.from_bytes(keys, "big")).to_bytes(len(data), "big")


def frame(opcode, payload=b"", *, masked, fin=True, reserved=0, size=None):
    """A frame's bytes. `size` is the length to declare, if not the payload's."""
    size = len(payload) if size is None else size
    first, bit = 0x80 * fin | reserved | opcode, 0x80 * masked
    if size < 126:
        header = struct.pack("!BB", first, bit | size)
    elif size < 65536:
        header = struct.pack("!BBH", first, bit | 126, size)
    else:
        header = struct.pack("!BBQ", first, bit | 127, size)
    return header + (_MASKING_KEY + _mask(payload, _MASKING_KEY) if masked else payload)


def close_payload(code, reason=b""):
    return struct.pack("!H", code) + reason


def deflate(message, compressor=None):
    compressor = compressor or zlib.compressobj(wbits=-15)
    return (compressor.compress(message) + compressor.flush(zlib.Z_SYNC_FLUSH))[:-4]


def inflate(payload, decompressor=None):
    return (decompressor or zlib.decompressobj(-15)).decompress(payload + _DEFLATE_TAIL)


@contextlib.contextmanager
def meanwhile(function, *args):
    """Runs a send that may block on a thread, while the body of the `with` reads."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *args)
        yield
        future.result()


class StreamBytes:
    """An HTTP/2 stream, with the methods of an `http1.Connection`."""

    def __init__(self, stream):
        self.stream = stream
        self.send = stream.send
        self.reset = stream.reset
        self._taken = 0

    def read(self, count):
        self._taken += count
        self.stream.wait_for_body(self._taken)
        with self.stream.connection.lock:
            return bytes(self.stream.body[self._taken - count:self._taken])

    def read_to_end(self):
        return self.read(self.stream.wait_for_end().received - self._taken)

    def half_close(self):
        self.stream.send(b"", end=True)

    def is_silent(self):
        self.stream.connection.settle()
        return self.stream.received == self._taken and not self.stream.ended


@dataclasses.dataclass
class Frame:
    """A frame or a whole message, unmasked."""

    opcode: int
    payload: bytes = b""
    fin: bool = True
    reserved: int = 0

    def __repr__(self):
        return f"<{self.opcode} {self.fin} {self.reserved} {len(self.payload)} {self.payload[:80]}>"


class End:
    """One end of a WebSocket. `head` is what it received, and `wire` carries its bytes."""

    def __init__(self, head, is_client):
        self.head = head
        self.wire = head.connection if isinstance(head, http1.Message) else StreamBytes(head)
        self.is_client = is_client
        self.side = "downstream" if is_client else "upstream"

    def frame(self, *args, **kwargs):
        return frame(*args, **{"masked": self.is_client, **kwargs})

    def send(self, *args, **kwargs):
        self.wire.send(self.frame(*args, **kwargs))

    def send_close(self, code=1000, reason=b""):
        self.send(CLOSE, close_payload(code, reason))

    def read_frame(self):
        first, second = self.wire.read(2)
        assert bool(second & 0x80) != self.is_client, "the masking is wrong"
        size = second & 0x7F
        if size >= 126:
            size = int.from_bytes(self.wire.read(2 if size == 126 else 8), "big")
        key = None if self.is_client else self.wire.read(4)
        payload = _mask(self.wire.read(size), key) if key else self.wire.read(size)
        return Frame(first & 0x0F, payload, bool(first & 0x80), first & 0x70)

    def read_message(self):
        frames = [self.read_frame()]
        while not frames[-1].fin:
            frames.append(self.read_frame())
            assert (frames[-1].opcode, frames[-1].reserved) == (CONTINUATION, 0), frames
        payload = b"".join(each.payload for each in frames)
        return Frame(frames[0].opcode, payload, reserved=frames[0].reserved)

    def read_close(self, skip=False):
        """The code of the next frame, which is a Close; with `skip`, of the next that is."""
        while (got := self.read_frame()).opcode != CLOSE:
            assert skip, got
        return int.from_bytes(got.payload[:2], "big")


def ask(address, version, context=None, target="/", fields=(), early=b""):
    """Sends a handshake with `early` right behind it, on a new connection, which it returns."""
    fields = {"sec-websocket-version": "13", **dict(fields)}
    if version == "h2":
        client = http2.dial(address, context)
        ask_on(client, target, fields, early)
        return client
    sock = socket.create_connection(address, timeout=PATIENCE)
    client = http1.Connection(
        context.wrap_socket(sock, server_hostname="localhost") if context else sock
    )
    client.send(http1.request("GET", target, {**HANDSHAKE, **fields}) + early)
    return client


def ask_on(client, target="/", fields=(), early=b""):
    """Sends an extended CONNECT on an `http2.Client`, and returns its stream."""
    head = http2.request_fields("CONNECT", target, {":protocol": "websocket", **dict(fields)})
    with client.lock:
        stream = client.open(head)
        if early:
            stream.send(early)
        return stream


def answer_on(client):
    """The head that answers the last handshake on a connection."""
    if isinstance(client, http1.Connection):
        return client.read_head()
    return client.streams[max(client.streams)].wait_for_head()


def accept(request, fields=(), early=b""):
    """Accepts the handshake of either version, and returns the application's End."""
    if isinstance(request, http1.Message):
        proof = {"Sec-WebSocket-Accept": accept_value(request.get("Sec-WebSocket-Key"))}
        head = http1.response(101, {**UPGRADE, **proof, **dict(fields)}, None)
        request.connection.send(head + early)
    else:
        request.respond(200, fields, early or None, end=False)
    return End(request, is_client=False)


def assert_carries(*ends):
    """A message passes each way between the two ends."""
    for source, sink in (ends, ends[::-1]):
        source.send(TEXT, b"still here")
        assert sink.read_frame() == Frame(TEXT, b"still here")


_PAIRINGS = ["h1-h1", "h1-h2", "h2-h1", "h2-h2"]
each_version = pytest.mark.parametrize("pairing", ["h1-h1", "h2-h2"])
each_pairing = pytest.mark.parametrize("pairing", _PAIRINGS)
each_pairing_and_tls = pytest.mark.parametrize(
    "pairing", _PAIRINGS + [f"{pairing}-tls" for pairing in _PAIRINGS]
)
