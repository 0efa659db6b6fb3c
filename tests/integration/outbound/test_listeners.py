"""The application's way out: HTTP and TCP listeners on loopback, and mutual TLS beyond them."""

import concurrent.futures
import contextlib
import hashlib

import pytest

from support.application import Endpoint
from support.bulk import KIB, pattern
from support.certificates import Authority
from support.drain import drain_and_wait, refuses_connections
from support.http1 import Connection, dial, fetch, request
from support.outrider import run
from support.waiting import PATIENCE, wait_until

NO_OTHER_LISTENER = {"version": 1}


@pytest.fixture
def start_with(start_outrider):
    """Starts the proxy with `--outbound FLAG`, and gives it the listener's address as `out`."""

    def start(flag, *flags, **kwargs):
        if "upstream" not in kwargs:
            kwargs["config"] = NO_OTHER_LISTENER
        proxy = start_outrider("--outbound", flag, *flags, **kwargs)
        proxy.out = proxy.listener("outbound-0")
        return proxy

    return start


class TestHttp:
    def test_a_call_reaches_only_the_configured_upstream_under_its_name(self, start_with, app):
        proxy = start_with(f"0={app.url}")
        assert proxy.out[0] == "127.0.0.1"
        for sent, host in [
            (request(host="localhost:9000"), "%s:%d" % app.address),
            (request(host="%s:%d" % proxy.out), "%s:%d" % app.address),
            (request("GET", "http://127.0.0.1.test/"), "127.0.0.1.test"),
        ]:
            with dial(proxy.out) as client:
                client.send(sent)
                seen = app.next_request()
                assert (seen.get("Host"), seen.get("X-Forwarded-For")) == (host, None)
                seen.respond()
                next_hop = 'outrider; next-hop="%s:%d"' % app.address
                assert client.read_response().get("Proxy-Status") == next_hop
        assert fetch(proxy.out, "CONNECT", "%s:%d" % app.address).status == 501

    def test_a_last_call_succeeds_after_the_inbound_side_has_drained(
        self, start_with, start_application
    ):
        proxy = start_with(f"0={start_application().url}", upstream=start_application())
        with dial(proxy.out) as kept:
            assert kept.exchange().status == 200
            assert drain_and_wait(proxy)["phase"].lower().endswith("drained")
            assert refuses_connections(proxy.address)
            assert fetch(proxy.out).status == kept.exchange().status == 200
            proxy.signal()
            assert proxy.wait() == 0

    def test_an_upstream_that_is_down_does_not_fail_readiness(self, start_with, app, absent):
        proxy = start_with(f"0={absent().url}", upstream=app)
        assert proxy.ask_admin("/readyz").status == 200

    @pytest.mark.parametrize("listener, upstream, hops", [
        ("outbound-0", "outbound-0", 2), ("http", "app", 33)
    ])
    def test_a_request_that_loops_back_is_refused(
        self, start_with, app, apply, listener, upstream, hops
    ):
        proxy = start_with(f"0={app.url}", upstream=app)
        address = proxy.listener(listener)
        apply(proxy, {"upstreams": [{"name": upstream, "endpoints": ["http://%s:%d" % address]}]})
        answer = fetch(address)
        assert (answer.status, answer.proxy_error) == (502, "proxy_loop_detected")
        proxy.wait_for_metric("outrider_requests_total", hops)

    def test_an_outbound_listener_beyond_loopback_is_refused(self):
        config = """
listeners: [{name: out, address: ":9000", outbound: true, tcp_upstream: db}]
upstreams: [{name: db, endpoints: ["tcp://db:1"]}]"""
        result = run("check", "-", input=config)
        assert result.returncode == 2 and "must be on loopback" in result.stderr


