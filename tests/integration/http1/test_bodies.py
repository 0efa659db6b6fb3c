"""Message bodies and their framing (RFC 9112 §6 to §8)."""

import random

import pytest

from support.bulk import KIB, MIB, pattern
from support.http1 import CHUNKED, LAST_CHUNK, Truncated, chunk, request, response


def framing(message):
    return message.get("Content-Length"), message.get("Transfer-Encoding")


def assert_both_connections_serve_again(client, app, upstream):
    client.send(request("GET", "/next"))
    incoming = app.next_request()
    assert incoming.connection is upstream
    incoming.respond(body=b"next")
    assert client.read_response().body == b"next"


@pytest.fixture
def proxy(start_outrider, app):
    return start_outrider(upstream=app, options={"http1.upstream_idle_timeout": "1m"})


class TestLength:
    """§6.2 and §6.3"""

    def test_bodies_around_each_buffer_size_pass_both_ways(self, start_outrider, start_application):
        client = start_outrider(upstream=start_application()).connect()
        for size in (2, 8 * KIB, 16 * KIB, 64 * KIB, 128 * KIB, 3 * MIB):
            for body in (pattern(size - 1), pattern(size), pattern(size + 1)):
                answer = client.exchange("POST", body=body)
                assert framing(answer) == (str(len(body)), None)
                assert answer.body == body

    def test_request_with_no_body_gains_no_framing(self, client, app):
        client.send(request())
        assert framing(app.next_head()) == (None, None)

    def test_length_of_zero_is_kept_both_ways(self, client, app):
        client.send(request("POST", body=b""))
        incoming = app.next_head()
        assert framing(incoming) == ("0", None)
        incoming.respond(body=b"")
        assert framing(client.read_response()) == ("0", None)

    @pytest.mark.parametrize("method", ["GET", "DELETE", "OPTIONS"])
    def test_any_method_may_have_a_body(self, client, app, method):
        client.send(request(method, body=b"query"))
        assert app.next_request().body == b"query"

    @pytest.mark.parametrize("fields", [{"Content-Length": "1234"}, CHUNKED, {}], ids=str)
    def test_response_to_head_ends_with_its_head(self, client, app, fields):
        client.send(request("HEAD"))
        incoming = app.next_request()
        incoming.respond(fields=fields, body=None)
        assert client.read_head().get("Content-Length") == fields.get("Content-Length")
        assert_both_connections_serve_again(client, app, incoming.connection)

    @pytest.mark.parametrize("status", [204, 304])
    def test_204_and_304_gain_no_framing_and_await_no_body(self, client, app, status):
        client.send(request())
        incoming = app.next_request()
        incoming.respond(status, body=None)
        answer = client.read_head()
        assert (answer.status, framing(answer)) == (status, (None, None))
        assert_both_connections_serve_again(client, app, incoming.connection)

    def test_304_may_state_the_length_of_the_body_it_stands_for(self, client, app):
        client.send(request())
        incoming = app.next_request()
        incoming.respond(304, {"Content-Length": "1234"}, body=None)
        assert framing(client.read_head()) == ("1234", None)
        assert_both_connections_serve_again(client, app, incoming.connection)

    @pytest.mark.parametrize("version", ["1.0", "1.1"])
    def test_response_ended_by_a_close_reaches_the_client_in_chunks(self, client, app, version):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(body=None, version=version) + pattern(50_000))
        upstream.close()
        answer = client.read_response()
        assert (answer.version, framing(answer)) == ("HTTP/1.1", (None, "chunked"))
        assert answer.body == pattern(50_000)


