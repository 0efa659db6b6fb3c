"""What changes in a message on its way between HTTP/1 and HTTP/2 (§8.1 to §8.3)."""

import pytest
from hpack import NeverIndexedHeaderTuple

from support import http1
from support.bulk import KIB, MIB, Sender, pattern
from support.http2_frames import END_HEADERS, END_STREAM, Error, Type

TARGET = "/projects/a%2Fb//files/../x?next=%2Fhome"
HOP_BY_HOP = {
    "Connection": "keep-alive, X-Private",
    "Keep-Alive": "timeout=5",
    "Proxy-Connection": "keep-alive",
    "Upgrade": "other/1",
    "X-Private": "1",
}


def names(message):
    return {name.lower() for name, _ in message.fields}


@pytest.fixture
def to_http1(client, app):
    """What an HTTP/1 application sees of an HTTP/2 request."""

    def send(*args, **kwargs):
        stream = client.request(*args, **kwargs)
        incoming = app.next_request()
        incoming.respond()
        assert stream.wait_for_end().status == 200
        return incoming

    return send


@pytest.fixture
def to_http2(h2_proxy, h2_app):
    """What an HTTP/2 application sees of an HTTP/1 request."""

    def send(*args, **kwargs):
        h2_proxy.connect().send(http1.request(*args, **kwargs))
        return h2_app.next_request()

    return send


class TestControlData:
    """§8.3.1"""

    def test_pseudo_fields_become_the_request_line_and_host(self, to_http1):
        incoming = to_http1("PATCH", TARGET, authority="Example.Test:8080")
        assert incoming.start_line == f"PATCH {TARGET} HTTP/1.1"
        assert incoming.values("Host") == ["Example.Test:8080"]
        assert b"\r\n:" not in incoming.head

    def test_request_line_and_host_become_pseudo_fields(self, to_http2):
        incoming = to_http2("PATCH", TARGET, host="a.test:8080")
        assert dict(incoming.fields[:4]) == {
            ":method": "PATCH", ":scheme": "http", ":authority": "a.test:8080", ":path": TARGET
        }
        assert "host" not in names(incoming)

    @pytest.mark.parametrize("authority", [None, "named.test"])
    def test_host_may_stand_for_authority_or_repeat_it(self, to_http1, authority):
        incoming = to_http1(fields={"host": "named.test"}, authority=authority)
        assert incoming.values("Host") == ["named.test"]

    def test_absolute_form_gives_the_authority(self, to_http2):
        incoming = to_http2("GET", "http://named.test?q", host="other.test")
        assert (incoming.get(":authority"), incoming.get(":path")) == ("named.test", "/?q")

    def test_options_may_ask_about_the_whole_server(self, to_http1, to_http2):
        assert to_http1("OPTIONS", "*").target == "*"
        assert to_http2("OPTIONS", "*").get(":path") == "*"

    def test_http_1_0_request_without_host_becomes_a_valid_one(self, h2_proxy, h2_app):
        client = h2_proxy.connect()
        client.send(http1.request("GET", "/health", host=None, version="1.0"))
        incoming = h2_app.next_request()
        assert incoming.get(":authority")
        incoming.respond(103, body=None, end=False)
        incoming.respond(body=b"well")
        response = client.read_response()
        assert (response.status, response.body) == (200, b"well")
        assert response.get("Transfer-Encoding") is None

    def test_clients_scheme_does_not_make_a_clear_request_secure(self, to_http1):
        assert to_http1(scheme="https").get("X-Forwarded-Proto") == "http"

    def test_connect_gets_501(self, client, app):
        stream = client.request("CONNECT", None, scheme=None, authority="a.test:443", end=False)
        assert stream.wait_for_end().status == 501 and stream.proxy_error
        assert app.is_silent()


class TestFields:
    """§8.2"""

    def test_names_become_lower_case_and_keep_their_order(self, to_http2, client, app):
        fields = [("X-API-Key", "A"), ("SOAPAction", "b"), ("X-API-Key", ""), ("X-Text", "\xe9\t.")]
        fields += [("AZaz^_`|~09-"[:size] + "Z", "c") for size in range(12)]
        lowered = [(name.lower(), value) for name, value in fields]
        assert [field for field in to_http2(fields=fields).fields if field in lowered] == lowered
        stream = client.request()
        app.next_request().respond(fields=fields)
        assert [field for field in stream.wait_for_end().fields if field in lowered] == lowered

    def test_head_request_is_remembered_behind_its_trailers(self, h2_client, h2_app):
        stream = h2_client.request("HEAD", end=False)
        stream.send_fields([("x-sum", "1")], True)
        h2_app.next_request().send_fields([(":status", "200"), ("content-length", "5")], True)
        assert stream.wait_for_end().get("content-length") == "5"

    def test_connection_specific_fields_are_removed(self, to_http2, client, app):
        incoming = to_http2("POST", fields=HOP_BY_HOP, body=b"body")
        stream = client.request()
        app.next_request().connection.send(
            http1.response(200, HOP_BY_HOP | http1.CHUNKED, None) + http1.LAST_CHUNK
        )
        for message in (incoming, stream.wait_for_end()):
            assert not names(message) & {"transfer-encoding", *map(str.lower, HOP_BY_HOP)}

    def test_trailers_lose_what_http2_forbids(self, client, app):
        stream = client.request()
        head = http1.response(200, http1.CHUNKED, None)
        app.next_request().connection.send(head + b"0\r\nKeep-Alive: 1\r\nX-Sum: 2\r\n\r\n")
        assert stream.wait_for_end().trailers == [("x-sum", "2")]

    @pytest.mark.parametrize(
        "sent, seen", [("trailers", "trailers"), ("gzip, Trailers", "trailers"), ("gzip", None)]
    )
    def test_te_keeps_only_trailers(self, to_http2, sent, seen):
        assert to_http2(fields={"TE": sent, "Connection": "TE"}).get("te") == seen

    def test_cookie_crumbs_are_joined_for_http1(self, to_http1):
        fields = [("cookie", "a=1"), ("x-between", "1"), ("cookie", "b=2")]
        assert to_http1(fields=fields).values("Cookie") == ["a=1; b=2"]

    def test_cookie_crumbs_keep_their_meaning_in_http2(self, h2_client, h2_app):
        h2_client.request(fields=[("cookie", "a=1"), ("cookie", "b=2")])
        assert "; ".join(h2_app.next_request().values("cookie")) == "a=1; b=2"

    def test_never_indexed_field_stays_so(self, exchange):
        """RFC 7541 §6.2.3"""
        exchange.near.send_fields([NeverIndexedHeaderTuple("x-secret", "1234")], end=True)
        (field,) = exchange.far.wait_for_end().trailers
        assert field == ("x-secret", "1234") and not field.indexable


