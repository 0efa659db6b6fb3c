"""Trust that is withdrawn or has expired reaches every open connection that rests on it."""

import contextlib
import json
import queue
import socket
import ssl
import threading
import time

import pytest

from support import http1, http2, websocket
from support.application import Application
from support.certificates import Authority
from support.http2_application import Http2Application
from support.waiting import PATIENCE, wait_until

ANY_PORT = "127.0.0.1:0"
SPDY = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
ENDLESS = {"content-length": str(2**40)}
# A body's and a tunnel's bytes may be a WebSocket's as well.
MESSAGE = websocket.frame(websocket.TEXT, b"still here", masked=False)
# In days. It leaves a slow machine the time to open the connections.
BRIEFLY = 5 / 86400


class Scripted(Application):
    """Takes each connection on a thread, under TLS if given a context, for the test to answer."""

    def __init__(self, context=None):
        self._context = context
        self._heads = queue.SimpleQueue()
        super().__init__()
        self.url = ("https://%s:%d" if context else "http://%s:%d") % self.address

    def _serve(self, connection):
        with contextlib.suppress(OSError, http1.Truncated):
            if self._context:
                connection.socket = self._context.wrap_socket(connection.socket, server_side=True)
            self._read(connection)

    def _read(self, connection):
        with contextlib.suppress(OSError, http1.Truncated):
            self._heads.put(connection.read_head())

    def serve_again(self, connection):
        threading.Thread(target=self._read, args=[connection], daemon=True).start()

    def next_head(self):
        return self._heads.get(timeout=PATIENCE)


def wait_for_end(wire):
    """Returns whether the end was a reset."""
    if not isinstance(wire, http1.Connection):
        stream = wire.stream
        stream.connection.wait(
            lambda: stream.ended or stream.reset_error is not None or stream.connection.closed,
            "the stream's end",
        )
        return not stream.ended
    if isinstance(wire.socket, ssl.SSLSocket):
        wire.socket.suppress_ragged_eofs = False
    try:
        wire.read_to_end()
    except (ConnectionResetError, ssl.SSLError):
        return True
    return False


