"""Bytes that Outrider still holds when their exchange is over."""

import pytest

from support.bulk import MIB
from support.drain import wait_for_phase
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
