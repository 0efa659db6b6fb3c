"""The PodMonitors of k8s/base, beside the pods that they are for."""

import pytest

from support.manifests import Injected, load, pod_of, workload
from support.outrider import ROOT, run


def sidecar_pod():
    return Injected([workload()]).pod


def controller_pod():
    (deployment,) = [each for each in load(run("install").stdout) if each["kind"] == "Deployment"]
    return pod_of(deployment)


@pytest.mark.parametrize("make_pod, admin_port", [(sidecar_pod, 7690), (controller_pod, 7693)])
def test_each_admin_port_is_scraped_once(make_pod, admin_port):
    pod = make_pod()
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for each in containers for port in each["ports"]}
    monitors = [each["spec"] for each in load((ROOT / "k8s/base/pod-monitor.yaml").read_text())]
    scraped = [
        ports[endpoint["port"]]
        for monitor in monitors
        if monitor["selector"].get("matchLabels", {}).items() <= pod["metadata"]["labels"].items()
        for endpoint in monitor["podMetricsEndpoints"]
        if endpoint["port"] in ports
    ]
    assert scraped == [admin_port]