class Traffic:
    """One peer's downloads, WebSockets and tunnels, with both ends of each in the test's hands."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._wires = []
        # Those whose bytes have no framing, so that only a reset shows that they were cut.
        self._unframed = []

    def dial(self, address, context, session=None):
        sock = socket.create_connection(address, timeout=PATIENCE)
        if context:
            sock = context.wrap_socket(sock, server_hostname="localhost", session=session)
        return self._cleanup.enter_context(http1.Connection(sock))

    def over_http1(self, dial, path, app):
        for fields, answer in (({}, http1.response(200, ENDLESS, None)),
                               (SPDY, http1.response(101, SPDY, None))):
            client = dial()
            client.send(http1.request("GET", path, fields))
            request = app.next_head()
            request.connection.send(answer)
            client.read_head()
            self._wires.append((client, request.connection))
            if fields:
                self._unframed += [client, request.connection]
        client = dial()
        fields = {**websocket.HANDSHAKE, "Sec-WebSocket-Version": "13"}
        client.send(http1.request("GET", path, fields))
        far = websocket.accept(app.next_head())
        assert client.read_head().status == 101
        self._wires.append((client, far.wire))

    def over_http2(self, address, context, path, app):
        client = self._cleanup.enter_context(http2.dial(address, context))
        download = client.request("GET", path)
        request = app.next_head()
        if isinstance(request, http1.Message):
            request.respond(200, ENDLESS, None)
        else:
            request.respond(200, ENDLESS, None, end=False)
        chat = websocket.ask_on(client, path, {"sec-websocket-version": "13"})
        ends = (websocket.End(request, is_client=False), websocket.accept(app.next_head()))
        for stream, far in zip((download, chat), ends):
            assert stream.wait_for_head().status == 200
            self._wires.append((websocket.StreamBytes(stream), far.wire))

    def assert_flows(self):
        for client, application in self._wires:
            application.send(MESSAGE)
            assert client.read(len(MESSAGE)) == MESSAGE

    def wait_until_cut(self):
        for client, application in self._wires:
            for wire in (client, application):
                assert wait_for_end(wire) or wire not in self._unframed


class Site:
    """A proxy that trusts the CAs in `bundle`, for its clients or else for its upstreams."""

    def __init__(self, side, ca, leaf, start_outrider, cleanup, directory):
        self.side = side
        self.bundle = directory / "bundle.crt"
        self._ca, self._leaf, self._start = ca, leaf, start_outrider
        self._cleanup, self._directory = cleanup, directory

    def trust(self, *files, path=None):
        """Replaces the bundle, or another file, with these certificates."""
        new = self._directory / "new.crt"
        new.write_bytes(b"".join(file.read_bytes() for file in files))
        return new.rename(path or self.bundle)

    def start(self, *peers):
        """Returns the Traffic of each of these Identities."""
        traffic = [Traffic(self._cleanup) for _ in peers]
        (self._with_clients if self.side == "clients" else self._with_upstreams)(peers, traffic)
        for each in traffic:
            each.assert_flows()
        return traffic

    def apply(self, layer, *flags):
        (self._directory / "layer.json").write_text(json.dumps(layer))
        self.proxy.ctl("apply", *flags, self._directory / "layer.json")

    def naming(self, path):
        """A layer with `path` in the bundle's place."""
        if self.side == "clients":
            return {"listeners": [{"name": "https", "tls": {"client_ca": str(path)}}]}
        return {"upstreams": [{"name": name, "tls": {"ca": str(path)}} for name in self.upstreams]}

    def removal(self):
        """A layer that takes away all that names the bundle."""
        listener = "https" if self.side == "clients" else "http"
        return {
            "listeners": [{"name": listener, "remove": True}],
            "upstreams": [{"name": name, "remove": True} for name in self.upstreams],
        }

    def _run(self, *flags, **kwargs):
        self.proxy = self._start(*flags, workers=2, **kwargs)

    def _with_clients(self, peers, traffic):
        app = Scripted()
        self.upstreams = ["app"]
        flags = [*self._leaf.flags, "--tls-client-ca", self.bundle]
        self._run("--listen-tls", ANY_PORT, *flags, upstream=app, config={})
        self._cleanup.callback(app.close)
        address = self.proxy.listener("https")
        for peer, each in zip(peers, traffic):
            context = self._ca.client_context(identity=peer)
            first = each.dial(address, context)
            first.send(http1.request(fields={"Connection": "close"}))
            app.next_head().respond(fields={"Connection": "close"})
            first.read_response()
            # These resume, unless their chain is about to expire.
            each.over_http1(lambda: each.dial(address, context, first.socket.session), "/", app)
            each.over_http2(address, self._ca.client_context(["h2"], peer), "/", app)

    def _with_upstreams(self, peers, traffic):
        apps = {}
        for i, peer in enumerate(peers):
            apps[f"{i}-h1"] = Scripted(peer.server_context())
            apps[f"{i}-h2"] = Http2Application(
                context=peer.server_context(["h2"]), settings={websocket.ENABLE_CONNECT_PROTOCOL: 1}
            )
        self.upstreams = list(apps)
        routes = [{"name": name, "path_prefix": f"/{name}", "upstream": name} for name in apps]
        self._run(config={
            "listeners": [{"name": "http", "address": ANY_PORT, "routes": routes}],
            "upstreams": [
                {"name": name, "endpoints": [app.url], "tls": {"ca": str(self.bundle)}}
                for name, app in apps.items()
            ],
        })
        for app in apps.values():
            self._cleanup.callback(app.close)
        address = self.proxy.address
        for i, each in enumerate(traffic):
            each.over_http1(lambda: each.dial(address, None), f"/{i}-h1", apps[f"{i}-h1"])
            each.over_http2(address, None, f"/{i}-h2", apps[f"{i}-h2"])


