"""Limits on sizes and waits (§10.5), and the heavy but honest traffic that must meet none."""

import pytest

from support import http2_frames as frames
from support.bulk import GIB, KIB, MIB, Sender, pattern
from support.http2 import request_fields
from support.http2_application import echo
from support.http2_frames import Error, Setting, Type
from support.waiting import wait_until


@pytest.fixture
def start(start_outrider, h2_app, connect):
    """The proxy before `h2_app` with these options, and a client."""

    def run(options, **kwargs):
        proxy = start_outrider(upstream=h2_app, options=options)
        return proxy, connect(proxy, **kwargs)

    return run


def numbered(count):
    return [(f"x-{number}", "1") for number in range(count)]


def assert_hit(proxy, limit):
    proxy.wait_for_metric("outrider_limit_hits_total", 1, limit=limit)


each_oversized_head = pytest.mark.parametrize(
    "limit, fields",
    [
        ("http.max_header_bytes", [("x-large", "v" * 66 * KIB)]),
        ("http.max_header_bytes", [("x-indexed", "v" * 4000)] * 200),
        ("http.max_headers", numbered(300)),
    ],
    ids=["bytes", "bytes once decoded", "fields"],
)


class TestSizes:
    """§10.5.1"""

    @each_oversized_head
    def test_oversized_request_gets_431_and_the_connection_goes_on(
        self, h2_proxy, h2_client, h2_app, limit, fields
    ):
        h2_app.handler = echo
        last = [("x-last", "indexed after the limit was passed")]
        response = h2_client.fetch(fields=fields + last)
        assert (response.status, response.proxy_error) == (431, "http_request_error")
        assert h2_client.fetch(fields=last).status == 200
        assert [request.get("x-last") for request in h2_app.requests] == [last[0][1]]
        assert_hit(h2_proxy, limit)

    @each_oversized_head
    def test_oversized_response_becomes_502(self, h2_proxy, h2_client, h2_app, limit, fields):
        h2_app.handler = lambda request: request.respond(fields=fields)
        assert h2_client.fetch().proxy_error == "http_response_header_section_size"
        h2_app.handler = echo
        assert h2_client.fetch().status == 200 and len(h2_app.connections) == 1
        assert_hit(h2_proxy, limit)

    def test_oversized_trailers_leave_the_message_incomplete(self, exchange):
        other = exchange.another()
        exchange.near.send_fields({"x-large": "v" * 66 * KIB}, end=True)
        assert not exchange.far.wait_for_outcome().ended
        other.assert_works()

    def test_cookie_crumbs_count_as_one_field(self, client, app):
        crumbs = [f"c{number}=1" for number in range(600)]
        client.request(fields=[("cookie", crumb) for crumb in crumbs] + numbered(240))
        assert app.next_request().values("Cookie") == ["; ".join(crumbs)]

    def test_new_head_limit_reaches_an_open_connection(self, h2_proxy, h2_client, h2_app):
        h2_app.handler = echo
        fields = {"x-large": "v" * 100 * KIB}
        assert h2_client.fetch(fields=fields).status == 431
        h2_proxy.ctl("set", "http.max_header_bytes=128KiB")
        assert h2_client.fetch(fields=fields).status == 200

    @pytest.mark.parametrize("fields", [{"content-length": 2 * KIB}, {}], ids=["declared", "found"])
    def test_oversized_body_gets_413(self, start, h2_app, fields):
        proxy, client = start({"http.max_body_size": "1KiB"})
        h2_app.handler = echo
        assert client.fetch("PUT", fields=fields, body=bytes(2 * KIB)).status == 413
        assert client.fetch("PUT", body=bytes(KIB)).status == 200
        assert sum(request.ended for request in h2_app.requests) == 1
        assert_hit(proxy, "http.max_body_size")


