"""Bytes that Outrider still holds when their exchange is over."""

import time

import pytest

from support import http2
from support.bulk import MIB
from support.drain import drain_and_wait, wait_for_phase
from support.http1 import CHUNKED, LAST_CHUNK, chunk, request, response

# More than the kernel's buffers take.
BODY = bytes(range(256)) * (16 * MIB // 256)


def config_for(app):
    return {
        "version": 1,
        "listeners": [
            {"name": "http", "address": "127.0.0.1:0", "routes": [{"name": "all", "upstream": "a"}]}
        ],
        "upstreams": [{"name": "a", "endpoints": [app.url]}],
        "options": {"http": {"request_buffer_size": "32MiB"}, "drain": {"deadline": "30s"}},
    }


def upload_answered_unread(proxy, app):
    client = proxy.connect()
    client.send(request("POST", body=BODY))
    incoming = app.next_head()
    incoming.respond(202)
    assert client.read_response().status == 202
    client.close()
    return incoming


def test_drain_waits_for_a_body_that_was_answered_before_it_was_read(start_outrider, app):
    proxy = start_outrider(config=config_for(app))
    incoming = upload_answered_unread(proxy, app)
    proxy.signal()
    wait_for_phase(proxy, "closing")
    assert incoming.read_body() == BODY
    assert proxy.wait() == 0


def test_removed_endpoint_gets_the_rest_of_such_a_body(
    start_outrider, start_application, app, tmp_path
):
    proxy = start_outrider(config=config_for(app))
    incoming = upload_answered_unread(proxy, app)
    change = tmp_path / "change.yaml"
    successor = start_application()
    change.write_text(f"version: 1\nupstreams: [{{name: a, endpoints: [{successor.url}]}}]")
    proxy.ctl("apply", change)
    assert proxy.fetch().body == b"ok"
    assert incoming.read_body() == BODY


def test_cut_resets_a_client_whose_body_would_end_with_the_close(start_outrider, app):
    options = {"http.response_buffer_size": "32MiB", "drain.deadline": "100ms"}
    proxy = start_outrider(upstream=app, options=options)
    client = proxy.connect()
    client.send(request(version="1.0"))
    incoming = app.next_request()
    incoming.connection.send(response(fields=CHUNKED, body=None) + chunk(BODY) + LAST_CHUNK)
    proxy.wait_for_metric("outrider_requests_total", 1)
    proxy.signal()
    assert proxy.wait() == 0
    with pytest.raises(ConnectionResetError):
        client.read_to_end()


@pytest.mark.parametrize("ending", ["client leaves", "signal"])
@pytest.mark.parametrize("fields", [{}, {"Authorization": "NTLM a"}], ids=["shared", "private"])
def test_a_paused_application_gets_the_rest_of_such_a_body(start_outrider, app, fields, ending):
    options = {"http.request_buffer_size": "32MiB", "http.stall_timeout": "200ms"}
    proxy = start_outrider(upstream=app, options=options)
    client = proxy.connect()
    client.send(request("POST", fields=fields, body=BODY))
    incoming = app.next_head()
    incoming.respond(202)
    assert client.read_response().status == 202
    client.close() if ending == "client leaves" else proxy.signal()
    time.sleep(1.5)  # Longer than the stall timeout, and than an idle client is kept in a drain.
    assert incoming.read_body() == BODY


def test_so_it_does_when_an_http2_client_has_sent_it_all_and_left(proxy, app):
    with http2.dial(proxy.address) as client:
        stream = client.request("POST", end=False)
        incoming = app.next_head()
        incoming.respond(202)
        assert stream.wait_for_end().status == 202
        # Until the proxy grants no more, and so holds bytes that it has not passed on.
        while stream.send_window > 0:
            stream.send(BODY[stream.sent:stream.sent + stream.send_window])
            stream.wait_until_sent()
            client.settle()
        stream.send(b"", end=True)
        client.settle()
    proxy.wait_for_metric("outrider_connections", 0, side="downstream")
    assert incoming.read_body() == BODY[:stream.sent]


def test_a_body_that_the_deadline_leaves_unread_counts_as_cut(start_outrider, app):
    proxy = start_outrider(config=config_for(app))
    upload_answered_unread(proxy, app)
    assert int(drain_and_wait(proxy, "--deadline", "200ms")["cut_requests"]) == 1
