"""The dashboard and the alerts of k8s/monitoring, against a real Prometheus."""

import json
import math
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request

import pytest

from support.application import Endpoint
from support.certificates import Authority
from support.fleet import Controller
from support.grpc_echo import GrpcClient, GrpcServer
from support.outrider import ROOT
from support.waiting import PATIENCE, wait_until

MONITORING = ROOT / "k8s/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
QUERIES = {
    f"{panel['title']}: {target['legendFormat']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}


class Prometheus:
    """A server with the alert rules, which scrapes each job's (host, port) as if in a pod."""

    def __init__(self, directory, **jobs):
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [
                {
                    "job_name": job,
                    "static_configs": [
                        {"targets": ["%s:%d" % at], "labels": {"namespace": "shop", "pod": job}}
                    ],
                }
                for job, at in jobs.items()
            ],
        }
        (directory / "prometheus.yml").write_text(json.dumps(config))
        self._log = directory / "prometheus.log"
        with self._log.open("w") as log:
            command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
            command += ["--web.listen-address=127.0.0.1:0"]
            self._process = subprocess.Popen(command, cwd=directory, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print(self._log.read_text())

    def ask(self, path, **parameters):
        wait_until(lambda: "ready to receive web requests" in self._log.read_text(), "Prometheus")
        address = re.search(r'"Listening on" .*address=(\S+)', self._log.read_text())[1]
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read().decode()}")

    def query(self, text, namespace="shop", pod="outrider"):
        """The labels of each series that would draw a line."""
        text = text.replace("$__rate_interval", "1m")
        text = text.replace("$namespace", namespace).replace("$pod", pod)
        result = self.ask("query", query=text)["result"]
        return [each["metric"] for each in result if math.isfinite(float(each["value"][1]))]

    def rules(self, but=None):
        groups = [group for group in self.ask("rules")["groups"] if group["name"] != but]
        return [rule for group in groups for rule in group["rules"]]


@pytest.fixture
def busy_proxy(cleanup, start_outrider, start_application, tmp_path):
    """A proxy, and a function that sends it a little of every kind of traffic."""
    ca = Authority(tmp_path)
    leaf = ca.issue()
    absent = Endpoint()
    cleanup.callback(absent.close)
    grpc_server = cleanup.enter_context(GrpcServer())
    upstreams = {"/": start_application(), "/test.Echo": grpc_server, "/absent": absent}
    routes = [
        {"name": f"r{i}", "path_prefix": prefix, "upstream": f"u{i}"}
        for i, prefix in enumerate(upstreams)
    ]
    tls = {"certificates": [{"certificate": str(leaf.certificate), "key": str(leaf.key)}]}
    proxy = start_outrider(
        config={
            "version": 1,
            "listeners": [
                {"name": "http", "address": "127.0.0.1:0", "routes": routes},
                {"name": "https", "address": "127.0.0.1:0", "routes": routes, "tls": tls},
            ],
            "upstreams": [
                {"name": f"u{i}", "endpoints": [each.url]}
                for i, each in enumerate(upstreams.values())
            ],
        },
        workers=2,
    )

    def load():
        assert proxy.fetch("POST", body=bytes(300_000)).status == 200
        assert proxy.fetch("GET", "/absent").status in (502, 503)
        assert proxy.fetch(fields={"X-Pad": "p" * 70_000}).status == 431
        with GrpcClient(proxy.listener("https"), ca=ca) as client:
            assert client.unary(b"a", timeout=PATIENCE) == b"a"

    return proxy, load


@pytest.fixture
def controller(cleanup, tmp_path):
    any_port = "127.0.0.1:0"
    args = ["controller", "--listen", any_port, "--admin", any_port, "--state", tmp_path / "state"]
    process = Controller(args, tmp_path)
    cleanup.callback(process.stop)
    process.wait_until_started()
    return process


def test_every_panel_has_data_and_every_alert_evaluates(cleanup, tmp_path, busy_proxy, controller):
    proxy, load = busy_proxy
    prometheus = cleanup.enter_context(
        Prometheus(tmp_path, outrider=proxy.admin, controller=controller.admin)
    )

    def loaded_for_three_scrapes():
        load()
        return prometheus.query("count_over_time(outrider_grpc_responses_total[1m]) >= 3")

    wait_until(loaded_for_three_scrapes, "three scrapes", timeout=3 * PATIENCE)
    wait_until(lambda: all(rule["health"] != "unknown" for rule in prometheus.rules()), "the rules")

    for name, target in QUERIES.items():
        series = prometheus.query(target["expr"])
        assert series, f"{name} is empty"
        for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
            assert any(label in labels for labels in series), f"{name} lacks {label}"
        if "outrider_controller" not in target["expr"]:
            assert not prometheus.query(target["expr"], pod="other"), f"{name} ignores the pod"
            assert not prometheus.query(target["expr"], namespace="other"), name

    for variable, value in zip(DASHBOARD["templating"]["list"][1:], ("shop", "outrider")):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert [labels[label] for labels in prometheus.query(selector)] == [value]

    # A rule on a misspelt name would be healthy too, and never fire. Only a mesh has the series of
    # its own group, so the tests of a mesh check those names.
    known = prometheus.ask("label/__name__/values")
    assert all(rule["health"] == "ok" for rule in prometheus.rules()), prometheus.rules()
    for rule in prometheus.rules(but="outrider-mesh"):
        assert set(re.findall(r"\b(?:outrider|process)_\w+", rule["query"])) <= set(known), rule
    assert prometheus.query('ALERTS{alertname="OutriderServerErrors", pod="$pod"}')

    # With three routes on two listeners, this is more than a default sidecar has.
    assert prometheus.query('scrape_samples_scraped{job="outrider"} < 1000')


def test_alerts_pass_their_own_tests_which_see_each_one_fire():
    tests = MONITORING / "alerts_test.yaml"
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text())
    assert sorted(alerts) == sorted(re.findall(r'alertname="(\w+)"', tests.read_text()))


def test_no_query_matches_le_as_text():
    for text in [(MONITORING / "alerts.yaml").read_text(), *(q["expr"] for q in QUERIES.values())]:
        assert not re.search(r"\ble\s*(=|!=|!~)", text)


def test_generated_files_are_up_to_date(tmp_path):
    subprocess.run([sys.executable, MONITORING / "generate.py", tmp_path], check=True)
    for name in ("dashboard.json", "prometheus-rule.yaml"):
        assert (tmp_path / name).read_text() == (MONITORING / name).read_text(), "run generate.py"


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("npm"), reason="Grafana's schema comes from npm")
def test_dashboard_fits_grafanas_schema(tmp_path):
    packages = ["@grafana/schema@13.2.3", "typescript@5"]
    install = ["npm", "install", "--ignore-scripts", "--prefix", tmp_path, *packages]
    subprocess.run(install, check=True)
    (tmp_path / "dashboard.ts").write_text(
        'import type {Dashboard} from "@grafana/schema";\n'
        # So that a JSON string may stand for an enum.
        "type J<T> = T extends string ? `${T}`"
        " : T extends object ? {[K in keyof T]: J<T[K]>} : T;\n"
        f"const d: J<Dashboard> = {json.dumps(DASHBOARD, indent=1)};\n"
    )
    flags = "--noEmit --strict --skipLibCheck --moduleResolution bundler --module esnext"
    command = ["node_modules/.bin/tsc", *flags.split(), "--target", "es2022", "dashboard.ts"]
    subprocess.run(command, cwd=tmp_path, check=True)