@pytest.fixture(params=["clients", "upstreams"])
def site(request, ca, leaf, start_outrider, cleanup, tmp_path):
    return Site(request.param, ca, leaf, start_outrider, cleanup, tmp_path)


@pytest.fixture
def old(tmp_path):
    """A second CA, which the tests withdraw."""
    return Authority(tmp_path)


@pytest.mark.threaded
def test_a_ca_that_leaves_the_file_takes_its_peers_and_no_others(site, ca, old, leaf, tmp_path):
    renewed, middle = Authority(tmp_path), ca.intermediate()
    other_root = Authority(tmp_path)
    lifted = other_root.intermediate()
    site.trust(ca.certificate, old.certificate, renewed.certificate, lifted.certificate)
    lost, *kept = site.start(
        old.intermediate().issue(), middle.issue(), renewed.issue(), lifted.issue()
    )
    leaf.key.write_text("")  # A broken pair does not hold the CA file up.
    site.trust(ca.certificate, renewed.renewed_certificate(), other_root.certificate)
    lost.wait_until_cut()
    for each in kept:
        each.assert_flows()


def test_naming_another_ca_file_is_a_withdrawal(site, ca, old, tmp_path):
    site.trust(ca.certificate, old.certificate)
    lost, kept = site.start(old.issue(), ca.issue())
    site.apply(site.naming(old.certificate), "--validate-only")
    site.apply(site.naming(ca.certificate))
    lost.wait_until_cut()
    kept.assert_flows()


def test_a_withdrawal_reaches_the_connections_of_what_was_removed(site, ca, old):
    site.trust(ca.certificate, old.certificate)
    lost, kept = site.start(old.issue(), ca.issue())
    site.apply(site.removal())
    site.proxy.ctl("set", "http.max_headers=100")
    lost.assert_flows()
    site.trust(ca.certificate)
    lost.wait_until_cut()
    kept.assert_flows()


def test_the_expiry_of_any_certificate_of_a_chain_ends_its_connections(site, ca, tmp_path):
    root, renewed = Authority(tmp_path, days=BRIEFLY), Authority(tmp_path, days=BRIEFLY)
    site.trust(ca.certificate, root.certificate, renewed.certificate)
    kept, *lost = site.start(
        renewed.issue(), root.issue(), ca.intermediate(BRIEFLY).issue(), ca.issue(days=BRIEFLY)
    )
    site.trust(ca.certificate, root.certificate, renewed.certificate, renewed.renewed_certificate())
    for each in lost:
        each.wait_until_cut()
    kept.assert_flows()


@pytest.mark.parametrize("site", ["upstreams"], indirect=True)
def test_an_upstream_that_leaves_allowed_peers_is_cut_and_then_refused(site, ca):
    site.trust(ca.certificate)
    lost, kept = site.start(*(ca.issue("127.0.0.1", f"spiffe://shop/{name}") for name in "ab"))
    tls = {"allowed_peers": ["spiffe://shop/b"]}
    site.apply({"upstreams": [{"name": name, "tls": tls} for name in site.upstreams]})
    lost.wait_until_cut()
    kept.assert_flows()
    assert site.proxy.fetch("GET", "/0-h2").proxy_error == "tls_certificate_error"


@pytest.mark.parametrize("site", ["clients"], indirect=True)
def test_a_client_that_leaves_allowed_peers_is_cut(site, ca):
    site.trust(ca.certificate)
    lost, kept = site.start(ca.issue("spiffe://shop/a"), ca.issue("spiffe://shop/b"))
    site.apply({"listeners": [{"name": "https", "allowed_peers": ["spiffe://shop/b"]}]})
    lost.wait_until_cut()
    kept.assert_flows()


@pytest.mark.parametrize("site", ["clients"], indirect=True)
def test_a_client_that_leaves_its_routes_list_is_cut(site, ca):
    site.trust(ca.certificate)
    lost, kept = site.start(ca.issue("spiffe://shop/a"), ca.issue("spiffe://shop/b"))
    routes = [{"name": "default", "allowed_peers": ["spiffe://shop/b"]}]
    site.apply({"listeners": [{"name": "https", "routes": routes}]})
    lost.wait_until_cut()
    kept.assert_flows()


