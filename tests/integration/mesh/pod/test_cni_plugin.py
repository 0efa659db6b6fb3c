"""`outrider cni`, on folders that stand for a node's. The test plays the container runtime."""

import json
import shutil
import subprocess

import pytest

from support.capture import arrival
from support.kubeconfig import FakeApi
from support.outrider import Outrider, run
from support.waiting import PATIENCE, wait_until

BRIDGE = {"type": "bridge", "ipam": {"type": "host-local"}, "mtu": 1450}
LIST = {"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}
ENTRY = {"type": "outrider-cni", "capabilities": {"io.kubernetes.cri.pod-annotations": True}}
CHAINED = {**LIST, "plugins": [BRIDGE, ENTRY]}
RESULT = {"cniVersion": "1.0.0", "ips": [{"address": "10.77.0.1/24", "interface": 0}], "dns": {}}
DAEMON_SET = "/apis/apps/v1/namespaces/mesh/daemonsets/outrider-cni"
NAMESPACE = "/api/v1/namespaces/mesh"
DELETING = {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}


class Node:
    def __init__(self, directory, cleanup):
        self._directory = directory
        self._cleanup = cleanup
        self.plugins, self.configs = directory / "bin", directory / "net.d"
        self.plugins.mkdir()
        self.configs.mkdir()
        (self.plugins / "bridge").touch()
        self.plugin = self.plugins / "outrider-cni"
        self._flags = ["--bin-dir", self.plugins, "--conf-dir", self.configs]

    def write(self, name, config):
        (self._directory / "draft").write_text(json.dumps(config))
        (self._directory / "draft").rename(self.configs / name)

    def in_use(self):
        """The config that a runtime would choose."""
        files = [f for f in self.configs.iterdir() if f.suffix in (".conf", ".conflist", ".json")]
        return json.loads(min(files).read_text())

    def start_installer(self, name="installer", flags=()):
        (self._directory / name).mkdir()
        installer = Outrider(["cni", "install", *self._flags, *flags], self._directory / name)
        self._cleanup.callback(lambda: print(installer.stderr()))
        self._cleanup.callback(installer.kill)
        return installer

    def check(self):
        return run("cni", "check", *self._flags)

    def wait_until_installed(self):
        wait_until(lambda: self.check().returncode == 0, "the plugin")

    def copies(self):
        return list((self.plugins / "outrider-cni.d").iterdir())

    def call(self, command, request, netns="", launcher=()):
        """Returns the plugin's exit status and its answer."""
        result = subprocess.run(
            [*launcher, self.plugin], input=json.dumps(request), stdout=subprocess.PIPE, text=True,
            env={"CNI_COMMAND": command, "CNI_NETNS": netns}, timeout=PATIENCE,
        )
        return result.returncode, result.stdout and json.loads(result.stdout)


@pytest.fixture
def node(tmp_path, cleanup):
    cleanup.callback(shutil.rmtree, tmp_path / "bin")  # The copies are large.
    return Node(tmp_path, cleanup)


@pytest.fixture
def api(ca, cleanup, tmp_path):
    """It has no object at first. `flags` lead an installer to it."""
    server = FakeApi(ca, "127.0.0.1")
    cleanup.callback(server.close)
    (tmp_path / "token").write_text("token")
    server.flags = ["--namespace=mesh", "--kubernetes", server.url, "--kubernetes-ca",
                    ca.certificate, "--kubernetes-token", tmp_path / "token"]
    return server


def request(plan=None):
    annotations = {"other": "x", **({"outrider.internal/capture": plan} if plan else {})}
    runtime = {"io.kubernetes.cri.pod-annotations": annotations}
    return {"cniVersion": "1.0.0", **ENTRY, "prevResult": RESULT, "runtimeConfig": runtime}


def test_the_plugin_captures_only_a_pod_with_a_plan(node, link):
    node.write("10-pods.conflist", LIST)
    node.start_installer()
    node.wait_until_installed()
    pod, peer = link
    netns = f"/proc/{pod.pid}/ns/net"

    def call(command, request, netns=netns):
        return node.call(command, request, netns, launcher=peer.launcher)

    def arrivals():
        return {arrival(pod, peer, pod, address, 80) for address in pod.addresses.values()}

    assert "1.0.0" in call("VERSION", {"cniVersion": "1.0.0"})[1]["supportedVersions"]
    assert call("ADD", request()) == (0, RESULT)
    for bad, where, words in (
        (request("user=root"), netns, "outrider.internal/capture"),
        ({"cniVersion": "1.0.0"}, netns, "prevResult"),
        (request("user=1"), str(node.plugins / "gone"), "cannot enter"),
        (request("user=1"), f"/proc/{peer.pid}/ns/net", "node's own network"),
    ):
        status, error = call("ADD", bad, where)
        assert status != 0 and words in error["msg"] and error["code"] > 0
    assert arrivals() == {"server"}
    assert call("ADD", request("user=1")) == (0, RESULT)
    assert arrivals() == {"inbound"}
    assert call("CHECK", request("user=1")) == call("DEL", {}, netns="") == (0, "")


def test_the_installer_waits_for_a_config_restores_what_is_lost_and_removes_it_all(node, api):
    installer = node.start_installer(flags=api.flags)
    wait_until(lambda: "--cni-conf-dir" in node.check().stderr, "the cause")
    node.write("10-pods.conflist", LIST)
    node.wait_until_installed()
    assert node.in_use() == CHAINED

    node.write("10-pods.conflist", LIST)
    wait_until(lambda: node.in_use() == CHAINED, "the overwritten entry")
    node.write("05-other.conflist", {**LIST, "name": "other"})
    wait_until(lambda: node.in_use() == {**CHAINED, "name": "other"}, "an entry in the new config")
    node.plugin.unlink()
    node.wait_until_installed()
    (node.copies()[0] / "loader").unlink()
    wait_until(lambda: (node.copies()[0] / "loader").exists(), "the lost file")
    assert node.call("ADD", request()) == (0, RESULT)

    installer.signal()
    assert installer.wait() == 0
    assert [each.name for each in node.plugins.iterdir()] == ["bridge"]
    configs = [json.loads(each.read_text()) for each in sorted(node.configs.iterdir())]
    assert configs == [{**LIST, "name": "other"}, LIST]


@pytest.mark.parametrize("answers, missing, stays", [
    ({DAEMON_SET: {}, NAMESPACE: {}}, 404, True),
    ({}, 500, True),
    ({DAEMON_SET: DELETING, NAMESPACE: {}}, 404, False),
    ({DAEMON_SET: {}, NAMESPACE: DELETING}, 404, False),
    ({}, 401, False),
    ({}, 403, False),
])
def test_a_stopped_installer_removes_the_plugin_only_at_an_uninstall(
    node, api, answers, missing, stays
):
    api.answers, api.missing = answers, missing
    node.write("10-pods.conflist", LIST)
    installer = node.start_installer(flags=api.flags)
    wait_until(lambda: node.in_use() == CHAINED, "the entry")
    installer.signal()
    if stays:
        assert installer.wait() == 0 and node.in_use() == CHAINED
        assert node.call("ADD", request()) == (0, RESULT)
    else:
        wait_until(lambda: node.in_use() == LIST, "the entry to go")


def test_a_config_of_one_plugin_is_followed_and_never_changed(node):
    single = {"cniVersion": "0.3.1", "name": "pods", **BRIDGE}
    node.write("10-pods.conf", single)
    (node.configs / "10-pods.conf").chmod(0o600)
    node.start_installer()
    node.wait_until_installed()
    assert node.in_use() == {"cniVersion": "0.3.1", "name": "pods", "plugins": [single, ENTRY]}
    assert {each.stat().st_mode & 0o777 for each in node.configs.iterdir()} == {0o600}
    node.write("10-pods.conf", {**single, "mtu": 9000})
    wait_until(lambda: node.in_use()["plugins"][0]["mtu"] == 9000, "the change")
    assert json.loads((node.configs / "10-pods.conf").read_text()) == {**single, "mtu": 9000}
    (node.configs / "10-pods.conf").unlink()
    wait_until(lambda: not list(node.configs.iterdir()), "the list to go too")


def test_a_node_that_cannot_take_the_plugin_keeps_its_config(node):
    config = node.configs / "10-pods.conflist"
    config.write_text("{")
    installer = node.start_installer()

    def assert_refuses(words):
        before = config.read_text()
        wait_until(lambda: words in installer.stderr(), words)
        assert node.check().returncode == 1 and config.read_text() == before

    assert_refuses("is not a JSON object")
    node.write(config.name, {**LIST, "cniVersion": "0.2.0"})
    assert_refuses("from 0.3.0")
    (node.plugins / "bridge").unlink()
    node.write(config.name, LIST)
    assert_refuses("--cni-bin-dir")


@pytest.mark.parametrize("ending", ["signal", "kill"])
def test_an_upgrade_leaves_no_moment_without_the_plugin(node, api, ending):
    node.write("10-pods.conflist", LIST)
    old = node.start_installer("old", api.flags)
    node.wait_until_installed()
    (first,) = node.copies()
    written = (node.configs / "10-pods.conflist").stat().st_mtime_ns
    node.start_installer("new")
    wait_until(lambda: len(node.copies()) == 2, "the new installer")
    getattr(old, ending)()

    def has_taken_over():
        assert node.plugin.exists()
        return not first.exists()

    wait_until(has_taken_over, "the old copy to go")
    assert node.call("ADD", request()) == (0, RESULT)
    assert (node.configs / "10-pods.conflist").stat().st_mtime_ns == written
