"""One HTTP/2 stream, for either role: what has arrived on it, and what waits to be sent."""

import collections

from support import http2_frames as frames
from support.fields import HasFields, as_pairs
from support.http2_frames import Error, Setting, Type


class Stream(HasFields):
    """Sending never blocks: heads and data queue in order, and leave as the windows allow."""

    def __init__(self, connection, stream_id):
        self.connection = connection
        self.id = stream_id
        self.frames = []
        self.interim = []  # The fields of each 1xx head.
        self.fields = None  # The request's or final response's, as (name, value) pairs.
        self.body = bytearray()
        self.received = 0  # Bytes of body, also when the connection does not keep them.
        self.trailers = None
        self.ended = False  # Whether END_STREAM has arrived.
        self.reset_error = None  # From the first RST_STREAM that arrived.
        self.sent = 0
        self.send_window = connection.peer_settings[Setting.INITIAL_WINDOW_SIZE]
        self.receive_window = connection.settings[Setting.INITIAL_WINDOW_SIZE]
        self.auto_grant = connection.auto_grant
        self._queue = collections.deque()

    def __repr__(self):
        return (
            f"<stream {self.id}: {self.fields}, {self.received} bytes, trailers {self.trailers},"
            f" ended {self.ended}, reset {self.reset_error!r}, sent {self.sent}>"
        )

    def values(self, name):
        return [value for key, value in self.fields if key == name]

    @property
    def status(self):
        return int(self.get(":status"))

    def send_fields(self, fields, end=False):
        """Queues a head or trailers: a dict or pairs, sent just as they are."""
        self._enqueue(as_pairs(fields), end)

    def send(self, data, end=False):
        self._enqueue(memoryview(data), end)

    def respond(self, status=200, fields=(), body=b"ok", end=True):
        """Queues a response; with `body=None` it has no DATA frame."""
        with self.connection.lock:
            self.send_fields([(":status", str(status)), *as_pairs(fields)], end and body is None)
            if body is not None:
                self.send(body, end)

    def reset(self, error=Error.CANCEL):
        """Sends RST_STREAM now, and drops what is queued."""
        with self.connection.lock:
            self._queue.clear()
            self.auto_grant = False
            self.connection.send(frames.rst_stream(self.id, error))

    def grant(self, count):
        """Opens this stream's window. The connection's has a `grant` of its own."""
        with self.connection.lock:
            self.receive_window += count
            self.connection.send(frames.window_update(self.id, count))

    def resume(self):
        """Grants the largest window, and so lets all the rest come."""
        with self.connection.lock:
            self.grant(frames.MAX_WINDOW - max(self.receive_window, 0))

    def _wait(self, condition, what):
        self.connection.wait(lambda: condition() or self.reset_error is not None, what, self)
        assert condition(), f"reset while waiting for {what}: {self}"
        return self

    def wait_for_head(self):
        return self._wait(lambda: self.fields is not None, "a head")

    def wait_for_interim(self, count=1):
        return self._wait(lambda: len(self.interim) >= count, "an interim head")

    def wait_for_body(self, count):
        return self._wait(lambda: self.received >= count, f"{count} bytes of body")

    def wait_for_end(self):
        return self._wait(lambda: self.ended, "END_STREAM")

    def wait_until_sent(self):
        return self._wait(lambda: not self._queue, "window to send in")

    def wait_for_reset(self):
        """The error code of the RST_STREAM."""
        self._wait(lambda: self.reset_error is not None, "RST_STREAM")
        return self.reset_error

    def wait_for_outcome(self):
        """Waits for END_STREAM or RST_STREAM, whichever comes."""
        return self._wait(lambda: self.ended or self.reset_error is not None, "the stream to end")

    def _enqueue(self, item, end):
        with self.connection.lock:
            self._queue.append((item, end))
            self.connection.schedule(self)

    def has_queue(self):
        return bool(self._queue) and self.reset_error is None

    def next_frames(self):
        """For the connection: the next bytes to send, or None if there are none or no window."""
        if not self.has_queue():
            return None
        item, end = self._queue[0]
        if isinstance(item, list):
            self._queue.popleft()
            return frames.headers(self.id, self.connection.encode(item), end)
        windows = (self.send_window, self.connection.send_window)
        size = max(0, min(len(item), frames.INITIAL_MAX_FRAME_SIZE, *windows))
        if size == len(item):
            self._queue.popleft()
        elif size == 0:
            return None
        else:
            self._queue[0] = (item[size:], end)
        self.sent += size
        self.send_window -= size
        self.connection.send_window -= size
        return frames.data(self.id, item[:size], end and size == len(item))

    def take_fields(self, fields):
        """For the connection: a whole field block has arrived."""
        if self.fields is not None:
            self.trailers = fields
        elif dict(fields).get(":status", "").startswith("1"):
            self.interim.append(fields)
        else:
            self.fields = fields

    def types(self):
        """The type of each frame that arrived, but for WINDOW_UPDATE."""
        return [Type(frame.type) for frame in self.frames if frame.type != Type.WINDOW_UPDATE]
