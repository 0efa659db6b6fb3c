"""Every pod of k8s/example, whose application exits at once on SIGTERM, is replaced under load."""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import sys

import pytest

from support.cluster import program
from support.manifests import IMAGE, Injected, load, pod_of, service
from support.outrider import ROOT
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

NODE_IMAGE = "localhost/node:test"
SERVICES = {"h1": "echo-http", "h1-once": "echo-http", "h2": "echo-grpc", "grpc": "echo-grpc",
            "ws": "echo-ws"}
RESTARTS = [1, pytest.param(20, marks=pytest.mark.long)]


def archive_node(folder):
    """This machine's Node.js, since the cluster pulls nothing."""
    subprocess.run([ROOT / "tools/image_root", program("node"), folder / "root"], check=True)
    for name in ("acorn*", "cjs-module-lexer", "minimatch", "undici"):  # Parts of Debian's build.
        for path in glob.glob(f"/usr/share/nodejs/{name}"):
            shutil.copytree(path, f"{folder}/root{path}")
    image = f"--image={folder}/layout:{NODE_IMAGE}"
    for args in (["init", f"--layout={folder}/layout"], ["new", image],
                 ["insert", image, folder / "root", "/"]):
        subprocess.run([program("umoci"), *args], check=True)
    subprocess.run(["tar", "-C", folder / "layout", "-cf", folder / "image.tar", "."], check=True)
    return folder / "image.tar"


@pytest.fixture
def example(node, tmp_path):
    """Gives the objects of a folder of k8s/, with this cluster's images."""
    node.cluster.load_image(NODE_IMAGE, lambda: archive_node(tmp_path))

    def objects(folder):
        result = load(node.run("kustomize", ROOT / "k8s" / folder).stdout)
        spec = pod_of(result[-1])["spec"]
        spec["containers"][0]["image"] = NODE_IMAGE
        for sidecar in spec.get("initContainers", []):
            sidecar["image"] = IMAGE
        return result

    return objects


def settle(node):
    node.run("rollout", "status", "deployment/echo", "--timeout=120s")


@contextlib.contextmanager
def under_load(node, services):
    """Gives a dict that holds, afterwards, how often each client met each outcome."""
    addresses = [(client, node.address(name)) for client, name in services]
    for _, address in addresses:
        node.wait_until_routed(address)
    command = [*node.cluster.launcher, sys.executable, "-m", "support.rollout_load",
               *("%s=%s:%d" % (client, *address) for client, address in addresses)]
    outcomes = {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, "PYTHONPATH": ROOT / "tests"}) as clients:
        assert clients.stdout.readline()
        yield outcomes
        wait_until(lambda: len(node.get("pods")["items"]) == 2, "the old pods to go", timeout=60)
        outcomes.update(json.loads(clients.communicate()[0]))
    print(json.dumps(outcomes, indent=2))


def restart(node, objects, times):
    node.apply(objects)
    settle(node)
    with under_load(node, SERVICES.items()) as outcomes:
        for _ in range(times):
            node.run("rollout", "restart", "deployment/echo")
            settle(node)
    return outcomes


@pytest.mark.parametrize("times", RESTARTS)
def test_with_the_sidecar_no_request_fails_and_each_websocket_gets_1001(node, example, times):
    outcomes = restart(node, example("example"), times)
    assert set(outcomes.pop("ws")) == {"ok", "closed 1001"}
    assert all(set(counts) == {"ok"} for counts in outcomes.values())


@pytest.mark.parametrize("times", RESTARTS)
def test_without_the_sidecar_the_same_run_loses_requests(node, example, times):
    outcomes = restart(node, example("example/app"), times)
    assert "closed 1006" in outcomes.pop("ws")
    assert any(set(counts) > {"ok"} for counts in outcomes.values())


@pytest.mark.long
def test_a_live_deployment_takes_the_sidecar_and_gives_it_up_with_no_loss(node, example):
    """A pod without the sidecar cuts its open connections, so each request here has its own."""
    *rest, deployment = example("example/app")
    app = pod_of(deployment)["spec"]["containers"][0]
    app["lifecycle"] = {"preStop": {"sleep": {"seconds": 4}}}
    numeric = service({"port": 80, "targetPort": 8080}, name="numeric", selector={"app": "echo"})
    node.apply([*rest, deployment, numeric])
    settle(node)

    def step(*flags):
        live = node.run("get", "deployments,services", "--output=yaml").stdout
        node.apply(Injected(live, *flags).text)
        settle(node)

    def is_proxied(name):
        caller = node.fetch(node.address(name)).get("x-peer").removeprefix("::ffff:")
        return caller in [pod["status"].get("podIP") for pod in node.get("pods")["items"]]

    with under_load(node, [("h1-once", "echo-http"), ("h1-once", "numeric")]) as outcomes:
        step("--first-step", "--image", IMAGE)
        step()
        for name in ("echo-http", "numeric"):
            wait_until(lambda: is_proxied(name), f"{name} to lead to the proxy")
        step("--remove", "--first-step")
        step("--remove")
    assert set(outcomes["h1-once"]) == {"ok"}
    assert not any(pod["spec"].get("initContainers") for pod in node.get("pods")["items"])
