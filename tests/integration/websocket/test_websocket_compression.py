"""`websocket.compression=terminate`. Sections named here are RFC 7692's."""

import random
import zlib

import pytest

from support.bulk import MIB
from support.outrider import is_sanitized
from support.waiting import wait_until
from support.websocket import (
    BINARY, CLOSE, CONTINUATION, EXTENSIONS, PING, RSV1, TEXT, Frame, assert_carries,
    close_payload, deflate, each_pairing, each_version, inflate, meanwhile,
)

OFFER = {EXTENSIONS: "permessage-deflate; client_max_window_bits"}
NOISE = random.Random(7).randbytes(300_000)
PROSE = b" ".join(b"word%d" % number for number in random.Random(7).choices(range(500), k=40_000))


@pytest.fixture
def rig(start_rig):
    return start_rig(compression="terminate")


@each_pairing
def test_client_compresses_and_the_application_sees_plain_messages(rig):
    client, app = rig.open(OFFER)
    assert app.head.get(EXTENSIONS) is None
    assert client.head.get(EXTENSIONS) == (
        "permessage-deflate; server_no_context_takeover; client_no_context_takeover;"
        " client_max_window_bits=15"
    )
    for size in (0, 1, 31, 32, 125, 126, 65535, 65536, 65537, 300_000):
        for message in (NOISE[:size], PROSE[:size]):
            with meanwhile(lambda: client.send(BINARY, deflate(message), reserved=RSV1)):
                got = app.read_frame() if size <= 65536 else app.read_message()
            assert got == Frame(BINARY, message)
            with meanwhile(app.send, TEXT, message):
                got = client.read_message()
            assert (got.opcode, got.reserved) == (TEXT, RSV1 if size >= 32 else 0)
            assert (inflate(got.payload) if got.reserved else got.payload) == message
    assert len(got.payload) < len(message) / 2
    assert_carries(client, app)
    rig.wait_for_no_buffer()


def test_fragments_stream_with_control_frames_between_at_every_split(rig):
    client, app = rig.open(OFFER)
    packed = deflate(PROSE[:200])
    up = (client.frame(TEXT, packed[:41], fin=False, reserved=RSV1) + client.frame(PING)
          + client.frame(CONTINUATION, packed[41:], fin=False) + client.frame(CONTINUATION))
    down = (app.frame(TEXT, PROSE[:41], fin=False) + app.frame(PING)
            + app.frame(CONTINUATION, PROSE[41:200], fin=False) + app.frame(CONTINUATION))
    for source, sink, wire in ((client, app, up), (app, client, down)):
        for split in range(1, len(wire)):
            source.wire.send(wire[:split])
            sink.send(TEXT, b"turn")
            assert source.read_frame() == Frame(TEXT, b"turn")
            source.wire.send(wire[split:])
            got = [sink.read_frame() for _ in range(4)]
            assert [(each.opcode, each.fin) for each in got] == [
                (TEXT, False), (PING, True), (CONTINUATION, False), (CONTINUATION, True)
            ]
            payload = b"".join(each.payload for each in got)
            assert (inflate(payload) if sink.is_client else payload) == PROSE[:200]


def test_context_takeover_survives_hibernation_which_frees_zlib(start_rig):
    rig = start_rig(compression="terminate", compression_context_takeover="true")
    client, app = rig.open(OFFER)
    assert client.head.get(EXTENSIONS) == "permessage-deflate; client_max_window_bits=15"
    compressor, decompressor = zlib.compressobj(wbits=-15), zlib.decompressobj(-15)
    sizes = []
    for hibernates in (False, True, False):
        client.send(BINARY, deflate(NOISE[:5000], compressor), reserved=RSV1)
        assert app.read_frame() == Frame(BINARY, NOISE[:5000])
        app.send(BINARY, NOISE[:5000])
        payload = client.read_message().payload
        assert inflate(payload, decompressor) == NOISE[:5000]
        sizes.append(len(payload))
        if hibernates:  # Two windows are left, with two messages in each.
            rig.proxy.wait_for_metric("outrider_buffer_memory_bytes", 4 * 5000, state="in_use")
    assert sizes[0] > 5000 and max(sizes[1:]) < 500


def compressed_size(rig, message, offer=OFFER, window_bits=15):
    client, app = rig.open(offer)
    with meanwhile(app.send, BINARY, message):
        payload = client.read_message().payload
    # zlib looks for a match beyond the window only in what the same call has written.
    decompressor, data, pieces = zlib.decompressobj(-window_bits), payload + b"\0\0\xff\xff", []
    while data:
        pieces.append(decompressor.decompress(data, 64))
        data = decompressor.unconsumed_tail
    assert b"".join(pieces) + decompressor.flush() == message
    return len(payload)


def test_level_and_window_are_as_set_or_offered(rig):
    repeated = NOISE[:2000] * 5
    assert compressed_size(rig, repeated) < 2500
    narrow = {EXTENSIONS: "permessage-deflate; server_max_window_bits=9"}
    assert compressed_size(rig, repeated, narrow, 9) > 9000
    fastest = compressed_size(rig, PROSE[:30_000])
    rig.proxy.ctl("set", "websocket.compression_level=9")
    assert compressed_size(rig, PROSE[:30_000]) < fastest
    rig.proxy.ctl("set", "websocket.compression_window_bits=10")
    assert compressed_size(rig, repeated, OFFER, 10) > 9000


