"""What a drain does to HTTP/1 connections."""

import time

from support.bulk import MIB, Sender, expect_pattern
from support.drain import each_way_to_drain, wait_until_draining
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request


def serve(client, app):
    client.send(request())
    app.next_request().respond()
    return client.read_response()


def assert_last_response(client):
    answer = client.read_response()
    assert (answer.status, answer.get("Connection")) == (200, "close")
    assert client.read_to_end() == b""
    client.close()


@each_way_to_drain
def test_request_in_progress_finishes_with_connection_close(proxy, client, app, drain):
    client.send(request("POST", fields={"Content-Length": 10}) + b"first")
    incoming = app.next_head()
    drain.begin(proxy)
    wait_until_draining(proxy)
    client.send(b" rest")
    assert incoming.read_body() == b"first rest"
    incoming.respond()
    assert_last_response(client)
    drain.wait_for_end(proxy)


@each_way_to_drain
def test_idle_connection_is_closed_after_a_grace(proxy, client, app, drain):
    serve(client, app)
    began = time.monotonic()
    drain.begin(proxy)
    assert client.read_to_end() == b""
    assert time.monotonic() - began >= 0.9
    client.close()
    drain.wait_for_end(proxy)


def test_request_that_comes_within_the_grace_is_served(proxy, client, app):
    serve(client, app)
    proxy.signal()
    wait_until_draining(proxy)
    client.send(request())
    incoming = app.next_request()
    assert client.is_silent(1.1)  # The grace is over, and no longer matters.
    incoming.respond()
    assert_last_response(client)


def test_head_that_has_begun_may_take_longer_than_the_grace(proxy, client, app):
    serve(client, app)
    client.send(request()[:10])
    proxy.signal()
    assert client.is_silent(1.2)
    client.send(request()[10:])
    app.next_request().respond()
    assert_last_response(client)


def test_response_that_promised_keep_alive_finishes_and_one_more_may_follow(proxy, client, app):
    client.send(request())
    incoming = app.next_request()
    incoming.respond(fields=CHUNKED, body=None)
    answer = client.read_head()
    proxy.signal()
    wait_until_draining(proxy)
    incoming.connection.send(chunk(b"late") + LAST_CHUNK)
    assert answer.read_body() == b"late"
    client.send(request())
    app.next_request().respond()
    assert_last_response(client)


def test_request_pipelined_behind_the_last_one_never_reaches_the_application(proxy, client, app):
    client.send(request() + request("POST", "/pay", body=b"x"))
    incoming = app.next_request()
    proxy.signal()
    wait_until_draining(proxy)
    incoming.respond()
    assert_last_response(client)
    assert proxy.wait() == 0
    assert app.is_silent(0)


def test_exit_does_not_destroy_a_response_that_the_client_has_yet_to_read(proxy, client, app):
    client.send(request())
    incoming = app.next_request()
    proxy.signal()
    wait_until_draining(proxy)
    client.send(request() * 2000)  # Input that the proxy will never use.
    incoming.respond(fields={"Content-Length": 16 * MIB}, body=None)
    Sender(incoming.connection, 16 * MIB).wait_until_stalled()
    client.read_head()
    expect_pattern(client, 15 * MIB)
    time.sleep(0.2)  # The proxy has written its last byte, and the kernel has the rest.
    expect_pattern(client, MIB, offset=15 * MIB)
    assert client.read_to_end() == b""


@each_way_to_drain
def test_request_is_cut_at_the_shutdown_timeout(start_outrider, app, drain):
    proxy = start_outrider(upstream=app, options={"http1.shutdown_timeout": "300ms"})
    unanswered, streaming = proxy.connect(), proxy.connect()
    unanswered.send(request())
    waiting = app.next_request()
    streaming.send(request())
    app.next_request().respond(fields=CHUNKED, body=None)
    streaming.read_head()
    began = time.monotonic()
    drain.begin(proxy)
    assert streaming.ends_with() == b""
    assert time.monotonic() - began >= 0.27
    answer = unanswered.read_response()
    assert answer.status == 503 and answer.proxy_error
    assert waiting.connection.ends_with() == b""
    drain.wait_for_end(proxy)


def test_client_that_never_reads_or_closes_does_not_hold_the_exit(start_outrider, app):
    proxy = start_outrider(upstream=app, options={"http1.shutdown_timeout": "100ms"})
    proxy.connect().send(request())
    incoming = app.next_request()
    incoming.respond(fields={"Content-Length": 1024 * MIB}, body=None)
    Sender(incoming.connection, 1024 * MIB).wait_until_stalled()
    proxy.signal()
    assert proxy.wait() == 0


def test_deadline_lets_a_request_outlast_the_shutdown_timeout(start_outrider, app):
    options = {"http1.shutdown_timeout": "50ms", "drain.deadline": "1m"}
    proxy = start_outrider(upstream=app, options=options)
    client = proxy.connect()
    client.send(request())
    incoming = app.next_request()
    proxy.signal()
    assert client.is_silent(0.4)
    incoming.respond()
    assert_last_response(client)
    assert proxy.wait() == 0


def test_old_connection_is_closed_by_its_next_response(start_outrider, start_application):
    options = {"http.max_connection_age": "300ms"}
    proxy = start_outrider(upstream=start_application(), options=options)
    began = time.monotonic()
    client = proxy.connect()
    while client.exchange().get("Connection") != "close":
        assert time.monotonic() - began < 20
    assert time.monotonic() - began >= 0.15
    assert client.read_to_end() == b""
    assert proxy.metric("outrider_drain_phase", phase="serving") == 1


def test_age_sets_no_deadline_for_the_request_in_progress(start_outrider, app):
    options = {
        "http.max_connection_age": "100ms",
        "http1.shutdown_timeout": "50ms",
        "drain.deadline": "50ms",
    }
    proxy = start_outrider(upstream=app, options=options)
    client = proxy.connect()
    client.send(request())
    incoming = app.next_request()
    wait_until_draining(proxy)
    assert client.is_silent(0.3)
    incoming.respond()
    assert_last_response(client)
