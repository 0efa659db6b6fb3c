"""Starting HTTP/2 (§3, and RFC 7540 §3.2 for the upgrade)."""

import pytest

from support import http1, http2
from support import http2_frames as frames
from support.bulk import KIB, MIB, pattern
from support.http2_application import echo
from support.http2_frames import ACK, Error, Setting, Type


@pytest.fixture
def echoing(start_outrider, start_application):
    return start_outrider(upstream=start_application())


class TestWaysIn:
    """§3.2, §3.3"""

    @pytest.mark.parametrize("way", ["alpn", "prior knowledge", "upgrade"])
    def test_each_serves_concurrent_requests(
        self, start_outrider, start_application, connect, cleanup, ca, way
    ):
        flags = ["--listen-tls", "127.0.0.1:0", *ca.issue().flags]
        proxy = start_outrider(*flags, upstream=start_application())
        if way == "upgrade":
            client = cleanup.enter_context(http2.upgrade(proxy.connect()))
            assert client.streams[1].wait_for_end().body == b"ok"
        else:
            client = connect(proxy, ca if way == "alpn" else None)
        bodies = [pattern(100 * KIB, offset) for offset in range(10)]
        streams = [client.request("POST", body=body) for body in bodies]
        assert [stream.wait_for_end().body for stream in streams] == bodies
        (connection,) = proxy.connections()
        assert (connection["protocol"], connection["tls"]) == ("h2", way == "alpn")
        assert proxy.metric("outrider_connections", protocol="h2", side="downstream") == 1
        assert proxy.metric("outrider_connections", protocol="h1", side="downstream") == 0

    def test_https_application_that_picks_h2_gets_it(
        self, start_outrider, start_h2_application, connect, ca
    ):
        app = start_h2_application(echo, ca.issue().server_context(alpn=["h2", "http/1.1"]))
        proxy = start_outrider("--upstream-ca", ca.certificate, upstream=app)
        client = connect(proxy)
        assert client.fetch("POST", body=pattern(MIB)).body == pattern(MIB)
        assert proxy.fetch().body == b"ok"
        assert len(app.connections) == 1


class TestPreface:
    """§3.4"""

    def test_settings_come_first_and_state_the_limits(self, client):
        settings = client.wait_for_settings()
        assert settings[Setting.MAX_CONCURRENT_STREAMS] == 256
        assert settings[Setting.INITIAL_WINDOW_SIZE] == frames.INITIAL_WINDOW
        assert settings.get(Setting.ENABLE_PUSH, 0) == 0
        client.ping()
        assert len(client.received(Type.SETTINGS, ACK)) == 1

    def test_may_arrive_a_byte_at_a_time(self, echoing, connect):
        client = connect(echoing, preface=None)
        for byte in frames.PREFACE:
            client.send(bytes([byte]))
            echoing.ask_admin("/livez")  # Time for the proxy to read that byte alone.
        client.change_settings({})
        assert client.fetch().status == 200

    def test_must_go_on_with_settings(self, proxy, connect):
        client = connect(proxy, preface=None)
        client.send(frames.PREFACE, frames.ping())
        assert client.wait_for_error() == Error.PROTOCOL_ERROR

    def test_wrong_one_after_alpn_ends_the_connection(self, start_outrider, app, connect, ca):
        proxy = start_outrider("--listen-tls", "127.0.0.1:0", *ca.issue().flags, upstream=app)
        client = connect(proxy, ca, preface=None)
        client.send(http1.request())
        assert client.wait_for_error() == Error.PROTOCOL_ERROR
        assert app.is_silent()

    def test_unfinished_one_ends_at_the_head_timeout(self, start_outrider, app, connect):
        proxy = start_outrider(upstream=app, options={"http.head_timeout": "100ms"})
        client = connect(proxy, preface=None)
        client.send(frames.PREFACE, frames.settings({})[:4])
        client.wait_for_close()
        proxy.wait_for_metric("outrider_limit_hits_total", 1, limit="http.head_timeout")

    def test_application_is_told_not_to_push(self, h2_client, h2_app):
        h2_client.request()
        assert h2_app.next_request().connection.peer_settings[Setting.ENABLE_PUSH] == 0

    def test_no_stream_opens_before_the_applications_settings(
        self, start_outrider, start_h2_application, connect
    ):
        app = start_h2_application(echo, preface=None)
        stream = connect(start_outrider(upstream=app)).request()
        (connection,) = app.wait(lambda: [c for c in app.accepted if c.frames], "a preface")
        assert not app.requests and app.is_silent()
        connection.change_settings({})
        assert stream.wait_for_end().status == 200


