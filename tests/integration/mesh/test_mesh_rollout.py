"""A chain of four unchanged services, whose applications exit at once on SIGTERM, under load."""

import contextlib
import socket

import pytest

from support import http1
from support.manifests import IMAGE, container, dump, load, pod_of, service, workload
from support.mesh_cluster import CONTROLLER, INJECT_LABEL, SYSTEM
from support.outrider import run
from support.rollouts import NODE_IMAGE, SHOP_SOURCE, archive_node, under_load
from support.street import overhearing
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(1800)

CHAIN = ["front", "api", "orders", "db"]  # HTTP, HTTP, gRPC and TCP. No port says so.
CALLERS = CHAIN[:-1]
MARKER = b"a-secret-between-pods"


class Shop:
    """The chain, with two pods of each service, in a namespace of its own."""

    def __init__(self, mesh, folder, meshed, graceful=False):
        self.mesh = mesh
        mesh.load_image(NODE_IMAGE, lambda: archive_node(folder))
        self.namespace = mesh.namespace(meshed)
        self.run("create", "configmap", "shop", f"--from-file={SHOP_SOURCE}")
        objects = []
        for name, following in zip(CHAIN, [*CHAIN[1:], "nothing"]):
            app = container(ports=(), image=NODE_IMAGE,
                            command=["node", "/app/shop.js", name, f"{following}:80"],
                            env=[{"name": "GRACEFUL", "value": "yes" * graceful}],
                            readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1},
                            volumeMounts=[{"name": "source", "mountPath": "/app"}])
            link = workload(app, name=name, labels={"app": name},
                            securityContext={"runAsUser": 1000},
                            volumes=[{"name": "source", "configMap": {"name": "shop"}}])
            link["spec"]["replicas"] = 2
            exposed = service({"port": 80, "targetPort": 8080}, name=name, selector={"app": name})
            objects += [exposed, link]
        self.run("apply", "--filename=-", input=dump(objects))
        self.settle(CHAIN)
        self.front = mesh.get("-n", self.namespace, "service/front")["spec"]["clusterIP"], 80
        self.wait_until_served()

    def run(self, *args, **kwargs):
        return self.mesh.kubectl("--namespace", self.namespace, *args, **kwargs)

    def pods(self):
        return self.mesh.get("-n", self.namespace, "pods")["items"]

    def settle(self, names):
        for name in names:
            self.run("rollout", "status", f"deployment/{name}", "--timeout=180s")
        wait_until(lambda: len(self.pods()) == 2 * len(CHAIN), "the old pods to go", timeout=120)

    def restart(self, names):
        """Replaces the pods of all those at once."""
        self.run("rollout", "restart", *(f"deployment/{name}" for name in names))
        self.settle(names)

    def order(self):
        with self.mesh.network():
            return http1.fetch(self.front, "POST", body=MARKER).body

    def wait_until_served(self):
        def is_served():
            with contextlib.suppress(OSError, http1.Truncated):
                return all(self.order() == MARKER for _ in range(20))

        wait_until(is_served, "the chain to answer", timeout=60)

    def overheard(self):
        """The services that are sent the marker in clear by another pod."""
        roles = {socket.inet_aton(pod["status"]["podIP"]): pod["metadata"]["labels"]["app"]
                 for pod in self.pods()}
        with self.mesh.network(), overhearing() as packets:
            assert self.order() == MARKER
        ends = {(packet[26:30], packet[30:34]) for packet in packets if MARKER in packet}
        pairs = {frozenset((roles[a], roles[b])) for a, b in ends if a in roles and b in roles}
        return sorted((max(pair, key=CHAIN.index) for pair in pairs), key=CHAIN.index)

    def under_load(self):
        return under_load(self.mesh, {"h1": self.front, "h1-once": self.front})

    def assert_none_failed(self, outcomes):
        assert all(set(counts) == {"ok"} for counts in outcomes.values()), self.run(
            "logs", "--selector=app", "--all-containers", "--prefix", "--tail=30")