def test_without_an_offer_that_zlib_can_keep_messages_flow_uncompressed(rig):
    for offer in ({EXTENSIONS: "permessage-deflate; server_max_window_bits=8"}, {}):
        client, app = rig.open(offer)
        assert client.head.get(EXTENSIONS) is None
        app.send(TEXT, PROSE[:1000])
        assert client.read_frame() == Frame(TEXT, PROSE[:1000])
        assert_carries(client, app)


def test_extension_that_the_application_takes_rules_compression_out(rig):
    client, app = rig.open({EXTENSIONS: "permessage-deflate, x-own"}, {EXTENSIONS: "x-own"})
    assert app.head.get(EXTENSIONS) == client.head.get(EXTENSIONS) == "x-own"
    client.send(TEXT, b"its own", reserved=RSV1)
    assert app.read_frame() == Frame(TEXT, b"its own", reserved=RSV1)


def test_corrupt_message_closes_with_1007_and_compression_by_the_application_with_1002(rig):
    client, app = rig.open(OFFER)
    client.send(TEXT, b"\xff\xff", reserved=RSV1)
    assert (client.read_close(), app.read_close()) == (1007, 1007)
    client, app = rig.open(OFFER)
    app.send(TEXT, deflate(b"a"), reserved=RSV1)
    assert (client.read_close(), app.read_close()) == (1002, 1002)


def test_limit_is_on_the_inflated_size(start_rig):
    client, app = start_rig(compression="terminate", max_message_size=1000).open(OFFER)
    assert len(deflate(NOISE[:1000])) > 1000
    client.send(BINARY, deflate(NOISE[:1000]), reserved=RSV1)
    assert app.read_frame() == Frame(BINARY, NOISE[:1000])
    client.send(BINARY, deflate(bytes(1001)), reserved=RSV1)
    assert (client.read_close(), app.read_close()) == (1009, 1009)


def test_small_frame_that_inflates_to_gigabytes_costs_1009_and_no_memory(start_rig):
    rig = start_rig(compression="terminate", max_message_size="24MiB")
    client, app = rig.open(OFFER)
    before = rig.proxy.memory()
    bomb = client.frame(BINARY, (deflate(bytes(MIB)) + b"\0\0\xff\xff") * 2048, reserved=RSV1)
    with meanwhile(client.wire.send, bomb):
        counts = []

        def has_stopped():
            counts.append(rig.proxy.metric("outrider_websocket_bytes_total", side="upstream"))
            return counts[-1] and counts[-3:-1] == counts[-2:]

        wait_until(has_stopped, "the application's socket to fill")
        assert rig.proxy.metric("outrider_buffer_memory_bytes", state="in_use") < 2 * MIB
        assert (app.read_close(skip=True), client.read_close()) == (1009, 1009)
    assert rig.hits("max_message_size") == 1
    assert is_sanitized() or rig.proxy.memory() - before < 4 * MIB


def test_clients_that_stop_in_a_compressed_message_are_shed_at_the_memory_limit(rig):
    idle = rig.open(OFFER)
    stalled = [rig.open(OFFER)[0] for _ in range(100)]
    start = deflate(bytes(60_000))
    for client in stalled:
        client.send(BINARY, start, reserved=RSV1, size=len(start) + 1)
    wait_until(
        lambda: rig.proxy.metric("outrider_buffer_memory_bytes", state="in_use") > 9 * MIB,
        "zlib's memory to count",
    )
    rig.proxy.ctl("set", "buffer.memory_limit=8MiB")
    wait_until(
        lambda: rig.proxy.metric("outrider_buffer_memory_bytes", state="in_use") < 7 * MIB,
        "some to be shed",
    )
    assert_carries(*idle)


def test_the_windows_of_idle_websockets_are_shed_at_the_memory_limit(start_rig):
    rig = start_rig(compression="terminate", compression_context_takeover="true")
    count, window = 150, bytes(2 ** 15)
    for _ in range(count):
        client, app = rig.open(OFFER)
        client.send(BINARY, deflate(window), reserved=RSV1)
        app.send(BINARY, app.read_message().payload)
        client.read_message()
    held = count * 2 * len(window)
    rig.proxy.wait_for_metric("outrider_buffer_memory_bytes", held, state="in_use")
    rig.proxy.ctl("set", "buffer.memory_limit=8MiB")
    wait_until(
        lambda: count / 2 < rig.proxy.metric("outrider_websocket_sessions") < count * 2 / 3,
        "a part to be shed",
    )


@each_version
def test_long_work_yields_and_what_follows_it_keeps_its_place(rig):
    for source, sink in rig.open_both_ways(offer=OFFER):
        message = bytes(MIB)
        payload, reserved = (deflate(message), RSV1) if source.is_client else (message, 0)
        close = source.frame(CLOSE, close_payload(1000))
        source.wire.send(source.frame(BINARY, payload, reserved=reserved) + close)
        source.wire.half_close()
        got = sink.read_message().payload
        assert (inflate(got) if sink.is_client else got) == message
        assert sink.read_close() == 1000
        assert sink.wire.read_to_end() == b""
    runs = rig.proxy.metrics().series("outrider_task_run_seconds_count", task="compression")
    assert [labels["class"] for labels, count in runs if count] == ["bulk"]
