"""A real Kubernetes cluster, from tools/cluster. Import the fixtures into a conftest.py."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import uuid

import pytest

from support.namespaces import launcher_into, network_of
from support.outrider import ROOT

_SCRIPT = ROOT / "tools/cluster"
_UNABLE = 77  # The script's exit status on a machine that cannot run a cluster.


def program(name):
    """The path of one of the programs that tools/cluster_programs installs, or a skip."""
    folder = subprocess.check_output([f"{_SCRIPT}_programs", "--path"], text=True).strip()
    path = shutil.which(name, path=folder + os.pathsep + os.environ["PATH"])
    return path or pytest.skip(f"{name} is missing; run tools/cluster_programs")


class Cluster:
    """The cluster in `directory`, where `tls.crt` is its CA and `kubeconfig` is its admin's.

    It has a network of its own, in which the API server is at https://127.0.0.1:6443.
    """

    def __init__(self, directory):
        self.directory = directory

    def run(self, *command, check=True, **kwargs):
        """Runs a command on the node, and returns the CompletedProcess with its text."""
        command = [_SCRIPT, "exec", self.directory, *map(str, command)]
        result = subprocess.run(command, capture_output=True, text=True, **kwargs)
        assert not check or result.returncode == 0, f"{command[3:]}: {result.stderr}"
        return result

    def kubectl(self, *args, **kwargs):
        """The output of `kubectl ARGS`, which must succeed. `input` is its standard input."""
        return self.run("kubectl", *args, **kwargs).stdout

    def get(self, *args):
        return json.loads(self.kubectl("get", "--output=json", *args))

    def new_namespace(self):
        """The name of a new namespace that enforces the `restricted` profile."""
        name = f"test-{uuid.uuid4().hex[:8]}"
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        items = [
            {"kind": "Namespace", "metadata": {"name": name, "labels": labels}},
            {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
        ]
        text = "\n".join(json.dumps({"apiVersion": "v1", **item}) for item in items)
        self.kubectl("apply", "--server-side", "--filename=-", input=text)
        return name

    def load_image(self, name, make_archive):
        """Imports the file that `make_archive()` names, unless the node has that image."""
        with open(self.directory / "images.lock", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if name not in self.run("ctr", "images", "list", "--quiet").stdout.split():
                self.run("ctr", "images", "import", make_archive())

    @property
    def _pid(self):
        return int((self.directory / "pid").read_text())

    @property
    def launcher(self):
        """A command that execs its arguments in the cluster's network."""
        return launcher_into(self._pid)

    def network(self):
        """Sockets, threads and processes that this thread makes meanwhile are in that network."""
        return network_of(self._pid)


def shared_cluster(tmp_path_factory, name, *flags):
    """One cluster for all of pytest-xdist's workers: the first starts it and the last ends it."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with open(f"{directory}.turn", "w") as turn, open(f"{directory}.users", "w") as users:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (directory / "ready").exists():
            shutil.rmtree(directory, ignore_errors=True)
            up = subprocess.run([_SCRIPT, "up", directory, *flags], capture_output=True, text=True)
            if up.returncode == _UNABLE:
                pytest.skip(up.stderr.strip())
            assert up.returncode == 0, up.stderr
        fcntl.flock(users, fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        yield Cluster(directory)
        fcntl.flock(turn, fcntl.LOCK_EX)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            subprocess.run([_SCRIPT, "down", directory], check=True)


@pytest.fixture(scope="session")
def api_cluster(tmp_path_factory):
    """An API server and etcd alone. Other tests share it, so work in a `new_namespace()`."""
    yield from shared_cluster(tmp_path_factory, "api-cluster", "--api-only")


@pytest.fixture(scope="session")
def node_cluster(tmp_path_factory):
    """A whole cluster, whose node runs pods. It is shared too."""
    yield from shared_cluster(tmp_path_factory, "node-cluster")