def test_in_the_mesh_a_restart_fails_no_request_and_nothing_can_be_overheard(mesh, tmp_path):
    shop = Shop(mesh, tmp_path, meshed=True)
    assert shop.overheard() == []
    with shop.under_load() as outcomes:
        shop.restart(CHAIN)
    shop.assert_none_failed(outcomes)


@pytest.mark.parametrize("times", [1, pytest.param(20, marks=pytest.mark.long)])
def test_without_the_mesh_restarts_fail_requests_and_every_hop_is_overheard(mesh, tmp_path, times):
    shop = Shop(mesh, tmp_path, meshed=False)
    assert shop.overheard() == CHAIN[1:]
    with shop.under_load() as outcomes:
        for _ in range(times):
            shop.restart(CALLERS)
    assert any(set(counts) > {"ok"} for counts in outcomes.values())


@pytest.mark.long
def test_a_live_namespace_joins_and_leaves_with_no_failed_request(mesh, tmp_path):
    # Pods without a sidecar lose requests as they stop, so these applications stop with care.
    shop = Shop(mesh, tmp_path, meshed=False, graceful=True)
    with shop.under_load() as outcomes:
        mesh.kubectl("label", "namespace", shop.namespace, f"{INJECT_LABEL}=enabled")
        mesh.wait_for_webhook(shop.namespace)
        shop.restart(CHAIN)
        assert shop.overheard() == []
        mesh.kubectl("label", "namespace", shop.namespace, f"{INJECT_LABEL}-")
        shop.restart(CHAIN)
        assert shop.overheard() == CHAIN[1:]
    shop.assert_none_failed(outcomes)


def install(mesh, image):
    """With certificates that last half a minute, and roots that last four."""
    objects = load(run("install", "--image", image).stdout)
    [controller] = [each for each in objects if each["kind"] == "Deployment"]
    pod_of(controller)["spec"]["containers"][0]["args"] += [
        "--certificate-lifetime=30s", "--issuer-lifetime=2m", "--root-lifetime=4m"]
    mesh.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=dump(objects))
    mesh.wait_for_controller()


def forget_authority(mesh):
    """A root is trusted for as long as the certificates that it may have signed."""
    mesh.kubectl("-n", SYSTEM, "scale", CONTROLLER, "--replicas=0")
    wait_until(lambda: not mesh.get("-n", SYSTEM, "pods")["items"], "no controller", timeout=60)
    mesh.kubectl("-n", SYSTEM, "delete", "secret/outrider-ca")


def roots(mesh):
    text = mesh.get("-n", SYSTEM, "configmap/outrider-trust")["data"]["ca.crt"]
    return set(text.split("-----END CERTIFICATE-----\n")) - {""}


def kill_controllers(mesh):
    for pod in mesh.get("-n", SYSTEM, "pods")["items"]:
        container_id = pod["status"]["containerStatuses"][0]["containerID"].split("//")[1]
        mesh.run("ctr", "tasks", "kill", "--signal=SIGKILL", container_id)


@pytest.mark.long
def test_restarts_an_upgrade_new_roots_and_a_killed_controller_fail_no_request(
        own_mesh, tmp_path, cleanup):
    mesh, newer = own_mesh, f"{IMAGE}-next"
    mesh.run("ctr", "images", "tag", "--force", IMAGE, newer)
    forget_authority(mesh)
    cleanup.callback(forget_authority, mesh)
    install(mesh, IMAGE)
    shop = Shop(mesh, tmp_path, meshed=True)
    first_roots = roots(mesh)
    with shop.under_load() as outcomes:
        for number in range(20):
            if number == 10:
                kill_controllers(mesh)
            shop.restart(CALLERS)
        install(mesh, newer)
        shop.restart(CHAIN)
        wait_until(lambda: roots(mesh).isdisjoint(first_roots), "the first root to go", timeout=300)
    shop.assert_none_failed(outcomes)
    assert {pod["spec"]["initContainers"][-1]["image"] for pod in shop.pods()} == {newer}
    assert shop.overheard() == []
