"""A real kube-apiserver takes what `inject` writes, and what k8s/ holds."""

import subprocess

import pytest

from support.cluster import program
from support.manifests import (
    WORKLOAD_KINDS, Injected, container, dump, load, policy, service, workload)
from support.outrider import ROOT, is_sanitized, run

pytestmark = pytest.mark.skipif(is_sanitized(), reason="the other tests run inject sanitized")

FLAGS = [
    [],
    ["--lb-delay=30s", "--loopback", "--set=log.access=errors", "--config-map=proxy:proxy.yaml"],
    ["--tls-secret=tls", "--mutual-tls", "--allow-peer=spiffe://shop/web", "--controller=c:7692",
     "--outbound=9100=https://orders", "--outbound=tcp:5432=db:5432", "--outbound-secret=client"],
]


@pytest.mark.parametrize("flags", FLAGS)
def test_every_kind_is_accepted_in_a_restricted_namespace(api, flags):
    app = container(ports=[("http", 8080), ("grpc", 9000), (None, 3000)],
                    readinessProbe={"httpGet": {"port": "http"}})
    objects = [
        *(workload(app, kind=kind, name=kind.lower()) for kind in WORKLOAD_KINDS),
        service({"name": "ws", "port": 3000}, {"name": "http", "port": 80, "targetPort": "http"}),
        policy(ingress=[{"ports": [{"port": "http"}, {"port": 7681}]}]),
    ]
    api.apply(Injected(objects, *flags).text, "--dry-run=server")


@pytest.mark.parametrize("fault", [{"securityContext": {}}, {"restartPolicies": "Always"}])
def test_a_sidecar_with_a_fault_would_be_refused(api, fault):
    result = Injected([workload()])
    result.sidecar.update(fault)
    assert api.apply(result.objects, "--dry-run=server", check=False).returncode != 0


@pytest.mark.parametrize("whole", [
    {"limits": {"cpu": "200m", "memory": "128Mi"}},
    {"requests": {"cpu": "10m", "memory": "16Mi"}},
    {"requests": {"memory": "16Mi"}, "limits": {"memory": "16Mi"}},
    {"limits": {"cpu": "20m"}},
    None,
])
def test_a_pod_keeps_its_class_and_its_own_resources(api, whole):
    def admitted(objects):
        pod = load(api.apply(objects, "--dry-run=server", "--output=yaml").stdout)[0]
        requests = pod["spec"].get("resources", {}).get("requests", {})
        named = {name for figures in (whole or {}).values() for name in figures}
        return pod["status"]["qosClass"], {name: requests[name] for name in named}

    app = container() if whole else container(resources={"limits": {"cpu": 1, "memory": "1Gi"}})
    objects = [workload(app, kind="Pod", **({"resources": whole} if whole else {}))]
    assert admitted(Injected(objects).text) == admitted(objects)


SPELT = """\
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  hostNetwork: %(false)s
  terminationGracePeriodSeconds: %(sixty)s
  securityContext: {runAsUser: %(zero)s}
  containers:
  - name: app
    image: web
    ports: [{name: http, containerPort: %(port)s, protocol: %(tcp)s}]
    lifecycle: {preStop: {sleep: {seconds: %(eight)s}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: %(port)s, targetPort: %(zero)s}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, ingress: [{ports: [{port: %(port)s, protocol: TCP}]}]}
"""
PLAIN = {"false": "false", "sixty": 60, "zero": 0, "port": 8080, "tcp": "TCP", "eight": 8}


@pytest.mark.parametrize("spelling", [
    {"false": "No", "sixty": "074", "zero": "00", "port": "017620", "tcp": '""', "eight": "010"},
    {"false": "OFF", "sixty": "0x3C", "zero": "0x0", "port": "0x1f90", "eight": "0b1000"},
    {"false": "n", "sixty": "6e1", "zero": "0.0", "port": "8_080", "tcp": "~", "eight": "08"},
    {"false": "!!null ''", "sixty": "+60", "port": "!!int '0o17620'", "eight": "!!float 8.0"},
])
def test_numbers_are_read_as_the_api_server_reads_them(api, spelling):
    def as_admitted(text):
        result = api.run("create", "--dry-run=server", "--output=yaml", "--filename=-", input=text)
        pod, exposed, guard = (each["spec"] for each in load(result.stdout))
        return pod, exposed["ports"], guard

    api.run("label", "namespace", api.get("serviceaccount/default")["metadata"]["namespace"],
            "pod-security.kubernetes.io/enforce-")
    api.run("patch", "serviceaccount/default", '--patch={"automountServiceAccountToken": false}')
    spelt, plain = SPELT % {**PLAIN, **spelling}, SPELT % PLAIN
    assert as_admitted(spelt) == as_admitted(plain)
    results = (run("inject", "-", input=text).stdout for text in (spelt, plain))
    assert as_admitted(next(results)) == as_admitted(next(results))


def test_live_objects_are_injected_upgraded_and_restored(api):
    def live():
        return api.run("get", "deployments,services", "--output=yaml").stdout

    def specs():
        return [item["spec"] for item in load(live())[0]["items"]]

    app = container(lifecycle={"preStop": {"sleep": {"seconds": 3}}},
                    readinessProbe={"httpGet": {"port": "http"}})
    api.apply([workload(app), service({"port": 8080})])
    original = specs()
    api.apply(Injected(live(), "--image=a:1", "--lb-delay=10s", "--tls-secret=tls").text)
    injected = specs()
    api.apply(Injected(live()).text)
    assert specs() == injected
    api.apply(Injected(live(), "--image=a:2").text)
    assert dump(specs()) == dump(injected).replace("a:1", "a:2")
    api.apply(Injected(live(), "--remove").text)
    assert specs() == original


def test_a_chart_from_helm_create_is_accepted(api, tmp_path):
    helm = program("helm")
    subprocess.run([helm, "create", tmp_path / "shop"], check=True)
    values = {"securityContext": container()["securityContext"]}
    (tmp_path / "values.yaml").write_text(dump([values]))
    text = subprocess.check_output(
        [helm, "template", tmp_path / "shop", "--skip-tests", "--values", tmp_path / "values.yaml"],
        text=True)
    result = Injected(text)
    assert "takes port 7680 for 80" in result.notes
    assert result.text.count("# Source:") == text.count("# Source:")
    api.apply(result.text, "--dry-run=server")


def operator_resource(kind):
    """Stands in for the Prometheus Operator's definition, but does not check a `spec`."""
    plural = kind.lower() + "s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                 "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]},
    }


def test_the_base_and_the_example_are_accepted(api):
    definitions = [operator_resource(kind) for kind in ("PodMonitor", "PrometheusRule")]
    api.apply(definitions)
    api.run("wait", "--for=condition=Established", "--filename=-", input=dump(definitions))
    for folder in ("base", "example"):
        api.apply(api.run("kustomize", ROOT / "k8s" / folder).stdout, "--dry-run=server")
