"""Requests that two parsers could read differently (RFC 9112 §2.2, §3, §5, §6.3, §11.2)."""

import contextlib

import pytest

from support.application import ScriptedApplication
from support.http1 import CHUNKED, LAST_CHUNK, Truncated, chunk, request

FOLLOWER = request("GET", "/smuggled")


def post(*lines, version=b"1.1"):
    return b"\r\n".join([b"POST / HTTP/" + version, b"Host: example.test", *lines, b"", b""])


def get(line):
    return line + b"\r\nHost: example.test\r\n\r\n"


MALFORMED_HEADS = {
    "length then chunked": post(b"Content-Length: 5", b"Transfer-Encoding: chunked") + LAST_CHUNK,
    "chunked then length": post(b"Transfer-Encoding: chunked", b"Content-Length: 5") + LAST_CHUNK,
    "conflicting lengths": post(b"Content-Length: 1", b"Content-Length: 2") + b"ab",
    "conflicting lengths in a list": post(b"Content-Length: 1, 2") + b"ab",
    "negative length": post(b"Content-Length: -1"),
    "length with a plus": post(b"Content-Length: +1") + b"a",
    "length in hex": post(b"Content-Length: 0x1") + b"a",
    "length with a space inside": post(b"Content-Length: 1 1"),
    "empty length": post(b"Content-Length:"),
    "length past 64 bits": post(b"Content-Length: 18446744073709551617") + b"a",
    "chunked in HTTP/1.0": post(b"Transfer-Encoding: chunked", version=b"1.0") + LAST_CHUNK,
    "space before the colon": post(b"Content-Length : 1") + b"a",
    "tab before the colon": post(b"Transfer-Encoding\t: chunked") + LAST_CHUNK,
    "no colon": post(b"X-Name"),
    "empty name": post(b": value"),
    "space in a name": post(b"X Name: value"),
    "non-ASCII name": post(b"X-\xc3\xa9: value"),
    "NUL in a name": post(b"X\0: value"),
    "NUL in a value": post(b"X-Name: a\0b"),
    "bare CR in a value": post(b"X-Name: a\rContent-Length: 1"),
    "bare CR before CRLF": post(b"X-Name: a\r"),
    "folded line": post(b"X-Name: a", b" Transfer-Encoding: chunked"),
    "space before the first field": b"GET / HTTP/1.1\r\n Host: example.test\r\n\r\n",
    "no Host": b"GET / HTTP/1.1\r\n\r\n",
    "two Hosts": post(b"Host: other.test"),
    "path in Host": request(host="example.test/admin"),
    "space in Host": request(host="example.test other.test"),
    "user in Host": request(host="user@example.test"),
    "space in the target": get(b"GET /a b HTTP/1.1"),
    "NUL in the target": get(b"GET /a\0b HTTP/1.1"),
    "bare CR in the target": get(b"GET /a\rb HTTP/1.1"),
    "target with no slash": get(b"GET index.html HTTP/1.1"),
    "asterisk without OPTIONS": get(b"GET * HTTP/1.1"),
    "no target": get(b"GET  HTTP/1.1"),
    "no version": get(b"GET /"),
    "version in lower case": get(b"GET / http/1.1"),
    "method that is no token": get(b"GE(T / HTTP/1.1"),
}

MALFORMED_CHUNKS = {
    "size that is not hex": b"g\r\nabc\r\n",
    "empty size": b"\r\nabc\r\n",
    "negative size": b"-3\r\nabc\r\n",
    "size with a plus": b"+3\r\nabc\r\n",
    "size with a prefix": b"0x3\r\nabc\r\n",
    "space before the size": b" 3\r\nabc\r\n",
    "space inside the size": b"0 3\r\nabc\r\n",
    "size past 64 bits": b"10000000000000003\r\nabc\r\n",
    "bare LF after the size": b"3\nabc\r\n",
    "bare CR after the size": b"3\rabc\r\n",
    "bare LF in an extension": b"3;a\nb\r\nabc\r\n",
    "bare LF after the data": b"3\r\nabc\n",
    "more data than the size": b"3\r\nabcde\r\n",
    "space before a trailer's colon": b"0\r\nX-Name : a\r\n\r\n",
    "NUL in a trailer": b"0\r\nX-Name: a\0b\r\n\r\n",
}


