"""A TCP listener delivers every byte, or else resets the connection."""

import contextlib
import socket
import time

import pytest

from support.application import Endpoint
from support.bulk import KIB, MIB, Sender, expect_pattern, pattern
from support.drain import wait_for_phase
from support.http1 import Connection, dial
from support.waiting import PATIENCE
from support.websocket import meanwhile


@pytest.fixture
def open_tunnel(start_outrider, cleanup):
    """The proxy, the application's end of an outbound connection, and the server's."""

    def start(options=None):
        server = cleanup.enter_context(contextlib.closing(Endpoint()))
        server.listen()
        server.socket.settimeout(PATIENCE)
        flag = "tcp:0=%s:%d" % server.address
        proxy = start_outrider("--outbound", flag, config={"version": 1}, options=options)
        client = cleanup.enter_context(dial(proxy.listener("outbound-0")))
        return proxy, client, cleanup.enter_context(Connection(server.socket.accept()[0]))

    return start


def write_and_close(client):
    """As much as is taken while the server reads nothing. Returns how much that was."""
    client.socket.settimeout(0.5)
    sender = Sender(client, 64 * MIB)
    sender.join()
    client.close()
    return sender.sent


def test_the_last_bytes_reach_a_slow_server_before_the_process_exits(open_tunnel):
    proxy, client, server = open_tunnel()
    size = write_and_close(client)
    proxy.signal()
    wait_for_phase(proxy, "closing")
    expect_pattern(server, size)
    assert server.read_to_end() == b""
    assert proxy.wait() == 0


def test_so_they_do_when_the_signal_follows_a_finished_drain(open_tunnel):
    proxy, client, server = open_tunnel()
    proxy.ctl("drain", "--wait")
    size = write_and_close(client)
    proxy.signal()
    wait_for_phase(proxy, "closing")
    assert server.read_to_end() == pattern(size)
    assert proxy.wait() == 0


@pytest.mark.parametrize("ending", ["deadline", "kill"])
def test_the_server_sees_a_reset_if_the_process_ends_first(open_tunnel, ending):
    proxy, client, server = open_tunnel({"drain.deadline": "200ms"})
    write_and_close(client)
    proxy.signal() if ending == "deadline" else proxy.kill()
    proxy.wait()
    with pytest.raises(ConnectionResetError):
        server.read_to_end()


@pytest.mark.parametrize("order", [1, -1], ids=["up", "down"])
@pytest.mark.parametrize("before", [0, 8 * MIB])
def test_urgent_data_arrives_as_urgent_and_costs_no_other_byte(open_tunnel, order, before):
    source, sink = open_tunnel()[1:][::order]
    sink.socket.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, 1)

    def send():
        source.send(pattern(before))
        source.socket.send(b"!", socket.MSG_OOB)
        source.send(pattern(40_000))
        source.half_close()

    with meanwhile(send):
        assert sink.read_to_end() == pattern(before) + b"!" + pattern(40_000)


def test_a_reader_that_ignores_urgent_data_does_not_get_it(open_tunnel):
    _, client, server = open_tunnel()
    client.send(b"before")
    client.socket.send(b"!", socket.MSG_OOB)
    client.send(b"after")
    client.half_close()
    assert server.read_to_end() == b"beforeafter"


@pytest.mark.parametrize("order", [1, -1], ids=["up", "down"])
@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
def test_a_reader_may_pause_for_longer_than_the_stall_timeout(open_tunnel, order, closed):
    source, sink = open_tunnel({"http.stall_timeout": "100ms"})[1:][::order]
    size = 256 * KIB if closed else 32 * MIB
    with meanwhile(lambda: (source.send(pattern(size)), closed and source.close())):
        time.sleep(0.6)
        expect_pattern(sink, size)
