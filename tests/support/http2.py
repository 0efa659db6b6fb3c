"""HTTP/2 for either role, with every frame in the test's hands.

A connection acknowledges SETTINGS and PING and records all that arrives. It checks nothing that
the test sends, and fails the test if the peer breaks a rule of framing or flow control.
"""

import base64
import itertools
import socket
import struct

import hpack

from support import http1
from support import http2_frames as frames
from support.fields import as_pairs
from support.http2_frames import ACK, END_HEADERS, END_STREAM, Error, Setting, Type
from support.http2_link import Link
from support.http2_stream import Stream
from support.waiting import PATIENCE

_INITIAL_SETTINGS = {
    Setting.HEADER_TABLE_SIZE: 4096,
    Setting.INITIAL_WINDOW_SIZE: frames.INITIAL_WINDOW,
    Setting.MAX_FRAME_SIZE: frames.INITIAL_MAX_FRAME_SIZE,
}
_ENOUGH_OUTPUT = 256 * 1024


class Connection(Link):
    """`settings` go in the preface, and `window` is the connection's first receive window.

    With `auto_grant`, each stream's DATA is credited back as it arrives; without, the test calls
    the stream's `grant`. `auto_grant_connection` is the same for the connection's window.
    """

    def __init__(self, sock, preface, settings=None, window=frames.INITIAL_WINDOW, auto_grant=True,
                 auto_grant_connection=True, keep_bodies=True, lock=None):
        super().__init__(sock, lock)
        self.settings = dict(_INITIAL_SETTINGS)
        self.peer_settings = dict(_INITIAL_SETTINGS)
        self.auto_grant = auto_grant
        self.auto_grant_connection = auto_grant_connection
        self.after_data = None  # Called with the stream after each DATA frame.
        self.frames = []
        self.streams = {}
        self.goaways = []
        self.send_window = self.receive_window = frames.INITIAL_WINDOW
        self.encoder = hpack.Encoder()
        self.decoder = hpack.Decoder(max_header_list_size=2**24)
        self._keep_bodies = keep_bodies
        self._input = bytearray()
        self._sending = {}
        self._block = None
        self._pings = itertools.count(1)
        self._ping_answers = set()
        self._unsent_acks = []  # None once our own SETTINGS, which must come first, has been sent.
        if preface is not None:
            self.send(preface)
            self.change_settings(settings or {})
        if window > frames.INITIAL_WINDOW:
            self.grant(window - frames.INITIAL_WINDOW)

    def __repr__(self):
        return f"<connection: closed {self.closed}, {self.goaways}, last {self.frames[-4:]}>"

    def encode(self, fields):
        """A field block, which must then be sent, and before any later one."""
        return self.encoder.encode(as_pairs(fields), huffman=False)

    def change_settings(self, values):
        """Sends SETTINGS, and holds the peer to them from now on."""
        with self.lock:
            before = self.settings[Setting.INITIAL_WINDOW_SIZE]
            self.settings.update(values)
            for stream in self.streams.values():
                stream.receive_window += self.settings[Setting.INITIAL_WINDOW_SIZE] - before
            self.decoder.max_allowed_table_size = self.settings[Setting.HEADER_TABLE_SIZE]
            self.send(frames.settings(values), *self._unsent_acks or ())
            self._unsent_acks = None

    def grant(self, count):
        with self.lock:
            self.receive_window += count
            self.send(frames.window_update(0, count))

    def received(self, kind, flags=None):
        """The frames of this type so far; with `flags`, only those that have just these."""
        with self.lock:
            return [f for f in self.frames if f.type == kind and flags in (None, f.flags)]

    def ping(self):
        """Waits for the answer to a PING, by when the peer has read all that was sent before."""
        payload = struct.pack("!Q", next(self._pings))
        self.send(frames.ping(payload))
        self.wait(lambda: payload in self._ping_answers, "the answer to a PING")

    def settle(self):
        """Two round trips, so that what the peer put off to the end of a turn has come too."""
        self.ping()
        self.ping()

    def wait_for_settings(self):
        self.wait(lambda: self.frames, "the peer's SETTINGS")
        return self.peer_settings

    def wait_for_goaway(self, count=1):
        """The `count`th GOAWAY."""
        self.wait(lambda: len(self.goaways) >= count, f"GOAWAY number {count}")
        return self.goaways[count - 1]

    def wait_for_error(self):
        """The code of a connection error, which names its cause and is followed by a close."""
        self.wait_for_close()
        assert self.goaways and self.goaways[-1].debug, self
        return self.goaways[-1].error

    def schedule(self, stream):
        self._sending[stream.id] = stream
        self.on_room()

    def on_room(self):
        blocked = {}
        while self._sending and len(self._output) < _ENOUGH_OUTPUT:
            stream = self._sending.pop(next(iter(self._sending)))
            if data := stream.next_frames():
                self.send(data)
                self._sending[stream.id] = stream
            elif stream.has_queue():
                blocked[stream.id] = stream
        self._sending.update(blocked)

    def on_bytes(self, data):
        self._input += data
        at = 0
        while len(self._input) - at >= frames.HEADER_SIZE:
            length_and_type, flags, stream_id = struct.unpack_from("!IBI", self._input, at)
            length, kind = divmod(length_and_type, 256)
            assert length <= self.settings[Setting.MAX_FRAME_SIZE], bytes(self._input[at:at + 80])
            end = at + frames.HEADER_SIZE + length
            if end > len(self._input):
                break
            payload = bytes(self._input[end - length:end])
            kept = b"" if kind == Type.DATA else payload
            self._on_frame(frames.Frame(Type(kind), flags, stream_id, length, kept), payload)
            at = end
        del self._input[:at]

    def on_new_stream(self, frame):
        raise NotImplementedError

    def on_end(self, stream):
        """Called when END_STREAM arrives."""

    def _on_frame(self, frame, payload):
        assert self.frames or (frame.type, frame.flags) == (Type.SETTINGS, 0), frame
        assert (self._block is not None) == (frame.type == Type.CONTINUATION), frame
        self.frames.append(frame)
        if frame.stream_id == 0:
            self._on_connection_frame(frame)
            return
        stream = self.streams.get(frame.stream_id) or self.on_new_stream(frame)
        stream.frames.append(frame)
        if frame.type == Type.WINDOW_UPDATE:
            stream.send_window += self._increment(frame, stream.send_window)
        elif frame.type == Type.RST_STREAM:
            if stream.reset_error is None:
                stream.reset_error = frames.error_named(int.from_bytes(payload, "big"))
        else:
            assert not stream.ended and stream.reset_error is None, (frame, stream)
            if frame.type == Type.DATA:
                self._on_data(stream, frame, payload)
            else:
                self._on_fragment(stream, frame)

    @staticmethod
    def _increment(frame, window):
        increment = int.from_bytes(frame.payload, "big")
        assert 0 < increment <= frames.MAX_WINDOW - window, frame
        return increment

    def _on_connection_frame(self, frame):
        if frame.type == Type.WINDOW_UPDATE:
            self.send_window += self._increment(frame, self.send_window)
        elif frame.type == Type.GOAWAY:
            last_stream, error = struct.unpack_from("!II", frame.payload)
            self.goaways.append(frames.Goaway(last_stream, Error(error), frame.payload[8:]))
        elif frame.type == Type.PING and frame.flags & ACK:
            self._ping_answers.add(frame.payload)
        elif frame.type == Type.PING:
            self.send(frames.frame(Type.PING, ACK, 0, frame.payload))
        else:
            assert frame.type == Type.SETTINGS, frame
            if not frame.flags & ACK:
                self._on_settings(dict(struct.iter_unpack("!HI", frame.payload)))

    def _on_settings(self, values):
        before = self.peer_settings[Setting.INITIAL_WINDOW_SIZE]
        self.peer_settings.update(values)
        for stream in self.streams.values():
            stream.send_window += self.peer_settings[Setting.INITIAL_WINDOW_SIZE] - before
        if Setting.HEADER_TABLE_SIZE in values:
            self.encoder.header_table_size = values[Setting.HEADER_TABLE_SIZE]
        send = self.send if self._unsent_acks is None else self._unsent_acks.append
        send(frames.frame(Type.SETTINGS, ACK))

    def _on_data(self, stream, frame, payload):
        assert stream.fields is not None, f"DATA before a head: {stream}"
        stream.receive_window -= frame.length
        self.receive_window -= frame.length
        windows = (stream.receive_window, self.receive_window)
        assert not frame.length or min(windows) >= 0, f"DATA past the windows {windows}: {stream}"
        stream.received += frame.length
        if self._keep_bodies:
            stream.body += payload
        if frame.length and self.auto_grant_connection:
            self.grant(frame.length)
        if frame.flags & END_STREAM:
            stream.ended = True
            self.on_end(stream)
        elif frame.length and stream.auto_grant:
            stream.grant(frame.length)
        if self.after_data:
            self.after_data(stream)

    def _on_fragment(self, stream, frame):
        assert frame.type in (Type.HEADERS, Type.CONTINUATION), frame
        self._block = [*(self._block or []), frame]
        if frame.flags & END_HEADERS:
            block, self._block = self._block, None
            fields = self.decoder.decode(b"".join(piece.payload for piece in block), raw=True)
            stream.take_fields([type(f)(*(text.decode("latin-1") for text in f)) for f in fields])
            if block[0].flags & END_STREAM:
                stream.ended = True
                self.on_end(stream)


