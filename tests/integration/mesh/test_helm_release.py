"""The chart, installed and removed by Helm itself."""

import pytest

from support.manifests import IMAGE
from support.mesh_cluster import SYSTEM
from support.outrider import ROOT
from support.waiting import wait_until


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_release_meshes_pods_keeps_its_trust_through_an_upgrade_and_goes(own_mesh, cleanup):
    mesh = own_mesh
    mesh.uninstall()
    cleanup.callback(mesh.uninstall)

    def install():
        mesh.run("helm", "upgrade", "--install", "outrider", ROOT / "k8s/chart", "--wait",
                 "--namespace", SYSTEM, "--create-namespace", "--set", f"image={IMAGE}")

    def webhook():
        found = mesh.get("mutatingwebhookconfiguration/outrider")
        return found["metadata"]["generation"], found["webhooks"][0]["clientConfig"]["caBundle"]

    install()
    here = mesh.namespace()
    wait_until(lambda: mesh.doctor("-n", here).match(), "a sound mesh", timeout=60)
    before = webhook()
    install()
    assert webhook() == before

    # No node has these folders, so the plugin is never in place.
    mesh.run("helm", "upgrade", "outrider", ROOT / "k8s/chart", "--namespace", SYSTEM,
             "--reuse-values", "--set", "capture=cni,cniBinDir=/no/bin,cniConfDir=/no/conf")
    mesh.wait_for_controller()
    assert "plugin is ready on 0 of 1 nodes" in mesh.doctor("-n", here).failures["controller"]

    mesh.run("helm", "uninstall", "outrider", "--namespace", SYSTEM, "--wait")
    assert not mesh.get("mutatingwebhookconfigurations")["items"]
    mesh.kubectl("-n", here, "run", "plain", "--image=localhost/busybox:1", "--dry-run=server")
