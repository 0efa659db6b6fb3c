"""What `/metrics` says, and whether it is true."""

import concurrent.futures
import subprocess
import time

import pytest

from support.bulk import GIB, Sender
from support.http1 import CHUNKED, request
from support.waiting import wait_until

FAMILIES = {
    "outrider_read_buffer_size_bytes": ("histogram", {"protocol", "side"}),
    "outrider_read_buffer_resizes_total": ("counter", {"direction"}),
    "outrider_buffer_memory_bytes": ("gauge", {"state"}),
    "outrider_task_latency_seconds": ("histogram", {"task", "class"}),
    "outrider_task_run_seconds": ("histogram", {"task", "class"}),
    "outrider_requests_total": ("counter", {"listener", "route", "protocol", "code"}),
    "outrider_requests_active": ("gauge", {"listener"}),
    "outrider_request_duration_seconds": ("histogram", {"listener", "route"}),
    "outrider_upstream_response_seconds": ("histogram", {"upstream"}),
    "outrider_proxy_delay_seconds": ("histogram", {"listener"}),
    "outrider_local_replies_total": ("counter", {"reason"}),
    "outrider_connections": ("gauge", {"protocol", "side"}),
    "outrider_limit_hits_total": ("counter", {"limit"}),
    "outrider_drain_phase": ("gauge", {"phase"}),
    "outrider_config_version": ("gauge", set()),
}


def serve(client, app, status=200):
    client.send(request())
    app.next_request().respond(status)
    assert client.read_response().status == status


def test_content_type_is_one_that_prometheus_3_accepts(proxy):
    assert proxy.ask_admin("/metrics").get("Content-Type").startswith("text/plain; version=0.0.4")


def test_each_documented_metric_has_its_type_and_labels(proxy, client, app):
    serve(client, app)
    assert client.exchange(fields={"X-Pad": "p" * 70_000}).status == 431
    proxy.wait_for_metric("outrider_local_replies_total", 1)
    metrics = proxy.metrics()
    for name, (kind, label_names) in FAMILIES.items():
        assert f"# TYPE {name} {kind}\n" in metrics.text
        series = metrics.series(name + "_count" if kind == "histogram" else name)
        assert series and all(set(labels) == label_names for labels, _ in series), name


def test_requests_are_counted_by_listener_route_protocol_and_code(proxy, client, app):
    for status in (200, 200, 404, 599):
        serve(client, app, status)
    proxy.wait_for_metric("outrider_requests_total", 4)
    series = proxy.metrics().series(
        "outrider_requests_total", listener="http", route="default", protocol="h1"
    )
    assert {labels["code"]: count for labels, count in series} == {"200": 2, "404": 1, "599": 1}
    assert proxy.metric("outrider_local_replies_total") == 0


def test_proxys_own_replies_are_counted_with_their_reason(proxy, client, app):
    app.close()
    assert client.exchange().status == 502
    assert client.exchange(host=None).status == 400
    for code, reason in ((502, "connection_refused"), (400, "http_request_error")):
        proxy.wait_for_metric("outrider_requests_total", 1, code=code)
        proxy.wait_for_metric("outrider_local_replies_total", 1, reason=reason)


@pytest.mark.parametrize(
    "limit, value, sent",
    [
        ("http.max_header_bytes", "1KiB", request(fields={"X-Pad": "p" * 2000})),
        ("http.max_header_bytes", "1KiB", request("GET", "/" + "t" * 2000)),
        ("http.max_headers", 8, request(fields=[("X-Name", "v")] * 9)),
        ("http.max_body_size", 1, request("POST", body=b"ab")),
        ("http.head_timeout", "50ms", request()[:-2]),
        ("http.stall_timeout", "50ms", request("POST", body=b"ab")[:-1]),
        ("http.response_timeout", "50ms", request()),
    ],
    ids=["head", "target", "fields", "body", "slow head", "slow body", "slow application"],
)
def test_limit_that_is_hit_is_counted_and_logged_by_name(start_outrider, app, limit, value, sent):
    proxy = start_outrider(upstream=app, options={limit: value})
    client = proxy.connect()
    client.send(sent)
    proxy.wait_for_metric("outrider_limit_hits_total", 1, limit=limit)
    assert proxy.metric("outrider_limit_hits_total") == 1
    (line,) = wait_until(lambda: proxy.log(limit=limit), "the hit to be logged")
    assert line["peer"] == "%s:%d" % client.socket.getsockname()