class TestTcp:
    @pytest.fixture
    def server(self, cleanup):
        server = cleanup.enter_context(contextlib.closing(Endpoint()))
        server.listen()
        server.socket.settimeout(PATIENCE)
        server.accept = lambda: cleanup.enter_context(Connection(server.socket.accept()[0]))
        server.flag = "tcp:0=%s:%d" % server.address
        return server

    def test_a_server_that_speaks_first_is_heard(self, start_with, server):
        proxy = start_with(server.flag)
        with dial(proxy.out) as client:
            peer = server.accept()
            peer.send(b"220 ready\r\n")
            assert client.read_line() == "220 ready"
            client.send(b"QUIT\r\n")
            assert peer.read_line() == "QUIT"
            assert proxy.ctl_json("endpoints")["endpoints"][0]["active_requests"] in (1, "1")
            peer.close()
            assert client.read_to_end() == b""
        proxy.wait_for_metric("outrider_connections", 0)
        assert proxy.metric("outrider_requests_total", protocol="tcp", code=200) == 1

    def test_early_bytes_and_a_half_close_arrive_and_the_answer_follows(self, start_with, server):
        proxy, data = start_with(server.flag), pattern(4096 * KIB)
        for sent in b"", b"short", data:
            with dial(proxy.out) as client, concurrent.futures.ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: (client.send(sent), client.half_close()))
                peer = server.accept()
                peer.send(hashlib.sha256(peer.read_to_end()).digest())
                peer.close()
                assert client.read_to_end() == hashlib.sha256(sent).digest()

    def test_an_endpoint_that_refuses_is_passed_over(self, start_with, server, absent):
        proxy = start_with("tcp:0=%s:%d" % absent().address, "--outbound", server.flag)
        with dial(proxy.out) as client:
            server.accept().send(b"hello")
            assert client.read(5) == b"hello"

    @pytest.mark.parametrize("error", ["connection_refused", "proxy_loop_detected"])
    def test_a_client_that_cannot_be_carried_is_reset(self, start_with, absent, apply, error):
        proxy = start_with("tcp:0=%s:%d" % absent().address, "--access-log", "-")
        if error == "proxy_loop_detected":
            endpoints = ["tcp://localhost:%d" % proxy.out[1]]
            apply(proxy, {"upstreams": [{"name": "outbound-0", "endpoints": endpoints}]})
        with pytest.raises(ConnectionResetError), dial(proxy.out) as client:
            client.receive()
        assert f'"error":"{error}"' in wait_until(proxy.stdout)
        assert proxy.metric("outrider_requests_total") == 1

    @pytest.mark.parametrize("length", [2, 3])
    def test_a_chain_of_listeners_carries_a_client_unless_it_loops(
        self, start_outrider, server, apply, length
    ):
        names = [f"hop-{i}" for i in range(length)]

        def leading_to(addresses):
            return [
                {"name": name, "endpoints": ["tcp://%s:%d" % address]}
                for name, address in zip(names, addresses)
            ]

        proxy = start_outrider("--access-log", "-", workers=2, config={
            "listeners": [
                {"name": name, "address": "127.0.0.1:0", "outbound": True, "tcp_upstream": name}
                for name in names
            ],
            "upstreams": leading_to([server.address] * length),
        })
        first, *rest = map(proxy.listener, names)
        apply(proxy, {"upstreams": leading_to([*rest, first])})
        with pytest.raises(ConnectionResetError), dial(first) as client:
            client.receive()
        assert '"error":"proxy_loop_detected"' in wait_until(proxy.stdout)
        assert proxy.metric("outrider_requests_total") == 1

        apply(proxy, {"upstreams": leading_to([*rest, server.address])})
        with dial(first) as client:
            server.accept().send(b"hello")
            assert client.read(5) == b"hello"

    def test_a_connection_outlasts_a_drain_and_its_endpoints_removal(
        self, start_with, server, app, apply
    ):
        proxy = start_with(server.flag, upstream=app)
        with dial(proxy.out) as client:
            peer = server.accept()
            moved = {"name": "outbound-0", "endpoints": ["tcp://%s:%d" % app.address]}
            apply(proxy, {"upstreams": [moved]})
            drain_and_wait(proxy)
            assert peer.is_silent(0.6)
            client.send(b"still")
            assert peer.read(5) == b"still"


class TestMutualTls:
    CART = "spiffe://shop.test/sa/cart"

    @pytest.fixture
    def callee(self, start_outrider, start_application, ca):
        """A sidecar whose certificate has only a URI, with an allow-list on two routes."""
        application, identity = start_application(), ca.issue("spiffe://shop.test/sa/orders")
        pair = {"certificate": str(identity.certificate), "key": str(identity.key)}
        allowed = {"/": [], "/cart": [self.CART], "/shop": ["*.Shop.test", "spiffe://other/*"]}
        proxy = start_outrider(config={
            "listeners": [{
                "name": "https", "address": "127.0.0.1:0",
                "tls": {"certificates": [pair], "client_ca": str(ca.certificate)},
                "routes": [
                    {"name": f"r{i}", "path_prefix": path, "upstream": "app", "allowed_peers": who}
                    for i, (path, who) in enumerate(allowed.items())
                ],
            }],
            "upstreams": [{"name": "app", "endpoints": [application.url]}],
        })
        proxy.application = application
        return proxy

    @pytest.fixture
    def start_caller(self, start_outbound, callee, ca):
        def start(identity, expected="spiffe://shop.test/sa/orders", trusted=ca):
            pair = {"certificate": str(identity.certificate), "key": str(identity.key)}
            tls = {
                "ca": str(trusted.certificate), "client_certificate": pair,
                "allowed_peers": [expected],
            }
            return start_outbound("https://%s:%d" % callee.listener("https"), tls=tls)

        return start

    def test_http1_applications_talk_over_one_h2_connection(self, start_caller, callee, ca):
        caller = start_caller(ca.issue(self.CART))
        for _ in range(3):
            assert caller.fetch("POST", "/cart", body=b"hello").body == b"hello"
        assert [each["protocol"] for each in callee.connections()] == ["h2"]
        seen = callee.application.requests[0]
        assert seen.version == "HTTP/1.1" and self.CART in seen.get("X-Forwarded-Client-Cert")

    @pytest.mark.parametrize("names, admitted", [
        ([CART], ["/", "/cart"]),
        ([CART + "s", "shop.test", "spiffe://others/a"], ["/"]),
        (["spiffe://x/;URI=" + CART, "a.b.shop.test"], ["/", "/shop"]),
        (["spiffe://other/a"], ["/", "/shop"]),
    ])
    def test_a_route_admits_only_its_peers(self, start_caller, callee, ca, names, admitted):
        caller = start_caller(ca.issue(*names, common_name=f'";URI={self.CART};"'))
        claim = {"X-Forwarded-Client-Cert": f"URI={self.CART}"}
        for path in "/", "/cart", "/shop":
            assert caller.fetch("GET", path, claim).status == (200 if path in admitted else 403)
        assert [each.target for each in callee.application.requests] == admitted

    def test_each_side_refuses_the_wrong_peer(self, start_caller, ca, tmp_path):
        stranger, own = Authority(tmp_path), ca.issue(self.CART)
        for caller, error in [
            (start_caller(own, expected="spiffe://shop.test/sa/other"), "tls_certificate_error"),
            (start_caller(own, trusted=stranger), "tls_certificate_error"),
            (start_caller(stranger.issue(self.CART)), "tls_protocol_error"),
        ]:
            assert caller.fetch().proxy_error == error
