"""Large transfers and floods yield, and small transfers do not."""

import pytest

from support import http2
from support import http2_frames as frames

RUNS = "outrider_task_run_seconds_count"
LARGE = 4 << 20


@pytest.fixture
def proxy(start_outrider, start_application):
    def answer(request):
        request.respond(body=bytes(int(request.target[1:])))

    # A read size that cannot shrink stands for one that a download has left large.
    options = {"buffer.min_size": "64KiB", "buffer.max_size": "64KiB"}
    options["http1.upstream_idle_timeout"] = "1h"
    return start_outrider(upstream=start_application(answer), options=options)


def bulk_runs(proxy, task="upstream_read"):
    return proxy.metric(RUNS, task=task, **{"class": "bulk"})


def test_download_is_bulk_work(proxy):
    assert len(proxy.fetch("GET", f"/{LARGE}").body) == LARGE
    assert bulk_runs(proxy) > 1


def test_upload_is_bulk_work(start_outrider, start_application):
    options = {"buffer.min_size": "64KiB"}
    proxy = start_outrider(upstream=start_application(), options=options)
    assert proxy.fetch("PUT", body=bytes(LARGE)).status == 200
    assert bulk_runs(proxy, "downstream_read") > 1


def test_large_file_is_bulk_work(start_outrider, tmp_path):
    (tmp_path / "large").write_bytes(bytes(LARGE))
    proxy = start_outrider("--files", f"/static={tmp_path}")
    assert len(proxy.fetch("GET", "/static/large").body) == LARGE
    assert bulk_runs(proxy, "file") > 1


def test_flood_within_its_rate_is_read_as_bulk_work(start_outrider, app, cleanup):
    proxy = start_outrider(upstream=app)
    client = cleanup.enter_context(http2.dial(proxy.address))
    client.ping()
    before = bulk_runs(proxy, "downstream_read")
    client.send(frames.ping() * 400)
    client.ping()
    assert bulk_runs(proxy, "downstream_read") >= before + 10


def test_small_response_is_not_bulk_work_though_its_connection_reads_much_at_a_time(proxy):
    counts = []
    for heads in (2, 4):  # The first request also connects.
        assert proxy.fetch("GET", "/0").status == 200
        proxy.wait_for_metric(RUNS, heads, task="head_sent")
        counts.append(bulk_runs(proxy))
    assert counts[0] == counts[1]
