"""Policies and their rollouts, with a controller that keeps them in a directory."""

import json
import signal

import pytest

from support.fleet import HARMFUL, STREAMS, UNUSABLE, applied, policy, setting, streams
from support.waiting import wait_until


def ready(controller):
    (only,) = json.loads(controller.fleet("status", "--json").stdout)["policies"]
    return only["status"]["conditions"][0]


@pytest.mark.threaded
def test_policies_merge_by_priority_then_name_and_deleting_one_restores_the_next(
    controller, start_sidecar
):
    web = start_sidecar(controller, "--name", "web-0", options={STREAMS: 50})
    db = start_sidecar(controller, app="db")
    elsewhere = start_sidecar(controller, "--namespace", "other")
    controller.wait_for_sidecars(3, "--all-namespaces")
    controller.apply(policy(streams(300), name="a", priority=1))
    controller.apply(policy(streams(200), name="c"))
    controller.apply(policy(streams(100), name="b", labels={}))
    assert [setting(s) for s in (web, db, elsewhere)] == [
        ("300", "fleet"),
        ("100", "fleet"),
        ("256", "default"),
    ]
    explained = [line.split() for line in controller.fleet("explain", "web-0").stdout.splitlines()]
    assert "a 1 1 yes app=web matches".split() in explained
    assert f"{STREAMS} 300 a wins over c, b".split() in explained
    for name, below in [("a", ("200", "fleet")), ("c", ("100", "fleet")), ("b", ("50", "flags"))]:
        controller.fleet("delete", name)
        wait_until(lambda: setting(web) == below, f"what lay below {name}")


def test_the_control_api_wins_over_a_policy_and_explain_says_so(controller, start_fleet):
    (sidecar,) = start_fleet(controller, 1)
    sidecar.ctl("set", f"{STREAMS}=7")
    controller.apply(policy(streams(300)))
    assert setting(sidecar) == ("7", "control")
    assert "loses to the sidecar's own control layer" in controller.fleet("explain", "web-0").stdout


def test_a_sidecar_follows_its_labels_file(controller, start_sidecar, tmp_path):
    labels = tmp_path / "labels"
    labels.write_bytes(b'\xef\xbb\xbfzone="a"\r\n\r\nexample.com/track="new"')
    sidecar = start_sidecar(controller, "--labels-file", labels)
    controller.wait_for_sidecars(1)
    controller.apply(policy(streams(300), labels={"zone": "a", "example.com/track": "new"}))
    assert setting(sidecar) == ("300", "fleet")
    labels.write_text('zone="b"\n')
    wait_until(lambda: setting(sidecar) == ("256", "default"), "the policy to be taken away")


def test_diff_shows_the_edit_and_changes_nothing(controller, start_fleet):
    (sidecar,) = start_fleet(controller, 1)
    controller.apply(policy(streams(300)))
    assert controller.fleet("diff", "-", input=json.dumps(policy(streams(400)))).stdout == (
        f"default/web: changed\n- {STREAMS}: 300\n+ {STREAMS}: 400\nIt selects 1 of 1 sidecars.\n"
    )
    assert "default/web: unchanged" in controller.apply(policy(streams(300))).stdout
    assert applied(sidecar) == ["web@1"]


def test_diff_after_a_rollback_compares_with_what_is_in_force(controller, start_fleet):
    def diff(count):
        text = controller.fleet("diff", "-", input=json.dumps(policy(streams(count)))).stdout
        return text.splitlines()[:-1]

    start_fleet(controller, 1)
    for count in (100, 200):
        controller.apply(policy(streams(count)))
    controller.fleet("rollback")
    changed = "default/web: changed from revision 1, which is in force"
    assert diff(100) == [changed.replace("changed", "unchanged")]
    assert diff(300) == [changed, f"- {STREAMS}: 100", f"+ {STREAMS}: 300"]
    *edit, note = diff(200)
    assert edit == [changed, f"- {STREAMS}: 100", f"+ {STREAMS}: 200"]
    assert "applying it does nothing" in note
    assert f"- {STREAMS}: 100\n" in controller.apply(policy(streams(300))).stdout


def test_idle_canaries_do_not_pass_a_policy_that_harms_the_busy(
    controller, start_fleet, start_load
):
    sidecars = start_fleet(controller, 3)
    controller.apply(policy(streams(300), pause="1h"), wait=False)
    (canary,) = wait_until(lambda: [each for each in sidecars if applied(each)], "the canary")
    start_load([each for each in sidecars if each is not canary])
    wait_until(lambda: sum(each["busy"] for each in controller.sidecars()) == 2, "the requests")
    result = controller.apply(policy(HARMFUL, pause="1s"), check=False)
    assert "error rate rose" in result.stderr
    assert sum("web@2" in applied(each) for each in sidecars) == 2


