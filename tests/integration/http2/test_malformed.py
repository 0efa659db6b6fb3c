"""Malformed messages (§8.1.1) go no further, and cost only their own stream."""

import pytest

from support import http1
from support import http2_frames as frames
from support.http2 import request_fields
from support.http2_frames import Error

SMUGGLED = "\r\n\r\nGET /smuggled HTTP/1.1\r\nHost: example.test"
OK = [(":status", "200")]

BAD_FIELDS = {
    "8.2.1 upper case": [("X-Upper", "1")],
    "8.2.1 empty name": [("", "1")],
    "8.2.1 space in a name": [("x y", "1")],
    "8.2.1 colon in a name": [("x:y", "1")],
    "8.2.1 CRLF in a name": [("x: 1\r\ny", "1")],
    "8.2.1 high byte in a name": [(b"x\xff", "1")],
    "8.2.1 CRLF in a value": [("x", "1" + SMUGGLED)],
    "8.2.1 LF in a value": [("x", "1\ny: 2")],
    "8.2.1 CR in a value": [("x", "1\ry: 2")],
    "8.2.1 NUL in a value": [("x", "1\0")],
    "8.2.1 LF in a later cookie": [("cookie", "a=1"), ("cookie", "b=2\ny: 2")],
    "8.2.2 connection": [("connection", "close")],
    "8.2.2 keep-alive": [("keep-alive", "timeout=5")],
    "8.2.2 proxy-connection": [("proxy-connection", "close")],
    "8.2.2 transfer-encoding": [("transfer-encoding", "chunked")],
    "8.2.2 upgrade": [("upgrade", "websocket")],
    "8.3 unknown pseudo-field": [(":unknown", "1")],
}
BAD_LENGTHS = {
    f"8.1.1 content-length {' and '.join(values)}": [("content-length", v) for v in values]
    for values in (["-1"], ["+0"], ["0x0"], [""], ["0, 1"], ["0", "1"], [str(2**64)])
}
BAD_REQUESTS = {
    **{name: request_fields(fields=f) for name, f in (BAD_FIELDS | BAD_LENGTHS).items()},
    "8.1.1 length with no body": request_fields("POST", fields={"content-length": "1"}),
    "8.2.2 te other than trailers": request_fields(fields={"te": "gzip"}),
    "8.3 pseudo-field after a field": [*request_fields(path=None), ("x", "1"), (":path", "/")],
    "8.3 status in a request": request_fields(fields=OK),
    **{f"8.3 {f[0]} twice": request_fields(fields=[f]) for f in request_fields()},
    "8.3.1 no fields": [],
    "8.3.1 no method": request_fields(method=None),
    "8.3.1 no scheme": request_fields(scheme=None),
    "8.3.1 no path": request_fields(path=None),
    "8.3.1 neither authority nor host": request_fields(authority=None),
    "8.3.1 empty method": request_fields(method=""),
    "8.3.1 space in the method": request_fields(method="GET /smuggled"),
    "8.3.1 empty path": request_fields(path=""),
    "8.3.1 relative path": request_fields(path="relative"),
    "8.3.1 absolute form as the path": request_fields(path="http://other.test/"),
    "8.3.1 asterisk without OPTIONS": request_fields(path="*"),
    "8.3.1 space in the path": request_fields(path="/smuggled HTTP/1.1"),
    "8.3.1 tab in the path": request_fields(path="/a\tb"),
    "8.3.1 CRLF in the path": request_fields(path="/" + SMUGGLED),
    "8.3.1 CRLF in the scheme": request_fields(scheme="http" + SMUGGLED),
    "8.3.1 CRLF in the authority": request_fields(authority="a" + SMUGGLED),
    "8.3.1 path in the authority": request_fields(authority="example.test/admin"),
    "8.3.1 userinfo in the authority": request_fields(authority="user@example.test"),
    "8.3.1 two hosts": request_fields(fields=[("host", "a"), ("host", "b")], authority=None),
    "8.3.1 host that is not the authority": request_fields(fields={"host": "other.test"}),
    "RFC 8441 protocol that was not offered": request_fields(fields={":protocol": "websocket"}),
}
BAD_RESPONSES = {
    **{name: OK + fields for name, fields in (BAD_FIELDS | BAD_LENGTHS).items()},
    "8.1 interim head that ends the stream": [(":status", "103")],
    "8.1.1 length with no body": [*OK, ("content-length", "1")],
    "8.3 status after a field": [("x", "1"), *OK],
    "8.3 status twice": OK + OK,
    "8.3 path in a response": [*OK, (":path", "/")],
    "8.3.2 no status": [("x", "1")],
    **{f"8.3.2 status {s!r}": [(":status", s)] for s in ("", "20", "2000", "099", "2x0", "200 OK")},
}


# Each of these tests sends all its cases on one connection.
LENIENT = {"http2.max_reset_stream_rate": "100/10s"}


