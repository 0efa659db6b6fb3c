"""Timeouts, retries, caps and health, between an application and several endpoints."""

import contextlib
import json
import queue

import grpc
import pytest

from support import http2
from support.application import ScriptedApplication
from support.grpc_echo import REQUEST_FIELDS, GrpcClient, GrpcServer, framed
from support.http1 import request
from support.http2_application import Http2Application
from support.outbound import health, name
from support.waiting import PATIENCE, wait_until

QUICK_CHECK = {"interval": "20ms", "timeout": "10s"}


def wait_for_health(proxy, endpoint, state):
    wait_until(lambda: health(proxy)[name(endpoint)] == state, f"an endpoint to be {state}")


def statuses(proxy, count, *args):
    client = proxy.connect()
    return [client.exchange(*args).status for _ in range(count)]


@pytest.fixture
def answering(start_application):
    """An application that answers with its `status`, which may be changed."""

    def start(status):
        application = start_application(lambda incoming: incoming.respond(application.status))
        application.status = status
        return application

    return start


class TestRetries:
    def test_a_refused_request_goes_elsewhere_and_says_so(
        self, start_outbound, absent, start_application
    ):
        dead, alive = absent(), start_application()
        proxy = start_outbound(dead, alive)
        answer = proxy.fetch("POST", body=b"once")
        assert answer.body == b"once"
        assert answer.get("Proxy-Status") == (
            f'outrider; next-hop="{name(alive)}"; failed-tries="{name(dead)} connection_refused"'
        )
        line = json.loads(wait_until(proxy.stdout))
        assert line["endpoint"] == name(alive)
        assert line["failed_tries"] == [{"endpoint": name(dead), "error": "connection_refused"}]

    def test_when_all_refuse_each_is_named(self, start_outbound, absent):
        first, second = absent(), absent()
        answer = start_outbound(first, second).fetch()
        assert (answer.status, answer.proxy_error) == (502, "connection_refused")
        tries = f'next-hop="{name(second)}"; failed-tries="{name(first)} connection_refused"'
        assert answer.get("Proxy-Status").endswith(tries)

    @pytest.mark.parametrize("method, retry, status", [
        ("PUT", None, 200), ("POST", None, 502), ("POST", {"idempotent": True}, 200),
        ("PUT", {"attempts": 0}, 502),
    ])
    def test_a_request_that_may_have_been_processed_goes_again_only_if_idempotent(
        self, start_outbound, app, start_application, method, retry, status
    ):
        other = start_application()
        client = start_outbound(app, other, route={"retry": retry}).connect()
        client.send(request(method, body=b"body"))
        app.next_request().connection.close()
        assert client.read_response().status == status
        assert [each.body for each in other.requests] == [b"body"] * (status == 200)

    def test_listed_statuses_are_retried_as_often_as_asked(self, start_outbound, answering):
        failing = answering(503)
        proxy = start_outbound(failing, route={"retry": {"codes": [503], "attempts": 3}})
        assert proxy.fetch().get("Proxy-Status").count(f"{name(failing)} 503") == 3
        assert proxy.fetch("POST").status == 503
        failing.status = 500
        assert proxy.fetch().status == 500
        assert len(failing.requests) == 4 + 1 + 1

    def test_a_retry_waits_for_its_back_off(self, start_outbound, app):
        route = {"retry": {"codes": [503], "backoff": "1h"}}
        start_outbound(app, route=route).connect().send(request())
        app.next_request().respond(503)
        assert app.is_silent(0.3)

    def test_the_budget_bounds_retries(self, start_outbound, answering):
        failing = answering(503)
        proxy = start_outbound(
            failing, route={"retry": {"codes": [503], "backoff": "0s"}},
            retry_budget={"percent": 10, "min_per_second": 0},
        )
        assert set(statuses(proxy, 50)) == {503}
        assert 50 < len(failing.requests) <= 55
        assert proxy.metric("outrider_upstream_retries_total") == len(failing.requests) - 50

    def test_grpc_unavailable_is_retried_on_an_idempotent_route(self, start_outbound, cleanup):
        def unavailable(_, context):
            context.abort(grpc.StatusCode.UNAVAILABLE, "down")

        servers = [cleanup.enter_context(s) for s in (GrpcServer(unary=unavailable), GrpcServer())]
        proxy = start_outbound(*servers, route={"retry": {"codes": [503], "idempotent": True}})
        with GrpcClient(proxy.address) as client:
            assert client.unary(b"hello", timeout=PATIENCE) == b"hello"
        proxy.wait_for_metric("outrider_grpc_responses_total", 1, grpc_status=0)
        assert proxy.metric("outrider_upstream_retries_total") == 1


