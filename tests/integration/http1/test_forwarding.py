"""What the proxy keeps, removes and adds in a head (RFC 9110 §5 and §7, RFC 9112 §3)."""

import email.utils
import time

import pytest

from support.http1 import CHUNKED, request
from support.waiting import PATIENCE


@pytest.fixture
def forward(client, app):
    """What the application sees of `request(...)`."""

    def send(*args, **kwargs):
        client.send(request(*args, **kwargs))
        incoming = app.next_request()
        incoming.respond()
        assert client.read_response().status == 200
        return incoming

    return send


@pytest.fixture
def relay(client, app):
    """What the client sees of `response(...)`."""

    def send(*args, **kwargs):
        client.send(request())
        app.next_request().respond(*args, **kwargs)
        return client.read_response()

    return send


class TestRequestLine:
    """RFC 9112 §3"""

    def test_target_arrives_byte_for_byte(self, forward):
        for target in (
            "/projects/a%2Fb//files?next=%2Fhome",
            "//double",
            "/a/../b/./c",
            "/%7euser/%zz/100%",
            "/search?q=[1]|{2}^`3`&empty=&?",
            "/caf\xc3\xa9",
            "/matrix;a=1,b=2:@!$'()*+",
        ):
            assert forward("GET", target).target == target

    def test_method_arrives_as_sent(self, forward):
        for method in ("PATCH", "PROPFIND", "M-SEARCH", "PRINT", "purge"):
            assert forward(method).method == method

    def test_options_may_ask_about_the_whole_server(self, forward):
        assert forward("OPTIONS", "*").target == "*"

    @pytest.mark.parametrize(
        "rest, target", [("/a?b=c", "/a?b=c"), ("", "/"), ("?b=c", "/?b=c")]
    )
    def test_absolute_form_becomes_a_path_and_overrules_host(self, forward, rest, target):
        incoming = forward("GET", "http://named.test:8080" + rest, host="other.test")
        assert (incoming.target, incoming.values("Host")) == (target, ["named.test:8080"])

    def test_host_arrives_as_sent(self, forward):
        for host in ("Example.Test", "example.test:8080", "[::1]:8080", "under_score"):
            assert forward(host=host).values("Host") == [host]

    def test_empty_line_before_a_request_is_ignored(self, client, app):
        client.send(b"\r\n" + request("GET", "/after"))
        assert app.next_request().target == "/after"

    def test_bare_lf_ends_a_line_and_goes_on_as_crlf(self, client, app):
        client.send(b"GET / HTTP/1.1\nHost: example.test\nX-One: 1\n\n")
        incoming = app.next_request()
        assert incoming.get("X-One") == "1"
        assert b"\n" not in incoming.head.replace(b"\r\n", b"")


class TestStatusLine:
    """RFC 9112 §4"""

    def test_any_final_status_is_the_applications_own(self, relay):
        for status in (201, 299, 302, 418, 500, 502, 503, 599):
            answer = relay(status, body=b"its own")
            assert (answer.status, answer.body, answer.proxy_error) == (status, b"its own", None)

    @pytest.mark.parametrize("line", [b"HTTP/1.1 200 ", b"HTTP/1.1 200"])
    def test_reason_phrase_may_be_missing(self, client, app, line):
        client.send(request())
        app.next_request().connection.send(line + b"\r\nContent-Length: 2\r\n\r\nok")
        assert client.read_response().body == b"ok"


class TestFields:
    """RFC 9110 §5"""

    FIELDS = [
        ("X-API-Key", "a"),
        ("zebra", "first"),
        ("SOAPAction", "b"),
        ("X-Empty", ""),
        ("ZEBRA", "second"),
        ("x_under.score", "inner \t space"),
        ("Content-Disposition", 'attachment; filename="caf\xc3\xa9"'),
    ]

    def test_names_keep_their_case_and_order_both_ways(self, forward, relay):
        for message in (forward(fields=self.FIELDS), relay(fields=self.FIELDS)):
            assert [field for field in message.fields if field in self.FIELDS] == self.FIELDS

    def test_large_authorization_and_cookies_pass_by_default(self, forward, relay):
        token = "Bearer " + "t" * 20 * 1024
        assert forward(fields={"Authorization": token}).get("Authorization") == token
        cookies = [f"{name}={name * 4096}" for name in "abc"]
        answer = relay(fields=[("Set-Cookie", cookie) for cookie in cookies])
        assert answer.values("Set-Cookie") == cookies

    def test_trace_headers_pass_untouched(self, forward):
        fields = {
            "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
            "tracestate": "one=1, two=2",
            "baggage": "user=a%20b;secret",
            "X-B3-TraceId": "80f198ee56343ba864fe8b2a57d3eff7",
            "b3": "0",
        }
        assert fields.items() <= set(forward(fields=fields).fields)


