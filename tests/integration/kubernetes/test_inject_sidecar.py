"""The container that `inject` adds, its drain, and injecting again."""

import pytest

from support.manifests import (
    IMAGE, WORKLOAD_KINDS, Injected, container, dump, refusal, service, workload)

WAIT = {"httpGet": {"path": "/drained", "port": 7690}}
GRACE = "terminationGracePeriodSeconds"


@pytest.mark.parametrize("kind", WORKLOAD_KINDS)
def test_each_kind_gets_a_native_sidecar_once_and_loses_it_again(kind):
    objects = [workload(kind=kind, initContainers=[container("migrate", ())])]
    result = Injected(objects, "--image", IMAGE)
    names = [each["name"] for each in result.pod["spec"]["initContainers"]]
    assert names == ["outrider", "migrate"]
    assert (result.sidecar["image"], result.sidecar["restartPolicy"]) == (IMAGE, "Always")
    assert result.sidecar["startupProbe"]["httpGet"]["path"] == "/livez"
    assert result.app["lifecycle"]["preStop"] == WAIT
    assert Injected(result.text).text == result.text
    assert Injected(result.text, "--remove").text == dump(objects)


def test_a_new_image_keeps_the_settings_and_what_was_changed_by_hand():
    flags = ["--port", "http=h2c", "--set", "http2.max_concurrent_streams=500", "--lb-delay", "20s",
             "--tls-secret", "tls", "--mutual-tls", "--allow-peer", "a.example", "--loopback",
             "--config-map", "proxy", "--controller", "controller:7692",
             "--outbound", "9000=https://orders", "--outbound-secret", "client"]
    result = Injected([workload(), service({"port": 8080})], "--image", "a:1", *flags)
    assert Injected(result.text, "--image", "a:2").text == result.text.replace("a:1", "a:2")
    assert Injected(result.text, *flags).text == result.text
    result.sidecar["resources"] = {"limits": {"cpu": "4"}}
    result.sidecar["args"].append("--access-log=-")
    result.sidecar["env"].append({"name": "TZ", "value": "UTC"})
    upgraded = Injected(result.objects, "--image", "a:2")
    assert upgraded.sidecar == {**result.sidecar, "image": "a:2"}


def test_later_flags_replace_earlier_ones_and_options_add_up():
    first = Injected([workload()], "--lb-delay", "20s", "--set", "log.level=debug",
                     "--set", "http.max_headers=50")
    second = Injected(first.text, "--lb-delay", "1m", "--set", "http.maxHeaders=60")
    assert second.pod["spec"][GRACE] == 90
    assert [value for value in second.values("--set") if not value.startswith("drain.")] == [
        "http.max_headers=60", "log.level=debug"]


def test_choosing_other_ports_keeps_the_numbers_that_stay_and_gives_back_the_rest():
    app = container(ports=[("http", 8080), ("grpc", 9000)])
    first = Injected([workload(app), service({"port": 8080}, {"port": 9000})])
    second = Injected(first.text, "--port", "grpc")
    assert second.routes == {7681: ("h2c", 9000)}
    assert second.objects[1]["spec"]["ports"] == [
        {"port": 8080}, {"port": 9000, "targetPort": 7681}]


@pytest.mark.parametrize("grace, flags, total, min_period, deadline", [
    (None, [], None, "2s", "25s"),
    (5, [], 5, "2s", "4s"),
    (600, [], 600, "2s", "595s"),
    (None, ["--lb-delay", "45s"], 75, "47s", "70s"),
    (10, ["--lb-delay", "1.5s"], 12, "4s", "11s"),
    (None, ["--set", "drain.deadline=10s"], None, "2s", "10s"),
])
def test_the_drain_fits_the_grace_period(grace, flags, total, min_period, deadline):
    objects = [workload(**({GRACE: grace} if grace else {}))]
    result = Injected(objects, *flags)
    assert result.pod["spec"].get(GRACE) == total
    assert result.options["drain.min_period"] == min_period
    assert result.options["drain.quiet_period"] == "2s"
    assert result.options["drain.deadline"] == deadline
    assert Injected(result.text, "--remove").objects == objects


@pytest.mark.parametrize("hook", [
    {"sleep": {"seconds": 10}},
    {"exec": {"command": ["/bin/sleep", "10"]}},
    {"exec": {"command": ["sh", "-c", "sleep 10"]}},
])
def test_the_drain_lasts_as_long_as_a_hook_slept(hook):
    objects = [workload(container(lifecycle={"preStop": hook}))]
    result = Injected(objects)
    assert result.app["lifecycle"]["preStop"] == WAIT
    assert result.options["drain.min_period"] == "10s"
    assert Injected(result.text, "--remove").objects == objects


