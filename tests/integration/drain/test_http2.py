"""What a drain does to HTTP/2 connections (RFC 9113 §6.8)."""

import time

import pytest

from support import http2
from support.bulk import MIB, Sender, pattern
from support.certificates import Authority
from support.drain import drain_and_wait, each_way_to_drain, wait_for_phase
from support.http1 import CHUNKED, request
from support.http2_frames import MAX_STREAM_ID, Error
from support.waiting import wait_until

INITIAL = "http2.goaway_initial_timeout"
COMPLETE = "http2.goaway_complete_timeout"


@pytest.fixture
def connect(cleanup):
    def dial(proxy, listener="http", **kwargs):
        client = cleanup.enter_context(http2.dial(proxy.listener(listener), **kwargs))
        client.ping()
        return client

    return dial


def last_streams(client):
    assert {goaway.error for goaway in client.goaways} <= {Error.NO_ERROR}
    return [goaway.last_stream for goaway in client.goaways]


def hold_a_request(client, app):
    return client.request(), app.next_request()


def finish(stream, incoming):
    incoming.respond()
    assert stream.wait_for_end().status == 200 and stream.body == b"ok"


@each_way_to_drain
def test_idle_connections_of_both_versions_end_without_sending_again(proxy, app, connect, drain):
    old, new = proxy.connect(), connect(proxy)
    old.send(request())
    app.next_request().respond()
    old.read_response()
    finish(*hold_a_request(new, app))
    began = time.monotonic()
    drain.begin(proxy)
    new.wait_for_goaway(2)
    assert time.monotonic() - began >= 0.9
    new.wait_for_close()
    assert last_streams(new) == [MAX_STREAM_ID, 1]
    assert old.read_to_end() == b""
    drain.wait_for_end(proxy)


@each_way_to_drain
def test_it_ends_early_when_the_client_closes(start_outrider, app, connect, drain):
    proxy = start_outrider(upstream=app, options={INITIAL: "1h"})
    client = connect(proxy)
    drain.begin(proxy)
    client.wait_for_goaway()
    client.close()
    drain.wait_for_end(proxy)


def test_stream_opened_between_the_goaways_is_served(start_outrider, app, connect):
    proxy = start_outrider(upstream=app, options={COMPLETE: "1h"})
    client = connect(proxy)
    before = hold_a_request(client, app)
    proxy.signal()
    client.wait_for_goaway()
    between = hold_a_request(client, app)
    client.wait_for_goaway(2)
    assert last_streams(client) == [MAX_STREAM_ID, between[0].id]
    finish(*between)
    finish(*before)
    client.wait_for_close()
    client.close()
    assert proxy.wait() == 0


def test_stream_opened_after_the_second_goaway_reaches_no_application(start_outrider, app, connect):
    proxy = start_outrider(upstream=app, options={INITIAL: "50ms", COMPLETE: "1h"})
    client = connect(proxy)
    upload = client.request("POST", end=False)
    incoming = app.next_head()
    proxy.signal()
    client.wait_for_goaway(2)
    late = client.request("POST", fields={"x-sum": "1"}, body=b"late")
    client.settle()
    upload.send(b"body")
    upload.send_fields({"x-sum": "1"}, end=True)  # Refers to what the late head put in the table.
    assert (incoming.read_body(), incoming.trailers) == (b"body", [("x-sum", "1")])
    assert app.is_silent(0)
    finish(upload, incoming)
    assert late.fields is None and late.reset_error in (None, Error.REFUSED_STREAM)
    assert last_streams(client) == [MAX_STREAM_ID, upload.id]


def test_flow_control_goes_on_after_the_second_goaway(start_outrider, app, connect):
    proxy = start_outrider(upstream=app, options={INITIAL: "0s", COMPLETE: "1h"})
    client = connect(proxy)
    stream = client.request("POST", end=False)
    incoming = app.next_head()
    proxy.signal()
    client.wait_for_goaway(2)
    stream.send(pattern(8 * MIB), end=True)
    assert incoming.read_body() == pattern(8 * MIB)
    incoming.respond(fields={"Content-Length": 8 * MIB}, body=None)
    Sender(incoming.connection, 8 * MIB)
    assert stream.wait_for_end().body == pattern(8 * MIB)


@each_way_to_drain
def test_open_stream_is_cut_after_both_timeouts(start_outrider, app, connect, drain):
    proxy = start_outrider(upstream=app, options={INITIAL: "150ms", COMPLETE: "250ms"})
    client = connect(proxy)
    stream, incoming = hold_a_request(client, app)
    incoming.respond(fields=CHUNKED, body=None)
    stream.wait_for_head()
    began = time.monotonic()
    drain.begin(proxy)
    client.wait_for_close()
    assert time.monotonic() - began >= 0.39
    assert not stream.ended
    assert incoming.connection.ends_with() == b""
    client.close()
    drain.wait_for_end(proxy)