class TestFraming:
    """§8.1"""

    def test_request_without_a_body_gains_no_framing(self, to_http1, to_http2):
        assert not names(to_http1()) & {"content-length", "transfer-encoding"}
        incoming = to_http2()
        assert "content-length" not in names(incoming) and incoming.types() == [Type.HEADERS]

    def test_body_is_chunked_only_when_its_length_is_unknown(self, to_http1):
        known = to_http1("POST", fields={"content-length": "4"}, body=b"body")
        assert (known.get("Content-Length"), known.get("Transfer-Encoding")) == ("4", None)
        assert known.body == to_http1("GET", body=b"body").body == b"body"

    def test_post_that_ends_with_its_head_has_an_empty_body(self, to_http1):
        incoming = to_http1("POST")
        assert incoming.get("Transfer-Encoding") is None
        assert incoming.get("Content-Length") in (None, "0")

    def test_body_with_a_length_and_trailers_leaves_http1_in_step(self, client, app, to_http1):
        stream = client.request("POST", fields={"content-length": "4"}, body=b"body", end=False)
        stream.send_fields({"x-sum": "1"}, end=True)
        incoming = app.next_request()
        assert incoming.body == b"body"
        incoming.respond()
        stream.wait_for_end()
        assert to_http1(path="/next").start_line == "GET /next HTTP/1.1"

    def test_response_that_ends_with_a_close_ends_the_stream(self, client, app):
        stream = client.request()
        with app.next_request().connection as connection:
            connection.send(http1.response(body=None) + b"until the close")
        assert stream.wait_for_end().body == b"until the close"

    @pytest.mark.parametrize(
        "method, status, length", [("HEAD", 200, "5"), ("GET", 304, "5"), ("GET", 304, None),
                                   ("GET", 204, None)]
    )
    class TestResponseWithoutContent:
        def test_is_one_frame_in_http2(self, client, app, method, status, length):
            stream = client.request(method)
            app.next_request().respond(status, {"Content-Length": length} if length else {}, None)
            assert stream.wait_for_end().get("content-length") == length
            assert [frame.flags for frame in stream.frames] == [END_HEADERS | END_STREAM]

        @pytest.mark.parametrize("body", [None, b""], ids=["ends with head", "ends with data"])
        def test_gains_no_framing_in_http1(self, h2_proxy, h2_app, method, status, length, body):
            client = h2_proxy.connect()
            client.send(http1.request(method) + http1.request())
            fields = {"content-length": length} if length else {}
            h2_app.next_request().respond(status, fields, body)
            head = client.read_head()
            assert (head.get("Content-Length"), head.get("Transfer-Encoding")) == (length, None)
            h2_app.next_request().respond(201)
            assert client.read_response().status == 201

    def test_response_that_ends_with_its_head_is_empty_in_http1(self, h2_proxy, h2_app):
        h2_app.handler = lambda request: request.respond(body=None)
        client = h2_proxy.connect()
        assert [client.exchange().body for _ in range(2)] == [b"", b""]


class TestEarlyResponse:
    """§8.1"""

    def test_upload_refused_by_an_http1_application_gets_the_whole_refusal(self, client, app):
        body = pattern(20 * MIB)
        for _ in range(5):
            stream = client.request("PUT", fields={"content-length": len(body)}, body=body)
            incoming = app.next_head()
            incoming.respond(403, body=pattern(10 * KIB))
            incoming.connection.close()
            assert (stream.wait_for_end().status, stream.body) == (403, pattern(10 * KIB))
            assert stream.wait_for_reset() == Error.NO_ERROR

    def test_http1_upload_refused_by_an_http2_application_gets_it_too(self, h2_proxy, h2_app):
        client = h2_proxy.connect()
        client.send(http1.request("PUT", fields={"Content-Length": 20 * MIB}))
        Sender(client, 20 * MIB)
        incoming = h2_app.next_head()
        incoming.respond(403, body=pattern(10 * KIB))
        incoming.wait_until_sent().reset(Error.NO_ERROR)
        response = client.read_response()
        assert (response.status, response.body) == (403, pattern(10 * KIB))


def test_an_empty_host_becomes_the_endpoints(h2_proxy, h2_app):
    h2_proxy.connect().send(b"GET / HTTP/1.1\r\nHost:\r\n\r\n")
    assert h2_app.next_request().get(":authority") == "%s:%d" % h2_app.address
