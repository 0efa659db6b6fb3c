"""Gathering frames into few writes. On loopback, a write under 64 KiB is one TCP segment."""

import socket
import struct

import pytest

from support.bulk import KIB

STREAMS = 100
_TCPI_DATA_SEGS_IN = 152  # Its offset in Linux's struct tcp_info.


def segments(connection):
    info = connection.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, _TCPI_DATA_SEGS_IN)[0]


def segments_for_a_burst(sources, sinks, size):
    """All of the sources' frames reach the proxy in one write."""
    before = segments(sinks[0].connection)
    with sources[0].connection.lock:
        for source in sources:
            source.send(bytes(size), end=True)
    for sink in sinks:
        assert sink.wait_for_end().received == size
    return segments(sinks[0].connection) - before


@pytest.mark.parametrize("secure", [False, True], ids=["clear", "tls"])
def test_frames_of_many_streams_leave_together_on_both_sides(
    start_outrider, start_h2_application, connect, ca, secure
):
    leaf = ca.issue()
    app = start_h2_application(context=leaf.server_context(alpn=["h2"]) if secure else None)
    flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags, "--upstream-ca", ca.certificate]
    client = connect(start_outrider(*flags if secure else (), upstream=app), ca if secure else None)
    outgoing = [client.request("POST", end=False) for _ in range(STREAMS)]
    incoming = [app.next_head() for _ in outgoing]
    app.connections[0].settle()
    assert segments_for_a_burst(outgoing, incoming, 20) <= 2
    for request, stream in zip(incoming, outgoing):
        request.respond(body=None, end=False)
        stream.wait_for_head()
    assert segments_for_a_burst(incoming, outgoing, 20) <= 2


def test_write_coalesce_size_bounds_a_batch(start_exchange):
    def count(size):
        first = start_exchange({"http2.write_coalesce_size": size})
        exchanges = [first.another() for _ in range(8)]
        first.peer.settle()
        return segments_for_a_burst([e.far for e in exchanges], [e.near for e in exchanges], 900)

    assert count(KIB) >= 4 > count(64 * KIB)


def test_gathering_never_waits_for_more(start_exchange):
    exchange = start_exchange({"http2.write_coalesce_size": "1MiB"})
    for count in range(1, 200):
        exchange.far.send(b"x")
        assert exchange.near.wait_for_body(count).received == count
