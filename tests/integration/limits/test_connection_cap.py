"""`server.max_connections`: idle hoards give way, and requests in progress do not."""

import pytest

from support import http2
from support.http1 import request
from support.http2_frames import Error
from support.limits import hits
from support.waiting import wait_until

LIMIT = "server.max_connections"


@pytest.fixture
def start(start_outrider):
    return lambda app, cap, **kwargs: start_outrider(upstream=app, options={LIMIT: cap}, **kwargs)


def served(proxy):
    client = proxy.connect()
    assert client.exchange().status == 200
    return client


def test_idle_connections_up_to_the_cap_all_stay(start, start_application):
    proxy = start(start_application(), 5)
    clients = [served(proxy) for _ in range(5)]
    assert clients[0].is_silent(0.8)
    assert [client.exchange().status for client in clients] == [200] * 5
    assert not hits(proxy)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.threaded)])
def test_one_more_takes_the_place_of_the_longest_idle(start, start_application, workers):
    proxy = start(start_application(), 3, workers=workers)
    first, second, third = (served(proxy) for _ in range(3))
    assert first.exchange().status == 200
    assert second.is_silent(1)
    served(proxy)
    assert second.ends_with() == b""
    assert (first.exchange().status, third.exchange().status) == (200, 200)
    assert proxy.log(limit=LIMIT)[-1]["peer"] == "%s:%d" % second.socket.getsockname()


def test_idle_http2_connection_is_told_before_it_gives_way(start, start_application, cleanup):
    proxy = start(start_application(), 1)
    idle = cleanup.enter_context(http2.dial(proxy.address))
    idle.fetch()
    served(proxy)
    idle.wait_for_close()
    assert (idle.goaways[-1].last_stream, idle.goaways[-1].error) == (1, Error.NO_ERROR)


@pytest.mark.parametrize("said", [b"", b"GET / HTTP/1.1\r\nX-Slow: "], ids=["silent", "slow head"])
def test_hoard_does_not_keep_a_client_out(start_outrider, start_application, said):
    options = {LIMIT: 20, "http.head_timeout": "1h"}
    proxy = start_outrider(upstream=start_application(), options=options)
    for _ in range(40):
        proxy.connect().send(said)
    served(proxy)
    # The last to give way closes a moment after the client that took its place is let in.
    wait_until(lambda: proxy.metric("outrider_connections", side="downstream") <= 20)
    assert hits(proxy)[LIMIT] >= 21


def test_client_waits_while_every_connection_has_a_request(start, app):
    proxy = start(app, 2)
    clients = [proxy.connect() for _ in range(3)]
    for client in clients:
        client.send(request())
    incoming = [app.next_request(), app.next_request()]
    assert app.is_silent(0.8) and LIMIT in hits(proxy)
    for each in incoming:
        each.respond()
    app.next_request().respond()
    assert [client.read_response().status for client in clients] == [200] * 3


def test_raised_cap_lets_a_waiting_client_in(start, app):
    proxy = start(app, 1)
    for _ in range(2):
        proxy.connect().send(request())
    app.next_request()
    assert app.is_silent()
    proxy.ctl("set", f"{LIMIT}=2")
    app.next_request()
