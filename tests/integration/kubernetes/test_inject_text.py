"""What `inject` does not change comes through as it was written."""

import json
import random
import subprocess

import pytest
import yaml

from support import outrider
from support.cluster import program
from support.manifests import (
    Injected, container, dump, load, policy, refusal, service, workload)

WRITTEN = """\
# The café's front end ☕
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  switch: "on"
  mode: '0755'
  blob: !!binary aGk=
  script: |+
    echo "kept"   # as it is

---
# Source: an empty template
---
apiVersion: apps/v1
kind: Deployment
metadata:
    name: web   # Four spaces, to be different.
spec:
    selector:
        matchLabels: &labels
            app: web
    template:
        metadata:
            labels: *labels
        spec:
            initContainers:
                # Runs first.
                - name: migrate
                  image: migrate
            containers:
                - name: app
                  image: "web:1"
                  ports:
                      - containerPort: 8080  # The port.
                        name: http
                  readinessProbe: {httpGet: {port: http}}
                  env: [{name: A, value: "yes"}, {name: B, value: "1e3"}]
                  args:
                      - >
                          folded
                          text

            # Volumes follow.
            volumes:
                - name: secret
                  secret: {secretName: s, defaultMode: 0400}
...
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
"""


def inject_bytes(data, *flags):
    return subprocess.run([outrider.BINARY, "inject", "-", *flags], input=data, check=True,
                          capture_output=True).stdout


def test_only_the_lines_that_must_change_do():
    result = Injected(WRITTEN)
    kept = set(result.text.splitlines())
    assert [line.strip() for line in WRITTEN.splitlines() if line not in kept] == [
        "- containerPort: 8080  # The port.",
        "readinessProbe: {httpGet: {port: http}}",
        "metadata: {name: web}",
        "spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}",
    ]
    assert "# Runs first.\n                - name: migrate" in result.text
    assert result.objects == Injected(load(WRITTEN)).objects
    assert Injected(result.text, "--remove").text == WRITTEN


def test_line_ends_and_byte_order_marks_change_nothing():
    expected = inject_bytes(WRITTEN.encode())
    assert inject_bytes(WRITTEN.encode("utf-8-sig")) == expected
    assert inject_bytes(WRITTEN.rstrip().encode()) == expected.rstrip()
    assert inject_bytes(WRITTEN.replace("\n", "\r\n").encode()) == expected.replace(b"\n", b"\r\n")
    assert load(inject_bytes(WRITTEN.encode("utf-16"))) == load(expected)


@pytest.mark.parametrize("joint", ["\ufeff---\n", "---\n\ufeff"])
def test_each_of_several_joined_files_may_have_a_byte_order_mark(joint):
    text = joint.join(dump([each]) for each in (workload(), service({"port": 8080})))
    assert Injected("\ufeff" + text).text == Injected(text.replace("\ufeff", "")).text


def test_json_may_escape_a_character_as_a_surrogate_pair():
    notes = {"face": "é 😀😀", "path": "\\😀", "json": json.dumps("😀")}
    pod = json.loads(Injected(json.dumps(workload(kind="Pod", annotations=notes))).text)
    assert notes.items() <= pod["metadata"]["annotations"].items()


def test_such_an_escape_stays_where_it_is_only_text():
    rest = '\n---\nkind: ConfigMap\ndata:\n  a.json: |\n    "\\ud83d\\ude00"\n'
    assert Injected(json.dumps(workload()) + rest).text.endswith(rest)


@pytest.mark.parametrize("indent", [None, 4, "\t"])
def test_a_json_list_stays_json(indent):
    items = [workload(container(lifecycle={"preStop": {"sleep": {"seconds": 3}}})),
             service({"port": 8080})]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=indent)
    result = Injected(text)
    assert json.loads(result.text)["items"] == Injected(items).objects
    assert json.loads(Injected(result.text, "--remove").text) == json.loads(text)


def test_an_alias_keeps_its_value_when_its_anchor_changes():
    shared = container()
    keeper = {"apiVersion": "example.test/v1", "kind": "Keeper", "on": "off", "spec": shared}
    result = Injected([{"kind": "List", "items": [workload(shared), keeper]}])
    assert result.objects[0]["items"] == [Injected([workload()]).objects[0], keeper]
    assert "lost its comments" in result.notes


def test_a_value_from_a_merge_key_is_overridden_where_it_is_used():
    text = """\
apiVersion: v1
kind: Pod
x-app: &app {image: web, ports: [{name: http, containerPort: 80}]}  # Shared.
spec:
  containers:
  - <<: *app
    name: app
"""
    result = Injected(text)
    assert result.objects == Injected(json.dumps(load(text)[0])).objects


