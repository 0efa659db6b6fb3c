"""The open-file limit, and running into it."""

import resource
import time

import psutil
import pytest

from support.bulk import GIB, MIB, Sender, expect_pattern
from support.http1 import request
from support.outrider import is_sanitized
from support.waiting import wait_until

takes_every_descriptor = pytest.mark.skipif(
    is_sanitized(), reason="UBSan opens a pipe to check a pointer, and blames us if it cannot"
)


def assert_not_spinning(proxy):
    process = psutil.Process(proxy.process.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(0.5)
    assert sum(process.cpu_times()[:2]) - before < 0.15


def open_descriptors(proxy):
    return psutil.Process(proxy.process.pid).num_fds()


def set_soft_limit(proxy, soft):
    _, hard = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (soft or hard, hard))


def test_limit_is_raised_to_the_hard_one(start_outrider, app):
    proxy = start_outrider(upstream=app, launcher=["prlimit", "--nofile=128:1000"])
    assert resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE) == (1000, 1000)


@pytest.mark.parametrize("workers", [1, pytest.param(3, marks=pytest.mark.threaded)])
def test_400_clients_share_256_descriptors_by_waiting_their_turn(
    start_outrider, start_application, workers
):
    proxy = start_outrider(
        upstream=start_application(), workers=workers, launcher=["prlimit", "--nofile=256"]
    )
    message = request("POST", body=b"ab")
    clients = []
    # Each is in the middle of a request, since an idle one would give way.
    for _ in range(400):
        clients.append(proxy.connect())
        clients[-1].send(message[:-1])
    clients[-1].send(message[-1:])
    wait_until(lambda: proxy.metrics().total("outrider_limit_hits_total") > 0, "the cap")
    assert_not_spinning(proxy)
    assert clients[-1].is_silent()
    assert proxy.ask_admin("/livez").status == 200
    for client in clients:
        if client is not clients[-1]:
            client.send(message[-1:])
        assert client.read_response().status == 200
        client.close()


def test_stalled_downloads_leave_descriptors_for_other_clients(start_outrider, app):
    proxy = start_outrider(upstream=app, launcher=["prlimit", "--nofile=160"])
    for _ in range(40):
        client = proxy.connect()
        client.send(request())
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": GIB}, body=None)
        sender = Sender(incoming.connection, GIB)
        client.read_head()
        expect_pattern(client, MIB)
    sender.wait_until_stalled()
    assert proxy.ask_admin("/livez").status == 200


@takes_every_descriptor
def test_accepting_resumes_by_itself_once_there_is_a_descriptor(start_outrider, start_application):
    proxy = start_outrider(
        upstream=start_application(), options={"http1.upstream_idle_timeout": "1m"}
    )
    served = proxy.connect()
    assert served.exchange().status == 200
    set_soft_limit(proxy, 3)
    waiting = proxy.connect()
    waiting.send(request())
    assert_not_spinning(proxy)
    assert served.exchange().status == 200
    assert waiting.is_silent(0)
    set_soft_limit(proxy, None)
    assert waiting.read_response().status == 200


@takes_every_descriptor
def test_request_waits_for_a_descriptor_to_reach_the_application(
    start_outrider, start_application
):
    proxy = start_outrider(
        upstream=start_application(), options={"http1.upstream_idle_timeout": "0s"}
    )
    client = proxy.connect()
    assert client.exchange().status == 200
    set_soft_limit(proxy, 3)
    client.send(request())
    assert_not_spinning(proxy)
    assert client.is_silent(0)
    set_soft_limit(proxy, None)
    assert client.read_response().status == 200


def test_clients_that_leave_at_any_point_leak_no_descriptor(start_outrider, start_application):
    proxy = start_outrider(
        upstream=start_application(), options={"http1.upstream_idle_timeout": "50ms"}
    )
    before = open_descriptors(proxy)
    whole = request("POST", body=b"body")
    for length in range(len(whole) + 1):
        for leave in ("close", "reset"):
            client = proxy.connect()
            client.send(whole[:length])
            client.is_silent(0.001)
            getattr(client, leave)()
    assert proxy.fetch().status == 200
    wait_until(lambda: open_descriptors(proxy) <= before + 1, "the descriptors to close")
    proxy.wait_for_metric("outrider_requests_active", 0)
    proxy.wait_for_metric("outrider_buffer_memory_bytes", 0, state="in_use")
