"""Kubernetes objects for tests of `outrider inject`, and ways to look into its results."""

import yaml

from support import outrider

IMAGE = "localhost/outrider:test"
LABELS = {"app": "web"}
WORKLOAD_KINDS = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Pod"]


def container(name="app", ports=(("http", 8080),), **fields):
    """One that meets the `restricted` profile. A port is a dict, or (name or None, number)."""
    def declare(port):
        if isinstance(port, dict):
            return port
        return {"containerPort": port[1], **({"name": port[0]} if port[0] else {})}

    security = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    declared = {"ports": [declare(port) for port in ports]} if ports else {}
    return {"name": name, "image": "localhost/busybox:1", **declared, "securityContext": security,
            **fields}


def workload(*containers, kind="Deployment", name="web", labels=LABELS, annotations=None, **spec):
    metadata = {"labels": dict(labels), **({"annotations": annotations} if annotations else {})}
    spec = {"containers": list(containers or [container()]), **spec}
    head = {"kind": kind, "metadata": {"name": name}}
    if kind == "Pod":
        return {"apiVersion": "v1", **head, "metadata": {"name": name, **metadata}, "spec": spec}
    if "Job" not in kind:
        body = {"selector": {"matchLabels": dict(labels)},
                "template": {"metadata": metadata, "spec": spec}}
        return {"apiVersion": "apps/v1", **head, "spec": body}
    body = {"template": {"metadata": metadata, "spec": {**spec, "restartPolicy": "Never"}}}
    if kind == "CronJob":
        body = {"schedule": "0 3 * * *", "jobTemplate": {"spec": body}}
    return {"apiVersion": "batch/v1", **head, "spec": body}


def service(*ports, name="web", selector=LABELS, **spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"selector": dict(selector), "ports": list(ports), **spec}}


def policy(name="web", selector=None, **spec):
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": name},
            "spec": {"podSelector": selector or {"matchLabels": dict(LABELS)}, **spec}}


def live(obj, **status):
    """The object as `kubectl get` gives it."""
    return {**obj, "metadata": {**obj["metadata"], "uid": "1", "generation": 2}, "status": status}


def dump(objects):
    return objects if isinstance(objects, str) else yaml.dump_all(objects, sort_keys=False)


def load(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def pod_of(obj):
    if obj["kind"] == "Pod":
        return obj
    return obj["spec"].get("jobTemplate", obj)["spec"]["template"]


class Injected:
    """What `outrider inject` makes of objects or text. The properties speak of the first object."""

    def __init__(self, objects, *flags):
        result = outrider.run("inject", "-", *flags, input=dump(objects))
        assert result.returncode == 0, result.stderr
        self.text = result.stdout
        self.notes = result.stderr
        self.objects = load(self.text)

    @property
    def pod(self):
        return pod_of(self.objects[0])

    @property
    def app(self):
        return self.pod["spec"]["containers"][0]

    @property
    def sidecar(self):
        return self.pod["spec"]["initContainers"][0]

    def values(self, flag):
        """Each value that the sidecar's arguments give to the flag."""
        pairs = (arg.partition("=") for arg in self.sidecar["args"])
        return [value for name, _, value in pairs if name == flag]

    @property
    def options(self):
        return dict(value.split("=") for value in self.values("--set"))

    @property
    def routes(self):
        """{the proxy's port: (scheme, the application's port)}."""
        parts = (v.split("=") for v in self.values("--inbound") + self.values("--inbound-tls"))
        return {int(address[1:]): (url.split(":")[0], int(url.rsplit(":")[-1]))
                for _, address, url in parts}


def refusal(objects, *flags):
    """The message with which `outrider inject` refuses them."""
    result = outrider.run("inject", "-", *flags, input=dump(objects))
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    return result.stderr
