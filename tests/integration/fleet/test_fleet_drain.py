"""`fleet drain` and `fleet resume`."""

import concurrent.futures

import pytest

from support.http1 import request
from support.waiting import wait_until


def phases(sidecars):
    return [s.ctl_json("status")["phase"].removeprefix("DRAIN_PHASE_").lower() for s in sidecars]


@pytest.mark.threaded
def test_no_more_than_the_limit_drain_at_once(controller, start_sidecar, app):
    options = {"http1.shutdown_timeout": "1m"}
    sidecars = [
        start_sidecar(controller, "--name", f"web-{i}", upstream=app, options=options)
        for i in range(3)
    ]
    controller.wait_for_sidecars(3)
    held = []
    for sidecar in sidecars[:2]:
        client = sidecar.connect()
        client.send(request())
        held.append((client, app.next_request()))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        drain = pool.submit(controller.fleet, "drain", "-l", "app=web", "--max-parallel=2", "--yes")
        wait_until(lambda: phases(sidecars[:2]) == ["closing"] * 2, "two to drain")
        assert phases(sidecars[2:]) == ["serving"]
        for client, pending in held:
            pending.respond()
            assert client.read_response().status == 200
            client.close()
        assert drain.result().stdout.endswith("drained (3 of 3)\n")
    assert phases(sidecars) == ["drained"] * 3
    controller.fleet("resume", "-l", "app=web")
    assert phases(sidecars) == ["serving"] * 3


def test_it_asks_before_it_drains_a_whole_application(controller, start_sidecar):
    sidecars = [start_sidecar(controller, "--label", f"zone={zone}") for zone in "ab"]
    controller.wait_for_sidecars(2)
    for answer in ("", "n\n"):
        result = controller.fleet("drain", "-l", "zone", input=answer, check=False)
        assert result.returncode == 1 and "nothing serving of app=web" in result.stderr
    assert phases(sidecars) == ["serving", "serving"]
    assert controller.fleet("drain", "-l", "zone=a").stderr == ""
    assert phases(sidecars) == ["drained", "serving"]
    assert "Go on?" in controller.fleet("drain", "-l", "zone=b", input="Y\r\n").stderr
    assert phases(sidecars) == ["drained", "drained"]


def test_resume_leaves_a_drain_that_the_fleet_did_not_begin(controller, start_fleet):
    sidecars = start_fleet(controller, 2)
    sidecars[0].ctl("drain", "--wait")
    controller.fleet("drain", "-l", "app=web", "--yes")
    assert "left to a drain of its own" in controller.fleet("resume", "-l", "app=web").stdout
    assert phases(sidecars) == ["drained", "serving"]


def test_a_drain_is_not_replayed_to_a_restarted_sidecar(controller, start_fleet):
    (first,) = start_fleet(controller, 1)
    controller.fleet("drain", "-l", "app=web", "--yes")
    first.kill()
    (second,) = start_fleet(controller, 1)
    wait_until(lambda: second.log(msg="subscribed"), "its first command")
    assert second.fetch().status == 200 and not second.log(msg="drain requested")