def test_any_other_hook_stays_and_the_user_is_told_what_to_add():
    def with_hook(script):
        hook = {"preStop": {"exec": {"command": ["sh", "-c", script]}}}
        result = Injected([workload(container(lifecycle=hook), container("worker", ()))])
        assert result.app["lifecycle"] == hook
        assert result.pod["spec"]["containers"][1]["lifecycle"]["preStop"] == WAIT
        return result.notes

    advice = "wget -qO- http://127.0.0.1:7690/drained"
    assert 'container "app"' in with_hook("sleep 5; nginx -s quit") and advice in with_hook("quit")
    assert "preStop" not in with_hook(advice + "; nginx -s quit")


def test_the_applications_own_scraping_stays():
    assert Injected([workload()]).pod["metadata"]["annotations"]["prometheus.io/port"] == "7690"
    own = {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
    result = Injected([workload(annotations=own)])
    annotations = result.pod["metadata"]["annotations"]
    assert {k: v for k, v in annotations.items() if k.startswith("prometheus")} == own
    assert result.sidecar["ports"][0]["name"] == "outrider-admin"
    assert Injected(result.text, "--remove").objects == [workload(annotations=own)]


def test_the_proxy_calls_loopback_only_when_told_to():
    assert "OUTRIDER_POD_IP" in Injected([workload()]).values("--inbound")[0]
    assert Injected([workload()], "--loopback").values("--inbound") == [
        "http=:7680=http://127.0.0.1:8080"]


def test_the_sidecar_of_a_pod_that_runs_as_root_does_not():
    result = Injected([workload(securityContext={"runAsUser": 0})])
    assert result.sidecar["securityContext"]["runAsUser"] == 65532
    later = Injected([workload()])
    later.pod["spec"]["securityContext"] = {"runAsUser": 0}
    assert Injected(later.objects).sidecar == result.sidecar


def test_a_config_map_in_the_input_is_checked():
    def objects(**data):
        return [workload(), {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "proxy"},
                             "data": data}]

    result = Injected(objects(only="version: 1"), "--config-map", "proxy")
    assert result.values("--config") == ["/var/run/outrider/config/only"]
    assert 'did you mean "version"' in refusal(objects(only="verson: 1"), "--config-map", "proxy")
    assert "NAME:KEY" in refusal(objects(a="", b=""), "--config-map", "proxy")


@pytest.mark.parametrize("spec, flags, words", [
    ({"hostNetwork": True}, [], 'Deployment "web": with hostNetwork'),
    ({"os": {"name": "windows"}}, [], "only on Linux"),
    ({GRACE: 2}, [], "raise it by at least 3"),
    ({"initContainers": [container("outrider")]}, [], "container called outrider"),
    ({"volumes": [{"name": "outrider-tls"}]}, [], 'volume "outrider-tls"'),
    ({"volumes": "none"}, [], 'Deployment "web": volumes must be a list'),
    ({"containers": []}, [], "no containers at spec.template.spec.containers"),
    ({"containers": [container(ports=[("http", "${PORT}")])]}, [], 'not "${PORT}"'),
    ({"annotations": {"outrider.internal/injection": "{"}}, [], "is damaged"),
    ({}, ["--set", "http2.max_streams=1"], "did you mean"),
    ({}, ["--set", "buffer.min_size=1MiB"], "buffer.max_size"),
    ({}, ["--set", "drain.deadline=30s"], GRACE),
    ({}, ["--lb-delay", "soon"], "--lb-delay"),
    ({}, ["--tls-secret", "My Secret"], "--tls-secret"),
    ({"containers": [container(ports=())]}, ["--outbound=1=http://a", "--tls-secret=a"], "--port"),
    ({}, ["--config-map", "proxy:a:b"], "is not a key"),
    ({}, ["--config-map", "proxy:conf/a.yaml"], "is not a key"),
    ({}, ["--mutual-tls"], "needs --tls-secret"),
    ({}, ["--outbound", "orders"], "--outbound"),
    ({}, ["--controller", "http://x"], "--controller"),
    ({}, ["--output", "helm"], "kustomize"),
    ({}, ["--remove", "--image", IMAGE], "--remove"),
])
def test_what_cannot_be_done_is_refused_with_its_cause(spec, flags, words):
    assert words in refusal([workload(**spec)], *flags)