def test_any_style_of_the_same_objects_gives_the_same_result():
    objects = [
        workload(container(args=["on", "0755", "a\nb\n", "é: #"], lifecycle={}), volumes=None,
                 annotations={"note": "a long line " * 12}),
        service({"port": 8080}),
        policy(ingress=[{"ports": [{"port": 8080}]}]),
    ]
    expected = Injected(objects, "--lb-delay", "5s")
    removed = Injected(expected.text, "--remove").objects
    chance = random.Random(9)
    for _ in range(12):
        style = {
            "default_flow_style": chance.choice([True, False, None]),
            "indent": chance.randint(2, 6),
            "width": chance.choice([20, 80]),
            "sort_keys": chance.random() < 0.5,
            "explicit_start": chance.random() < 0.5,
            "allow_unicode": True,
        }
        result = Injected(yaml.dump_all(objects, **style), "--lb-delay", "5s")
        assert result.objects == expected.objects and "anew" not in result.notes, style
        back = Injected(yaml.dump_all(expected.objects, **style), "--remove")
        assert back.objects == removed and "anew" not in back.notes, style


@pytest.mark.parametrize("text, words", [
    ("", "no Deployment"),
    (dump([service({"port": 80})]), "no Deployment"),
    ("kind: Pod\nspec: [\n", "<stdin>:3:1"),
    ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "unfilled template"),
    ("é: [é, *a]", '<stdin>:1:8: no anchor called "a"'),
    ("é: {<<: 1}", '<stdin>:1:9: "<<" takes a mapping'),
    ("a:\n\tb: 1", "indent with spaces"),
    ("[" * 65 + "]" * 65, "more than 64 deep"),
    ("- &0 [a, a]\n" + "".join(f"- &{n + 1} [*{n}, *{n}]\n" for n in range(30)), "keys and values"),
    pytest.param("{kind: List, items: [%s]}" % ("1," * 200_000), "200000 objects", id="objects"),
])
def test_input_that_holds_no_workload_is_refused(text, words):
    assert words in refusal(text)


def test_a_stream_may_be_larger_than_a_config():
    large = "---\nkind: ConfigMap\ndata: {a: %s}\n" % ("x" * 1_000_000)
    assert inject_bytes((dump([workload()]) + large * 5).encode()).endswith(large.encode() * 5)


@pytest.mark.skipif(outrider.is_sanitized(), reason="a sanitizer takes memory of its own")
def test_a_long_list_takes_little_memory():
    text = dump([workload(container(args="LIST"))]).replace("LIST", "[%s]" % ("a," * 500_000))
    limit = ["prlimit", f"--data={100 << 20}"]
    result = subprocess.run([*limit, outrider.BINARY, "inject", "-"], input=text, text=True,
                            capture_output=True, check=True)
    assert result.stdout.count("a,") >= 500_000 and "anew" not in result.stderr


def build(folder):
    return subprocess.check_output([program("kustomize"), "build", folder], text=True)


def in_any_order(value):
    """Kustomize reorders the items that it merges."""
    if isinstance(value, list):
        return [in_any_order(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: sorted(map(in_any_order, item), key=lambda each: json.dumps(each, sort_keys=True))
            if key in ("ports", "volumes") else in_any_order(item) for key, item in value.items()}


def test_the_kustomize_patch_gives_what_injection_gives_and_so_does_its_removal(tmp_path):
    def patched(objects, *flags):
        (tmp_path / "base.yaml").write_text(dump(objects))
        (tmp_path / "patch.yaml").write_text(Injected(objects, "--output=kustomize", *flags).text)
        (tmp_path / "kustomization.yaml").write_text(json.dumps({
            "resources": ["base.yaml"], "patches": [{"path": "patch.yaml"}],
            "sortOptions": {"order": "fifo"}}))
        return in_any_order(load(build(tmp_path)))

    wait = ["wget", "-qO-", "http://127.0.0.1:7690/drained"]
    ports = [("http", 8080), ("db", 5432), {"name": "grpc", "containerPort": 9, "protocol": "TCP"}]
    objects = [
        workload(container("first", (), lifecycle={"preStop": {"exec": {"command": wait}}}),
                 container(ports=ports, lifecycle={"preStop": {"sleep": {"seconds": 3}}}),
                 initContainers=[container("migrate", ())],
                 volumes=[{"name": "v", "emptyDir": {}}]),
        workload(kind="CronJob", name="nightly", labels={"a": "b"}),
        service({"name": "a", "port": 8080}, {"name": "b", "port": 5432},
                {"name": "c", "port": 9, "targetPort": 9, "protocol": "TCP"}),
        policy(ingress=[{"ports": [{"port": 8080}]}]),
    ]
    injected = Injected(objects, "--lb-delay=9s").objects
    assert patched(objects, "--lb-delay=9s") == in_any_order(injected)
    assert patched(injected, "--remove") == in_any_order(objects)


def test_the_examples_patch_is_what_inject_writes():
    example = outrider.ROOT / "k8s/example"
    patch = Injected(build(example / "app"), "--output", "kustomize")
    assert patch.text == (example / "outrider.yaml").read_text()