class TestTimeouts:
    def test_a_try_that_times_out_is_retried(self, start_outbound, app, start_application):
        route = {"timeouts": {"backend_request": "500ms"}}
        proxy = start_outbound(app, start_application(), route=route, balancing="round_robin")
        answer = proxy.fetch()
        assert answer.status == 200
        assert f'failed-tries="{name(app)} ' in answer.get("Proxy-Status")
        answer = proxy.fetch("POST")
        assert (answer.status, answer.proxy_error) == (504, "http_response_timeout")

    def test_the_total_timeout_covers_the_head_and_the_body(self, start_outbound, app):
        proxy = start_outbound(app, route={"timeouts": {"request": "500ms"}})
        client = proxy.connect()
        client.send(request())
        app.next_request().respond(fields={"Content-Length": 2}, body=None)
        assert client.read_head().status == 200
        assert client.ends_with() == b""
        answer = proxy.fetch()
        assert answer.status == 504 and b"timeouts.request" in answer.body

    @pytest.mark.parametrize("sent, total", [("300m", "1h"), ("1H", "300ms")])
    def test_the_shorter_of_grpc_timeout_and_the_routes_is_kept_and_passed_on(
        self, start_outbound, cleanup, sent, total
    ):
        application = cleanup.enter_context(Http2Application())
        proxy = start_outbound(application, route={"timeouts": {"request": total}})
        client = cleanup.enter_context(http2.dial(proxy.address))
        call = client.request("POST", "/s/m", {**REQUEST_FIELDS, "grpc-timeout": sent}, framed(b""))
        timeout = application.next_request().get("grpc-timeout")
        assert int(timeout[:-1]) * {"n": 1e-6, "u": 1e-3, "m": 1}[timeout[-1]] <= 300
        call.wait_for_end()
        assert call.get("grpc-status") == "4"


class TestCaps:
    def test_requests_beyond_both_caps_get_503_at_once(self, start_outbound, app):
        proxy = start_outbound(app, max_connections=2, max_pending_requests=1)
        clients = [proxy.connect() for _ in range(3)]
        for client in clients:
            client.send(request())
        proxy.wait_for_metric("outrider_requests_active", 3)
        answer = proxy.fetch()
        assert (answer.status, answer.proxy_error) == (503, "connection_limit_reached")
        first, second = app.next_request(), app.next_request()
        assert app.is_silent()
        first.respond(fields={"Connection": "close"})
        first.connection.close()
        app.next_request().respond()
        second.respond()
        assert [client.read_response().status for client in clients] == [200] * 3

    def test_a_wait_for_a_connection_ends_with_connect_timeout(self, start_outbound, app):
        proxy = start_outbound(app, max_connections=1, connect_timeout="500ms")
        proxy.connect().send(request())
        app.next_request()
        assert proxy.fetch().proxy_error == "connection_limit_reached"


class TestBalancing:
    @pytest.mark.parametrize("balancing, share", [("least_loaded", 6), ("round_robin", 3)])
    def test_only_least_loaded_passes_a_busy_endpoint_over(
        self, start_outbound, start_application, balancing, share
    ):
        busy = start_application(lambda incoming: incoming.target == "/hold" or incoming.respond())
        idle = start_application()
        proxy = start_outbound(busy, idle, balancing=balancing)
        proxy.connect().send(request("GET", "/hold"))
        wait_until(lambda: busy.requests)
        statuses(proxy, 6)
        assert len(idle.requests) == share

    def test_an_endpoint_removed_live_finishes_its_request(
        self, start_outbound, app, cleanup, apply
    ):
        proxy = start_outbound(app)
        client = proxy.connect()
        client.send(request("POST"))
        held = app.next_request()
        new = cleanup.enter_context(contextlib.closing(ScriptedApplication()))
        apply(proxy, {"upstreams": [{"name": "svc", "endpoints": [new.url]}]})
        proxy.connect().send(request())
        new.next_request().respond()
        assert held.connection.is_silent(0.6)
        held.respond()
        assert client.read_response().status == 200