@pytest.mark.parametrize("site", ["clients"], indirect=True)
@pytest.mark.parametrize("name", ["https", "renamed"])
def test_a_list_reaches_the_connections_of_a_listener_that_has_moved(site, ca, leaf, name):
    site.trust(ca.certificate)
    lost, kept = site.start(ca.issue("spiffe://shop/a"), ca.issue("spiffe://shop/b"))
    pair = {"certificate": str(leaf.certificate), "key": str(leaf.key)}
    moved = {
        "name": name,
        "address": "127.0.0.2:0",
        "tls": {"certificates": [pair], "client_ca": str(site.bundle)},
        "routes": [{"name": "default", "upstream": "app"}],
    }
    gone = [] if name == "https" else [{"name": "https", "remove": True}]
    site.apply({"listeners": [*gone, {**moved, "allowed_peers": ["spiffe://shop/*"]}]})
    lost.assert_flows()
    site.apply({"listeners": [*gone, {**moved, "allowed_peers": ["spiffe://shop/b"]}]})
    lost.wait_until_cut()
    kept.assert_flows()


def test_a_first_list_ends_the_callers_of_clear_and_tcp_listeners_but_not_outbound_ones(
    ca, leaf, start_outrider, cleanup, tmp_path
):
    app = Scripted()
    routes = [{"name": "all", "upstream": "app"}]
    kinds = {"http": {"routes": routes}, "tcp": {"tcp_upstream": "raw"}}
    flags = ["--listen-tls", ANY_PORT, *leaf.flags, "--tls-client-ca", ca.certificate]
    proxy = start_outrider(*flags, upstream=app, config={
        "listeners": [
            {"name": f"{way}-{kind}", "address": ANY_PORT, "outbound": way == "out", **fields}
            for way in ("in", "out") for kind, fields in kinds.items()
        ],
        "upstreams": [{"name": "raw", "endpoints": ["tcp://%s:%d" % app.address]}],
    })
    cleanup.callback(app.close)
    lost, kept = Traffic(cleanup), Traffic(cleanup)
    for way, each in (("in", lost), ("out", kept)):
        for kind in kinds:
            each.over_http1(lambda: each.dial(proxy.listener(f"{way}-{kind}"), None), "/", app)
        each.over_http2(proxy.listener(f"{way}-http"), None, "/", app)
        each.assert_flows()
    layer = tmp_path / "layer.json"
    layer.write_text(json.dumps({"listeners": [{"name": "https", "allowed_peers": ["cart"]}]}))
    proxy.ctl("apply", layer)
    lost.wait_until_cut()
    kept.assert_flows()


@pytest.mark.parametrize("whose", ["client", "http2 server", "http1 server"])
def test_connections_turn_over_before_a_renewed_certificate_expires(
    whose, ca, leaf, start_outrider, cleanup
):
    own, context = ca.issue(), leaf.server_context()
    app = Scripted(context if whose == "http1 server" else None)
    proxies, url = [], app.url
    if whose != "http1 server":
        flags = ["--listen-tls", ANY_PORT, *leaf.flags, "--tls-client-ca", ca.certificate]
        proxies.append(start_outrider(*flags, upstream=app, config={}))
        url = "https://%s:%d" % proxies[0].listener("https")
    flags = ["--upstream-ca", ca.certificate]
    flags += ["--upstream-cert", own.certificate, "--upstream-key", own.key]
    proxies.append(start_outrider(*flags, upstream=url))
    cleanup.callback(app.close)

    def install(identity):
        if whose == "http1 server":
            return context.load_cert_chain(identity.certificate, identity.key)
        holder, files = (proxies[-1], own) if whose == "client" else (proxies[0], leaf)
        seen = len(holder.log(msg="certificates reloaded"))
        identity.certificate.rename(files.certificate)
        identity.key.rename(files.key)
        wait_until(lambda: holder.log(msg="certificates reloaded")[seen:], "the new certificate")

    def begin():
        client = proxies[-1].connect()
        client.send(http1.request("POST", body=b""))
        return client, app.next_head()

    # Each request is answered once the next has come, so that one is always open. Nothing repeats a
    # POST, and a connection that was cut would show.
    life = 9
    expiry = time.time() + life
    install(ca.issue(days=life / 86400))
    client, request = begin()
    install(ca.issue())
    while time.time() < expiry + 1.5:
        following = begin()
        assert client.is_silent(0.1)
        request.respond()
        app.serve_again(request.connection)
        assert client.read_response().status == 200
        client.close()
        client, request = following
    assert not any("no longer trusted" in proxy.stderr() for proxy in proxies)


