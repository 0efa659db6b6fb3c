"""HTTP/1 on a socket, for either role, with every byte in the test's hands."""

import contextlib
import dataclasses
import select
import socket
import struct

from support.fields import HasFields, as_pairs
from support.waiting import PATIENCE


class Truncated(Exception):
    """The peer closed the connection before the end of what was being read."""


def _head(start_line, pairs):
    lines = [start_line, *(f"{name}: {value}" for name, value in pairs), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def request(method="GET", target="/", fields=(), body=None, host="example.test", version="1.1"):
    """A request's bytes. `fields` is a dict or pairs; a `body` brings its Content-Length."""
    pairs = [("Host", host)] if host is not None else []
    pairs += as_pairs(fields)
    if body is not None:
        pairs.append(("Content-Length", len(body)))
    return _head(f"{method} {target} HTTP/{version}", pairs) + (body or b"")


def response(status=200, fields=(), body=b"ok", reason="Reason", version="1.1"):
    """A response's bytes. With `body=None` it is a head, with no framing but that in `fields`."""
    pairs = as_pairs(fields)
    if body is not None:
        pairs.append(("Content-Length", len(body)))
    return _head(f"HTTP/{version} {status} {reason}", pairs) + (body or b"")


def chunk(data):
    """One chunk. An empty one ends a body that has no trailers."""
    return b"%x\r\n%s\r\n" % (len(data), data)


CHUNKED = {"Transfer-Encoding": "chunked"}
LAST_CHUNK = chunk(b"")


def _parse_field(line):
    name, value = line.split(":", 1)
    return name, value.strip(" \t")


@dataclasses.dataclass
class Message(HasFields):
    """A request or a response, as it arrived on `connection`."""

    connection: "Connection" = dataclasses.field(repr=False)
    head: bytes
    body: bytes = dataclasses.field(default=b"", repr=False)
    trailers: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.start_line, *lines = self.head.decode("latin-1").split("\r\n")[:-2]
        self.fields = [_parse_field(line) for line in lines]
        self.is_response = self.start_line.startswith("HTTP/")
        if self.is_response:
            self.version, status, self.reason = self.start_line.split(" ", 2)
            self.status = int(status)
        else:
            self.method, self.target, self.version = self.start_line.split(" ")

    def values(self, name):
        """The value of each field line called `name`, in any case."""
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def read_body(self):
        """Reads the body by the head's framing (RFC 9112 §6.3), and returns it."""
        if self.get("Transfer-Encoding") == "chunked":
            self.body = b"".join(iter(self.connection.read_chunk, b""))
            self.trailers = [_parse_field(line) for line in iter(self.connection.read_line, "")]
        elif self.get("Content-Length") is not None:
            self.body = self.connection.read(int(self.get("Content-Length")))
        elif self.is_response:
            self.body = self.connection.read_to_end()
        return self.body

    def respond(self, *args, **kwargs):
        """Sends `response(...)` on this request's connection."""
        self.connection.send(response(*args, **kwargs))


class Connection:
    """One end of a connection. Reads wait PATIENCE, and take a reset for an error."""

    def __init__(self, sock):
        self.socket = sock
        self.socket.settimeout(PATIENCE)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def reset(self):
        """Closes with RST."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def send(self, data):
        self.socket.sendall(data)

    def is_silent(self, seconds=0.1):
        """Whether neither a byte nor a close arrives in that time."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self.unread and not poller.poll(seconds * 1000)

    def receive(self):
        """Adds one read to `unread`. False at the end of the stream."""
        data = self.socket.recv(256 * 1024)
        self.unread += data
        return bool(data)

    def _need_more(self):
        if not self.receive():
            raise Truncated(f"closed with {len(self.unread)} unread: {bytes(self.unread[:200])}")

    def read(self, count):
        while len(self.unread) < count:
            self._need_more()
        data = bytes(self.unread[:count])
        del self.unread[:count]
        return data

    def read_through(self, delimiter):
        while (at := self.unread.find(delimiter)) < 0:
            self._need_more()
        return self.read(at + len(delimiter))

    def read_to_end(self):
        """All that arrives until the peer closes."""
        while self.receive():
            pass
        return self.read(len(self.unread))

    def ends_with(self):
        """All that arrives until the peer closes or resets, for when either will do."""
        with contextlib.suppress(ConnectionResetError):
            return self.read_to_end()
        return self.read(len(self.unread))

    def read_line(self):
        return self.read_through(b"\r\n")[:-2].decode("latin-1")

    def read_chunk(self):
        """One chunk's data; empty for the last chunk, whose trailers are left unread."""
        data = self.read(int(self.read_line().split(";")[0], 16))
        if data:
            assert self.read(2) == b"\r\n"
        return data

    def read_head(self):
        return Message(self, self.read_through(b"\r\n\r\n"))

    def read_response(self):
        """The next response, interim or final, with its body. Use `read_head` after HEAD."""
        message = self.read_head()
        if message.status >= 200 and message.status not in (204, 304):
            message.read_body()
        return message

    def exchange(self, *args, **kwargs):
        """Sends `request(...)` and reads the response."""
        self.send(request(*args, **kwargs))
        return self.read_response()


def dial(address):
    """A Connection to (host, port)."""
    return Connection(socket.create_connection(address, timeout=PATIENCE))


def fetch(address, *args, **kwargs):
    """The response to `request(...)`, on a connection of its own."""
    with dial(address) as connection:
        return connection.exchange(*args, **kwargs)
