"""An HTTP/2 application to put behind the proxy.

The proxy also opens connections that never carry a request, such as its readiness probe.
`connections` leaves those out.
"""

import contextlib
import socket
import threading

from support import http2_frames as frames
from support.application import Endpoint
from support.http2 import Connection
from support.http2_frames import Type
from support.http2_stream import Stream
from support.waiting import PATIENCE


def echo(request):
    """Answers 200 with the request's body, or with `ok` when it has none."""
    request.respond(body=bytes(request.body) or b"ok")


class _ServerConnection(Connection):
    def __init__(self, sock, application, preface=b"", **kwargs):
        super().__init__(sock, preface, lock=application.lock, **kwargs)
        self._application = application
        self._preface = b""
        self._thread.start()

    def on_bytes(self, data):
        missing = len(frames.PREFACE) - len(self._preface)
        self._preface += data[:missing]
        assert frames.PREFACE.startswith(self._preface), self._preface
        super().on_bytes(data[missing:])

    def on_new_stream(self, frame):
        assert frame.type == Type.HEADERS and frame.stream_id % 2, frame
        assert frame.stream_id > next(reversed(self.streams), 0), frame
        stream = self.streams[frame.stream_id] = Stream(self, frame.stream_id)
        self._application.requests.append(stream)
        return stream

    def on_end(self, stream):
        if self._application.handler:
            self._application.handler(stream)


class Http2Application(Endpoint):
    """Calls `handler(stream)`, which must not wait, when a request has ended.

    Without a handler the test takes each request and answers it. `requests` lists the streams
    that have begun. `context` is an SSLContext, and the rest is for each `http2.Connection`.
    """

    def __init__(self, handler=None, context=None, **kwargs):
        super().__init__()
        self.url = ("https://%s:%d" if context else "h2c://%s:%d") % self.address
        self.handler = handler
        self.requests = []
        self.accepted = []  # Every connection, with or without a request.
        self.lock = threading.Condition()
        self._taken = 0
        self.listen()
        self._acceptor = threading.Thread(target=self._accept, args=(context, kwargs), daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not [fault for connection in self.accepted for fault in connection.faults]

    def close(self):
        """Stops listening and ends every connection, as if the process had died."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        super().close()
        for connection in self.accepted:
            connection.close()

    @property
    def connections(self):
        """The connections that have carried a request."""
        with self.lock:
            return [connection for connection in self.accepted if connection.streams]

    def wait(self, condition, what):
        with self.lock:
            value = self.lock.wait_for(condition, PATIENCE)
            assert value, f"waited in vain for {what}: {[c.faults or c for c in self.accepted]}"
            return value

    def next_head(self):
        """The stream of the next request on any connection, once its head is there."""
        self.wait(lambda: len(self.requests) > self._taken, "a request")
        self._taken += 1
        return self.requests[self._taken - 1].wait_for_head()

    def next_request(self):
        """The stream of the next request on any connection, once it has ended."""
        return self.next_head().wait_for_end()

    def is_silent(self, seconds=0.1):
        """Whether no further request begins in that time."""
        with self.lock:
            return not self.lock.wait_for(lambda: len(self.requests) > self._taken, seconds)

    def _accept(self, context, kwargs):
        while True:
            try:
                sock = self.socket.accept()[0]
            except OSError:
                return
            with contextlib.suppress(OSError):  # A probe closes with no handshake.
                if context:
                    sock.settimeout(PATIENCE)
                    sock = context.wrap_socket(sock, server_side=True)
                with self.lock:
                    self.accepted.append(_ServerConnection(sock, self, **kwargs))
                    self.lock.notify_all()
