import contextlib
import json
import sys

import pytest

from support.application import Endpoint
from support.outbound import PROGRAMS
from support.pods import Node


@pytest.fixture
def start_outbound(start_outrider):
    """Starts the proxy with one outbound listener, `http`, that leads to the upstream `svc`.

    `endpoints` are URLs or have one. `route` adds to the route, and keywords to the upstream.
    """

    def start(*endpoints, route=None, workers=1, **upstream):
        listener = {
            "name": "http", "address": "127.0.0.1:0", "outbound": True,
            "routes": [{"name": "all", "upstream": "svc", **(route or {})}],
        }
        urls = [getattr(each, "url", each) for each in endpoints]
        config = {
            "listeners": [listener],
            "upstreams": [{"name": "svc", "endpoints": urls, **upstream}],
        }
        return start_outrider("--access-log", "-", config=config, workers=workers)

    return start


@pytest.fixture
def apply(tmp_path):
    """Runs `ctl apply` with a dict."""

    def run(proxy, layer):
        (tmp_path / "layer.json").write_text(json.dumps(layer))
        proxy.ctl("apply", tmp_path / "layer.json")

    return run


@pytest.fixture
def absent(cleanup):
    """Makes an endpoint that refuses connections."""
    return lambda: cleanup.enter_context(contextlib.closing(Endpoint()))


@pytest.fixture
def node(cleanup, tmp_path):
    return Node(cleanup, tmp_path)


@pytest.fixture
def start_caller(start_outrider, cleanup, node):
    """Moves the test into a pod, and starts its sidecar with port 9000 leading to `url`.

    A `url` with no scheme makes it a TCP listener.
    """

    def start(url, *flags, **upstream):
        pod = node.add_pod()
        cleanup.enter_context(pod.entered())
        config = {"upstreams": [{"name": "outbound-9000", **upstream}]} if upstream else {}
        port = "9000" if "://" in url else "tcp:9000"
        proxy = start_outrider(
            "--outbound", f"{port}={url}", *flags, config={"version": 1, **config},
            launcher=node.with_dns, workers=2,
        )
        proxy.pod = pod
        return proxy

    return start


@pytest.fixture
def start_pod(node, tmp_path):
    """A pod with an HTTP `process` and its `journal`."""

    def start(delay=0):
        pod = node.add_pod()
        pod.journal = tmp_path / pod.address
        pod.process = pod.spawn(sys.executable, PROGRAMS / "http_pod.py", pod.journal, delay)
        return pod

    return start