def cases(table):
    return pytest.mark.parametrize("malformed", table.values(), ids=table.keys())


def assert_refused(client, *statuses):
    answer = client.read_response()
    assert answer.status in statuses
    assert answer.proxy_error and answer.get("Connection") == "close"
    assert client.read_to_end() == b""
    return answer


def assert_application_saw_nothing(proxy, app):
    """Whatever the proxy sent before this request would have arrived first."""
    proxy.connect().send(request("GET", "/marker"))
    assert app.next_head().target == "/marker"
    assert app.is_silent(0)


@cases(MALFORMED_HEADS)
def test_malformed_head_gets_400_and_a_close_and_reaches_no_application(
    proxy, client, app, malformed
):
    client.send(malformed + FOLLOWER)
    assert assert_refused(client, 400).proxy_error == "http_request_error"
    assert_application_saw_nothing(proxy, app)


@cases(MALFORMED_CHUNKS)
def test_malformed_chunk_gets_400_and_a_close_and_never_completes_the_request(
    client, app, malformed
):
    client.send(request("POST", fields=CHUNKED) + chunk(b"good"))
    incoming = app.next_head()
    client.send(malformed + LAST_CHUNK + FOLLOWER)
    assert_refused(client, 400)
    with pytest.raises((Truncated, ConnectionResetError)):
        incoming.read_body()
    assert b"smuggled" not in incoming.connection.unread


def test_malformed_chunk_that_comes_with_its_head_reaches_no_application(proxy, client, app):
    client.send(request())
    app.next_request().respond()
    client.read_response()  # Now the pool has a connection ready to carry the next head.
    client.send(request("POST", fields=CHUNKED) + b"g\r\nabc\r\n" + LAST_CHUNK)
    assert_refused(client, 400)
    assert_application_saw_nothing(proxy, app)


def test_chunk_extension_without_end_is_refused(client):
    client.send(request("POST", fields=CHUNKED) + b"3;" + b"x" * 200_000)
    assert_refused(client, 400)


@pytest.mark.parametrize("codings", ["gzip, chunked", "x-unknown, chunked"])
def test_unknown_transfer_coding_gets_501(proxy, client, app, codings):
    client.send(request("POST", fields={"Transfer-Encoding": codings}) + LAST_CHUNK + FOLLOWER)
    assert_refused(client, 501)
    assert_application_saw_nothing(proxy, app)


@pytest.mark.parametrize(
    "codings",
    [["identity"], ["xchunked"], ["chunked, gzip"], ["chunked, chunked"], ["chunked"] * 2, [""]],
    ids=str,
)
def test_codings_that_do_not_end_in_one_chunked_are_refused(proxy, client, app, codings):
    fields = [("Transfer-Encoding", value) for value in codings]
    client.send(request("POST", fields=fields) + LAST_CHUNK + FOLLOWER)
    assert_refused(client, 400, 501)
    assert_application_saw_nothing(proxy, app)


def test_connect_gets_501(proxy, client, app):
    authority = "%s:%d" % app.address
    assert client.exchange("CONNECT", authority, host=authority).status == 501
    assert_application_saw_nothing(proxy, app)


def test_other_major_version_is_refused(client):
    client.send(request(version="3.0"))
    assert_refused(client, 400, 505)


def test_absolute_form_cannot_choose_another_server(client, app):
    with contextlib.closing(ScriptedApplication()) as other:
        client.send(request("GET", other.url + "/private"))
        assert app.next_request().target == "/private"
        assert other.is_silent(0)


def test_refusal_is_one_line_of_text_that_does_not_repeat_the_request(client):
    client.send(post(b"<script> : 1"))
    answer = assert_refused(client, 400)
    assert answer.get("Content-Type").startswith("text/plain")
    assert len(answer.body.splitlines()) == 1
    assert b"<script>" not in answer.head + answer.body
