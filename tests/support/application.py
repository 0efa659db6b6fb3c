"""HTTP/1 applications to put behind the proxy.

The proxy also opens connections that never carry a request: its readiness probe, and spares for
its pool. Neither application shows those to the test.
"""

import contextlib
import select
import socket
import threading
import time

from support.http1 import Connection, Truncated
from support.waiting import PATIENCE


class Endpoint:
    """An address that is ours, on loopback or at a path. It refuses connections until `listen`."""

    def __init__(self, unix_path=None, address=("127.0.0.1", 0)):
        self.socket = socket.socket(socket.AF_UNIX if unix_path else socket.AF_INET)
        self.socket.bind(str(unix_path) if unix_path else address)
        self.address = self.socket.getsockname()
        self.url = f"unix:{unix_path}" if unix_path else "http://%s:%d" % self.address

    def listen(self):
        self.socket.listen(socket.SOMAXCONN)

    def close(self):
        self.socket.close()


class ScriptedApplication(Endpoint):
    """Has no thread: the test takes each request and writes each byte of the answer."""

    def __init__(self, unix_path=None):
        super().__init__(unix_path)
        self._connections = []
        self.listen()

    def close(self):
        super().close()
        for connection in self._connections:
            connection.close()

    def _speaker(self, seconds):
        """A connection with bytes to read, or None if there is none in that time."""
        deadline = time.monotonic() + seconds
        ended = []
        while True:
            watched = {
                connection.socket.fileno(): connection
                for connection in self._connections
                if connection.socket.fileno() >= 0 and connection not in ended
            }
            poller = select.poll()
            for descriptor in (self.socket, *watched):
                poller.register(descriptor, select.POLLIN)
            for connection in watched.values():
                if connection.unread:
                    return connection
            ready = poller.poll(max(0, deadline - time.monotonic()) * 1000)
            if not ready:
                return None
            descriptor = ready[0][0]
            if descriptor not in watched:
                self._connections.append(Connection(self.socket.accept()[0]))
                continue
            with contextlib.suppress(ConnectionResetError):
                if watched[descriptor].receive():
                    continue
            ended.append(watched[descriptor])

    def next_head(self):
        """The next request on any connection, with its body unread."""
        connection = self._speaker(PATIENCE)
        assert connection, "no request reached the application"
        return connection.read_head()

    def next_request(self):
        """The next request on any connection, with its body."""
        request = self.next_head()
        request.read_body()
        return request

    def is_silent(self, seconds=0.1):
        """Whether no byte arrives on any connection in that time."""
        return self._speaker(seconds) is None


def echo(request):
    """Answers 200 with the request's body, or with `ok` when it has none."""
    request.respond(body=request.read_body() or b"ok")


class Application(Endpoint):
    """Calls `handler(request)`, with the body unread, on a thread for each connection.

    The connection is kept unless the handler closes it. `requests` lists what has arrived.
    """

    def __init__(self, handler=echo, unix_path=None, **where):
        super().__init__(unix_path, **where)
        self.requests = []
        self._handler = handler
        self._connections = set()
        self.listen()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        """Stops listening and ends every connection, as if the process had died."""
        # Unlike close, shutdown wakes a thread that is blocked on the socket.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        super().close()
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection = Connection(self.socket.accept()[0])
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError, Truncated), connection:
            while True:
                request = connection.read_head()
                self.requests.append(request)
                self._handler(request)
        self._connections.remove(connection)