class TestChunkedCoding:
    """§7.1"""

    def test_chunks_of_any_size_pass_both_ways(self, start_outrider, start_application):
        def in_chunks(body):
            sizes = random.Random(1)
            chunks = []
            while body:
                size = sizes.randint(1, 2 ** sizes.randint(0, 17))
                chunks.append(chunk(body[:size]))
                body = body[size:]
            return b"".join(chunks) + LAST_CHUNK

        def echo_in_chunks(incoming):
            body = incoming.read_body()
            incoming.connection.send(response(fields=CHUNKED, body=None) + in_chunks(body))

        client = start_outrider(upstream=start_application(echo_in_chunks)).connect()
        client.send(request("POST", fields=CHUNKED) + in_chunks(pattern(2 * MIB)))
        assert client.read_response().body == pattern(2 * MIB)

    @pytest.mark.parametrize(
        "size_line", [b"a", b"A", b"000a", b"a;name", b'a;name="quoted; value"', b"a ;x=1;y=2"]
    )
    def test_every_spelling_of_a_chunk_size_is_read(self, client, app, size_line):
        client.send(request("POST", fields=CHUNKED) + size_line + b"\r\n0123456789\r\n0\r\n\r\n")
        assert app.next_request().body == b"0123456789"

    def test_name_of_the_coding_has_no_case(self, client, app):
        fields = {"transfer-encoding": "Chunked"}
        client.send(request("POST", fields=fields) + chunk(b"body") + LAST_CHUNK)
        assert app.next_request().body == b"body"

    def test_empty_chunked_body_passes_both_ways(self, client, app):
        client.send(request("POST", fields=CHUNKED) + LAST_CHUNK)
        incoming = app.next_request()
        incoming.connection.send(response(fields=CHUNKED, body=None) + LAST_CHUNK)
        assert incoming.body == client.read_response().body == b""
        assert_both_connections_serve_again(client, app, incoming.connection)

    def test_trailers_pass_both_ways_announced_or_not(self, client, app):
        fields = {**CHUNKED, "Trailer": "X-Checksum"}
        body = chunk(b"body") + b"0\r\nX-Checksum: abc\r\nx-Late: 1\r\n\r\n"
        client.send(request("POST", fields=fields) + body)
        incoming = app.next_request()
        incoming.connection.send(response(fields=fields, body=None) + body)
        for message in (incoming, client.read_response()):
            assert message.get("Trailer") == "X-Checksum"
            assert message.trailers == [("X-Checksum", "abc"), ("x-Late", "1")]
        assert_both_connections_serve_again(client, app, incoming.connection)

    @pytest.mark.parametrize("fields", [{}, {"Connection": "keep-alive"}], ids=str)
    def test_http_1_0_client_gets_a_chunked_body_plain_and_then_a_close(self, client, app, fields):
        client.send(request("GET", "/health", fields, host=None, version="1.0"))
        incoming = app.next_request()
        assert incoming.version == "HTTP/1.1" and incoming.get("Host")
        body = chunk(b"all ") + chunk(b"well") + b"0\r\nX-Checksum: abc\r\n\r\n"
        incoming.connection.send(response(fields=CHUNKED, body=None) + body)
        assert framing(client.read_head()) == (None, None)
        assert client.read_to_end() == b"all well"


class TestStreaming:
    def test_head_and_each_event_reach_the_client_as_they_are_sent(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(fields={**CHUNKED, "Content-Type": "text/event-stream"}, body=None))
        assert client.read_head().get("Content-Type") == "text/event-stream"
        for number in range(5):
            upstream.send(chunk(b"data: %02d\n\n" % number))
            assert client.read_chunk() == b"data: %02d\n\n" % number

    def test_part_of_a_chunk_does_not_wait_for_the_rest(self, client, app):
        client.send(request())
        app.next_request().connection.send(response(fields=CHUNKED, body=None) + b"100\r\npart")
        client.read_head()
        assert client.read_through(b"part")

    def test_request_and_response_can_stream_at_the_same_time(self, client, app):
        client.send(request("POST", fields=CHUNKED))
        upstream = app.next_head().connection
        upstream.send(response(fields=CHUNKED, body=None))
        assert client.read_head().get("Connection") is None
        for data in (b"one", b"two", b""):
            client.send(chunk(data))
            assert upstream.read_chunk() == data
            upstream.send(chunk(data.upper()))
            assert client.read_chunk() == data.upper()
        assert upstream.read_line() == client.read_line() == ""
        assert_both_connections_serve_again(client, app, upstream)


class TestIncompleteMessages:
    """§8"""

    @pytest.mark.parametrize("death", ["close", "reset"])
    def test_chunked_response_cut_short_has_no_last_chunk_and_no_error_text(
        self, client, app, death
    ):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(fields=CHUNKED, body=None) + chunk(b"first"))
        assert client.read_head().status == 200
        assert client.read_chunk() == b"first"
        getattr(upstream, death)()
        assert client.ends_with() == b""

    def test_response_short_of_its_length_is_not_padded(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(fields={"Content-Length": 100}, body=None) + b"first")
        client.read_through(b"first")
        upstream.close()
        assert client.ends_with() == b""

    def test_response_that_a_close_would_end_is_not_ended_by_a_reset(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(body=None) + b"first")
        client.read_head()
        assert client.read_chunk() == b"first"
        upstream.reset()
        assert client.ends_with() == b""

    def test_http_1_0_client_is_reset_since_a_close_would_complete_the_body(self, client, app):
        client.send(request(version="1.0"))
        upstream = app.next_request().connection
        upstream.send(response(fields=CHUNKED, body=None) + chunk(b"first"))
        client.read_through(b"first")
        upstream.close()
        with pytest.raises(ConnectionResetError):
            client.read_to_end()

    @pytest.mark.parametrize(
        "fields, start", [({"Content-Length": 100}, b"first"), (CHUNKED, chunk(b"first"))], ids=str
    )
    def test_upload_cut_short_is_incomplete_for_the_application(self, client, app, fields, start):
        client.send(request("POST", fields=fields) + start)
        incoming = app.next_head()
        client.close()
        with pytest.raises((Truncated, ConnectionResetError)):
            incoming.read_body()
