"""`outrider install` and the Helm chart, with no cluster."""

import json
import subprocess

import pytest

from support.cluster import program
from support.manifests import load
from support.outrider import ROOT, run

CHART = ROOT / "k8s/chart"
FLAGS = {"image": "--image", "capture": "--capture", "trustDomain": "--trust-domain",
         "issuerSecret": "--issuer-secret", "cniBinDir": "--cni-bin-dir",
         "cniConfDir": "--cni-conf-dir"}


def helm_template(values, namespace="outrider-system"):
    command = [program("helm"), "template", "outrider", CHART, "-n", namespace, "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def install(values, *flags):
    return run("install", *flags, *(f"{FLAGS[key]}={value}" for key, value in values.items()))


def by_name(text):
    return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
            for each in load(text) if each}


@pytest.mark.parametrize("values, namespace", [
    ({}, "outrider-system"),
    ({"image": "r.example:5000/o@sha256:" + "0" * 64, "capture": "cni",
      "cniBinDir": "/home/kubernetes/bin", "cniConfDir": "/etc/net.d",
      "trustDomain": "example.org", "issuerSecret": "our-ca"}, "mesh"),
    ({"image": "1", "trustDomain": "no", "issuerSecret": "true"}, "123"),
])
def test_the_chart_and_the_command_give_the_same_objects(values, namespace):
    printed = by_name(install(values, "--namespace", namespace).stdout)
    del printed["Namespace", None, namespace]
    rendered = helm_template(values, namespace).stdout
    assert by_name(rendered) == printed, "after a change to api/, run tools/chart"
    assert helm_template(values, namespace).stdout == rendered


@pytest.mark.parametrize("key, value", [
    ("image", 'a"b'),
    ("image", "a" * 513),
    ("capture", "ebpf"),
    ("cniBinDir", "bin"),
    ("cniConfDir", '/a"b'),
    ("trustDomain", "Example.org"),
    ("trustDomain", "spiffe://example.org"),
    ("issuerSecret", "other/ca"),
    ("issuerSecret", "outrider-ca"),
])
def test_both_refuse_a_bad_value_by_its_name(key, value):
    command, chart = install({key: value}), helm_template({key: value})
    assert (command.returncode, command.stdout) == (2, "") and FLAGS[key] in command.stderr
    assert chart.returncode != 0 and key in chart.stderr


def test_the_chart_refuses_a_value_that_it_does_not_have():
    result = helm_template({"trustdomain": "example.org"})
    assert result.returncode != 0 and "trustdomain" in result.stderr


def test_every_pod_is_critical_and_a_quota_covers_its_class():
    specs = {key[0]: each.get("spec")
             for key, each in by_name(install({"capture": "cni"}).stdout).items()}
    classes = [specs[kind]["template"]["spec"]["priorityClassName"]
               for kind in ("Deployment", "DaemonSet")]
    (scope,) = specs["ResourceQuota"]["scopeSelector"]["matchExpressions"]
    assert classes == scope["values"] == ["system-cluster-critical", "system-node-critical"]


def test_the_chart_has_the_version_of_the_program():
    (chart,) = load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == run("version").stdout.split()[1]