class TestUpgrade:
    """RFC 7540 §3.2"""

    def test_request_reaches_the_application_without_the_upgrade(self, proxy, app, cleanup):
        client = cleanup.enter_context(http2.upgrade(proxy.connect(), "/first?q"))
        incoming = app.next_request()
        assert (incoming.target, incoming.get("Host")) == ("/first?q", "example.test")
        assert incoming.get("Upgrade") is incoming.get("HTTP2-Settings") is None
        incoming.respond(201)
        assert client.streams[1].wait_for_end().status == 201

    def test_settings_in_the_request_apply_to_its_response(self, proxy, app, cleanup):
        settings = {Setting.INITIAL_WINDOW_SIZE: 5}
        client = http2.upgrade(proxy.connect(), settings=settings, preface=None, auto_grant=False)
        cleanup.enter_context(client).send(frames.PREFACE, frames.settings({}))
        app.next_request().respond(body=b"0123456789")
        client.streams[1].wait_for_body(5)
        client.settle()
        assert client.streams[1].body == b"01234"
        assert len(client.received(Type.SETTINGS, ACK)) == 1

    def test_stream_1_is_half_closed(self, proxy, cleanup):
        client = cleanup.enter_context(http2.upgrade(proxy.connect()))
        client.send(frames.data(1, b"more"))
        assert client.streams[1].wait_for_reset() == Error.STREAM_CLOSED

    def test_preface_sent_along_with_the_request_is_not_lost(self, echoing, cleanup):
        connection = echoing.connect()
        request = http1.request(fields=http2.upgrade_fields())
        connection.send(request + frames.PREFACE + frames.settings({}))
        assert connection.read_head().status == 101
        client = http2.Client(connection.socket, None, True, bytes(connection.unread))
        assert cleanup.enter_context(client).fetch().status == 200

    @pytest.mark.parametrize(
        "changes",
        [{"HTTP2-Settings": None}, {"HTTP2-Settings": "!!"}, {"HTTP2-Settings": "AAMA"},
         {"Upgrade": "h2"}],
        ids=["no settings", "not base64", "half a setting", "h2 is for TLS"],
    )
    def test_faulty_offer_is_served_as_http1(self, echoing, changes):
        fields = [field for field in (http2.upgrade_fields() | changes).items() if field[1]]
        assert echoing.fetch(fields=fields).status == 200

    def test_offer_under_tls_is_served_as_http1(self, start_outrider, start_application, ca):
        flags = ["--listen-tls", "127.0.0.1:0", *ca.issue().flags]
        plain = start_outrider(*flags, upstream=start_application()).connect("https").socket
        secure = ca.client_context().wrap_socket(plain, server_hostname="localhost")
        with http1.Connection(secure) as connection:
            assert connection.exchange(fields=http2.upgrade_fields()).status == 200

    def test_read_size_and_its_average_carry_over(self, echoing, cleanup):
        connection = echoing.connect()
        for size in (7_800, 15_800, 31_800, 55_000):  # Each nearly fills the read before it.
            for _ in range(40):
                connection.exchange(fields={"X-Pad": "p" * size})
        (before,) = echoing.connections()
        assert int(before["read_size"]) == 64 * KIB
        client = http2.upgrade(connection, preface=None, auto_grant_connection=False)
        cleanup.enter_context(client)
        # Over 40% of the size, so only an average that began again would halve it.
        ignored = frames.frame(0xEE, payload=bytes(15_000)) * 2
        client.send(frames.PREFACE, frames.settings({}), ignored, frames.ping())
        client.wait(lambda: client.received(Type.PING), "the answer to a PING")
        (after,) = echoing.connections()
        assert (after["id"], after["protocol"]) == (before["id"], "h2")
        assert after["read_size"] == before["read_size"]
        for _ in range(60):
            client.ping()
        assert int(echoing.connections()[0]["read_size"]) == 8 * KIB
