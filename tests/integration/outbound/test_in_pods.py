"""Sidecars in network namespaces that find each other through a real DNS server."""

import collections
import concurrent.futures
import itertools
import json
import signal
import socket
import sys
import threading
import time

import pytest

from support.certificates import Authority
from support.http1 import dial, fetch
from support.outbound import OUTBOUND, PROGRAMS, addresses, answerers
from support.pods import DOMAIN, NODE_ADDRESS, Node
from support.waiting import wait_until


def test_one_grpc_channel_spreads_evenly_over_three_pods_and_picks_up_a_fourth(
    node, start_outrider, start_caller, tmp_path
):
    ca = Authority(tmp_path)
    callee, caller = ca.issue("orders"), ca.issue("spiffe://cluster.local/ns/shop/sa/cart")
    pods = [node.add_pod() for _ in range(4)]
    for pod in pods:
        pod.spawn(sys.executable, PROGRAMS / "grpc_pod.py", pod.address)
        start_outrider(
            "--listen-tls", ":7443", *callee.flags, "--tls-client-ca", ca.certificate,
            "--allow-peer", "spiffe://cluster.local/ns/shop/*",
            upstream="h2c://127.0.0.1:9090", config={"version": 1}, launcher=pod.launcher,
        )
    node.publish("orders.shop", addresses(pods[:3]))
    proxy = start_caller(
        "https://orders:7443", "--outbound-ca", ca.certificate,
        "--outbound-cert", caller.certificate, "--outbound-key", caller.key,
    )
    channel = proxy.pod.spawn(sys.executable, PROGRAMS / "grpc_caller.py")

    def call(count):
        print(count, file=channel.stdin, flush=True)
        return json.loads(channel.stdout.readline())

    def is_even(count):
        shares = call(count * 20)
        print(shares)
        return shares == dict.fromkeys(addresses(pods[:count]), 20)

    # On a busy machine a pod may lag for a moment, and is then rightly avoided.
    wait_until(lambda: is_even(3), "an even spread over three pods")
    node.publish("orders.shop", addresses(pods))
    wait_until(lambda: proxy.log(msg="name resolved", addresses="4"), "the fourth address")
    wait_until(lambda: is_even(4), "an even spread over four pods")
    assert len(proxy.connections()) == 1


@pytest.mark.threaded
def test_killing_a_pod_under_load_fails_no_idempotent_request_and_repeats_no_other(
    node, start_pod, start_caller
):
    pods = [start_pod(delay=0.02) for _ in range(3)]
    node.publish("orders.shop", addresses(pods))
    proxy = start_caller("http://orders:8080")
    numbers, answered, done = itertools.count(), [], threading.Event()

    def load(method):
        with dial(OUTBOUND) as client:
            while not done.is_set():
                answered.append((method, client.exchange(method, f"/{next(numbers)}").status))

    with concurrent.futures.ThreadPoolExecutor(24) as pool:
        loads = [pool.submit(load, method) for method in ["GET", "POST"] * 12]
        try:
            wait_until(lambda: len(answered) > 300)
            # So that it dies holding requests of both kinds.
            pods[0].process.send_signal(signal.SIGSTOP)
            wait_until(lambda before=len(answered): len(answered) > before + 100)
            pods[0].process.kill()
            wait_until(lambda before=len(answered): len(answered) > before + 300)
        finally:
            done.set()
        for each in loads:
            each.result()

    outcomes = collections.Counter(answered)
    print(outcomes)
    assert set(outcomes) <= {("GET", 200), ("POST", 200), ("POST", 502)}
    assert proxy.metric("outrider_upstream_errors_total", reason="connection_terminated") > 0
    seen = collections.Counter(
        line for pod in pods for line in pod.journal.read_text().splitlines() if "POST" in line
    )
    assert set(seen.values()) == {1}
    assert outcomes["POST", 502] <= 12


