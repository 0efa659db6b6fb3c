import os
import subprocess

import pytest

from support.pods import Namespace


@pytest.fixture
def link(cleanup):
    """Two network namespaces, (pod, peer), on one wire. Each has `addresses` of both families."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs root, and network namespaces")
    pod, peer = Namespace(cleanup), Namespace(cleanup)
    pod.ip(f"link add eth0 type veth peer name eth0 netns {peer.pid}")
    for number, end in enumerate((pod, peer), 1):
        end.addresses = {4: f"10.77.0.{number}", 6: f"fd77::{number}"}
        end.ip(
            f"address add {end.addresses[4]}/24 dev eth0",
            f"address add {end.addresses[6]}/64 dev eth0 nodad",
            "link set eth0 up",
        )
    return pod, peer
