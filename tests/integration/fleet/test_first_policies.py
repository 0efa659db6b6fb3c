"""A sidecar serves nothing until its first policies are in force."""

import contextlib
import json
import signal

import pytest

from support import http1
from support.fleet import HARMFUL, applied, policy
from support.waiting import wait_until

AWAITING = "outrider_awaiting_policies"


def guard(**action):
    route = {"name": "guard", "path_prefix": "/admin"}
    route |= action or {"direct_response": {"status_code": 403}}
    return {"listeners": [{"name": "http", "routes": [route]}]}


def is_ready(sidecar):
    return sidecar.ask_admin("/readyz").status == 200


def verdict(controller):
    (only,) = json.loads(controller.fleet("status", "--json").stdout)["policies"]
    (ready,) = only["status"]["conditions"]
    return only["status"]["phase"], ready["status"], ready["reason"]


@contextlib.contextmanager
def frozen(process):
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)


def test_without_a_controller_it_refuses_every_caller_and_says_why(
    start_controller, start_fleet, start_sidecar, start_application
):
    first = start_controller()
    start_fleet(first, 1)
    first.apply(policy(guard()))
    first.stop()
    app = start_application()
    here = {"address": "127.0.0.1:0"}
    routes = [{"name": "all", "upstream": "app"}]
    config = {
        "listeners": [
            {"name": "http", **here, "routes": routes},
            {"name": "out", **here, "outbound": True, "routes": routes},
            {"name": "db", **here, "outbound": True, "tcp_upstream": "db"},
        ],
        "upstreams": [
            {"name": "app", "endpoints": [app.url]},
            {"name": "db", "endpoints": [app.url.replace("http", "tcp")]},
        ],
    }
    sidecar = start_sidecar(first, config=config, upstream=None, workers=2)

    wait_until(lambda: "nothing listens on" in sidecar.ctl("status").stdout, "the reason")
    status = sidecar.ctl_json("status")
    assert status["awaiting_policies"] and not status["ready"]
    probe = sidecar.ask_admin("/readyz")
    assert probe.status == 503 and b"awaiting its policies" in probe.body
    assert sidecar.ask_admin("/livez").status == 200 and sidecar.metric(AWAITING) == 1
    kept = [sidecar.connect(name) for name in ("http", "http", "out")]
    assert [client.exchange("GET", "/admin").status for client in kept] == [503] * 3
    with pytest.raises(ConnectionResetError):
        sidecar.connect("db").socket.recv(1)
    assert not app.requests

    start_controller(listen=first.address)
    wait_until(lambda: is_ready(sidecar), "the policies")
    assert [sidecar.fetch("GET", path).status for path in ("/admin", "/")] == [403, 200]
    assert sidecar.connect("out").exchange().status == 200
    assert sidecar.metric(AWAITING) == 0 and "Policies" not in sidecar.ctl("status").stdout


@pytest.mark.threaded
def test_callers_that_come_early_wait_and_then_meet_the_policy(
    controller, start_fleet, start_sidecar
):
    start_fleet(controller, 1)
    controller.apply(policy(guard()))
    with frozen(controller):
        sidecar = start_sidecar(controller, workers=2)
        early = {sidecar.connect(): path for path in ["/admin", "/"] * 10}
        for client, path in early.items():
            client.send(http1.request("GET", path))
    assert [client.read_response().status for client in early] == [403, 200] * 10


def test_sidecars_that_start_during_a_first_rollout_have_the_policy_from_their_first_request(
    controller, start_sidecar
):
    controller.apply(policy(guard(), pause="1h"), wait=False)
    sidecars = []
    for _ in range(4):
        sidecars.append(start_sidecar(controller))
        assert sidecars[-1].fetch("GET", "/admin").status == 403
    controller.wait_for_sidecars(4)
    assert all(applied(sidecar) == ["web@1"] for sidecar in sidecars)