@pytest.mark.parametrize("section", ["8.1", "8.2", "8.3", "RFC"])
def test_malformed_request_is_reset_and_reaches_no_application(
    start_outrider, connect, app, section
):
    client = connect(start_outrider(upstream=app, options=LENIENT))
    cases = {name: fields for name, fields in BAD_REQUESTS.items() if name.startswith(section)}
    streams = {name: client.open(fields, end=True) for name, fields in cases.items()}
    client.settle()
    errors = {name: stream.reset_error for name, stream in streams.items()}
    assert errors == dict.fromkeys(cases, Error.PROTOCOL_ERROR)
    client.request(path="/good")
    assert app.next_request().target == "/good"
    assert app.is_silent(0)


@pytest.mark.parametrize("section", ["8.1", "8.2", "8.3"])
def test_malformed_response_is_reset_and_becomes_502(start_outrider, h2_app, section):
    proxy = start_outrider(upstream=h2_app, options=LENIENT)
    cases = {name: fields for name, fields in BAD_RESPONSES.items() if name.startswith(section)}
    outcomes = {}
    for name, fields in cases.items():
        client = proxy.connect()
        client.send(http1.request("POST", fields=http1.CHUNKED))
        incoming = h2_app.next_head()
        incoming.send_fields(fields, end=True)
        response = client.read_head()
        outcomes[name] = (response.status, response.proxy_error, incoming.wait_for_reset())
    assert outcomes == dict.fromkeys(cases, (502, "http_protocol_error", Error.PROTOCOL_ERROR))
    assert len(h2_app.connections) == 1


def test_malformed_trailers_leave_the_message_incomplete(start_exchange):
    exchange = start_exchange(LENIENT)
    cases = BAD_FIELDS | {"8.1 path": [(":path", "/")], "8.1 status": OK}
    for name, fields in cases.items():
        each = exchange.another()
        each.near.send_fields(fields, end=True)
        assert not each.far.wait_for_outcome().ended, name
        assert each.near.wait_for_reset() == Error.PROTOCOL_ERROR, name
    exchange.assert_works()


def test_trailers_must_end_the_stream(exchange):
    exchange.near.send_fields({"x": "1"})
    assert exchange.near.wait_for_reset() == Error.PROTOCOL_ERROR
    assert not exchange.far.wait_for_outcome().ended


def test_head_that_depends_on_its_own_stream_is_reset(client, app):
    stream = client.new_stream()
    payload = b"\0\0\0\1\0" + client.encode(request_fields())
    flags = frames.HAS_PRIORITY | frames.END_HEADERS | frames.END_STREAM
    client.send(frames.frame(frames.Type.HEADERS, flags, 1, payload))
    assert stream.wait_for_reset() == Error.PROTOCOL_ERROR
    assert app.is_silent()


@pytest.mark.parametrize("status", [None, 103, 101])
def test_data_without_a_final_head_becomes_502(h2_client, h2_app, status):
    stream = h2_client.request()
    incoming = h2_app.next_request()
    if status:
        incoming.respond(status, body=None, end=False)
    incoming.send(b"data")
    assert (stream.wait_for_end().status, stream.proxy_error) == (502, "http_protocol_error")
    assert incoming.wait_for_reset() == Error.PROTOCOL_ERROR
    assert [(":status", "101")] not in stream.interim


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_content_where_none_may_be_never_reaches_an_http1_client(h2_proxy, h2_app, method, status):
    client = h2_proxy.connect()
    client.send(http1.request(method, fields={"Connection": "close"}))
    h2_app.next_request().respond(status, body=http1.response(body=b"smuggled"))
    assert b"smuggled" not in client.ends_with()


@pytest.mark.parametrize(
    "pieces",
    [[b"1234"], [b"123456"], [b"12345", b"6"], [b"12345", b"", b"6"], [b"1234", {"x": "1"}]],
    ids=["short", "long", "long in a later frame", "long after a gap", "short with trailers"],
)
class TestLengthThatDisagreesWithTheBody:
    """§8.1.1. The length is 5, and the proxy has dealt with each piece before the next."""

    @staticmethod
    def send(stream, pieces):
        for piece in pieces:
            stream.connection.settle()
            send = stream.send_fields if isinstance(piece, dict) else stream.send
            send(piece, end=piece is pieces[-1])

    def test_is_never_a_complete_http1_request(self, client, app, pieces):
        stream = client.request("POST", fields={"content-length": "5"}, end=False)
        incoming = app.next_head()
        self.send(stream, pieces)
        assert stream.wait_for_reset() == Error.PROTOCOL_ERROR
        with pytest.raises((http1.Truncated, ConnectionResetError)):
            incoming.read_body()

    def test_is_never_a_complete_http2_request(self, h2_client, h2_app, pieces):
        stream = h2_client.request("POST", fields={"content-length": "5"}, end=False)
        incoming = h2_app.next_head()
        self.send(stream, pieces)
        assert stream.wait_for_reset() == Error.PROTOCOL_ERROR
        assert not incoming.wait_for_outcome().ended and incoming.received <= 5

    def test_is_never_a_complete_http2_response(self, h2_client, h2_app, pieces):
        stream = h2_client.request()
        incoming = h2_app.next_request()
        incoming.respond(fields={"content-length": "5"}, body=None, end=False)
        self.send(incoming, pieces)
        assert not stream.wait_for_outcome().ended and stream.received <= 5
