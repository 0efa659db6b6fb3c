"""`ctl profile`, `ctl top` and `ctl endpoints`."""

import json
import os
import pty
import re
import struct
import subprocess
from fcntl import ioctl
from termios import TIOCSWINSZ

import pytest

from support.outrider import BINARY
from support.waiting import PATIENCE

RUNS = "outrider_task_run_seconds_count"


@pytest.fixture
def proxy(start_outrider, start_application):
    def answer(request):
        request.respond(int(request.target[1:] or 200), body=b"ok")

    return start_outrider(upstream=start_application(answer), workers=2)


@pytest.fixture
def top(cleanup, proxy):
    def start(*flags, stdout=subprocess.PIPE):
        command = [BINARY, "ctl", "--control", proxy.control, "top", "--interval", "100ms", *flags]
        process = subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return start


def seconds(duration):
    return float(duration.removesuffix("s"))


def calls(profile, name):
    return sum(int(task["calls"]) for task in profile["tasks"] if task["task"] == name)


def serve_and_settle(proxy, requests):
    """Each request is two heads."""
    heads = proxy.metric(RUNS, task="head_sent") + 2 * requests
    for _ in range(requests):
        assert proxy.fetch().status == 200
    proxy.wait_for_metric(RUNS, heads, task="head_sent")


def test_profile_has_its_columns_and_lists_only_tasks_that_ran(proxy):
    serve_and_settle(proxy, 3)
    header, *rows = (line.split() for line in proxy.ctl("profile").stdout.splitlines())
    assert header == "TASK CLASS CALLS CPU_TOT CPU_AVG LAT_TOT LAT_AVG LAT_P99".split()
    assert ["head_sent", "normal", "6"] in [row[:3] for row in rows]
    assert all(re.fullmatch(r"\d+\.\d+(us|ms|s)", time) for row in rows for time in row[3:])
    assert "handshake" not in [row[0] for row in rows]
    assert not proxy.metrics().series(RUNS, task="handshake")


def test_profiles_totals_means_and_histograms_agree(proxy):
    serve_and_settle(proxy, 3)
    tasks = proxy.ctl_json("profile")["tasks"]
    totals = [seconds(task["run_time"]) for task in tasks]
    assert totals == sorted(totals, reverse=True)
    task = next(task for task in tasks if task["task"] == "head_sent")
    fields = {"run": ("run_time", "run_times"), "latency": ("latency", "latencies")}
    for metric, (total, times) in fields.items():
        total, times = seconds(task[total]), task[times]
        assert total == pytest.approx(
            proxy.metric(f"outrider_task_{metric}_seconds_sum", task="head_sent")
        )
        assert seconds(times["mean"]) == pytest.approx(total / 6, abs=1e-9)
        assert sum(int(bucket["count"]) for bucket in times["buckets"]) == 6
        longest = int(times["buckets"][-1]["upper_bound"]) / 1e9
        assert seconds(times["p50"]) <= seconds(times["p99"]) <= longest


def test_reset_shows_the_profile_then_starts_it_again_and_leaves_the_metrics(proxy):
    serve_and_settle(proxy, 3)
    assert calls(proxy.ctl_json("profile", "--reset"), "head_sent") == 6
    assert calls(proxy.ctl_json("profile"), "head_sent") == 0
    serve_and_settle(proxy, 1)
    assert calls(proxy.ctl_json("profile"), "head_sent") == 2
    assert proxy.metric(RUNS, task="head_sent") == 8


def test_profiling_goes_off_and_on_while_requests_are_still_timed(proxy):
    proxy.ctl("set", "scheduler.profiling=off")
    assert proxy.fetch().status == 200
    proxy.wait_for_metric("outrider_proxy_delay_seconds_count", 1)
    assert proxy.metric("outrider_proxy_delay_seconds_sum") > 0
    assert proxy.metric(RUNS, task="head_sent") == proxy.metric("outrider_worker_profiling") == 0
    assert "scheduler.profiling=on" in proxy.ctl("profile").stderr
    proxy.ctl("unset", "scheduler.profiling")
    serve_and_settle(proxy, 1)
    assert proxy.ctl_json("profile")["profiling_workers"] == 2


def test_top_counts_each_event_in_exactly_one_view(proxy, top):
    serve_and_settle(proxy, 2)
    views = map(json.loads, top("--json").stdout)
    first = next(views)
    assert (first["requests"], first["phase"]) == ("0", "DRAIN_PHASE_SERVING")
    assert [proxy.fetch("GET", path).status for path in ("/", "/503", "/404")] == [200, 503, 404]
    assert proxy.fetch(fields={"X-Pad": "p" * 70_000}).status == 431
    seen = []

    def total(pick):
        return sum(int(pick(view)) for view in seen)

    while total(lambda view: view["requests"]) < 4:
        seen.append(next(views))
    seen.append(next(views))
    assert total(lambda view: view["requests"]) == 4
    assert total(lambda view: view["server_errors"]) == 1
    assert total(lambda view: view["local_replies"]) == 1
    assert total(lambda view: view["limit_hits"].get("http.max_header_bytes", 0)) == 1
    assert total(lambda view: view["upstream_response"]["count"]) == 3
    assert total(lambda view: calls(view, "head_sent")) == 6
    assert total(lambda view: len(view["read_sizes"])) > 0
    loads = [load for view in seen for load in view["worker_loads"]]
    assert len(loads) == 2 * len(seen) and 0 < max(loads) <= 1


def test_top_into_a_pipe_is_plain_text_and_stops_at_its_count(proxy):
    text = proxy.ctl("top", "--interval", "100ms", "--count", "2").stdout
    assert "\x1b" not in text and "nan" not in text
    for start in ("Requests", "Errors", "LATENCY", "Worker load", "Read sizes", "TASK", "Limit"):
        assert len(re.findall(f"^{start} ", text, re.MULTILINE)) == 2


def test_top_on_a_terminal_redraws_in_place_and_fits(top, cleanup):
    ours, theirs = pty.openpty()
    cleanup.callback(os.close, ours)
    cleanup.callback(os.close, theirs)
    ioctl(theirs, TIOCSWINSZ, struct.pack("4H", 6, 30, 0, 0))
    process = top(stdout=theirs)
    drawn = b""
    while drawn.count(b"\x1b[J") < 2:
        drawn += os.read(ours, 4096)
    process.terminate()
    process.wait(PATIENCE)
    lines = drawn.split(b"\x1b[H")[1].replace(b"\x1b[K", b"").split(b"\r\n")
    assert len(lines) == 6 and max(map(len, lines)) == 30


def test_top_says_so_when_the_proxy_goes_away(proxy, top):
    process = top("--json")
    process.stdout.readline()
    proxy.signal()
    assert "the proxy went away" in process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, proxy.wait()) == (1, 0)


def test_top_refuses_bad_flags_by_name(proxy):
    for flag, value in (("interval", "1ms"), ("interval", "5"), ("count", "0"), ("count", "x")):
        result = proxy.ctl("top", f"--{flag}", value, check=False)
        assert result.returncode == 2 and flag in result.stderr


def test_endpoints_are_listed_with_their_requests(proxy):
    serve_and_settle(proxy, 3)
    header, row = (line.split() for line in proxy.ctl("endpoints").stdout.splitlines())
    shown = dict(zip(header, row))
    assert shown["URL"] == "http://" + shown["ADDRESS"]
    assert (shown["UPSTREAM"], shown["REQUESTS"], shown["FAILURES"]) == ("app", "3", "0")
    assert proxy.metric("outrider_upstream_endpoints", upstream="app", health=shown["HEALTH"]) == 1
