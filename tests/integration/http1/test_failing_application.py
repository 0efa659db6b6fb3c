"""Replies that the proxy makes when the application gives none that it can use (RFC 9209)."""

import contextlib

import pytest

from support.application import Endpoint
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request, response


def head(*lines):
    return b"\r\n".join([b"HTTP/1.1 200 OK", *lines, b"", b""])


MALFORMED_RESPONSES = {
    "another protocol": b"SSH-2.0-OpenSSH_9.2\r\n\r\n",
    "status of two digits": b"HTTP/1.1 20 OK\r\nContent-Length: 0\r\n\r\n",
    "status of four digits": b"HTTP/1.1 2000 OK\r\nContent-Length: 0\r\n\r\n",
    "status below 100": b"HTTP/1.1 099 OK\r\nContent-Length: 0\r\n\r\n",
    "bare CR in the reason": b"HTTP/1.1 200 OK\rX-Name: a\r\nContent-Length: 0\r\n\r\n",
    "conflicting lengths": head(b"Content-Length: 1", b"Content-Length: 2") + b"ab",
    "negative length": head(b"Content-Length: -1"),
    "length with chunked": head(b"Content-Length: 5", b"Transfer-Encoding: chunked") + LAST_CHUNK,
    "no colon": head(b"X-Name", b"Content-Length: 0"),
    "bare CR in a value": head(b"X-Name: a\rSet-Cookie: b", b"Content-Length: 0"),
    "NUL in a value": head(b"X-Name: a\0b", b"Content-Length: 0"),
    "folded line": head(b"X-Name: a", b" b", b"Content-Length: 0"),
    "101 that nobody asked for": response(101, {"Connection": "Upgrade", "Upgrade": "x"}, None),
}


@pytest.fixture
def absent(cleanup):
    return cleanup.enter_context(contextlib.closing(Endpoint()))


class TestAbsentApplication:
    def test_it_gives_502_with_the_cause_in_one_line(self, start_outrider, absent):
        answer = start_outrider(upstream=absent).fetch()
        assert (answer.status, answer.proxy_error) == (502, "connection_refused")
        assert answer.get("Content-Type").startswith("text/plain")
        assert len(answer.body.splitlines()) == 1 and b"not listening" in answer.body

    def test_missing_unix_socket_gives_502(self, start_outrider, tmp_path):
        answer = start_outrider(upstream=f"unix:{tmp_path}/none").fetch()
        assert answer.status == 502 and answer.proxy_error

    def test_502_to_head_has_no_body_and_the_connection_goes_on(self, start_outrider, absent):
        client = start_outrider(upstream=absent).connect()
        client.send(request("HEAD") + request())
        assert client.read_head().status == 502
        assert client.read_response().start_line.startswith("HTTP/1.1 502")

    def test_502_reaches_a_client_that_is_uploading(self, start_outrider, absent):
        assert start_outrider(upstream=absent).fetch("PUT", body=bytes(10_000_000)).status == 502

    def test_requests_succeed_as_soon_as_it_is_there(
        self, start_outrider, start_application, tmp_path
    ):
        client = start_outrider(upstream=f"unix:{tmp_path}/app").connect()
        assert client.exchange().status == 502
        start_application(unix_path=tmp_path / "app")
        assert client.exchange().status == 200


class TestBrokenResponse:
    @pytest.mark.parametrize(
        "malformed", MALFORMED_RESPONSES.values(), ids=MALFORMED_RESPONSES.keys()
    )
    def test_malformed_head_gives_502_and_ends_that_connection(self, client, app, malformed):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(malformed)
        answer = client.read_response()
        assert (answer.status, answer.proxy_error) == (502, "http_protocol_error")
        assert upstream.ends_with() == b""

    def test_half_a_head_gives_502(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(b"HTTP/1.1 200 OK\r\nContent-Le")
        upstream.close()
        answer = client.read_response()
        assert answer.status == 502 and answer.proxy_error

    def test_malformed_chunk_leaves_the_response_incomplete(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(fields=CHUNKED, body=None) + chunk(b"good"))
        client.read_head()
        assert client.read_chunk() == b"good"
        upstream.send(b"g\r\nabc\r\n" + LAST_CHUNK)
        assert client.ends_with() == b""


def test_request_that_no_route_matches_gets_404(start_outrider, app):
    route = {"name": "api", "path_prefix": "/api", "upstream": "app"}
    config = {
        "version": 1,
        "listeners": [{"name": "http", "address": "127.0.0.1:0", "routes": [route]}],
        "upstreams": [{"name": "app", "endpoints": [app.url]}],
    }
    answer = start_outrider(config=config).fetch("GET", "/apiary")
    assert (answer.status, answer.proxy_error) == (404, "destination_not_found")
    assert app.is_silent(0)
