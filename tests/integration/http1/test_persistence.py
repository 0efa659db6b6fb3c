"""Connection management towards the client (RFC 9112 §9)."""

import pytest

from support.http1 import CHUNKED, LAST_CHUNK, chunk, request, response


def name_target(incoming):
    incoming.respond(body=incoming.target.encode() + incoming.read_body())


@pytest.fixture
def naming_client(start_outrider, start_application):
    """A connection whose every request is answered with its own target and body."""
    return start_outrider(upstream=start_application(name_target)).connect()


class TestPersistence:
    """§9.3"""

    def test_one_connection_serves_request_after_request(self, naming_client):
        for number in range(50):
            assert naming_client.exchange("GET", f"/{number}").body == b"/%d" % number

    @pytest.mark.parametrize("option", ["close", "Close", "x-other, close"])
    def test_client_that_says_close_is_told_close_and_closed(self, naming_client, option):
        answer = naming_client.exchange(fields={"Connection": option})
        assert (answer.status, answer.get("Connection").lower()) == (200, "close")
        assert naming_client.read_to_end() == b""

    def test_http_1_0_connection_closes_after_one_response(self, naming_client):
        assert naming_client.exchange(version="1.0").body == b"/"
        assert naming_client.read_to_end() == b""

    def test_http_1_0_connection_that_asks_for_keep_alive_gets_it(self, naming_client):
        for _ in range(2):
            answer = naming_client.exchange(fields={"Connection": "Keep-Alive"}, version="1.0")
            assert answer.get("Connection").lower() == "keep-alive"

    def test_applications_close_does_not_end_the_clients_connection(self, client, app):
        for _ in range(2):
            client.send(request())
            incoming = app.next_request()
            incoming.respond(fields={"Connection": "close"})
            incoming.connection.close()
            answer = client.read_response()
            assert (answer.status, answer.get("Connection")) == (200, None)

    def test_clients_close_does_not_end_the_applications_connection(self, start_outrider, app):
        proxy = start_outrider(upstream=app, options={"http1.upstream_idle_timeout": "1m"})
        used = set()
        for _ in range(2):
            client = proxy.connect()
            client.send(request(fields={"Connection": "close"}))
            incoming = app.next_request()
            assert incoming.get("Connection") is None
            incoming.respond()
            client.read_to_end()
            used.add(incoming.connection)
        assert len(used) == 1


class TestPipelining:
    """§9.3.2"""

    def test_responses_come_in_the_order_of_the_requests(self, naming_client):
        naming_client.send(b"".join(request("GET", f"/{number}") for number in range(300)))
        for number in range(300):
            assert naming_client.read_response().body == b"/%d" % number

    def test_bodies_of_each_framing_stay_with_their_requests(self, naming_client):
        disguised = request("GET", "/not-a-request")
        naming_client.send(
            request("POST", "/a", body=disguised)
            + request("POST", "/b", CHUNKED) + chunk(disguised) + LAST_CHUNK
            + request("GET", "/c")
        )
        bodies = [naming_client.read_response().body for _ in range(3)]
        assert bodies == [b"/a" + disguised, b"/b" + disguised, b"/c"]

    def test_nothing_after_a_request_that_says_close_is_served(self, client, app):
        client.send(request(fields={"Connection": "close"}) + request("POST", "/late", body=b"x"))
        app.next_request().respond()
        assert client.read_response().status == 200
        assert client.read_to_end() == b""
        assert app.is_silent()

    def test_good_request_is_answered_before_a_malformed_one_is_refused(self, client, app):
        client.send(request() + b"nonsense\r\n\r\n")
        app.next_request().respond()
        assert [client.read_response().status for _ in range(2)] == [200, 400]

    def test_bytes_may_arrive_one_at_a_time(self, client, app):
        for byte in request("POST", "/", CHUNKED) + chunk(b"question") + LAST_CHUNK:
            client.send(bytes([byte]))
            client.is_silent(0.001)
        incoming = app.next_request()
        assert incoming.body == b"question"
        for byte in response(fields=CHUNKED, body=None) + chunk(b"answer") + LAST_CHUNK:
            incoming.connection.send(bytes([byte]))
            incoming.connection.is_silent(0.001)
        assert client.read_response().body == b"answer"


class TestTearDown:
    """§9.6"""

    def test_client_that_shuts_its_sending_side_gets_the_whole_response(self, client, app):
        client.send(request("POST", body=b"question"))
        client.half_close()
        incoming = app.next_request()
        assert incoming.connection.read_to_end() == b""
        incoming.respond(body=b"a" * 50_000)
        assert client.read_response().body == b"a" * 50_000
        assert client.read_to_end() == b""

    def test_every_request_sent_before_a_half_close_is_answered(self, naming_client):
        naming_client.send(request("GET", "/a") + request("GET", "/b"))
        naming_client.half_close()
        assert [naming_client.read_response().body for _ in range(2)] == [b"/a", b"/b"]
        assert naming_client.read_to_end() == b""

    def test_half_close_with_no_request_is_answered_by_a_close(self, client):
        client.half_close()
        assert client.read_to_end() == b""

    def test_reset_by_a_waiting_client_reaches_the_application(self, client, app):
        client.send(request())
        incoming = app.next_request()
        client.reset()
        assert incoming.connection.ends_with() == b""

    def test_client_that_leaves_a_stream_ends_it_for_the_application(self, client, app):
        client.send(request())
        upstream = app.next_request().connection
        upstream.send(response(fields=CHUNKED, body=None))
        client.read_head()
        client.close()
        upstream.send(chunk(b"event"))
        assert upstream.ends_with() == b""

    def test_unread_input_does_not_destroy_the_last_response(self, client, app):
        client.send(request(fields={"Connection": "close"}))
        incoming = app.next_request()
        client.send(b"x" * 50_000)
        incoming.respond(body=b"a" * 200_000)
        assert client.read_response().body == b"a" * 200_000
        assert client.read_to_end() == b""
