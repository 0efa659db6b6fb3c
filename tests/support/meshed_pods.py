"""Pods for tests of the webhook, and ways to look into what it has made of them."""

import yaml

PREFIX = "outrider.internal/"


def pod(*containers, name="web", annotations=None, **spec):
    """The names of `annotations` are without their prefix."""
    annotations = {PREFIX + key: value for key, value in (annotations or {}).items()}
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "annotations": annotations},
            "spec": {"containers": list(containers), **spec}}


def containers_of(pod):
    """By name, in the order in which they start."""
    spec = pod["spec"]
    return {each["name"]: each for each in spec.get("initContainers", []) + spec["containers"]}


def sidecar_values(pod, flag):
    """Each value that the sidecar's arguments give to the flag, as the kubelet expands it."""
    pairs = (arg.partition("=") for arg in containers_of(pod)["outrider"]["args"])
    return [value.replace("$$", "$") for name, _, value in pairs if name == flag]


def calls_of(pod):
    """The probes and hooks that the sidecar makes, by name."""
    calls = map(yaml.safe_load, sidecar_values(pod, "--kubelet-call"))
    return {call.pop("name"): call for call in calls}


def plan_of(pod):
    text = pod["metadata"]["annotations"][PREFIX + "capture"]
    return dict(word.split("=") for word in text.split())
