"""`outrider capture`, and the sidecar's proof of it, in network namespaces."""

import os
import socket
import subprocess

import pytest

from support.capture import arrival
from support.outrider import BINARY, Outrider, run
from support.waiting import PATIENCE, wait_until

families = pytest.mark.parametrize("family", [4, 6])


def inside(pod, *command, **kwargs):
    return subprocess.run(
        [*pod.launcher, *command], capture_output=True, text=True, timeout=PATIENCE, **kwargs
    )


def capture(pod, plan="user=57690"):
    result = inside(pod, BINARY, "capture", plan)
    assert result.returncode == 0, result.stderr


def outgoing(link, family, port=80):
    pod, peer = link
    return arrival(pod, pod, peer, peer.addresses[family], port)


def incoming(link, family, port=80):
    pod, peer = link
    return arrival(pod, peer, pod, pod.addresses[family], port)


@families
def test_tcp_goes_to_the_sidecar_in_both_directions(link, family):
    assert (incoming(link, family), outgoing(link, family)) == ("server", "server")
    capture(link[0])
    assert (incoming(link, family), outgoing(link, family)) == ("inbound", "outbound")


@families
def test_a_pod_reaches_itself_directly(link, family):
    pod = link[0]
    capture(pod)
    for host in (pod.addresses[family], {4: "127.0.0.1", 6: "::1"}[family]):
        assert arrival(pod, pod, pod, host, 80) == "server"


@families
def test_the_sidecars_own_connections_leave(link, family):
    capture(link[0], "user=0")
    assert (incoming(link, family), outgoing(link, family)) == ("inbound", "server")


@families
def test_skipped_ports_end_where_their_ranges_do(link, family):
    capture(link[0], "skip-inbound-ports=25,255-257 skip-outbound-ports=5432-5433")
    passed = [incoming(link, family, port) == "server" for port in (25, 254, 255, 257, 258, 5432)]
    assert passed == [True, False, True, True, False, False]
    passed = [outgoing(link, family, port) == "server" for port in (25, 5431, 5432, 5433, 5434)]
    assert passed == [False, False, True, True, False]


@pytest.mark.parametrize("networks, skipped", [
    ("10.77.0.2", {4}),
    ("10.77.0.0/30,fd77::/126", {4, 6}),
    ("10.77.0.0/31,fd77::/127", set()),
    ("0.0.0.0/0", {4}),
    ("::/0", {6}),
])
def test_a_skipped_network_holds_only_its_own_addresses(link, networks, skipped):
    capture(link[0], f"skip-outbound-networks={networks}")
    assert {family for family in (4, 6) if outgoing(link, family) == "server"} == skipped


@families
def test_udp_is_untouched(link, family, cleanup):
    capture(link[0])
    sockets = []
    for end in link:
        with end.entered():
            each = socket.socket({4: socket.AF_INET, 6: socket.AF_INET6}[family], socket.SOCK_DGRAM)
        sockets.append(cleanup.enter_context(each))
        each.settimeout(PATIENCE)
        each.bind((end.addresses[family], 0))
    for sender, receiver in (sockets, sockets[::-1]):
        sender.sendto(b"datagram", receiver.getsockname())
        assert receiver.recvfrom(100) == (b"datagram", sender.getsockname())


def test_a_second_plan_replaces_the_first(link):
    capture(link[0], "skip-inbound-ports=80")
    capture(link[0], "skip-outbound-ports=80")
    assert (incoming(link, 4), outgoing(link, 4)) == ("inbound", "server")


def test_the_longest_lists_fit(link):
    ports = ",".join(str(1000 + 2 * i) for i in range(256))
    networks = ",".join(f"fd77::{i:x}" for i in range(257, 1, -1))
    lists = f"skip-inbound-ports={ports} skip-outbound-ports={ports}"
    capture(link[0], f"{lists} skip-outbound-networks={networks}")
    assert [incoming(link, 4, 1510), outgoing(link, 4, 1510), outgoing(link, 6)] == ["server"] * 3
    assert outgoing(link, 4) == "outbound"


def test_without_the_capability_it_names_it(link):
    result = inside(link[0], "setpriv", "--bounding-set=-net_admin", BINARY, "capture", "user=1")
    assert result.returncode == 1 and "NET_ADMIN" in result.stderr


def test_it_refuses_a_pod_that_has_its_nodes_network(link):
    same = {"OUTRIDER_POD_IP": "10.77.0.1", "OUTRIDER_NODE_IP": "10.77.0.1"}
    result = inside(link[0], BINARY, "capture", "user=1", env={**os.environ, **same})
    assert result.returncode == 1 and "node's network" in result.stderr
    assert outgoing(link, 4) == "server"


@pytest.mark.parametrize("plan, status, words", [
    ("user=0", 78, "not captured"),
    ("user=57690", 2, "only user 57690 is exempt"),
])
def test_a_sidecar_does_not_start_uncaptured_or_as_another_user(link, ca, plan, status, words):
    files = ["--controller-tls-ca", ca.certificate, "--controller-token", ca.certificate]
    result = inside(link[0], BINARY, "run", "--mesh", plan, "--controller=127.0.0.1:1", *files)
    assert result.returncode == status and words in result.stderr


def test_the_init_container_holds_the_pod_while_the_sidecar_is_not_ready(
    link, ca, tmp_path_factory, cleanup
):
    def start(*args):
        process = Outrider(args, tmp_path_factory.mktemp("container"), launcher=link[0].launcher)
        cleanup.callback(process.stop)
        return process

    files = ["--controller-tls-ca", ca.certificate, "--controller-token", ca.certificate]
    sidecar = start("run", "--mesh=user=0", "--await-capture", "--controller=127.0.0.1:1", *files)
    with pytest.raises(subprocess.TimeoutExpired):
        sidecar.wait(0.3)
    assert not sidecar.log(msg="started")
    init = start("capture", "user=0", "--await-sidecar=7690")
    sidecar.wait_until_started()
    wait_until(lambda: "not ready" in init.stderr(), "the cause")
    sidecar.kill()
    wait_until(lambda: "does not answer" in init.stderr(), "the next cause")
    start("run", "--upstream=http://127.0.0.1:7690")  # It is its own application, and so is ready.
    assert init.wait() == 0


def test_a_bad_plan_is_refused_by_its_key(link):
    with link[0].entered():
        result = run("capture", "skip-inbound-ports=http")
    assert result.returncode == 2 and "skip-inbound-ports" in result.stderr
