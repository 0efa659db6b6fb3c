"""Limits on the size of heads and bodies (RFC 9110 §5.4, §15.5.14, §15.5.15; RFC 6585 §5)."""

import pytest

from support.bulk import KIB, MIB, pattern
from support.http1 import CHUNKED, LAST_CHUNK, Truncated, chunk, request


def numbered_fields(count):
    return [(f"X-{number}", "v") for number in range(count)]


def request_head_of(size):
    return request(fields={"X-Pad": "p" * (size - len(request(fields={"X-Pad": ""})))})


def assert_refused(client, status):
    answer = client.read_response()
    assert (answer.status, answer.proxy_error) == (status, "http_request_error")
    assert client.read_to_end() == b""


class TestRequestHead:
    def test_head_of_exactly_the_limit_passes(self, client, app):
        client.send(request_head_of(64 * KIB))
        assert len(app.next_request().get("X-Pad")) > 63 * KIB

    @pytest.mark.parametrize("size", [64 * KIB + 1, 2 * MIB])
    def test_larger_head_gets_431(self, client, app, size):
        client.send(request_head_of(size))
        assert_refused(client, 431)
        assert app.is_silent(0)

    def test_431_does_not_wait_for_the_head_to_end(self, client):
        client.send(request_head_of(100 * KIB)[:-4])
        assert_refused(client, 431)

    def test_target_above_the_limit_gets_414(self, client):
        client.send(request("GET", "/" + "t" * 65 * KIB))
        assert_refused(client, 414)

    def test_limit_can_be_raised(self, start_outrider, app):
        proxy = start_outrider(upstream=app, options={"http.max_header_bytes": "256KiB"})
        proxy.connect().send(request_head_of(200 * KIB))
        assert len(app.next_request().get("X-Pad")) > 199 * KIB

    def test_limit_holds_for_a_head_that_fits_one_read(self, start_outrider, app):
        proxy = start_outrider(upstream=app, options={"http.max_header_bytes": "4KiB"})
        client = proxy.connect()
        client.send(request_head_of(5 * KIB))
        assert_refused(client, 431)

    def test_256_fields_pass_and_one_more_gets_431(self, client, app):
        client.send(request(fields=numbered_fields(255)))
        incoming = app.next_request()
        assert incoming.get("X-254") == "v"
        incoming.respond()
        client.read_response()
        client.send(request(fields=numbered_fields(256)))
        assert_refused(client, 431)

    def test_trailers_have_the_same_limit(self, client, app):
        client.send(request("POST", fields=CHUNKED) + chunk(b"body"))
        incoming = app.next_head()
        client.send(b"0\r\nX-Pad: " + b"p" * 65 * KIB + b"\r\n\r\n")
        assert client.read_response().status == 431
        with pytest.raises((Truncated, ConnectionResetError)):
            incoming.read_body()


class TestResponseHead:
    @pytest.mark.parametrize(
        "fields", [{"X-Pad": "p" * 64 * KIB}, numbered_fields(257)], ids=["bytes", "fields"]
    )
    def test_head_above_a_limit_becomes_502(self, client, app, fields):
        client.send(request())
        app.next_request().respond(fields=fields)
        answer = client.read_response()
        assert (answer.status, answer.proxy_error) == (502, "http_response_header_section_size")


class TestRequestBody:
    @pytest.fixture
    def proxy(self, start_outrider, app):
        return start_outrider(upstream=app, options={"http.max_body_size": "10KiB"})

    def test_each_body_on_a_connection_may_reach_the_limit(self, client, app):
        body = pattern(10 * KIB)
        chunked = request("POST", fields=CHUNKED) + chunk(body) + LAST_CHUNK
        for sent in (request("POST", body=body), chunked, chunked):
            client.send(sent)
            incoming = app.next_request()
            assert incoming.body == body
            incoming.respond()
            assert client.read_response().status == 200

    @pytest.mark.parametrize("fields", [{}, {"Expect": "100-continue"}], ids=str)
    def test_larger_declared_length_gets_413_before_any_body(self, client, app, fields):
        client.send(request("POST", fields={**fields, "Content-Length": 10 * KIB + 1}))
        assert_refused(client, 413)
        assert app.is_silent(0)

    def test_413_reaches_a_client_that_sends_the_body_anyway(self, client):
        assert client.exchange("POST", body=pattern(10 * MIB)).status == 413

    def test_chunked_body_gets_413_as_it_passes_the_limit(self, client, app):
        client.send(request("POST", fields=CHUNKED) + chunk(pattern(10 * KIB)))
        incoming = app.next_head()
        client.send(chunk(b"x") + LAST_CHUNK)
        assert_refused(client, 413)
        with pytest.raises((Truncated, ConnectionResetError)):
            incoming.read_body()

    def test_responses_are_not_limited(self, client, app):
        client.send(request())
        app.next_request().respond(body=pattern(20 * KIB))
        assert client.read_response().body == pattern(20 * KIB)
