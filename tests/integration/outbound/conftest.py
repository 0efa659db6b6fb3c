import contextlib
import json

import pytest

from support.application import Endpoint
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