def test_running_sidecars_follow_a_state_directory_that_is_restored(
    start_controller, start_fleet, tmp_path
):
    first = start_controller()
    (sidecar,) = start_fleet(first, 1)
    first.apply(policy(streams(100)))
    backup = (tmp_path / "state/policies.json").read_bytes()
    first.apply(policy(streams(200)))
    first.stop()
    (tmp_path / "state/policies.json").write_bytes(backup)
    start_controller(listen=first.address)
    wait_until(lambda: setting(sidecar)[0] == "100", "the restored revision")


def test_a_rejection_rolls_back_and_reaches_only_the_canary(controller, start_fleet):
    sidecars = start_fleet(controller, 3)
    controller.apply(policy(streams(300)))
    result = controller.apply(policy(UNUSABLE), check=False)
    assert result.returncode == 1
    assert "rejected revision 2" in result.stderr and "/no.crt" in result.stderr
    assert "rolled back already" in controller.fleet("rollback", check=False).stderr
    assert ready(controller)["reason"] == "Rejected"
    assert sum(len(sidecar.log(msg="config refused")) for sidecar in sidecars) == 1
    assert {setting(sidecar) for sidecar in sidecars} == {("300", "fleet")}
    controller.wait_for_metric("outrider_controller_sidecars", 3, state="current")
    assert controller.metric("outrider_controller_rollouts_total", outcome="rolled_back") == 1
    assert controller.metric("outrider_controller_policies", phase="rolled_back") == 1


@pytest.mark.threaded
def test_errors_at_the_canary_roll_back_until_the_next_edit(controller, start_fleet, start_load):
    sidecars = start_fleet(controller, 3)
    load = start_load(sidecars)
    harmful = policy(HARMFUL, pause="1h")
    assert "error rate rose from 0.0%" in controller.apply(harmful, check=False).stderr
    load.wait_for_more()
    (canary,) = load.failing()
    assert "unchanged" in controller.apply(harmful, check=False).stdout
    controller.apply(policy(streams(300)))
    for sidecar in sidecars:
        assert applied(sidecar) == (["web@1", ""] if sidecar is canary else []) + ["web@2"]


def test_rollback_stops_a_rollout_or_undoes_the_last(controller, start_fleet):
    (sidecar,) = start_fleet(controller, 1)
    controller.apply(policy(streams(100)))
    assert "no earlier revision" in controller.fleet("rollback", check=False).stderr
    controller.apply(policy(streams(200)))
    controller.apply(policy(streams(300), pause="1h"), wait=False)
    for value in ("300", "200"):
        wait_until(lambda: setting(sidecar)[0] == value, value)
        controller.fleet("rollback")
    wait_until(lambda: setting(sidecar)[0] == "100", "the first revision")
    controller.fleet("status", "--wait")
    rows = [line.split() for line in controller.fleet("history").stdout.splitlines()[1:]]
    assert [(row[1], row[3]) for row in rows] == [
        ("1", "in_force"),
        ("2", "rolled_back"),
        ("3", "rolled_back"),
    ]


def test_sidecars_serve_without_the_controller_and_a_killed_one_resumes(
    start_controller, start_fleet, start_sidecar, start_load
):
    first = start_controller()
    sidecars = start_fleet(first, 3)
    first.apply(policy(streams(300), pause="3s"), wait=False)
    wait_until(lambda: any(map(applied, sidecars)), "the canary to have it")
    first.kill()
    load = start_load(sidecars)
    sidecars.append(start_sidecar(first))
    load.wait_for_more()
    assert sorted(setting(sidecar)[0] for sidecar in sidecars) == ["256", "256", "256", "300"]
    start_controller(listen=first.address).fleet("status", "--wait")
    wait_until(lambda: all(applied(sidecar) == ["web@1"] for sidecar in sidecars), "the rest")
    assert not load.failing()


def test_a_frozen_sidecar_delays_no_other(controller, start_fleet, cleanup):
    frozen, other = start_fleet(controller, 2)
    controller.apply(policy(streams(100), name="low"))
    routes = [
        {"name": f"r{i}", "path_prefix": f"/{i}/" + "x" * 800, "upstream": "app"}
        for i in range(100)
    ]
    names = [f"big-{i}" for i in range(4)]
    for name in names:
        controller.apply(policy({"listeners": [{"name": "http", "routes": routes}]}, name=name))
    frozen.signal(signal.SIGSTOP)
    cleanup.callback(frozen.signal, signal.SIGCONT)
    # Together these are more than its stream's window takes.
    for name in [*names, "low"]:
        controller.fleet("delete", name)
    wait_until(lambda: setting(other) == ("256", "default"), "the other to hear")
    frozen.signal(signal.SIGCONT)
    wait_until(lambda: setting(frozen) == ("256", "default"), "the frozen one to catch up")
