"""A file is reloaded just when a new process would start with it, and to the same effect."""

import contextlib
import json
import random
import signal

import pytest

from support import http1
from support.fleet import policy
from support.lone_controller import lone_controller  # noqa: F401
from support.outrider import Outrider
from support.waiting import wait_until

ANY_PORT = "127.0.0.1:0"
PATHS = ("/", "/api", "/static/")


def reload(proxy, path, config):
    """Why the file was refused; empty if it was not."""
    new = path.with_suffix(".new")
    new.write_text(json.dumps(config))
    new.rename(path)
    # The second reload is logged after any that was under way when the file was replaced.
    for _ in range(2):
        seen = len(proxy.log(source="file"))
        proxy.signal(signal.SIGHUP)
        wait_until(lambda: proxy.log(source="file")[seen:], "the reload")
    return proxy.log(source="file")[-1].get("error", "")


def apply(proxy, directory, layer):
    """Whether `ctl apply` took the layer."""
    (directory / "layer.json").write_text(json.dumps(layer))
    return proxy.ctl("apply", directory / "layer.json", check=False).returncode == 0


@pytest.fixture
def path(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    return tmp_path / "config.json"


@pytest.fixture
def controller(lone_controller):  # noqa: F811
    return lone_controller


def test_the_route_from_flags_gives_way_to_the_files_and_comes_back(start_outrider, path, blue):
    proxy = start_outrider("--listen", ANY_PORT, upstream=blue, config=path)
    routes = [
        {"name": "api", "path_prefix": "/api", "upstream": "app"},
        {"name": "rest", "direct_response": {"status_code": 403}},
    ]
    assert not reload(proxy, path, {"listeners": [{"name": "http", "routes": routes}]})
    assert [proxy.fetch("GET", each).status for each in ("/", "/api")] == [403, 200]
    assert not reload(proxy, path, {})
    assert proxy.fetch().status == 200


@pytest.mark.parametrize("above", ["ctl", "policy"])
def test_a_file_cannot_rest_on_a_layer_above_it(start_outrider, path, blue, controller, above):
    proxy = start_outrider("--listen", ANY_PORT, *controller.enrolment, upstream=blue, config=path)
    controller.wait_for_sidecars(1)
    layer = {"upstreams": [{"name": "other", "endpoints": [blue.url]}]}
    assert apply(proxy, path.parent, layer) if above == "ctl" else controller.apply(policy(layer))
    routes = [{"name": "a", "upstream": "app"}, {"name": "b", "upstream": "other"}]
    error = reload(proxy, path, {"listeners": [{"name": "http", "routes": routes}]})
    assert 'no upstream is called "other"' in error and "restart" in error


def test_a_layer_above_cannot_hide_a_missing_directory(start_outrider, path, blue, tmp_path):
    proxy = start_outrider("--listen", ANY_PORT, upstream=blue, config=path)
    removal = {"listeners": [{"name": "http", "routes": [{"name": "site", "remove": True}]}]}
    assert apply(proxy, tmp_path, removal)
    site = {"name": "site", "files": {"directory": str(tmp_path / "missing")}}
    routes = [{"name": "all", "upstream": "app"}, site]
    assert "missing" in reload(proxy, path, {"listeners": [{"name": "http", "routes": routes}]})


def test_a_file_that_leaves_nothing_to_serve_is_refused(start_outrider, path):
    routes = [{"name": "all", "direct_response": {}}]
    listeners = [{"name": "http", "address": ANY_PORT, "routes": routes}]
    path.write_text(json.dumps({"listeners": listeners}))
    proxy = start_outrider(config=path)
    assert "no application" in reload(proxy, path, {})
    assert proxy.fetch().status == 200


class Layers:
    """Random flags and layers. They share few names, so that they often meet."""

    def __init__(self, seed, urls, directory):
        self.random = random.Random(seed)
        self.urls = urls
        self.directory = directory

    def some(self, choices, chance):
        return [each for each in choices if self.random.random() < chance]

    def flags(self):
        flags = [
            ("--files", f"/static={self.directory}"),
            ("--inbound", f"second={ANY_PORT}={self.urls[1]}"),
            ("--set", "http.max_headers=20"),
        ]
        # Without --listen, some files would bring the default listener, whose port is fixed.
        chosen = [("--listen", ANY_PORT), ("--upstream", self.urls[0]), *self.some(flags, 0.4)]
        return [word for flag in chosen for word in flag]

    def route(self, name):
        action = self.random.choice([
            *[{"upstream": "app"}] * 4,
            {"upstream": "other"},
            {"direct_response": {"status_code": 403}},
            {"files": {"directory": str(self.directory / self.random.choice(["", "", "missing"]))}},
            {"timeouts": {"request": "5s"}},
            {"remove": True},
        ])
        match = {} if "remove" in action else {"path_prefix": self.random.choice(PATHS)}
        return {"name": name, **match, **action}

    def listener(self, name):
        if self.random.random() < 0.1:
            return {"name": name, "remove": True}
        routes = [self.route(each) for each in self.some(["default", "a", "b"], 0.4)]
        address = {"address": ANY_PORT} if self.random.random() < 0.8 else {}
        return {"name": name, "routes": routes, **address}

    def layer(self):
        listeners = self.some(["http"], 0.7) + self.some(["second"], 0.3)
        return {
            "listeners": [self.listener(name) for name in listeners],
            "upstreams": [
                {"name": name, "endpoints": [self.random.choice(self.urls)]}
                for name in self.some(["app", "other"], 0.5)
            ],
        }


def behaviour(proxy):
    status = proxy.ctl_json("status")
    answers = {}
    for name in sorted(each["name"] for each in status["listeners"]):
        for target in PATHS:
            answer = http1.fetch(proxy.listener(name), "GET", target)
            answers[name, target] = answer.status, answer.body
    return status["config_hash"], answers


@pytest.mark.parametrize("seed", range(6))
def test_random_files_under_random_layers(seed, blue, green, controller, path, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "index.html").write_text("site")
    layers = Layers(seed, [blue.url, green.url], site)
    flags = [*layers.flags(), "--admin", ANY_PORT, "--control", ANY_PORT, "--workers", 1]
    flags += ["--config", path, "--grant-directory", site]
    flags += ["--grant-socket", "%s:%d" % green.address]
    flags += controller.enrolment

    @contextlib.contextmanager
    def started():
        """A new process, once it has its policies; or None if it refuses them or the file."""
        directory = tmp_path_factory.mktemp("outrider")
        proxy = Outrider(["run", *flags, "--name", directory.name], directory)

        def state():
            return [s["state"] for s in controller.sidecars() if s["name"] == directory.name]

        try:
            wait_until(lambda: proxy.log(msg="started") or not proxy.is_running(), "a start")
            if proxy.is_running():
                wait_until(lambda: state() not in ([], ["SIDECAR_STATE_PENDING"]), "its policies")
            yield proxy if state() == ["SIDECAR_STATE_CURRENT"] else None
        finally:
            proxy.stop()

    outcomes = set()
    with started() as running:
        while seed % 2 and controller.apply(policy(layers.layer()), check=False).returncode:
            pass
        while not apply(running, path.parent, control := layers.layer() if seed % 3 else {}):
            pass
        for _ in range(12):
            before = behaviour(running)
            refusal = reload(running, path, file := layers.layer())
            outcomes.add(bool(refusal))
            with started() as restarted:
                accepted = restarted is not None and apply(restarted, path.parent, control)
                assert accepted == (not refusal), (file, control, refusal)
                assert behaviour(running) == (behaviour(restarted) if accepted else before), file
    assert outcomes == {True, False}
