"""What `inject` does about an application's own preStop hook."""

import pytest

from support.manifests import Injected, container, refusal, workload

WAIT = {"httpGet": {"path": "/drained", "port": 7690}}
WGET = "wget -qO- http://127.0.0.1:7690/drained"


def command(*words):
    return {"exec": {"command": list(words)}}


def script(text):
    return command("sh", "-c", text)


def with_hook(hook):
    return [workload(container(lifecycle={"preStop": hook}), container("worker", ()),
                     terminationGracePeriodSeconds=120)]


@pytest.mark.parametrize("hook, seconds", [
    ({"sleep": {"seconds": 10}}, 10),
    (command("/bin/sleep", "10"), 10),
    (command("sleep", "5s"), 5),
    (command("sleep", "1m", "4.5"), 65),
    (command("/bin/busybox", "sleep", "010"), 10),
    (command("/usr/bin/env", "bash", "-euo", "pipefail", "-c", "exec sleep '7'"), 7),
    (command("/bin/ash", "-ec", "sleep 5 || true"), 5),
    (script("sleep 5;"), 5),
    (script("# For the load balancer.\r\nset -e\r\necho 'bye; now'\r\n\tsleep 5 # Or so.\r\n"), 5),
    (script("sleep 3 && /bin/sleep 4; exit 0"), 7),
])
def test_the_drain_lasts_as_long_as_a_hook_slept(hook, seconds):
    result = Injected(with_hook(hook))
    assert result.app["lifecycle"]["preStop"] == WAIT
    assert result.options["drain.min_period"] == f"{seconds}s"
    assert Injected(result.text, "--remove").objects == with_hook(hook)


@pytest.mark.parametrize("hook", [
    command("nginx", "-s", "quit"),
    command("sh", "/stop.sh", "-c", "sleep 5"),
    command("sleep", "infinity"),
    {"httpGet": {"path": "/quit", "port": 8080}},
    script("sleep 5; nginx -s quit"),
    script("sleep $DELAY"),
    script("echo 1 >/tmp/stop; sleep 5"),
    script("echo `nginx -s quit`"),
    script("sleep 'x"),
    script(f"nginx -s quit; {WGET}"),
    script(f"{WGET} & nginx -s quit"),
    script(f"# {WGET}\nnginx -s quit"),
    script(WGET.replace("7690", "7691") + "; nginx -s quit"),
])
def test_a_hook_that_does_not_wait_first_is_refused_with_what_to_add(hook):
    message = refusal(with_hook(hook))
    assert 'container "app"' in message and WGET in message


@pytest.mark.parametrize("hook", [
    script(f"{WGET}; nginx -s quit"),
    script(f"set -e\nsleep 1\n{WGET} >/dev/null 2>&1 && nginx -s quit"),
    command("bash", "-c", "curl -s 'localhost:7690/drained' &>/dev/null || true; nginx -s quit"),
    command(*WGET.split()),
])
def test_a_hook_that_waits_first_stays(hook):
    result = Injected(with_hook(hook))
    assert result.app["lifecycle"]["preStop"] == hook and "preStop" not in result.notes
    assert result.pod["spec"]["containers"][1]["lifecycle"]["preStop"] == WAIT


def test_a_pod_that_has_the_sidecar_and_such_a_hook_can_still_be_upgraded():
    result = Injected([workload()])
    result.app["lifecycle"]["preStop"] = script("nginx -s quit")
    upgraded = Injected(result.objects, "--image=a:2")
    assert upgraded.app == result.app and WGET in upgraded.notes


def test_any_hook_suits_a_pod_that_only_calls_out_until_it_hands_over_a_port():
    app = container(ports=(), lifecycle={"preStop": script("quit")})
    result = Injected([workload(app)], "--outbound=9000=http://a")
    assert result.app == app
    assert WGET in refusal(result.text, "--port=8080")


def test_the_hook_of_another_sidecar_must_wait_if_that_serves_the_port():
    def objects(hook):
        nginx = container("nginx", [("http", 80)], restartPolicy="Always",
                          lifecycle={"preStop": hook})
        return [workload(initContainers=[nginx])]

    assert 'container "nginx"' in refusal(objects(script("nginx -s quit")), "--port=80")
    Injected(objects(script("nginx -s quit")), "--port=8080")
    for hook in (script("sleep 5"), script(f"{WGET}; nginx -s quit")):
        Injected(objects(hook), "--port=80")
