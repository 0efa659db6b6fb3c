"""Meshed pods on a whole cluster: their start, their probes, their hooks and their end."""

import concurrent.futures
import json

import pytest

from support import http1
from support.manifests import IMAGE, container, workload
from support.mesh_cluster import CONTROLLER, SYSTEM
from support.meshed_pods import containers_of, pod
from support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.timeout(300)

API = "$KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT"
# Passes only if the API server's own words come back through the sidecar.
CALL_OUT = f"(printf 'GET / HTTP/1.0\\r\\n\\r\\n'; sleep 0.3) | nc {API} | grep -q 'HTTPS server'"


def shell(script, name="app", ports=(), **fields):
    return container(name, ports, command=["sh", "-c", script], **fields)


class Namespace:
    def __init__(self, mesh, **kwargs):
        self._mesh = mesh
        self.name = mesh.namespace(**kwargs)

    def kubectl(self, *args, **kwargs):
        return self._mesh.run("kubectl", "--namespace", self.name, *args, **kwargs)

    def create(self, obj, *flags, **kwargs):
        return self.kubectl("create", "--filename=-", *flags, input=json.dumps(obj), **kwargs)

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "--output=json").stdout)["items"]

    def wait(self, condition, *objects):
        self.kubectl("wait", f"--for={condition}", "--timeout=90s", *objects)

    def execute(self, pod_name, container_name, script, **kwargs):
        return self.kubectl("exec", pod_name, "-c", container_name, "--", "sh", "-c", script,
                            **kwargs)


def is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True"
               for each in pod["status"].get("conditions", []))


def test_a_job_has_the_network_from_its_first_container_and_ends_with_its_last(mesh):
    space = Namespace(mesh)
    for name, status in (("good", 0), ("bad", 3)):
        job = workload(
            shell(f"{CALL_OUT} && exit {status}"), kind="Job", name=name, labels={"job": name},
            initContainers=[shell(CALL_OUT, "migrate")],
            # It has the sidecar's usual user, and the second lacks the cluster's DNS.
            securityContext={"runAsUser": 57690}, dnsPolicy="Default" if status else "ClusterFirst",
        )
        job["spec"]["backoffLimit"] = 0
        space.create(job)
    space.wait("condition=Complete", "job/good")
    space.wait("condition=Failed", "job/bad")
    pods = {each["metadata"]["labels"]["job"]: each for each in space.pods()}
    assert list(containers_of(pods["good"])) == ["outrider", "outrider-capture", "migrate", "app"]
    assert pods["bad"]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3


def test_probes_of_every_container_report_the_applications_own_state(mesh):
    space = Namespace(mesh)
    every = {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 5}
    scratch = {"volumeMounts": [{"name": "scratch", "mountPath": "/www"}]}
    serve = "echo ok >/www/{0}; httpd -f -p {0} -h /www & echo $! >/www/{0}.pid; exec sleep 600"
    space.create(pod(
        shell(serve.format(8080), "http", [("web", 8080)], **scratch,
              readinessProbe={"httpGet": {"path": "/8080", "port": "web"}, **every}),
        initContainers=[shell(serve.format(8081), "tcp", **scratch, restartPolicy="Always",
                              readinessProbe={"tcpSocket": {"port": 8081}, **every})],
        volumes=[{"name": "scratch", "emptyDir": {}}], terminationGracePeriodSeconds=1,
    ))
    space.wait("condition=Ready", "pod/web")

    def unready():
        status = space.pods()[0]["status"]
        every_one = status["initContainerStatuses"] + status["containerStatuses"]
        return {each["name"] for each in every_one if not each["ready"]}

    space.execute("web", "tcp", "rm /www/8080; kill $(cat /www/8081.pid)")
    wait_until(lambda: unready() == {"http", "tcp"}, "both probes to fail")
    space.execute("web", "tcp", "echo ok >/www/8080")
    wait_until(lambda: unready() == {"tcp"}, "the HTTP probe to pass again")