@pytest.mark.parametrize("clients", [1, 8])
def test_a_slow_pod_gets_under_one_request_in_a_hundred_so_p99_is_not_its_time(
    node, start_pod, start_caller, clients
):
    slow, *quick = start_pod(delay=0.3), start_pod(), start_pod()
    node.publish("orders.shop", addresses([slow, *quick]))
    start_caller("http://orders:8080")

    def load(count):
        with dial(OUTBOUND) as client:
            for _ in range(count):
                began = time.monotonic()
                yield client.exchange().body.decode(), time.monotonic() - began

    with concurrent.futures.ThreadPoolExecutor(clients) as pool:
        results = sum(pool.map(list, [load(2400 // clients) for _ in range(clients)]), [])
    shares = collections.Counter(address for address, _ in results)
    print(shares, "p99:", sorted(took for _, took in results)[len(results) * 99 // 100])
    assert 0 < shares[slow.address] < len(results) / 100


def test_a_pod_that_leaves_dns_finishes_its_request_and_gets_no_more(node, start_pod, start_caller):
    leaving, staying = start_pod(), start_pod()
    node.publish("orders.shop", [leaving.address])
    proxy = start_caller("http://orders:8080")
    assert answerers() == {leaving.address}
    leaving.process.send_signal(signal.SIGSTOP)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        held = pool.submit(fetch, OUTBOUND, "POST")
        proxy.wait_for_metric("outrider_requests_active", 1)
        node.publish("orders.shop", [staying.address])
        wait_until(lambda: len(proxy.log(msg="name resolved")) == 2)
        assert answerers() == {staying.address}
        leaving.process.send_signal(signal.SIGCONT)
        assert held.result().body.decode() == leaving.address


@pytest.mark.parametrize("name", ["orders.other", f"orders.other.{DOMAIN}."])
def test_a_name_is_searched_for_and_gives_both_families(node, start_pod, start_caller, name):
    first, second = start_pod(), start_pod()
    node.publish("orders.other", [first.address, second.address6, "2001:db8::1"])
    proxy = start_caller(f"http://{name}:8080")
    assert answerers() == {first.address, second.address6}
    assert proxy.metric("outrider_upstream_errors_total") == 0, "no route leads to the third"


def test_an_answer_too_large_for_a_datagram_is_read_whole(node, start_caller):
    node.publish("orders.shop", [f"10.77.0.{last}" for last in range(50, 250)])
    proxy = start_caller("http://orders:8080")
    wait_until(lambda: proxy.log(msg="name resolved", addresses="200"))


def test_a_name_that_does_not_exist_yet_stops_nothing(node, start_pod, start_caller):
    proxy = start_caller("http://orders:8080")
    answer = fetch(OUTBOUND)
    assert (answer.status, answer.proxy_error) == (502, "dns_error")
    assert b"cannot resolve orders" in answer.body
    assert proxy.ask_admin("/readyz").status == 200
    node.publish("orders.shop", [start_pod().address])
    wait_until(lambda: fetch(OUTBOUND).status == 200)


def test_a_pod_that_vanishes_costs_one_connect_timeout(node, start_pod, start_caller):
    pods = [start_pod(), start_pod()]
    pods[0].ip("address flush dev eth0")
    node.publish("orders.shop", addresses(pods))
    start_caller("http://orders:8080", connect_timeout="200ms")
    answers = [fetch(OUTBOUND, "POST") for _ in range(4)]
    assert {answer.body.decode() for answer in answers} == {pods[1].address}
    failed = f'failed-tries="{pods[0].address}:8080 connection_timeout'
    assert any(failed in answer.get("Proxy-Status") for answer in answers)


class TestLookUpThatTimesOut:
    """dnsmasq is behind a relay, which loses the queries whose types are in `lost`."""

    A, AAAA = 1, 28

    @pytest.fixture
    def node(self, cleanup, tmp_path):
        node = Node(cleanup, tmp_path, dns_port=5353)
        node.lost = set()
        with node.namespace.entered():
            front, back = (
                cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)
            )
        front.bind((NODE_ADDRESS, 53))
        back.connect((NODE_ADDRESS, 5353))

        def relay():
            while (received := front.recvfrom(4096))[0]:
                query, asker = received
                if query[query.index(0, 12) + 2] not in node.lost:
                    back.send(query)
                    front.sendto(back.recv(4096), asker)

        thread = threading.Thread(target=relay)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(back.sendto, b"", (NODE_ADDRESS, 53))
        return node

    @pytest.mark.parametrize("lost", [{A, AAAA}, {A}], ids=["both queries", "A, with AAAA empty"])
    def test_the_last_good_addresses_serve_until_a_later_answer(
        self, node, start_pod, start_caller, lost
    ):
        old, new = start_pod(), start_pod()
        node.publish("orders.shop", [old.address])
        proxy = start_caller("http://orders:8080")
        assert answerers() == {old.address}
        node.lost = lost
        wait_until(lambda: proxy.log(msg="look-up failed", addresses_kept="1"))
        node.publish("orders.shop", [new.address])
        assert answerers() == {old.address}
        node.lost = set()
        wait_until(lambda: len(proxy.log(msg="name resolved")) == 2)
        assert answerers() == {new.address}

    def test_an_upstream_can_be_changed_while_its_look_up_hangs(
        self, node, start_pod, start_caller, apply
    ):
        node.lost = {self.A, self.AAAA}
        proxy = start_caller("http://orders:8080", connect_timeout="200ms")
        assert fetch(OUTBOUND).proxy_error in ("dns_timeout", "dns_error")
        url = f"http://{start_pod().address}:8080"
        upstream = {"name": "outbound-9000", "endpoints": [url], "connect_timeout": "10s"}
        apply(proxy, {"upstreams": [upstream]})
        assert fetch(OUTBOUND).status == 200