def test_a_listener_that_the_first_policy_moves_serves_none_who_queued_for_it(
    controller, start_fleet, start_sidecar
):
    start_fleet(controller, 1)
    controller.apply(policy({"listeners": [{"name": "http", "address": "127.0.0.2:0"}]}))
    with frozen(controller):
        early = start_sidecar(controller).connect()
        early.send(http1.request())
    with pytest.raises(ConnectionResetError):
        early.socket.recv(1)


def test_a_sidecar_that_no_policy_selects_serves_once_it_has_been_told_so(
    controller, start_sidecar
):
    sidecar = start_sidecar(controller)
    assert sidecar.fetch().status == 200
    wait_until(lambda: is_ready(sidecar), "readiness")
    assert sidecar.ctl_json("status")["config_version"] == "1"


def test_a_typo_that_no_sidecar_tried_keeps_new_ones_closed_until_it_is_mended(
    controller, start_sidecar, start_load
):
    assert "no sidecar has tried it" in controller.apply(policy(guard(upstream="ap"))).stdout
    sidecar = start_sidecar(controller)
    wait_until(lambda: verdict(controller) == ("Invalid", "False", "Rejected"), "the verdict")
    assert '"ap"' in controller.fleet("status", "--wait", check=False).stderr
    assert "web@1 was refused" in sidecar.ctl("status").stdout
    assert not is_ready(sidecar) and sidecar.metric(AWAITING) == 1
    assert {sidecar.fetch("GET", "/admin").status for _ in range(20)} == {503}

    controller.apply(policy(guard()))
    assert verdict(controller) == ("Complete", "True", "RolledOut")
    assert is_ready(sidecar)

    # Those refusals are not taken for the application's usual errors.
    start_load([sidecar])
    result = controller.apply(policy(HARMFUL, pause="1h"), check=False)
    assert "error rate rose from 0.0%" in result.stderr
    wait_until(lambda: sidecar.fetch("GET", "/admin").status == 403, "the mended revision")


def test_a_first_assignment_whose_port_is_taken_is_tried_until_the_port_is_free(
    controller, start_fleet, start_sidecar
):
    (holder,) = start_fleet(controller, 1)
    address = "%s:%d" % holder.address
    controller.apply(policy({"listeners": [{"name": "http", "address": address}]}))
    sidecar = start_sidecar(controller)
    wait_until(lambda: "Address already in use" in sidecar.ctl("status").stdout, "the rejection")
    assert not is_ready(sidecar)
    holder.stop()
    wait_until(lambda: is_ready(sidecar), "another try")


def test_a_first_policy_that_lacks_a_grant_is_taken_once_the_file_gives_it(
    controller, start_sidecar, tmp_path
):
    site, path = tmp_path / "site", tmp_path / "config.json"
    site.mkdir()
    (site / "page").write_text("page")
    path.write_text("{}")
    serving = policy(guard(files={"directory": str(site)}))
    controller.apply(serving, wait=False)
    sidecar = start_sidecar(controller, "--listen", "127.0.0.1:0", config=path)
    wait_until(lambda: "--grant-directory" in sidecar.ctl("status").stdout, "the rejection")
    assert not is_ready(sidecar)
    path.write_text(json.dumps({"grants": {"directories": [str(site)]}}))
    wait_until(lambda: is_ready(sidecar), "another try")
    assert sidecar.fetch("GET", "/admin/page").body == b"page"
    wait_until(lambda: verdict(controller) == ("Complete", "True", "RolledOut"), "the verdict")

    # The next pod would serve nothing, so the grant can go only once no policy needs it.
    path.write_text("{}")
    wait_until(lambda: "--grant-directory" in sidecar.ctl("status").stdout, "the refused reload")
    controller.fleet("delete", "web")
    wait_until(lambda: "--grant-directory" not in sidecar.ctl("status").stdout, "the next try")
    assert sidecar.fetch("GET", "/admin/page").body == b"ok"