def test_a_withdrawal_reaches_the_connection_of_a_health_check(
    ca, old, start_outrider, start_tls_application
):
    application = start_tls_application(old.issue().server_context())
    check = {"protocol": "http", "interval": "50ms"}
    proxy = start_outrider("--upstream-ca", old.certificate, "--listen", ANY_PORT, config={
        "upstreams": [{"name": "app", "endpoints": [application.url], "health_check": check}]
    })
    wait_until(lambda: proxy.ask_admin("/readyz").status == 200, "a check that passes")
    ca.certificate.rename(old.certificate)
    wait_until(lambda: proxy.log(msg="endpoint unhealthy"), "a check that fails")


@pytest.mark.parametrize("site", ["clients"], indirect=True)
def test_renewing_the_proxys_own_certificate_cuts_nothing(site, ca, old, leaf):
    site.trust(ca.certificate, old.certificate)
    witness, kept = site.start(old.issue(), ca.issue())
    renewed = ca.issue()
    renewed.certificate.rename(leaf.certificate)
    renewed.key.rename(leaf.key)
    site.trust(ca.certificate)
    witness.wait_until_cut()  # So every connection has been looked at since.
    kept.assert_flows()


def test_a_change_of_the_systems_trust_store_reaches_a_pooled_connection(
    ca, old, start_outrider, start_tls_application, tmp_path
):
    store = tmp_path / "system.crt"
    store.write_bytes(old.certificate.read_bytes())
    application = start_tls_application(old.issue().server_context())
    proxy = start_outrider(upstream=application, env={"SSL_CERT_FILE": str(store)})
    assert proxy.fetch().status == 200
    ca.certificate.rename(store)
    wait_until(lambda: proxy.fetch().proxy_error == "tls_certificate_error", "the withdrawal")


def test_a_listener_that_is_replaced_loses_its_clients_and_its_twin_does_not(
    ca, old, leaf, start_outrider, tmp_path
):
    pair = {"certificate": str(leaf.certificate), "key": str(leaf.key)}
    listener = {
        "address": ANY_PORT,
        "tls": {"certificates": [pair], "client_ca": str(old.certificate)},
        "routes": [{"name": "all", "upstream": "app"}],
    }
    app = Scripted()
    proxy = start_outrider(upstream=app, config={
        "listeners": [{"name": name, **listener} for name in ("https", "twin")]
    })
    context = ca.client_context(identity=old.issue())
    with contextlib.closing(app), contextlib.ExitStack() as stack:
        lost, kept = Traffic(stack), Traffic(stack)
        lost.over_http1(lambda: lost.dial(proxy.listener("https"), context), "/", app)
        kept.over_http1(lambda: kept.dial(proxy.listener("twin"), context), "/", app)
        renamed = {**listener, "name": "new", "address": "%s:%d" % proxy.listener("https")}
        renamed["tls"] = {"certificates": [pair], "client_ca": str(ca.certificate)}
        layer = tmp_path / "layer.json"
        layer.write_text(json.dumps({"listeners": [{"name": "https", "remove": True}, renamed]}))
        proxy.ctl("apply", layer)
        lost.wait_until_cut()
        kept.assert_flows()