class TestEjection:
    def test_a_failing_endpoint_is_ejected_and_later_returns(self, start_outbound, answering):
        bad, good = answering(500), answering(200)
        proxy = start_outbound(bad, good, ejection={"consecutive_failures": 3, "duration": "2s"})
        assert statuses(proxy, 12).count(500) == 3
        assert proxy.metric("outrider_upstream_ejections_total") == 1
        bad.status = 200
        wait_until(lambda: statuses(proxy, 2) and len(bad.requests) > 3)

    @pytest.mark.threaded
    def test_the_last_endpoint_is_never_ejected(self, start_outbound, absent):
        ejection = {"consecutive_failures": 1, "duration": "1h", "max_percent": 100}
        endpoints = [absent() for _ in range(3)]
        proxy = start_outbound(*endpoints, ejection=ejection, workers=2)
        assert {proxy.fetch().proxy_error for _ in range(6)} == {"connection_refused"}
        assert sorted(health(proxy).values()) == ["ejected", "ejected", "healthy"]

    def test_at_most_half_are_ejected_for_what_they_answer(self, start_outbound, answering):
        proxy = start_outbound(*(answering(503) for _ in range(4)), ejection={"duration": "1h"})
        statuses(proxy, 40)
        assert sorted(health(proxy).values()) == ["ejected"] * 2 + ["healthy"] * 2


class TestActiveChecks:
    @pytest.mark.threaded
    def test_http_takes_an_endpoint_out_and_brings_it_back(self, start_outbound, answering):
        first, second = answering(200), answering(201)
        check = {"protocol": "http", "path": "/healthz", **QUICK_CHECK}
        proxy = start_outbound(first, second, health_check=check, workers=2)
        wait_for_health(proxy, second, "healthy")
        first.status = 404
        wait_for_health(proxy, first, "unhealthy")
        assert {proxy.fetch().status for _ in range(6)} == {201}
        assert {each.target for each in first.requests} == {"/healthz"}
        first.status = 200
        wait_for_health(proxy, first, "healthy")
        assert {proxy.fetch().status for _ in range(6)} == {200, 201}

    def test_when_all_fail_their_checks_all_are_used(self, start_outbound, answering):
        both = answering(404), answering(410)
        proxy = start_outbound(*both, health_check={"protocol": "http", **QUICK_CHECK})
        for each in both:
            wait_for_health(proxy, each, "unhealthy")
        assert set(statuses(proxy, 4)) == {404, 410}

    def test_tcp_and_a_check_that_times_out_can_be_added_live(
        self, start_outbound, absent, app, apply
    ):
        late = absent()
        proxy = start_outbound(late, app)

        def check(**fields):
            upstream = {"name": "svc", "health_check": {**QUICK_CHECK, **fields}}
            apply(proxy, {"upstreams": [upstream]})

        check(protocol="tcp")
        wait_for_health(proxy, late, "unhealthy")
        late.listen()
        wait_for_health(proxy, late, "healthy")
        check(protocol="http", timeout="50ms")
        wait_for_health(proxy, app, "unhealthy")
        apply(proxy, {"version": 1})
        assert set(health(proxy).values()) == {"healthy"}

    def test_grpc_asks_for_its_service_and_needs_serving(self, start_outbound, cleanup):
        server = cleanup.enter_context(GrpcServer())
        asked, answer = queue.SimpleQueue(), [b"\x08\x01"]

        def check(message, _):
            asked.put(message)
            return answer[0]

        server._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
            "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check)}
        )])
        health_check = {"protocol": "grpc", "service": "s" * 200, **QUICK_CHECK}
        proxy = start_outbound(server, health_check=health_check)
        wait_for_health(proxy, server, "healthy")
        assert asked.get() == b"\x0a\xc8\x01" + b"s" * 200
        answer[0] = b"\x08\x02"
        wait_for_health(proxy, server, "unhealthy")