def request_fields(method="GET", path="/", fields=(), authority="example.test", scheme="http"):
    pseudo = [(":method", method), (":scheme", scheme), (":authority", authority), (":path", path)]
    return [field for field in pseudo if field[1] is not None] + as_pairs(fields)


class Client(Connection):
    """With `preface=None` the test sends the preface. `unread` has arrived already."""

    def __init__(self, sock, preface=frames.PREFACE, upgraded=False, unread=b"", **kwargs):
        super().__init__(sock, preface, **kwargs)
        self._next_id = 1
        with self.lock:
            if upgraded:
                self.new_stream()
            self.on_bytes(unread)
        self._thread.start()

    def on_new_stream(self, frame):
        raise AssertionError(f"a frame on an idle stream: {frame}")

    def new_stream(self, stream_id=None):
        """A stream on which nothing has been sent yet."""
        with self.lock:
            stream = Stream(self, stream_id or self._next_id)
            self.streams[stream.id] = stream
            self._next_id = max(self._next_id, (stream.id + 1) | 1)
            return stream

    def open(self, fields, end=False):
        """A stream whose head is just these fields."""
        with self.lock:
            stream = self.new_stream()
            self.send(frames.headers(stream.id, self.encode(fields), end))
            return stream

    def request(self, method="GET", path="/", fields=(), body=None, end=True, **pseudo):
        """Sends a request, and returns its stream at once. It gets no `content-length`."""
        with self.lock:
            stream = self.open(request_fields(method, path, fields, **pseudo), end and body is None)
            if body is not None:
                stream.send(body, end)
            return stream

    def fetch(self, *args, **kwargs):
        """The stream of `request(...)`, once the whole response is in it."""
        return self.request(*args, **kwargs).wait_for_end()


def dial(address, context=None, **kwargs):
    """A Client: by prior knowledge, or by ALPN with an SSLContext. Close it, or use `with`."""
    sock = socket.create_connection(address, timeout=PATIENCE)
    if context:
        sock = context.wrap_socket(sock, server_hostname="localhost")
        assert sock.selected_alpn_protocol() == "h2"
    return Client(sock, **kwargs)


def upgrade_fields(settings=None):
    """What asks for `h2c` in an HTTP/1.1 request (RFC 7540 §3.2)."""
    payload = frames.settings_payload(settings or {Setting.ENABLE_PUSH: 0})
    return {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": base64.urlsafe_b64encode(payload).decode().rstrip("="),
    }


def upgrade(connection, target="/", settings=None, **kwargs):
    """Makes a Client of an HTTP/1 connection. The response to `GET target` is on stream 1."""
    connection.send(http1.request("GET", target, upgrade_fields(settings)))
    head = connection.read_head()
    assert (head.status, head.get("Upgrade")) == (101, "h2c"), head
    unread = bytes(connection.unread)
    return Client(connection.socket, upgraded=True, unread=unread, settings=settings, **kwargs)
