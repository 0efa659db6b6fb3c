"""Every pod of an application that exits at once on SIGTERM is replaced under load."""

import pytest

from support.manifests import IMAGE, Injected, container, load, pod_of, service, workload
from support.outrider import ROOT
from support.rollouts import NODE_IMAGE, SHOP_SOURCE, archive_node, under_load
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

SERVICES = {"h1": "echo-http", "h1-once": "echo-http", "h2": "echo-grpc", "grpc": "echo-grpc",
            "ws": "echo-ws"}


@pytest.fixture
def node_image(node, tmp_path):
    node.cluster.load_image(NODE_IMAGE, lambda: archive_node(tmp_path))
    return NODE_IMAGE


@pytest.fixture
def example(node, node_image):
    """Gives the objects of a folder of k8s/, with this cluster's images."""
    def objects(folder):
        result = load(node.run("kustomize", ROOT / "k8s" / folder).stdout)
        spec = pod_of(result[-1])["spec"]
        spec["containers"][0]["image"] = node_image
        for sidecar in spec.get("initContainers", []):
            sidecar["image"] = IMAGE
        return result

    return objects


def settle(node, name):
    node.run("rollout", "status", f"deployment/{name}", "--timeout=120s")


def pods(node):
    return {pod["metadata"]["name"] for pod in node.get("pods")["items"]}


def restart(node, objects, deployments, services, times):
    """Restarts each of the deployments in turn, and returns what the clients met."""
    node.apply(objects)
    for name in deployments:
        settle(node, name)
    first = pods(node)
    entry = node.address(services["h1"])
    node.wait_until_routed(entry)
    wait_until(lambda: node.fetch(entry).status == 200, "the first answer")
    addresses = {client: node.address(name) for client, name in services.items()}
    for address in addresses.values():
        node.wait_until_routed(address)
    with under_load(node.cluster, addresses) as outcomes:
        for name in deployments * times:
            node.run("rollout", "restart", f"deployment/{name}")
            settle(node, name)
        wait_until(lambda: len(pods(node)) == len(first), "the old pods to go", timeout=120)
    assert first.isdisjoint(pods(node))
    return outcomes


@pytest.mark.parametrize("times", [1, pytest.param(20, marks=pytest.mark.long)])
def test_with_the_sidecar_no_request_fails_and_each_websocket_gets_1001(node, example, times):
    outcomes = restart(node, example("example"), ["echo"], SERVICES, times)
    assert set(outcomes.pop("ws")) == {"ok", "closed 1001"}
    assert all(set(counts) == {"ok"} for counts in outcomes.values())


@pytest.mark.long
def test_without_the_sidecar_the_same_run_loses_requests(node, example):
    outcomes = restart(node, example("example/app"), ["echo"], SERVICES, times=20)
    assert "closed 1006" in outcomes.pop("ws")
    assert any(set(counts) > {"ok"} for counts in outcomes.values())


# A TCP port is not handed over, so the database's sidecar gets its listener from a file.
DB_CONFIG = """
listeners: [{name: db, address: ":7680", tcp_upstream: db}]
upstreams: [{name: db, endpoints: ["tcp://127.0.0.1:8080"]}]
"""

# For each link of shop.js, the name of its port and its flags. All but the first are headless.
SHOP = {
    "front": ("http", "--outbound=9000=http://api:7680"),
    "api": ("http", "--outbound=9000=h2c://orders:7680"),
    "orders": ("grpc", "--outbound=tcp:9000=db:7680"),
    "db": (None, "--config-map=shop"),
}


# By default the old pods outlast the TTL. Without that delay, the callers must ask DNS again.
@pytest.mark.parametrize("times, flags", [
    pytest.param(5, ["--lb-delay=0s"], id="hasty"),
    pytest.param(1, [], id="default"),
])
@pytest.mark.long
def test_a_chain_of_headless_services_loses_no_request_though_dns_has_a_long_ttl(
        node, node_image, times, flags):
    node.run("create", "configmap", "shop", f"--from-file={SHOP_SOURCE}",
             f"--from-literal=config.yaml={DB_CONFIG}")
    objects = []
    for name, (port, flag) in SHOP.items():
        app = container(ports=[(port, 8080)] if port else (), image=node_image,
                        command=["node", "/app/shop.js", name, "127.0.0.1:9000"],
                        volumeMounts=[{"name": "source", "mountPath": "/app"}])
        link = workload(app, name=name, labels={"app": name}, securityContext={"runAsUser": 1000},
                        volumes=[{"name": "source", "configMap": {"name": "shop"}}])
        link["spec"]["replicas"] = 2
        exposed = service(*([{"port": 8080}] if port else []), name=name, selector={"app": name},
                          **({} if name == "front" else {"clusterIP": "None"}))
        objects += Injected([link, exposed], "--image", IMAGE, flag, *flags).objects
    # Callers restart first, so each has just looked up the pods that are replaced next.
    outcomes = restart(node, objects, list(SHOP), {"h1": "front", "h1-once": "front"}, times)
    assert all(set(counts) == {"ok"} for counts in outcomes.values()), node.run(
        "logs", "--selector=app", "--all-containers", "--prefix").stdout