def test_an_applications_own_hooks_run_after_the_drain_with_or_without_a_shell(
    mesh, tmp_path, cleanup
):
    space = Namespace(mesh)
    tmp_path.chmod(0o777)
    (tmp_path / "cgi-bin").mkdir()
    for name, script in (
        ("slow", "touch /www/began; until [ -e /www/release ]; do sleep 0.1; done"),
        ("quit", f"{CALL_OUT} && touch /www/hooked; until [ -e /www/finish ]; do sleep 0.1; done"),
    ):
        (tmp_path / "cgi-bin" / name).write_text(f"#!/bin/sh\n{script}\necho; echo {name} done\n")
        (tmp_path / "cgi-bin" / name).chmod(0o755)
    files = {"volumeMounts": [{"name": "files", "mountPath": "/www"}]}
    # Outrider's own image has no shell. This hook leaves a line in the container's log.
    bare = container("bare", (), image=IMAGE, **files, args=[
        "run", "--listen=:9000", "--admin=:9001", "--control=127.0.0.1:9002",
        "--upstream=http://127.0.0.1:8080",
    ], lifecycle={"preStop": {"exec": {"command": [
        "outrider", "ctl", "--control=127.0.0.1:9002", "set", "log.level=debug",
    ]}}})
    space.create(pod(
        shell("trap exit TERM; httpd -f -p 8080 -h /www & wait", ports=[("http", 8080)], **files,
              readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1},
              lifecycle={"preStop": {"httpGet": {"path": "/cgi-bin/quit", "port": "http"}}}),
        bare,
        volumes=[{"name": "files", "hostPath": {"path": str(tmp_path)}}],
    ))
    space.wait("condition=Ready", "pod/web")
    with mesh.network():
        client = cleanup.enter_context(http1.dial((space.pods()[0]["status"]["podIP"], 8080)))
    client.send(http1.request("GET", "/cgi-bin/slow"))
    wait_until((tmp_path / "began").exists, "the request")

    def log_of(name):
        return space.kubectl("logs", "web", "-c", name).stdout

    def hooks_run():
        return (tmp_path / "hooked").exists(), "log.level" in log_of("bare")

    space.kubectl("delete", "pod", "web", "--wait=false")
    wait_until(lambda: "drain" in log_of("outrider"), "the drain")
    assert client.is_silent(1) and hooks_run() == (False, False)
    (tmp_path / "release").touch()
    assert client.read_response().body == b"slow done\n"
    client.close()
    wait_until(lambda: hooks_run() == (True, True), "both hooks")
    (tmp_path / "finish").touch()
    space.wait("delete", "pod/web")
    assert "FailedPreStopHook" not in space.kubectl("get", "events").stdout


@pytest.mark.long
def test_with_the_plugin_pods_are_restricted_and_an_uncaptured_one_is_replaced(own_mesh, cleanup):
    node = own_mesh.directory
    config = node / "cni/bridge.conflist"
    before = config.read_text(), sorted((node / "cni-bin").iterdir())
    remove = ["--namespace", SYSTEM, "delete", "--ignore-not-found", "daemonset/outrider-cni"]
    cleanup.callback(own_mesh.kubectl, *remove, "--cascade=foreground")

    def install(configs):
        own_mesh.install("--capture=cni", f"--cni-bin-dir={node}/cni-bin",
                         f"--cni-conf-dir={node}/{configs}")

    install("not-there")  # So the plugin comes late, as on a new node.
    space = Namespace(own_mesh, security="restricted")
    space.create(workload(shell(f"{CALL_OUT} && touch /dev/shm/called; exec sleep 600"),
                          terminationGracePeriodSeconds=1))

    def uncaptured():
        return [each for each in space.pods() if '"exitCode": 78' in json.dumps(each["status"])]

    (first,) = wait_until(uncaptured, "the sidecar to give up", timeout=60)
    assert not is_ready(first) and "waiting" in first["status"]["containerStatuses"][0]["state"]

    install("cni")
    (second,) = wait_until(lambda: list(filter(is_ready, space.pods())), "another pod", timeout=90)
    assert second["metadata"]["name"] != first["metadata"]["name"]
    assert list(containers_of(second)) == ["outrider", "app"]
    called = "until [ -e /dev/shm/called ]; do sleep 0.1; done"
    space.execute(second["metadata"]["name"], "app", called, timeout=PATIENCE)

    written = config.stat().st_mtime_ns
    copy = (node / "cni-bin/outrider-cni").resolve()
    own_mesh.kubectl("--namespace", SYSTEM, "rollout", "restart", "daemonset/outrider-cni")
    wait_until(lambda: not copy.exists(), "the next installer to take over", timeout=60)

    def run_installers_on(system):
        patch = {"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": system}}}}}
        own_mesh.kubectl("--namespace", SYSTEM, "patch", "daemonset/outrider-cni",
                         "--patch", json.dumps(patch))

    run_installers_on("none")  # So the last one stops, as at the node's shutdown.
    own_mesh.kubectl("--namespace", SYSTEM, "wait", "--for=delete", "--timeout=60s", "pods",
                     "--selector=app.kubernetes.io/name=outrider-cni")
    assert config.stat().st_mtime_ns == written
    run_installers_on("linux")

    config.write_text(before[0])
    wait_until(lambda: "outrider-cni" in config.read_text(), "the overwritten entry")
    own_mesh.kubectl(*remove, "--cascade=foreground")
    assert json.loads(config.read_text()) == json.loads(before[0])
    assert sorted((node / "cni-bin").iterdir()) == before[1]


@pytest.mark.long
def test_no_pod_is_refused_while_the_controller_restarts(own_mesh):
    space = Namespace(own_mesh)

    def restart():
        for _ in range(3):
            own_mesh.kubectl("--namespace", SYSTEM, "rollout", "restart", CONTROLLER)
            own_mesh.wait_for_controller()

    many = {"apiVersion": "v1", "kind": "List", "items": [pod(container())] * 20}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        restarts = pool.submit(restart)
        while not restarts.done():
            space.create(many, "--dry-run=server")
        restarts.result()
