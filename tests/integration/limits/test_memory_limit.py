"""`buffer.memory_limit`. Uploads that `http.request_buffer_size` gathers hold a known amount."""

import pathlib
import re

import pytest

from support import http2
from support.bulk import GIB, KIB, MIB, Sender
from support.http1 import request
from support.limits import hits
from support.outrider import is_sanitized
from support.waiting import wait_until

LIMIT = "buffer.memory_limit"
BUFFERED = "outrider_buffer_memory_bytes"
IN_SOCKETS = "outrider_socket_memory_bytes"


@pytest.fixture
def start(start_outrider, start_application):
    def run(options=None, **kwargs):
        app = start_application(lambda each: each.respond(body=b"%d" % len(each.read_body())))
        options = {LIMIT: "32MiB", "http.request_buffer_size": "1GiB", **(options or {})}
        return start_outrider(upstream=app, options=options, **kwargs)

    return run


@pytest.fixture
def proxy(start):
    return start()


@pytest.fixture
def client(cleanup, proxy):
    return cleanup.enter_context(http2.dial(proxy.address))


def add(stream, size):
    """In steps, so that the kernel's buffers add little."""
    for _ in range(size // (256 * KIB)):
        stream.send(bytes(256 * KIB))
        stream.wait_until_sent()
        stream.connection.ping()
    return stream


def hold(client, size):
    return add(client.request("PUT", end=False), size)


def fill_until_refused(proxy, stream):
    while proxy.fetch().status == 200:
        add(stream, 512 * KIB)


def assert_completes(stream):
    stream.send(b"", end=True)
    assert (stream.wait_for_end().status, int(stream.body)) == (200, stream.sent)


def wait_for_recovery(proxy):
    wait_until(lambda: proxy.fetch().status == 200, "the proxy to recover")


def test_well_under_the_limit_nothing_is_refused(proxy, client):
    stream = hold(client, 16 * MIB)
    assert proxy.fetch().status == 200
    assert_completes(stream)
    assert not hits(proxy)


def test_near_it_new_work_gets_503_and_work_in_progress_finishes(proxy, client):
    stream = hold(client, 16 * MIB)
    fill_until_refused(proxy, stream)
    for refusal in (proxy.fetch(), client.fetch()):
        assert (refusal.status, refusal.proxy_error) == (503, "proxy_internal_error")
    assert hits(proxy) == {LIMIT: 3}
    assert proxy.ask_admin("/livez").status == 200
    assert_completes(stream)
    wait_for_recovery(proxy)


def test_near_it_reads_shrink(proxy, client):
    def large_reads():
        reads = "outrider_read_buffer_size_bytes"
        metrics = proxy.metrics()
        small = metrics.total(f"{reads}_bucket", le=8 * KIB, protocol="h2")
        return metrics.total(f"{reads}_count", protocol="h2") - small

    stream = hold(client, 16 * MIB)
    fill_until_refused(proxy, stream)
    add(stream, 512 * KIB)
    before = large_reads()
    add(stream, 256 * KIB)  # Much more, and the kernel's share could take it past the limit.
    assert large_reads() == before > 0


def test_past_it_the_stream_that_holds_most_goes_and_its_connection_stays(proxy, client):
    small, largest, growing = (hold(client, size * MIB) for size in (1, 14, 1))
    other = hold(client, 6 * MIB)
    while not largest.fields:
        add(growing, 256 * KIB)
    assert largest.status == 503
    for stream in (small, growing, other):
        assert_completes(stream)
    wait_for_recovery(proxy)
    assert not client.goaways


def test_work_that_stays_near_it_is_ended_after_the_stall_timeout(start, cleanup):
    proxy = start({"http.stall_timeout": "2s"})
    stream = hold(cleanup.enter_context(http2.dial(proxy.address)), 16 * MIB)

    def is_ended():
        """What the kernel holds comes and goes, so one refusal does not mean that it stays near."""
        refused = proxy.fetch().status == 503
        stream.connection.ping()
        if not refused and stream.fields is None:
            add(stream, 512 * KIB)
        return stream.fields

    fill_until_refused(proxy, stream)
    wait_until(is_ended, "the upload to be ended")
    assert stream.status == 503
    wait_for_recovery(proxy)


def test_lowered_limit_reaches_what_is_already_held(proxy, client):
    stream = hold(client, 4 * MIB)
    proxy.ctl("set", f"{LIMIT}=2MiB")
    assert stream.wait_for_head().status == 503


def test_socket_buffers_count(start_outrider, app):
    proxy = start_outrider(upstream=app, options={LIMIT: "1GiB"})
    for _ in range(10):
        proxy.connect().send(request())
        incoming = app.next_request()
        incoming.respond(fields={"Content-Length": GIB}, body=None)
        sender = Sender(incoming.connection, GIB)
    sender.wait_until_stalled()
    own = int(proxy.metric(BUFFERED, state="in_use"))
    wait_until(lambda: proxy.metric(IN_SOCKETS) > own, "the kernel to hold more than the proxy")
    proxy.ctl("set", f"{LIMIT}={own * 3 // 2}")
    wait_until(lambda: LIMIT in hits(proxy), "a download to be ended")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.threaded)])
def test_uploads_of_ten_times_the_limit_leave_the_process_small(start, workers):
    proxy = start(workers=workers)
    clients = [proxy.connect() for _ in range(40)]
    for client in clients:
        client.send(request("PUT", fields={"Content-Length": GIB}))
    proxy.wait_for_metric("outrider_requests_active", len(clients))
    for sender in [Sender(client, 8 * MIB) for client in clients]:
        sender.join()
    wait_until(lambda: proxy.metric("outrider_requests_active") <= 4, "most to be ended")
    status = pathlib.Path(f"/proc/{proxy.process.pid}/status").read_text()
    peak, files = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) for name in ("VmHWM", "RssFile"))
    assert is_sanitized() or (peak - files) * KIB < 64 * MIB
    for client in clients:
        client.close()
    wait_for_recovery(proxy)
    proxy.wait_for_metric(BUFFERED, 0, state="in_use")