class TestHardBounds:
    """§10.5"""

    def test_field_block_without_end_ends_the_connection(self, exchange):
        more = frames.frame(Type.CONTINUATION, 0, 1, b"\x00\x01x\x01y" * 3000)
        exchange.peer.send(frames.frame(Type.HEADERS, frames.END_STREAM, 1), more * 200)
        assert exchange.peer.wait_for_error() == Error.ENHANCE_YOUR_CALM

    def test_client_that_ignores_our_settings_cannot_pass_the_buffer_size(
        self, start_outrider, start_h2_application, connect
    ):
        app = start_h2_application(settings={Setting.INITIAL_WINDOW_SIZE: 0})
        proxy = start_outrider(upstream=app, options={"http2.max_connection_buffer_size": "1MiB"})
        client = connect(proxy, preface=None)
        client.send(frames.PREFACE, frames.settings({}))  # This way it acknowledges nothing.
        client.wait_for_settings()[Setting.INITIAL_WINDOW_SIZE] = frames.INITIAL_WINDOW
        for _ in range(250):
            client.request("PUT", body=bytes(frames.INITIAL_WINDOW), end=False)
        assert client.wait_for_error() == Error.ENHANCE_YOUR_CALM
        assert_hit(proxy, "http2.max_connection_buffer_size")

    def test_answers_that_a_client_never_reads_do_not_pile_up(self, start, h2_app):
        proxy, client = start(
            {
                "http2.max_connection_buffer_size": "1MiB",
                "http2.max_received_frame_rate": "10000000/1s",
            }
        )
        client.ping()
        client.set_reading(False)
        client.send(frames.ping() * (32 * MIB // len(frames.ping())))

        def has_stopped_reading():
            before = proxy.metric("outrider_read_buffer_size_bytes_count")
            return h2_app.is_silent(0.2) and before == proxy.metric(
                "outrider_read_buffer_size_bytes_count"
            )

        wait_until(has_stopped_reading)
        assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") < MIB


class TestWaits:
    def test_idle_connection_ends_with_goaway(self, start, h2_app):
        h2_app.handler = echo
        _, client = start({"http.idle_timeout": "300ms", "http2.goaway_initial_timeout": "10ms"})
        client.fetch()
        client.wait_for_close()
        assert (client.goaways[-1].last_stream, client.goaways[-1].error) == (1, Error.NO_ERROR)

    def test_head_timeout_does_not_run_before_a_head_begins(self, start, h2_app):
        _, client = start({"http.head_timeout": "200ms"})
        assert h2_app.is_silent(0.5)
        h2_app.handler = echo
        assert client.fetch().status == 200

    @pytest.mark.parametrize("cut", ["between frames", "inside a frame"])
    def test_unfinished_head_ends_the_connection(self, start, cut):
        proxy, client = start({"http.head_timeout": "200ms"})
        client.ping()
        stream = client.new_stream()
        wire = frames.headers(stream.id, client.encode(request_fields()), piece=5)
        client.send(wire[:14 if cut == "between frames" else 12])
        client.wait_for_close()
        assert_hit(proxy, "http.head_timeout")

    def test_body_of_declared_length_that_stops_costs_its_own_stream(self, start, h2_app):
        proxy, client = start({"http.stall_timeout": "200ms"})
        stream = client.request("PUT", fields={"content-length": 10}, body=b"part", end=False)
        assert not h2_app.next_head().wait_for_outcome().ended
        assert stream.wait_for_end().status == 408
        assert_hit(proxy, "http.stall_timeout")
        h2_app.handler = echo
        assert client.fetch().status == 200

    def test_body_that_waits_for_our_window_has_not_stopped(self, start, h2_app):
        h2_app.handler = echo
        _, client = start({"http.stall_timeout": "300ms"})
        client.fetch()
        (connection,) = h2_app.connections
        connection.auto_grant = False
        stream = client.request("PUT", fields={"content-length": 2 * MIB}, body=pattern(2 * MIB))
        _, incoming = h2_app.next_head(), h2_app.next_head()
        assert h2_app.is_silent(0.8)
        incoming.resume()
        assert stream.wait_for_end().body == pattern(2 * MIB)

    def test_client_whose_socket_takes_nothing_is_dropped(self, start, h2_app):
        settings = {Setting.INITIAL_WINDOW_SIZE: GIB}
        proxy, client = start({"http.stall_timeout": "200ms"}, settings=settings, window=GIB)
        client.request()
        incoming = h2_app.next_request()
        client.set_reading(False)
        incoming.respond(body=bytes(64 * MIB))
        assert incoming.wait_for_reset() == Error.CANCEL
        assert_hit(proxy, "http.stall_timeout")

    def test_silent_application_gives_504_and_is_cancelled(self, start, h2_app):
        _, client = start({"http.response_timeout": "300ms"})
        response = client.fetch()
        assert (response.status, response.proxy_error) == (504, "http_response_timeout")
        assert h2_app.next_request().wait_for_reset() == Error.CANCEL


class TestHonestTraffic:
    @pytest.mark.parametrize("size", [64 * MIB, pytest.param(GIB, marks=pytest.mark.long)])
    def test_upload_in_16_kib_frames(self, start_outrider, start_h2_application, connect, size):
        app = start_h2_application(
            lambda request: request.respond(body=b"%d" % request.received), keep_bodies=False
        )
        stream = connect(start_outrider(upstream=app)).request("PUT", end=False)
        piece = bytes(16 * MIB)
        for _ in range(size // len(piece)):
            stream.send(piece)
            stream.wait_until_sent()
        stream.send(b"", end=True)
        assert int(stream.wait_for_end().body) == size

    def test_download_with_an_update_and_a_ping_for_each_frame(self, client, app):
        client.after_data = lambda _: client.send(frames.ping())
        stream = client.request()
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": 32 * MIB}, body=None)
        Sender(incoming.connection, 32 * MIB)
        assert stream.wait_for_end().body == pattern(32 * MIB)
        client.ping()
        assert len(client.received(Type.PING, frames.ACK)) > 2000 and not client.goaways

    def test_10000_requests_and_1000_cancels_on_one_connection(self, h2_client, h2_app):
        h2_app.handler = lambda request: request.get(":path") == "/slow" or echo(request)
        for _ in range(100):
            with h2_client.lock:
                cancelled = [h2_client.request(path="/slow") for _ in range(10)]
                completed = [h2_client.request() for _ in range(100)]
            assert {stream.wait_for_end().status for stream in completed} == {200}
            for stream in cancelled:
                stream.reset()
        slow = [request for request in h2_app.requests if request.get(":path") == "/slow"]
        assert [request.wait_for_reset() for request in slow] == [Error.CANCEL] * 1000
        h2_client.ping()
        assert not h2_client.goaways

    def test_deadlines_that_keep_expiring_spread_their_resets(self, h2_proxy, h2_client, h2_app):
        for _ in range(6):
            streams = [h2_client.request() for _ in range(256)]
            for _ in streams:
                h2_app.next_request()
            assert h2_app.is_silent(0.11)  # No deadline is shorter.
            for stream in streams:
                stream.reset()
        h2_app.handler = echo
        assert h2_client.fetch().status == 200 and not h2_client.goaways
        # A connection is retired at about 100 resets; the streams then open on it may add theirs.
        for connection in h2_app.connections:
            assert len(connection.received(Type.RST_STREAM)) <= 256 + 100
        wait_until(lambda: h2_proxy.metric("outrider_connections", side="upstream") <= 2)
