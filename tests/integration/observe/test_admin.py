"""The admin endpoint's probes, and its manners."""

import contextlib
import socket

import pytest

from support.application import Endpoint
from support.http1 import Connection, dial, fetch, request
from support.waiting import wait_until


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_proxy_is_live_at_once_and_ready_once_the_application_accepts(
    start_outrider, tmp_path, kind
):
    with contextlib.closing(Endpoint(tmp_path / "app" if kind == "unix" else None)) as application:
        proxy = start_outrider(upstream=application)
        assert proxy.ask_admin("/livez").status == 200
        assert proxy.ask_admin("/readyz").status == 503
        assert not proxy.ctl_json("status")["ready"]
        application.listen()
        wait_until(lambda: proxy.ask_admin("/readyz").status == 200, "/readyz")
        assert proxy.ctl_json("status")["ready"]


def test_probes_send_the_application_no_request_and_are_not_counted(proxy, app):
    wait_until(lambda: proxy.ask_admin("/readyz").status == 200, "/readyz")
    assert app.is_silent()
    assert proxy.metric("outrider_requests_total") == 0


def test_admin_paths_on_a_listener_belong_to_the_application(client, app):
    client.send(request("GET", "/metrics"))
    assert app.next_request().target == "/metrics"


def test_query_is_ignored_and_an_unknown_path_gets_404(proxy):
    assert proxy.ask_admin("/livez?verbose=1").status == 200
    assert proxy.ask_admin("/livez/more").status == 404


def test_it_is_read_only(proxy):
    answer = fetch(proxy.admin, "POST", "/drained", body=b"")
    assert answer.status == 405 and "GET" in answer.get("Allow")
    assert proxy.metric("outrider_drain_phase", phase="serving") == 1


def test_scraper_can_keep_its_connection_and_use_head(proxy):
    with dial(proxy.admin) as scraper:
        scraper.send(request("HEAD", "/metrics"))
        assert scraper.read_head().status == 200
        for _ in range(2):
            assert b"outrider_config_version" in scraper.exchange("GET", "/metrics").body


def test_probe_in_http_1_0_is_answered(proxy):
    assert fetch(proxy.admin, "GET", "/livez", host=None, version="1.0").status == 200


def test_stuck_and_confused_clients_do_not_hold_up_a_probe(proxy):
    with dial(proxy.admin) as stuck, dial(proxy.admin) as deaf, dial(proxy.admin) as confused:
        stuck.send(b"GET /met")
        deaf.send(request("GET", "/metrics") * 500)
        confused.send(b"nonsense\r\n\r\n")
        assert confused.read_response().status == 400
        assert proxy.ask_admin("/livez").status == 200


@pytest.mark.parametrize(
    "hook_is_first, hosts",
    [
        pytest.param(True, [1], id="from the hook's own host"),
        pytest.param(True, range(2, 102), id="each from another host"),
        pytest.param(False, [2], id="both before and after the hook"),
    ],
)
@pytest.mark.parametrize("message", [request("GET", "/drained"), b"GET /dra", b""])
def test_a_crowd_displaces_neither_a_waiting_hook_nor_a_probe(
    proxy, app, cleanup, hook_is_first, hosts, message
):
    def come_from(host, message):
        own = socket.create_connection(proxy.admin, source_address=(f"127.0.0.{host}", 0))
        connection = cleanup.enter_context(Connection(own))
        connection.send(message)
        # Once this is answered, the endpoint has read the message.
        assert proxy.ask_admin("/livez").status == 200
        return connection

    def crowd():
        return [come_from(hosts[n % len(hosts)], message) for n in range(100)]

    client = proxy.connect()
    client.send(request())
    held = app.next_request()
    proxy.ctl("drain", "--deadline", "1m")
    strangers = [] if hook_is_first else crowd()
    hook = come_from(1, request("GET", "/drained"))
    strangers += crowd()
    assert sum(each.is_silent(0) for each in strangers) < 64
    assert hook.is_silent(0)
    held.respond()
    assert client.read_response().status == 200
    client.close()
    assert hook.read_response().status == 200
