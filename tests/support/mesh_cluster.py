"""A whole cluster with the mesh installed. tests/integration/mesh/conftest.py has the fixtures.

A test takes `mesh`, which others use at the same time, or `own_mesh`, which it may break.
"""

import contextlib
import fcntl
import json
import uuid

import pytest

from support.cluster import Cluster, shared_cluster
from support.doctor import Findings
from support.manifests import IMAGE
from support.outrider import BINARY, run
from support.waiting import wait_until

SYSTEM = "outrider-system"
INJECT_LABEL = "outrider.internal/inject"
CONTROLLER = "deployment/outrider-controller"


class MeshCluster(Cluster):
    def install(self, *flags, force=False):
        """Runs `outrider install FLAGS` as the manual says, and waits for both replicas."""
        manifests = run("install", "--image", IMAGE, *flags)
        assert manifests.returncode == 0, manifests.stderr
        apply = ["apply", "--server-side", f"--force-conflicts={force}", "--filename=-"]
        self.kubectl(*apply, input=manifests.stdout)
        self.wait_for_controller()

    def uninstall(self, *flags):
        """As the manual says."""
        manifests = run("install", *flags).stdout
        self.kubectl("delete", "--ignore-not-found", "--filename=-", input=manifests)

    def wait_for_controller(self):
        self.kubectl("--namespace", SYSTEM, "rollout", "status", CONTROLLER, "--timeout=120s")

    def wait_until_settled(self):
        """Until the replicas of an earlier install have gone, and there is a leader."""
        def is_settled():
            pods = self.get("--namespace", SYSTEM, "pods")["items"]
            if any("deletionTimestamp" in pod["metadata"] for pod in pods):
                return False
            return self.outrider("fleet", "list", check=False).returncode == 0

        wait_until(is_settled, "the controller to settle", timeout=90)

    def outrider(self, *args, **kwargs):
        """Runs the binary on the node, with the admin's kubeconfig. As for `run`."""
        return self.run(BINARY, *args, **kwargs)

    def doctor(self, *flags):
        return Findings(self.outrider("doctor", "--json", *flags, check=False))

    @contextlib.contextmanager
    def turn(self, kind):
        """Holds the cluster, with `kind` LOCK_SH or LOCK_EX. Those who wait go in order."""
        with open(self.directory / "use.lock", "w") as use:
            with open(self.directory / "queue.lock", "w") as queue:
                fcntl.flock(queue, fcntl.LOCK_EX)
                fcntl.flock(use, kind)
            yield


class Mesh(MeshCluster):
    """One test's use of the cluster. Its namespaces go when it ends."""

    def __init__(self, directory):
        super().__init__(directory)
        self._namespaces = []

    def namespace(self, meshed=True, security="privileged"):
        """The name of a new namespace, with that Pod Security level, that can take pods."""
        name = f"test-{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": security}
        if meshed:
            labels[INJECT_LABEL] = "enabled"
        items = [
            {"kind": "Namespace", "metadata": {"name": name, "labels": labels}},
            {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
        ]
        text = "\n".join(json.dumps({"apiVersion": "v1", **item}) for item in items)
        self.kubectl("apply", "--server-side", "--filename=-", input=text)
        self._namespaces.append(name)
        if meshed:
            self.wait_for_webhook(name)
            self.kubectl("-n", name, "wait", "--for=create", "configmap/outrider-trust")
        return name

    def wait_for_webhook(self, namespace):
        """Until the API server calls it for that namespace, and it answers."""
        command = ["kubectl", "-n", namespace, "run", "probe", "--image=x", "--dry-run=server"]

        def answers():
            result = self.run(*command, "--output=json", check=False)
            if result.returncode != 0:
                return "failed calling webhook" not in result.stderr
            return "outrider.internal/capture" in result.stdout

        wait_until(answers, "the webhook", timeout=60)

    def close(self):
        """Prints what explains a failure; pytest shows it only then."""
        for name in self._namespaces:
            print(self.kubectl("--namespace", name, "get", "pods,events"))
        logs = ["logs", "--selector=app.kubernetes.io/name=outrider-controller", "--tail=40"]
        print(self.run("kubectl", "--namespace", SYSTEM, *logs, check=False).stdout)
        if self._namespaces:
            self.kubectl("delete", "namespace", "--wait=false", *self._namespaces)


@pytest.fixture(scope="session")
def mesh_cluster(release_binary, tmp_path_factory, request):
    """Was empty until `outrider install`. Use it through `mesh` or `own_mesh`."""
    for started in shared_cluster(tmp_path_factory, "mesh-cluster"):
        cluster = MeshCluster(started.directory)
        cluster.load_image(IMAGE, lambda: request.getfixturevalue("image_archive"))
        with open(cluster.directory / "installed", "a+") as installed:
            fcntl.flock(installed, fcntl.LOCK_EX)
            if installed.seek(0, 2) == 0:
                cluster.install()
                cluster.wait_until_settled()
                installed.write("yes")
        yield cluster


@pytest.fixture
def mesh(mesh_cluster):
    """For a test that leaves the install as it is."""
    with mesh_cluster.turn(fcntl.LOCK_SH), contextlib.closing(Mesh(mesh_cluster.directory)) as used:
        yield used


@pytest.fixture
def own_mesh(mesh_cluster):
    """For a test that changes the install. Afterwards the plain manifests are applied by force, so
    the test need remove only what it has added."""
    with mesh_cluster.turn(fcntl.LOCK_EX):
        with contextlib.closing(Mesh(mesh_cluster.directory)) as used:
            yield used
        mesh_cluster.install(force=True)
        mesh_cluster.wait_until_settled()
