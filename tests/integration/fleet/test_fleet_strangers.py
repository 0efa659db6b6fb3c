"""Callers without credentials, at the controller's port and at a sidecar's control port."""

import contextlib
import select
import socket
import threading

import grpc
import h2.connection
import pytest

from support.certificates import Authority
from support.fleet import messages, policy, setting, streams
from support.waiting import PATIENCE, wait_until

REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
LIST_SERVICES = bytes([7 << 3 | 2, 0])
OWN_CONNECTION = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


@pytest.fixture
def hold_streams(cleanup):
    """Opens so many calls on a channel, which send `first` and then stay open."""
    ended = threading.Event()
    cleanup.callback(ended.set)

    def requests(first):
        yield from first
        ended.wait()

    def hold(channel, method, count, first=()):
        call = cleanup.enter_context(channel).stream_stream(method)
        return [call(requests(first), timeout=3 * PATIENCE) for _ in range(count)]

    return hold


def dial(address, source="127.0.0.1"):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE, (source, 0))


def is_closed(connection):
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


def test_idle_reflection_streams_lock_out_no_operator(
    start_controller, start_sidecar, hold_streams, tmp_path
):
    ca = Authority(tmp_path)

    def known_as(name):
        pair = ca.issue(name)
        own = ["--controller-tls-cert", pair.certificate, "--controller-tls-key", pair.key]
        return ["--controller-tls-ca", ca.certificate, *own]

    flags = [*ca.issue().flags, "--tls-client-ca", ca.certificate, "--operator", "ops.example"]
    controller = start_controller(*flags)
    controller.credentials = known_as("ops.example")
    trust = grpc.ssl_channel_credentials(ca.certificate.read_bytes())
    options = [*OWN_CONNECTION, ("grpc.ssl_target_name_override", "localhost")]
    held = []
    for _ in range(2):
        channel = grpc.secure_channel(controller.address, trust, options)
        held += hold_streams(channel, REFLECT, 64, [LIST_SERVICES])
    assert all(b"outrider.v1.FleetService" in next(stream) for stream in held)
    sidecar = start_sidecar(controller, *known_as("spiffe://example.org/ns/default/sa/web"))
    controller.wait_for_sidecars(1)
    controller.apply(policy(streams(300)))
    assert setting(sidecar) == ("300", "fleet")


def test_calls_that_withhold_their_requests_hold_up_no_other(controller, hold_streams):
    held = []
    for _ in range(2):
        channel = grpc.insecure_channel(controller.address, OWN_CONNECTION)
        held += hold_streams(channel, "/outrider.v1.FleetService/ListPolicies", 63)
        # This one follows the others on their connection.
        channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE)
    controller.fleet("status")
    assert not any(call.done() for call in held)


def test_idle_reflection_streams_do_not_lock_out_ctl(proxy, hold_streams):
    channel = grpc.insecure_channel(proxy.control, OWN_CONNECTION)
    held = hold_streams(channel, REFLECT, 140, [LIST_SERVICES])
    assert all(b"outrider.v1.ControlService" in next(stream) for stream in held)
    proxy.ctl("drain", "--wait")


@pytest.mark.threaded
def test_idle_connections_displace_only_their_own_hosts_and_leave_the_descriptors(
    start_controller, start_sidecar, cleanup
):
    controller = start_controller(launcher=["prlimit", "--nofile=150"])
    before = start_sidecar(controller)
    controller.wait_for_sidecars(1)
    slow = cleanup.enter_context(dial(controller.address, "127.0.0.2"))
    crowd = [cleanup.enter_context(dial(controller.address)) for _ in range(200)]
    start_sidecar(controller)
    controller.wait_for_sidecars(2)
    controller.apply(policy(streams(300)))
    assert sum(not is_closed(each) for each in crowd) < 50
    assert not is_closed(slow)
    assert not before.log(level="warning")
    assert not controller.log(msg="cannot accept connections for now")


def test_idle_connections_to_the_control_port_end_no_call(proxy, cleanup):
    channel = cleanup.enter_context(grpc.insecure_channel(proxy.control, OWN_CONNECTION))
    each_100ms = bytes([1 << 3 | 2, 5, 2 << 3, 0x80, 0xC2, 0xD7, 0x2F])
    watch = channel.unary_stream("/outrider.v1.ControlService/WatchActivity")(each_100ms)
    next(watch)
    crowd = [cleanup.enter_context(dial(proxy.control)) for _ in range(60)]
    proxy.ctl("status")
    assert sum(not is_closed(each) for each in crowd) <= 16
    assert not watch.done()


def test_sidecars_beyond_the_descriptors_are_refused_and_operators_are_not(
    start_controller, hold_streams
):
    controller = start_controller(launcher=["prlimit", "--nofile=120"])
    calls = []
    for number in range(45):
        state = messages().Sidecar(instance_id=f"i{number}").SerializeToString()
        channel = grpc.insecure_channel(controller.address, OWN_CONNECTION)
        (stream,) = hold_streams(channel, "/outrider.v1.FleetService/Subscribe", 1, [state])
        calls.append(stream)
        with contextlib.suppress(grpc.RpcError):
            next(stream)
    assert all("raise the open-file limit" in each.details() for each in calls[40:])
    assert len(controller.sidecars()) == 40


def test_a_message_without_end_is_cut_off(controller):
    client = h2.connection.H2Connection()
    client.initiate_connection()
    fields = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": REFLECT}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    client.send_headers(1, list(fields.items()))
    client.send_data(1, b"\0" + (2**30).to_bytes(4, "big"))
    piece = bytes(16384)
    with dial(controller.address) as connection, contextlib.suppress(ConnectionError):
        for _ in range(2**29 // len(piece)):
            while client.local_flow_control_window(1) < len(piece):
                if not (received := connection.recv(65536)):
                    raise ConnectionResetError
                client.receive_data(received)
                connection.sendall(client.data_to_send())
            client.send_data(1, piece)
            connection.sendall(client.data_to_send())
    wait_until(lambda: controller.log(cause="it has sent too much"), "the cut")
    controller.fleet("list")