def test_gauges_rise_and_fall_with_requests_and_connections(proxy, app):
    clients = [proxy.connect() for _ in range(3)]
    for client in clients:
        client.send(request())
    waiting = [app.next_request() for _ in clients]
    proxy.wait_for_metric("outrider_requests_active", 3, listener="http")
    proxy.wait_for_metric("outrider_connections", 3, protocol="h1", side="downstream")
    assert proxy.metric("outrider_connections", protocol="h1", side="upstream") >= 3
    for incoming in waiting:
        incoming.respond(fields={"Connection": "close"})
        incoming.connection.close()
    proxy.wait_for_metric("outrider_requests_active", 0)
    for client in clients:
        client.close()
    proxy.wait_for_metric("outrider_connections", 0)
    assert proxy.metric("outrider_connections_opened_total", side="downstream") == 3
    assert proxy.metric("outrider_connections_opened_total", side="upstream") >= 3


def test_buffer_memory_shows_what_a_stalled_client_holds(proxy, client, app):
    client.send(request())
    incoming = app.next_request()
    incoming.respond(fields=CHUNKED, body=None)  # A body of known length can bypass the buffers.
    incoming.connection.send(b"%x\r\n" % GIB)
    Sender(incoming.connection, GIB).wait_until_stalled()
    assert proxy.metric("outrider_buffer_memory_bytes", state="in_use") > 0
    wait_until(lambda: proxy.metric("outrider_socket_memory_bytes") > 0, "a sample of the sockets")
    client.close()
    proxy.wait_for_metric("outrider_buffer_memory_bytes", 0, state="in_use")
    proxy.wait_for_metric("outrider_socket_memory_bytes", 0)


def test_time_is_split_between_the_application_and_the_proxy(proxy, client, app):
    began = time.monotonic()
    client.send(request())
    incoming = app.next_request()
    time.sleep(0.2)
    incoming.respond(fields={"Content-Length": 4}, body=None)
    client.read_head()
    proxy.wait_for_metric("outrider_proxy_delay_seconds_count", 1)  # Noted after the write.
    until_head = time.monotonic() - began
    time.sleep(0.2)
    incoming.connection.send(b"body")
    proxy.wait_for_metric("outrider_request_duration_seconds_count", 1)
    metrics = proxy.metrics()
    application = metrics.total("outrider_upstream_response_seconds_sum", upstream="app")
    ours = metrics.total("outrider_proxy_delay_seconds_sum", listener="http")
    assert 0.19 < application < application + ours <= until_head
    assert 0.39 < metrics.total("outrider_request_duration_seconds_sum") < time.monotonic() - began


def test_tasks_are_timed_by_name_and_class(proxy, client, app):
    serve(client, app)
    metrics = proxy.metrics()
    for family in ("outrider_task_latency_seconds", "outrider_task_run_seconds"):
        classes = {labels["class"] for labels, _ in metrics.series(family + "_count")}
        assert classes and classes <= {"urgent", "normal", "bulk", "heavy"}
        assert metrics.total(family + "_sum") > 0


def test_worker_is_busy_for_its_turns_and_not_while_it_waits(start_outrider, app):
    began = time.monotonic()
    proxy = start_outrider(upstream=app)
    client = proxy.connect()
    serve(client, app)
    assert client.is_silent(0.5)
    metrics = proxy.metrics()
    busy = metrics.total("outrider_worker_busy_seconds_total", worker=0)
    assert 0 < busy < time.monotonic() - began - 0.4
    assert busy == pytest.approx(metrics.total("outrider_loop_turn_seconds_sum"), abs=0.1)


def test_no_label_takes_its_value_from_a_request(proxy, client, app):
    client.send(request("XYZZY", "/xyzzy", {"User-Agent": "xyzzy"}, host="xyzzy.test"))
    app.next_request().respond(reason="xyzzy")
    proxy.wait_for_metric("outrider_requests_total", 1)
    assert "xyzzy" not in proxy.metrics().text.lower()


def test_change_of_config_moves_its_version_and_keeps_the_counts(proxy, client, app):
    serve(client, app)
    version = proxy.metric("outrider_config_version")
    proxy.ctl("set", "http.max_headers=100")
    serve(client, app)
    proxy.wait_for_metric("outrider_requests_total", 2)
    assert proxy.metric("outrider_config_version") == version + 1


@pytest.mark.threaded
def test_scrapes_under_full_load_are_consistent_and_miss_no_request(
    start_outrider, start_application
):
    proxy = start_outrider(upstream=start_application(), workers=3)
    load = ["h2load", "--h1", "--clients=12", "--requests=3000", proxy.url]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        report = threads.submit(subprocess.run, load, capture_output=True, text=True)
        counts = []
        while not counts or not report.done():
            assert proxy.ask_admin("/livez").status == 200
            metrics = proxy.metrics()
            counts.append(metrics.total("outrider_request_duration_seconds_count"))
            top_bucket = metrics.total("outrider_request_duration_seconds_bucket", le="+Inf")
            assert counts[-1] == top_bucket
    assert "status codes: 3000 2xx" in report.result().stdout
    assert counts == sorted(counts)
    proxy.wait_for_metric("outrider_requests_total", 3000, code=200)
