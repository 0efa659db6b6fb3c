"""HTTP/1 requests sent ahead of their answers. Slow heads and bodies are in http1/."""

import pytest

from support.bulk import KIB, MIB
from support.http1 import request
from support.limits import hits
from support.waiting import wait_until

BODY = bytes(64 * KIB)
COUNT = 500


@pytest.fixture
def app(start_application):
    return start_application(lambda incoming: incoming.respond(body=BODY))


def test_client_that_does_not_read_is_not_served_further_until_it_does(proxy, client, app):
    client.send(request() * COUNT)

    def has_paused():
        before = len(app.requests)
        return proxy.connect().is_silent(0.3) and 0 < before == len(app.requests)

    wait_until(has_paused, "the requests to pause")
    assert len(app.requests) < COUNT
    assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") < MIB
    assert all(client.read_response().body == BODY for _ in range(COUNT))
    assert not hits(proxy)


def test_client_that_never_reads_is_dropped_at_the_stall_timeout(start_outrider, app):
    proxy = start_outrider(upstream=app, options={"http.stall_timeout": "300ms"})
    proxy.connect().send(request() * COUNT)
    wait_until(lambda: hits(proxy) == {"http.stall_timeout": 1}, "the client to be dropped")
    proxy.wait_for_metric("outrider_connections", 0, side="downstream")
    assert len(app.requests) < COUNT
