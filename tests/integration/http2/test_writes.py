"""Gathering frames into few writes.

A peer cannot see system calls, but it can see their traces: TCP segments, and TLS records, which
never span two writes.
"""

import socket
import struct

import pytest

_TCPI_DATA_SEGS_IN = 152  # Its offset in Linux's struct tcp_info.


def segments(connection):
    info = connection.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, _TCPI_DATA_SEGS_IN)[0]


def records(connection):
    return connection.reads


@pytest.fixture
def burst(start_outrider, start_h2_application, connect, ca):
    """Ends many streams in one write, each way, and returns what `count` saw of each."""

    def run(count, streams, size, secure=True, options=None):
        leaf = ca.issue()
        app = start_h2_application(context=leaf.server_context(alpn=["h2"]) if secure else None)
        flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags, "--upstream-ca", ca.certificate]
        proxy = start_outrider(*flags if secure else (), upstream=app, options=options)
        client = connect(proxy, ca if secure else None)
        outgoing = [client.request("POST", end=False) for _ in range(streams)]
        incoming = [app.next_head() for _ in outgoing]
        for request, stream in zip(incoming, outgoing):
            request.respond(body=None, end=False)
            stream.wait_for_head()
        counts = []
        for sources, sinks in ((outgoing, incoming), (incoming, outgoing)):
            sinks[0].connection.settle()
            before = count(sinks[0].connection)
            with sources[0].connection.lock:
                for source in sources:
                    source.send(bytes(size), end=True)
            assert {sink.wait_for_end().received for sink in sinks} == {size}
            counts.append(count(sinks[0].connection) - before)
        return counts

    return run


@pytest.mark.parametrize("secure", [False, True], ids=["clear", "tls"])
def test_frames_of_many_streams_leave_together_on_both_sides(burst, secure):
    assert max(burst(segments, streams=100, size=20, secure=secure)) <= 2


def test_write_coalesce_size_bounds_a_batch(burst):
    assert max(burst(records, streams=8, size=900)) <= 2
    assert min(burst(records, streams=8, size=900, options={"http2.write_coalesce_size": 1024})) > 3


def test_gathering_never_waits_for_more(start_exchange):
    exchange = start_exchange({"http2.write_coalesce_size": "1MiB"})
    for count in range(1, 200):
        exchange.far.send(b"x")
        assert exchange.near.wait_for_body(count).received == count
