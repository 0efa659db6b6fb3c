"""The dynamic read size: double above 90% of a moving average, halve below 40%."""

import pytest

from support.bulk import KIB, MIB, Sender, expect_pattern
from support.http1 import request

# Enough reads of one size for the average to settle on it.
SETTLE = 60


@pytest.fixture
def echoing(start_outrider, start_application):
    return lambda options=None: start_outrider(upstream=start_application(), options=options)


def read_size_after_requests_of(size, proxy, client):
    """Each request is one segment on loopback, and so one read."""
    padded = request(fields={"X-Pad": "p" * (size - len(request(fields={"X-Pad": ""})))})
    for _ in range(SETTLE):
        client.send(padded)
        client.read_response()
    (connection,) = proxy.connections()
    return int(connection["read_size"])


def sizes_used(proxy, side):
    """The bounds of the histogram's buckets that hold an observation."""
    buckets = proxy.metrics().series(
        "outrider_read_buffer_size_bytes_bucket", protocol="h1", side=side
    )
    counts = sorted((float(labels["le"]), count) for labels, count in buckets)
    below = [0] + [count for _, count in counts]
    return {bound for (bound, count), smaller in zip(counts, below) if count > smaller}


def transfer_both_ways(proxy, app):
    """The sink starts late, so that the proxy finds full sockets to read."""
    client = proxy.connect()
    client.send(request("PUT", fields={"Content-Length": 32 * MIB}))
    incoming = app.next_head()
    Sender(client, 32 * MIB).wait_until_stalled()
    expect_pattern(incoming.connection, 32 * MIB)
    incoming.respond(fields={"Content-Length": 32 * MIB}, body=None)
    Sender(incoming.connection, 32 * MIB).wait_until_stalled()
    client.read_head()
    expect_pattern(client, 32 * MIB)


def test_size_follows_the_average_past_each_threshold(echoing):
    proxy = echoing()
    client = proxy.connect()
    assert read_size_after_requests_of(int(8 * KIB * 0.88), proxy, client) == 8 * KIB
    assert read_size_after_requests_of(int(8 * KIB * 0.93), proxy, client) == 16 * KIB
    assert read_size_after_requests_of(int(16 * KIB * 0.42), proxy, client) == 16 * KIB
    assert read_size_after_requests_of(int(16 * KIB * 0.38), proxy, client) == 8 * KIB
    assert read_size_after_requests_of(100, proxy, client) == 8 * KIB
    metrics = proxy.metrics()
    for direction in ("grow", "shrink"):
        assert metrics.total("outrider_read_buffer_resizes_total", direction=direction) >= 1


def test_small_messages_never_move_it(echoing):
    proxy = echoing()
    read_size_after_requests_of(500, proxy, proxy.connect())
    assert sizes_used(proxy, "downstream") == sizes_used(proxy, "upstream") == {8 * KIB}
    assert proxy.metric("outrider_read_buffer_resizes_total") == 0


@pytest.mark.parametrize(
    "options, kibibytes",
    [
        ({}, [8, 16, 32, 64, 128]),
        ({"buffer.min_size": "4KiB", "buffer.max_size": "16KiB"}, [4, 8, 16]),
        ({"buffer.max_size": "8KiB", "buffer.reads_per_turn": 1}, [8]),
    ],
    ids=["default", "bounded", "fixed"],
)
def test_large_bodies_take_it_from_bound_to_bound_on_both_sides(
    start_outrider, app, options, kibibytes
):
    proxy = start_outrider(upstream=app, options=options)
    transfer_both_ways(proxy, app)
    for side in ("downstream", "upstream"):
        assert sizes_used(proxy, side) == {size * KIB for size in kibibytes}


def test_connection_that_yields_with_input_left_is_read_again(echoing):
    options = {"buffer.min_size": "1KiB", "buffer.max_size": "1KiB", "buffer.reads_per_turn": 1}
    client = echoing(options).connect()
    client.send(request("POST", body=b"b" * 50 * KIB))
    client.half_close()
    assert client.read_response().body == b"b" * 50 * KIB