class TestHopByHopFields:
    """RFC 9110 §7.6.1 and §7.8"""

    FIELDS = [
        ("Connection", "keep-alive, X-Hop"),
        ("connection", "x-second-hop"),
        ("Keep-Alive", "timeout=5"),
        ("Proxy-Connection", "keep-alive"),
        ("x-hop", "1"),
        ("X-Second-Hop", "2"),
    ]

    def test_they_and_those_that_connection_names_are_removed_both_ways(self, forward, relay):
        fields = [*self.FIELDS, ("X-Hopeful", "stays")]
        for message in (forward(fields=fields), relay(fields=fields)):
            assert [name for name, _ in self.FIELDS if message.get(name)] == []
            assert message.get("X-Hopeful") == "stays"

    def test_transfer_codings_that_the_client_accepts_are_not_offered_on(self, forward):
        assert forward(fields={"TE": "gzip", "Connection": "TE"}).get("TE") is None

    def test_connection_cannot_remove_the_framing_or_the_host(self, forward):
        body = request("GET", "/smuggled")
        incoming = forward("POST", fields={"Connection": "Content-Length, Host"}, body=body)
        assert (incoming.body, incoming.get("Host")) == (body, "example.test")

    def test_connection_cannot_remove_what_the_proxy_adds(self, forward):
        incoming = forward(fields={"Connection": "X-Forwarded-For, CDN-Loop"})
        assert incoming.get("X-Forwarded-For") == "127.0.0.1"
        assert incoming.get("CDN-Loop") == "outrider"

    def test_offer_of_an_unknown_upgrade_is_served_as_a_plain_request(self, forward):
        incoming = forward(fields={"Connection": "Upgrade", "Upgrade": "TLS/1.2"})
        assert (incoming.get("Upgrade"), incoming.get("Connection")) == (None, None)

    def test_post_that_offers_h2c_is_served_with_its_body_whole(self, client, app):
        fields = {
            "Connection": "Upgrade, HTTP2-Settings",
            "Upgrade": "h2c",
            "HTTP2-Settings": "AAMAAABkAAQAAP__",
        }
        client.send(request("POST", fields=fields, body=b"b" * 30_000))
        incoming = app.next_request()
        assert incoming.body == b"b" * 30_000
        assert [name for name in fields if incoming.get(name)] == []
        incoming.respond()
        assert client.read_head().status in (101, 200)


class TestHops:
    """RFC 9110 §7.6.2 and §7.6.3, and RFC 8586"""

    def test_via_passes_as_it_came(self, forward):
        assert forward().get("Via") is None
        assert forward(fields={"Via": "1.1 edge"}).get("Via") == "1.1 edge"

    def test_cdn_loop_follows_earlier_hops(self, forward):
        assert forward(fields={"CDN-Loop": "edge; v=1"}).get("CDN-Loop") == "edge; v=1, outrider"

    def test_max_forwards_is_counted_down_for_options_and_trace(self, forward):
        for method, left in ("OPTIONS", "2"), ("TRACE", "2"), ("GET", "3"):
            assert forward(method, fields={"Max-Forwards": "3"}).values("Max-Forwards") == [left]

    def test_with_none_left_the_proxy_answers_and_reflects_no_secret(self, client, app):
        fields = {"Max-Forwards": "0", "Cookie": "secret"}
        assert client.exchange("OPTIONS", "*", fields).status == 200
        traced = client.exchange("TRACE", "/a", fields)
        assert (traced.status, traced.body) == (200, b"TRACE /a HTTP/1.1\r\n\r\n")
        assert app.is_silent()


class TestDate:
    """RFC 9110 §6.6.1"""

    def test_a_missing_one_is_added(self, relay):
        (date,) = relay().values("Date")
        assert abs(email.utils.parsedate_to_datetime(date).timestamp() - time.time()) < PATIENCE

    def test_the_applications_own_is_kept(self, relay):
        date = "Sun, 06 Nov 1994 08:49:37 GMT"
        assert relay(fields={"date": date}).values("Date") == [date]


class TestForwardedHeaders:
    FROM_BALANCER = [
        ("X-Forwarded-For", "203.0.113.7"),
        ("X-Forwarded-Proto", "https"),
        ("x-forwarded-for", "198.51.100.1"),
    ]

    @pytest.mark.parametrize(
        "mode, sent, clients, scheme",
        [
            (None, [], "127.0.0.1", "http"),
            (None, FROM_BALANCER, "203.0.113.7, 198.51.100.1, 127.0.0.1", "https"),
            ("replace", FROM_BALANCER, "127.0.0.1", "http"),
            ("off", [], None, None),
            ("off", FROM_BALANCER, "203.0.113.7, 198.51.100.1", "https"),
        ],
    )
    def test_mode_decides_what_the_application_sees(
        self, start_outrider, app, mode, sent, clients, scheme
    ):
        options = {"http.forwarded_headers": mode} if mode else {}
        start_outrider(upstream=app, options=options).connect().send(request(fields=sent))
        incoming = app.next_request()
        assert incoming.get("X-Forwarded-For") == clients
        assert incoming.get("X-Forwarded-Proto") == scheme

    CLAIMS = [
        "Forwarded", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Ssl", "X-Real-IP",
        "X-Forwarded-Prefix", "x_forwarded_host", "X_Real_IP", "True-Client-IP",
    ]

    @pytest.mark.parametrize("mode, kept", [("append", CLAIMS), ("replace", [])])
    def test_an_edge_passes_on_no_claim_in_the_head_or_the_trailers(
        self, start_outrider, app, mode, kept
    ):
        forged = [(name, "forged") for name in self.CLAIMS]
        trailers = "".join(f"{name}: forged\r\n" for name in self.CLAIMS)
        client = start_outrider(upstream=app, options={"http.forwarded_headers": mode}).connect()
        client.send(request("POST", fields=[*CHUNKED.items(), *forged]))
        client.send(f"0\r\n{trailers}\r\n".encode())
        incoming = app.next_request()
        for fields in incoming.fields, incoming.trailers:
            assert [name for name, value in fields if value == "forged"] == kept


class TestRequestId:
    def test_clients_own_is_kept(self, forward):
        assert forward(fields={"x-request-id": "mine"}).values("X-Request-Id") == ["mine"]

    def test_none_repeats_across_workers_or_processes(self, start_outrider, start_application):
        application = start_application()
        for _ in range(2):
            proxy = start_outrider(upstream=application, workers=2)
            for client in [proxy.connect() for _ in range(4)] * 10:
                client.exchange()
        ids = {incoming.get("X-Request-Id") for incoming in application.requests}
        assert len(ids - {None, ""}) == 80
