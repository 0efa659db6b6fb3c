"""One exchange behaves alike in every pairing of HTTP/1.1 and HTTP/2 (§8.1)."""

import pytest

from support import http1, http2_application
from support.bulk import MIB, pattern
from support.fields import as_pairs
from support.http2_frames import Error


class Http1End:
    """One end of an exchange, with chunked bodies."""

    def __init__(self, connection):
        self._connection = connection
        self.head = None

    def respond(self, status, fields=()):
        framing = http1.CHUNKED if status >= 200 else {}
        pairs = as_pairs(fields) + as_pairs(framing)
        self._connection.send(http1.response(status, pairs, body=None))

    def send(self, data):
        self._connection.send(http1.chunk(data))

    def finish(self, trailers=()):
        lines = "".join(f"{name}: {value}\r\n" for name, value in trailers)
        self._connection.send(f"0\r\n{lines}\r\n".encode())

    def vanish(self):
        self._connection.reset()

    def next_interim(self):
        head = self._connection.read_head()
        return head.status, head.get("link")

    def read_head(self):
        self.head = self._connection.read_head()
        return self.head

    def read(self, count):
        data = b""
        while len(data) < count:
            data += self._connection.read_chunk()
        return data

    def read_rest(self):
        """The rest of the body and the trailers, or None if the message was cut short."""
        try:
            return self.head.read_body(), self.head.trailers
        except (http1.Truncated, ConnectionResetError):
            return None


class Http2End:
    def __init__(self, stream):
        self._stream = self.head = stream
        self._read = 0
        self._interim = 0

    def respond(self, status, fields=()):
        self._stream.respond(status, fields, body=None, end=False)

    def send(self, data):
        self._stream.send(data)

    def finish(self, trailers=()):
        if trailers:
            self._stream.send_fields(trailers, end=True)
        else:
            self._stream.send(b"", end=True)

    def vanish(self):
        self._stream.reset(Error.INTERNAL_ERROR)

    def next_interim(self):
        self._interim += 1
        fields = dict(self._stream.wait_for_interim(self._interim).interim[self._interim - 1])
        return int(fields[":status"]), fields.get("link")

    def read_head(self):
        self._stream.wait_for_head()
        assert len(self._stream.interim) == self._interim
        return self._stream

    def read(self, count):
        self._read += count
        return self._stream.wait_for_body(self._read).body[self._read - count:]

    def read_rest(self):
        if not self._stream.wait_for_outcome().ended:
            return None
        return self._stream.body[self._read:], self._stream.trailers or []


@pytest.fixture(params=["h1 to h1", "h1 to h2", "h2 to h1", "h2 to h2"])
def versions(request):
    return request.param.split(" to ")


@pytest.fixture
def begin(versions, request, start_outrider, connect):
    """Sends the head of a POST, and returns the client's end and the application's."""
    downstream, upstream = versions
    app = request.getfixturevalue("app" if upstream == "h1" else "h2_app")
    proxy = start_outrider(upstream=app)

    def send(fields=None):
        if downstream == "h1":
            connection = proxy.connect()
            connection.send(http1.request("POST", fields=(fields or {}) | http1.CHUNKED))
            client = Http1End(connection)
        else:
            client = Http2End(connect(proxy).request("POST", fields=fields or {}, end=False))
        head = app.next_head()
        server = Http1End(head.connection) if upstream == "h1" else Http2End(head)
        server.head = head
        return client, server

    return send


def test_each_piece_passes_at_once_in_both_directions(begin):
    client, server = begin()
    server.respond(200, {"content-type": "text/event-stream"})
    assert client.read_head().get("content-type") == "text/event-stream"
    for number in range(3):
        for source, sink in ((server, client), (client, server)):
            source.send(b"data: %d\n\n\n" % number)
            assert sink.read(10) == b"data: %d\n\n\n" % number
    for source, sink in ((client, server), (server, client)):
        source.finish()
        assert sink.read_rest() == (b"", [])


def test_trailers_that_nothing_announced_pass_in_both_directions(begin):
    client, server = begin({"te": "trailers"})
    trailers = [("x-checksum", "abc"), ("x-twice", "1"), ("x-twice", "2")]
    client.send(b"question")
    client.finish(trailers)
    assert server.read_rest() == (b"question", trailers)
    server.respond(200)
    server.send(b"answer")
    server.finish(trailers)
    client.read_head()
    assert client.read_rest() == (b"answer", trailers)


def test_interim_responses_arrive_in_order(begin):
    client, server = begin()
    for link in ("</a.css>", "</b.js>"):
        server.respond(103, {"link": link})
        assert client.next_interim() == (103, link)
    server.respond(200)
    assert client.read_head().status == 200


def test_client_that_expects_100_gets_the_applications(begin):
    client, server = begin({"expect": "100-continue"})
    assert server.head.get("expect") == "100-continue"
    server.respond(100)
    assert client.next_interim() == (100, None)
    client.send(b"body")
    client.finish()
    assert server.read_rest() == (b"body", [])


def test_client_that_expects_100_gets_a_refusal_without_one(begin):
    client, server = begin({"expect": "100-continue"})
    server.respond(401)
    server.finish()
    assert client.read_head().status == 401
    assert client.read_rest() == (b"", [])


def test_response_that_is_cut_short_shows_it_and_gains_no_text(begin):
    client, server = begin()
    client.finish()
    server.read_rest()
    server.respond(200)
    server.send(b"part")
    client.read_head()
    assert client.read(4) == b"part"
    server.vanish()
    assert client.read_rest() is None
    assert client.head.body in (b"", b"part")


def test_request_that_is_cut_short_shows_it(begin):
    client, server = begin()
    client.send(b"part")
    assert server.read(4) == b"part"
    client.vanish()
    assert server.read_rest() is None


def test_application_that_quits_before_its_head_gives_502(begin):
    client, server = begin()
    client.finish()
    server.read_rest()
    server.vanish()
    assert client.read_head().status == 502 and client.head.proxy_error


def test_large_heads_pass_with_each_cookie_on_its_own(begin):
    token = pattern(10 * 1024).hex()
    client, server = begin({"authorization": token})
    assert server.head.get("authorization") == token
    cookies = [f"{name}={token[:4096]}" for name in "abc"]
    server.respond(200, [("set-cookie", cookie) for cookie in cookies])
    assert client.read_head().values("set-cookie") == cookies


def test_forwarding_fields_are_added(begin):
    _, server = begin()
    assert (server.head.get("cdn-loop"), server.head.get("via")) == ("outrider", None)
    assert server.head.get("x-forwarded-for") == "127.0.0.1"
    assert server.head.get("x-request-id")


def test_large_bodies_arrive_whole_and_are_counted(
    versions, start_outrider, start_application, start_h2_application, connect
):
    downstream, upstream = versions
    app = start_application() if upstream == "h1" else start_h2_application(http2_application.echo)
    proxy = start_outrider(upstream=app)
    client = proxy if downstream == "h1" else connect(proxy)
    assert client.fetch("PUT", body=pattern(6 * MIB)).body == pattern(6 * MIB)
    proxy.wait_for_metric("outrider_requests_total", 1, protocol=downstream, code=200)
    for side, protocol in (("downstream", downstream), ("upstream", upstream)):
        assert proxy.metric("outrider_read_buffer_size_bytes_count", side=side, protocol=protocol)
