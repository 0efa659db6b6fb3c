"""A slow peer slows the other one, and costs no more memory than the options allow."""

import pytest

from support.bulk import GIB, KIB, MIB, Sender, expect_pattern, pattern
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request
from support.outrider import is_sanitized
from support.waiting import wait_until

needs_real_memory = pytest.mark.skipif(is_sanitized(), reason="a sanitizer's memory hides ours")


def begin_upload(client, app, size):
    """Returns the body's source and its sink."""
    client.send(request("PUT", fields={"Content-Length": size}))
    return client, app.next_head().connection


def begin_download(client, app, size):
    client.send(request())
    incoming = app.next_request()
    incoming.respond(fields={"Content-Length": size}, body=None)
    assert client.read_head().get("Content-Length") == str(size)
    return incoming.connection, client


def warm_memory(proxy, app):
    """The proxy's memory once it has served a request."""
    client = proxy.connect()
    client.send(request())
    app.next_request().respond()
    client.read_response()
    return proxy.memory()


def buffered(proxy):
    return proxy.metric("outrider_buffer_memory_bytes", state="in_use")


class TestStalledPeer:
    @pytest.mark.parametrize("begin", [begin_upload, begin_download])
    @pytest.mark.parametrize("read", [64 * MIB, pytest.param(5 * GIB, marks=pytest.mark.long)])
    def test_5_gib_body_adds_under_1_mib(self, proxy, client, app, begin, read):
        before = warm_memory(proxy, app)
        source, sink = begin(client, app, 5 * GIB)
        sender = Sender(source, 5 * GIB)
        for offset in (0, read // 2):
            sender.wait_until_stalled()
            assert sender.sent - offset < 128 * MIB  # What the kernel's own buffers can hold.
            assert is_sanitized() or proxy.memory() - before < MIB
            expect_pattern(sink, read // 2, offset)
        assert buffered(proxy) < MIB

    @needs_real_memory
    def test_chunked_bodies_add_under_1_mib_each(self, proxy, client, app):
        before = warm_memory(proxy, app)
        client.send(request("PUT", fields=CHUNKED))
        incoming = app.next_head()
        incoming.respond(fields=CHUNKED, body=None)
        for source in (client, incoming.connection):
            source.send(b"%x\r\n" % (5 * GIB))
            Sender(source, 5 * GIB).wait_until_stalled()
            before, added = proxy.memory(), proxy.memory() - before
            assert added < MIB

    def test_other_clients_are_served_meanwhile(self, proxy, client, app):
        source, _ = begin_download(client, app, GIB)
        Sender(source, GIB).wait_until_stalled()
        other = proxy.connect()
        other.send(request())
        app.next_request().respond()
        assert other.read_response().status == 200

    @needs_real_memory
    def test_requests_pipelined_behind_a_slow_one_are_not_hoarded(self, proxy, client, app):
        before = warm_memory(proxy, app)
        client.send(request() + request("PUT", fields={"Content-Length": GIB}))
        app.next_request()
        Sender(client, GIB).wait_until_stalled()
        assert proxy.memory() - before < MIB

    @needs_real_memory
    def test_interim_responses_are_not_hoarded(self, proxy, client, app):
        before = warm_memory(proxy, app)
        client.send(request())
        incoming = app.next_request()
        incoming.connection.socket.settimeout(0.3)
        with pytest.raises(OSError):  # The proxy stops reading, or gives up on the application.
            for _ in range(4096):
                incoming.respond(103, {"Link": "l" * 32 * KIB}, body=None)
        assert proxy.memory() - before < MIB


def test_idle_connections_own_no_buffer(start_outrider, start_application):
    proxy = start_outrider(upstream=start_application())
    for _ in range(100):
        assert proxy.connect().exchange("POST", body=pattern(20 * KIB)).status == 200
    proxy.wait_for_metric("outrider_buffer_memory_bytes", 0, state="in_use")
    assert proxy.metric("outrider_connections", side="downstream") == 100


class TestRequestBuffer:
    @pytest.fixture
    def proxy(self, start_outrider, app):
        return start_outrider(upstream=app, options={"http.request_buffer_size": "64KiB"})

    @pytest.mark.parametrize(
        "fields, start, rest",
        [
            ({"Content-Length": 10}, b"first", b" rest"),
            (CHUNKED, chunk(b"first"), chunk(b" rest") + LAST_CHUNK),
        ],
        ids=["length", "chunked"],
    )
    def test_application_hears_nothing_until_the_body_is_whole(
        self, client, app, fields, start, rest
    ):
        client.send(request("POST", fields=fields) + start)
        assert app.is_silent(0.2)
        client.send(rest)
        assert app.next_request().body == b"first rest"

    def test_trailers_are_held_with_the_body(self, client, app):
        client.send(request("POST", fields=CHUNKED) + chunk(b"body") + b"0\r\nX-Sum: 1\r\n\r\n")
        assert app.next_request().trailers == [("X-Sum", "1")]

    def test_larger_body_streams_once_the_buffer_is_full(self, client, app):
        client.send(request("POST", fields={"Content-Length": GIB}))
        Sender(client, GIB)
        expect_pattern(app.next_head().connection, 4 * MIB)

    def test_client_that_awaits_100_continue_is_not_left_waiting(self, client, app):
        client.send(request("PUT", fields={"Expect": "100-continue", "Content-Length": 4}))
        incoming = None
        while client.is_silent(0.02):
            if not incoming and not app.is_silent(0):
                incoming = app.next_head()
                incoming.respond(100, body=None)
        assert client.read_response().status == 100
        client.send(b"body")
        assert (incoming or app.next_head()).read_body() == b"body"

    def test_upload_that_is_abandoned_never_reaches_the_application(self, proxy, client, app):
        client.send(request("POST", fields={"Content-Length": 10}) + b"first")
        proxy.wait_for_metric("outrider_requests_active", 1)
        client.close()
        proxy.wait_for_metric("outrider_requests_active", 0)
        assert app.is_silent(0)


class TestResponseBuffer:
    @pytest.fixture
    def proxy(self, start_outrider, app):
        return start_outrider(upstream=app, options={"http.response_buffer_size": "64MiB"})

    def test_application_is_done_before_a_slow_client_reads(self, client, app):
        source, sink = begin_download(client, app, 60 * MIB)
        sender = Sender(source, 60 * MIB)
        sender.join()
        assert sender.sent == 60 * MIB
        source.close()
        expect_pattern(sink, 60 * MIB)

    def test_larger_body_waits_once_the_buffer_is_full(self, proxy, client, app):
        source, sink = begin_download(client, app, GIB)
        Sender(source, GIB).wait_until_stalled()
        assert buffered(proxy) < 80 * MIB
        expect_pattern(sink, 100 * MIB)

    @needs_real_memory
    def test_memory_goes_back_to_the_system_afterwards(self, proxy, client, app):
        before = warm_memory(proxy, app)
        source, sink = begin_download(client, app, 60 * MIB)
        Sender(source, 60 * MIB).join()
        assert proxy.memory() - before > 16 * MIB
        expect_pattern(sink, 60 * MIB)
        wait_until(lambda: proxy.memory() - before < 4 * MIB, "the memory to be returned")

    def test_events_are_not_held_back(self, client, app):
        source, sink = begin_download(client, app, 100)
        source.send(b"event")
        assert sink.read(5) == b"event"
