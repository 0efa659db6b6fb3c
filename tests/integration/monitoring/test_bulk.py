"""Large transfers yield, and small ones do not."""

import pytest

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


def bulk_reads(proxy):
    return proxy.metric(RUNS, task="upstream_read", **{"class": "bulk"})


def test_download_is_bulk_work(proxy):
    assert len(proxy.fetch("GET", f"/{LARGE}").body) == LARGE
    assert bulk_reads(proxy) > 1


def test_small_response_is_not_bulk_work_though_its_connection_reads_much_at_a_time(proxy):
    counts = []
    for heads in (2, 4):  # The first request also connects.
        assert proxy.fetch("GET", "/0").status == 200
        proxy.wait_for_metric(RUNS, heads, task="head_sent")
        counts.append(bulk_reads(proxy))
    assert counts[0] == counts[1]
