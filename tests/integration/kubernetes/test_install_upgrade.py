"""An install of version 0.1.0 is upgraded to the mesh and then removed, as docs/install.md says.

upgrade/ has what that version printed and stored. Its pods run the binary under test, unless
$OUTRIDER_RELEASED_BINARY names a build of that version.
"""

import json
import os
import pathlib
import subprocess

import pytest

from support.certificates import Authority
from support.fleet import policy, streams
from support.manifests import IMAGE, load
from support.mesh_cluster import INJECT_LABEL, SYSTEM, Mesh
from support.outrider import ROOT
from support.waiting import wait_until

FOLDER = pathlib.Path(__file__).with_name("upgrade")


def released(name, **values):
    text = (FOLDER / name).read_text()
    for key, value in values.items():
        text = text.replace(key, value)
    return text


def load_released_image(cluster, directory):
    if not (binary := os.environ.get("OUTRIDER_RELEASED_BINARY")):
        return IMAGE
    name, archive = "localhost/outrider:released", directory / "released.tar"
    build = ["env", f"OUTRIDER_BINARY={binary}", ROOT / "tools/image", name, archive]
    subprocess.run(build, check=True)
    cluster.load_image(name, lambda: archive)
    return name


def install_released(cluster, shop, directory):
    """With a policy that has been rolled back, and a pod that it selects."""
    image = load_released_image(cluster, directory)
    cluster.kubectl("apply", "-f-", input=released("install.yaml", IMAGE=image, NAMESPACE=SYSTEM))
    cluster.kubectl("wait", "--for=condition=Established", "crd/proxypolicies.outrider.internal")
    for count in (321, 999):
        cluster.kubectl("-n", shop, "apply", "-f-", input=json.dumps(policy(streams(count))))
    cluster.kubectl("-n", shop, "patch", "proxypolicy/web", "--subresource=status", "--type=merge",
                    "--patch-file", FOLDER / "status.yaml")
    ca = Authority(directory)
    pair = ca.issue("outrider-controller")
    trust = f"--from-file=ca.crt={ca.certificate}"
    cluster.kubectl("-n", SYSTEM, "create", "secret", "generic", "outrider-controller-tls", trust,
                    f"--from-file=tls.crt={pair.certificate}", f"--from-file=tls.key={pair.key}")
    cluster.kubectl("-n", shop, "create", "configmap", "outrider-controller-ca", trust)
    cluster.wait_for_controller()
    pod = released("subscriber.yaml", IMAGE=image, ADDRESS=f"outrider-controller.{SYSTEM}.svc:7692")
    cluster.kubectl("-n", shop, "apply", "-f-", input=pod)
    cluster.kubectl("-n", shop, "wait", "--for=condition=Ready", "pod/old", "--timeout=90s")


def whatever_is_ours(cluster):
    kinds = cluster.kubectl("api-resources", "--namespaced=false", "--verbs=list", "--output=name")
    names = cluster.kubectl("get", ",".join(kinds.split()), "--output=name").split()
    names += cluster.kubectl("get", "configmaps", "--all-namespaces", "--output=name").split()
    ours = {name for name in names if "outrider" in name}
    return ours - {"configmap/outrider-controller-ca"}  # The user made that one.


@pytest.mark.long
@pytest.mark.timeout(900)
def test_an_upgrade_keeps_policies_and_sidecars_and_removal_is_whole(sole_installer, tmp_path):
    cluster = Mesh(sole_installer.cluster.directory)
    cluster.uninstall()
    shop = cluster.namespace(meshed=False)
    before = cluster.doctor("-n", shop)
    assert before.match() and "rbac" in before.having("ok")
    assert "controller" in before.having("skipped")
    config = load((cluster.directory / "kubeconfig").read_text())[0]
    config["users"][0]["user"]["token"] = cluster.kubectl("-n", shop, "create", "token", "default")
    (tmp_path / "config").write_text(json.dumps(config))
    cluster.doctor("--kubeconfig", tmp_path / "config").expect(rbac="ClusterRole cluster-admin")

    def in_force(pod):
        command = ["exec", pod, "--container=outrider", "--", "outrider", "ctl", "get", "--json"]
        output = cluster.kubectl("-n", shop, *command, "http2.max_concurrent_streams")
        return json.loads(output)["settings"][0]["value"]

    install_released(cluster, shop, tmp_path)
    assert in_force("old") == "321"
    assert "it runs no mesh" in cluster.doctor("-n", shop).failures["controller"]

    cluster.install()
    cluster.wait_until_settled()
    listing = ["fleet", "list", "-n", shop]
    wait_until(lambda: "current" in cluster.outrider(*listing).stdout, "the old sidecar", 60)
    status = cluster.get("-n", shop, "proxypolicy/web")["status"]
    assert (status["phase"], status["stableRevision"]) == ("RolledBack", 1)
    assert status["history"] == load(released("status.yaml"))[0]["status"]["history"]
    assert in_force("old") == "321"

    cluster.kubectl("label", "namespace", shop, f"{INJECT_LABEL}=enabled")
    cluster.wait_for_webhook(shop)
    cluster.kubectl("-n", shop, "run", "new", "--image=localhost/busybox:1", "--labels=app=web")
    cluster.kubectl("-n", shop, "wait", "--for=condition=Ready", "pod/new", "--timeout=90s")
    assert in_force("new") == "321"
    edit = json.dumps(policy(streams(5)))
    cluster.outrider("fleet", "apply", "-n", shop, "--wait", "-", input=edit)
    assert (in_force("old"), in_force("new")) == ("5", "5")
    (sidecar,) = cluster.get("-n", shop, "pod/old")["status"]["initContainerStatuses"]
    assert sidecar["restartCount"] == 0
    cluster.doctor("-n", shop).expect()

    # The label is left on, as by somebody who forgot it.
    cluster.uninstall()
    cluster.kubectl("-n", shop, "run", "plain", "--image=localhost/busybox:1")
    assert "initContainers" not in cluster.get("-n", shop, "pod/plain")["spec"]
    cluster.doctor("-n", shop).expect(pods="with a sidecar but no controller: new.")
    cluster.kubectl("-n", shop, "delete", "pods", "--all", "--wait=false")
    wait_until(lambda: not whatever_is_ours(cluster), "the last objects to go", timeout=90)
