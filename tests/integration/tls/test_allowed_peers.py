"""Who may call belongs to the listener, whatever a file, a policy or `ctl apply` adds."""

import json
import signal
import socket

import pytest

from support import http1
from support.fleet import policy
from support.lone_controller import lone_controller  # noqa: F401
from support.waiting import PATIENCE, wait_until

CART = "spiffe://shop.test/sa/cart"
SHOP = "spiffe://shop.test/*"
ANY_PORT = "127.0.0.1:0"
ALL = [{"name": "all", "upstream": "app"}]
SLOW = {"name": "slow", "path_prefix": "/slow", "upstream": "app", "timeouts": {"request": "9s"}}


@pytest.fixture
def tls(ca, leaf):
    pair = {"certificate": str(leaf.certificate), "key": str(leaf.key)}
    return {"certificates": [pair], "client_ca": str(ca.certificate)}


@pytest.fixture
def statuses(ca):
    """What the cart gets from a TLS listener, another of the shop's peers, and a stranger."""
    names = (CART, "spiffe://shop.test/sa/ads", "spiffe://other.test/sa/cart")
    contexts = [ca.client_context(identity=ca.issue(name)) for name in names]

    def status(address, context, path):
        plain = socket.create_connection(address, timeout=PATIENCE)
        with http1.Connection(context.wrap_socket(plain, server_hostname="localhost")) as client:
            return client.exchange("GET", path).status

    return lambda proxy, name="https", path="/": [
        status(proxy.listener(name), context, path) for context in contexts
    ]


@pytest.fixture(params=["file", "policy", "ctl"])
def guarded(request, start_tls, ca, leaf, tmp_path):
    """A proxy that admits the shop. Its `add(layer)` returns why that was refused, if it was."""
    path = tmp_path / "layer.json"
    path.write_text("{}")
    flags = [*leaf.flags, "--tls-client-ca", ca.certificate, "--allow-peer", SHOP]
    flags += ["--listen", ANY_PORT]
    if request.param == "policy":
        controller = request.getfixturevalue("lone_controller")
        flags += controller.enrolment
    proxy = start_tls(*flags, config=path if request.param == "file" else None)
    if request.param == "policy":
        controller.wait_for_sidecars(1)

    def add(layer):
        path.write_text(json.dumps(layer))
        if request.param == "ctl":
            return proxy.ctl("apply", path, check=False).stderr
        if request.param == "policy":
            result = controller.apply(policy(layer), check=False)
            return result.stderr if result.returncode else ""
        seen = len(proxy.log(source="file"))
        proxy.signal(signal.SIGHUP)
        return wait_until(lambda: proxy.log(source="file")[seen:], "the reload")[0].get("error", "")

    proxy.add = add
    return proxy


def test_a_new_route_admits_no_more_callers(guarded, statuses):
    assert statuses(guarded, path="/slow") == [200, 200, 403]
    assert not guarded.add({"listeners": [{"name": "https", "routes": [SLOW]}]})
    assert statuses(guarded, path="/slow") == [200, 200, 403]


def test_no_listener_beside_it_admits_more(guarded, statuses, tls, echo):
    listeners = [
        {"name": "second", "address": ANY_PORT, "tls": tls, "routes": ALL},
        {"name": "clear", "address": ANY_PORT, "routes": ALL},
        {"name": "bytes", "address": ANY_PORT, "tcp_upstream": "raw"},
        {"name": "out", "address": ANY_PORT, "outbound": True, "routes": ALL},
    ]
    upstreams = [{"name": "raw", "endpoints": ["tcp://%s:%d" % echo.address]}]
    assert not guarded.add({"listeners": listeners, "upstreams": upstreams})
    forged = {"X-Forwarded-Client-Cert": f"URI={CART}"}
    for name in ("http", "clear"):
        assert guarded.connect(name).exchange(fields=forged).status == 403
    with pytest.raises(ConnectionError):
        guarded.connect("bytes").exchange()
    assert not echo.requests
    assert statuses(guarded, "second") == [200, 200, 403]
    assert guarded.connect("out").exchange().status == 200


def test_a_listener_in_its_place_admits_no_more(guarded, statuses, tls):
    gone = [{"name": name, "remove": True} for name in ("http", "https")]
    new = {"name": "new", "address": ANY_PORT, "tls": tls, "routes": ALL}
    assert not guarded.add({"listeners": [*gone, new]})
    assert statuses(guarded, "new") == [200, 200, 403]


def test_the_list_can_be_narrowed_and_cannot_be_widened(guarded, statuses):
    wider = [SHOP, "spiffe://other.test/*"]
    refusal = guarded.add({"listeners": [{"name": "https", "allowed_peers": wider}]})
    assert '"spiffe://other.test/*" is not admitted' in refusal
    assert statuses(guarded) == [200, 200, 403]
    assert not guarded.add({"listeners": [{"name": "https", "allowed_peers": [CART]}]})
    assert statuses(guarded) == [200, 403, 403]


def test_a_routes_own_list_applies_as_well(guarded, statuses):
    route = {**SLOW, "allowed_peers": [CART, "spiffe://other.test/*"]}
    assert not guarded.add({"listeners": [{"name": "https", "routes": [route]}]})
    assert statuses(guarded, path="/slow") == [200, 403, 403]


@pytest.fixture
def start_with(start_outrider, echo):
    upstreams = [{"name": "app", "endpoints": [echo.url]}]
    return lambda *listeners: start_outrider(
        config={"listeners": listeners, "upstreams": upstreams}
    )


def test_a_list_in_the_file_guards_the_clear_listener_beside_it(start_with, tls, statuses):
    proxy = start_with(
        {"name": "https", "address": ANY_PORT, "tls": tls, "routes": ALL, "allowed_peers": [CART]},
        {"name": "http", "address": ANY_PORT, "routes": ALL},
    )
    assert statuses(proxy) == [200, 403, 403]
    assert proxy.fetch().status == 403
    assert CART in proxy.ctl("get", "listeners.http").stdout


def test_a_layer_cannot_draw_requests_away_from_a_routes_list(start_with, tls, statuses, tmp_path):
    routes = [{**ALL[0], "allowed_peers": [CART]}]
    proxy = start_with({"name": "https", "address": ANY_PORT, "tls": tls, "routes": routes})
    layer = tmp_path / "layer.json"
    layer.write_text(json.dumps({"listeners": [{"name": "https", "routes": [SLOW]}]}))
    assert "give it allowed_peers too" in proxy.ctl("apply", layer, check=False).stderr
    assert statuses(proxy, path="/slow") == [200, 403, 403]