def test_deadline_lets_a_stream_outlast_the_complete_timeout(start_outrider, app, connect):
    options = {INITIAL: "50ms", COMPLETE: "50ms", "drain.deadline": "1m"}
    proxy = start_outrider(upstream=app, options=options)
    client = connect(proxy)
    held = hold_a_request(client, app)
    proxy.signal()
    client.wait_for_goaway(2)
    time.sleep(0.3)
    finish(*held)


def test_deadline_before_the_second_goaway_still_names_the_last_stream(
    start_outrider, app, connect
):
    proxy = start_outrider(upstream=app, options={INITIAL: "1h"})
    client = connect(proxy)
    for _ in range(3):
        hold_a_request(client, app)
    assert int(drain_and_wait(proxy, "--deadline", "100ms")["cut_requests"]) == 3
    client.wait_for_close()
    assert last_streams(client) == [MAX_STREAM_ID, 5]


def test_connection_accepted_in_lame_duck_is_left_alone_until_closing(start_outrider, app, connect):
    options = {"drain.min_period": "1500ms", INITIAL: "50ms", COMPLETE: "50ms"}
    proxy = start_outrider(upstream=app, options=options)
    early = connect(proxy)
    proxy.signal()
    early.wait_for_goaway()
    late = connect(proxy)
    finish(*hold_a_request(late, app))
    early.wait_for_close()
    time.sleep(0.15)
    late.settle()
    assert late.goaways == []
    assert proxy.metric("outrider_drain_phase", phase="lame_duck") == 1
    late.wait_for_close()
    assert last_streams(late) == [MAX_STREAM_ID, 1]


def test_client_whose_preface_comes_after_the_drain_began_is_served(proxy, app, cleanup):
    silent = proxy.connect()
    wait_until(proxy.connections, "the connection to be accepted")
    proxy.signal()
    wait_for_phase(proxy, "closing")
    client = cleanup.enter_context(http2.Client(silent.socket))
    finish(*hold_a_request(client, app))
    client.wait_for_close()
    assert last_streams(client)[-1] == 1


def test_tls_and_upgraded_connections_take_the_same_steps(
    start_outrider, app, connect, cleanup, tmp_path
):
    ca = Authority(tmp_path)
    flags = ["--listen-tls", "127.0.0.1:0", *ca.issue().flags]
    proxy = start_outrider(*flags, upstream=app, options={INITIAL: "50ms"})
    secure = connect(proxy, "https", context=ca.client_context(alpn=["h2"]))
    held = [hold_a_request(secure, app)]
    upgraded = cleanup.enter_context(http2.upgrade(proxy.connect()))
    held.append((upgraded.streams[1], app.next_request()))
    proxy.signal()
    for client, each in zip((secure, upgraded), held):
        client.wait_for_goaway(2)
        finish(*each)
        client.wait_for_close()
        assert last_streams(client) == [MAX_STREAM_ID, 1]


def test_one_connection_can_be_drained(start_outrider, app, connect):
    proxy = start_outrider(upstream=app, options={INITIAL: "50ms"})
    first, second = connect(proxy), connect(proxy)
    held = hold_a_request(first, app)
    (busy,) = [each["id"] for each in proxy.connections() if each["streams"]]
    proxy.ctl("drain", "--connection", busy)
    assert first.wait_for_goaway(2).last_stream == 1
    finish(*held)
    first.wait_for_close()
    finish(*hold_a_request(second, app))
    assert second.goaways == []


def test_age_takes_the_same_steps_with_no_deadline(start_outrider, app, connect):
    options = {"http.max_connection_age": "400ms", INITIAL: "50ms", COMPLETE: "50ms"}
    proxy = start_outrider(upstream=app, options=options)
    client = connect(proxy)
    held = hold_a_request(client, app)
    client.wait_for_goaway(2)
    time.sleep(0.3)
    finish(*held)
    client.wait_for_close()
    assert last_streams(client) == [MAX_STREAM_ID, 1]


def test_drain_sets_a_deadline_for_a_connection_that_age_is_closing(start_outrider, app, connect):
    options = {"http.max_connection_age": "400ms", INITIAL: "50ms", COMPLETE: "50ms"}
    proxy = start_outrider(upstream=app, options=options)
    client = connect(proxy)
    hold_a_request(client, app)
    client.wait_for_goaway(2)
    proxy.signal()
    client.wait_for_close()
    assert last_streams(client) == sorted(last_streams(client), reverse=True)
