"""Heavy or unlucky traffic that is honest, and meets no flood limit with the default options."""

import subprocess
import threading

import grpc
import pytest

from support import http2_frames as frames
from support.bulk import GIB, KIB, MIB, pattern
from support.grpc_echo import GrpcClient, GrpcServer
from support.http2_application import echo
from support.http2_frames import Error, Setting, Type
from support.limits import hits
from support.nghttpd import nghttpd
from support.waiting import PATIENCE


def long(*values):
    return pytest.param(*values, marks=[pytest.mark.long, pytest.mark.timeout(900)])


class TestH2load:
    @pytest.fixture
    def proxy(self, cleanup, start_outrider, tmp_path):
        (tmp_path / "small").write_bytes(pattern(KIB))
        (tmp_path / "large").write_bytes(pattern(MIB))
        return start_outrider(upstream=cleanup.enter_context(nghttpd(tmp_path)))

    @staticmethod
    def load(proxy, path, count, *flags):
        command = ["h2load", "-n", count, *flags, f"{proxy.url}/{path}"]
        report = subprocess.check_output(list(map(str, command)), text=True)
        assert f"{count} succeeded, 0 failed, 0 errored" in report and f"{count} 2xx" in report
        assert not hits(proxy)

    @pytest.mark.parametrize("count", [5000, long(1_000_000)])
    def test_at_full_speed(self, proxy, count):
        self.load(proxy, "small", count, "-m", 256)

    @pytest.mark.parametrize("connection_bits", [14, 30])
    @pytest.mark.parametrize("count", [40, long(4000)])
    def test_with_a_16_kib_window(self, proxy, count, connection_bits):
        self.load(proxy, "large", count, "-m", 8, "-w", 14, "-W", connection_bits)

    @pytest.mark.parametrize("size", [128 * MIB, long(10 * GIB)])
    def test_upload(self, proxy, tmp_path, size):
        with (tmp_path / "sparse").open("wb") as file:
            file.truncate(size)
        self.load(proxy, "small", 1, "--data", tmp_path / "sparse")


class TestGrpc:
    @pytest.fixture
    def serve(self, cleanup, start_outrider):
        def start(**handlers):
            proxy = start_outrider(upstream=cleanup.enter_context(GrpcServer(**handlers)))
            return proxy, cleanup.enter_context(GrpcClient(proxy.address))

        return start

    @pytest.mark.parametrize("count", [3000, long(200_000)])
    def test_stream_of_tiny_messages_with_its_bandwidth_pings(self, serve, count):
        proxy, client = serve()
        assert sum(map(len, client.chat(b"x" for _ in range(count)))) == count
        assert not hits(proxy)

    @pytest.mark.parametrize("deadline", [0.05, 0.25])
    def test_calls_that_time_out_while_the_application_stalls(
        self, start_outrider, h2_app, cleanup, deadline
    ):
        proxy = start_outrider(upstream=h2_app)
        client = cleanup.enter_context(GrpcClient(proxy.address))
        grpc.channel_ready_future(client.channel).result(PATIENCE)
        for _ in range(8):
            calls = [client.unary.future(b"x", timeout=deadline) for _ in range(100)]
            assert {call.code() for call in calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        assert not hits(proxy)

    def test_calls_that_end_before_their_client_has(self, serve):
        proxy, client = serve(chat=lambda *_: iter(()))
        done = threading.Event()
        for _ in range(6):
            calls = [client.chat(iter(done.wait, True)) for _ in range(100)]
            assert {call.code() for call in calls} == {grpc.StatusCode.OK}
        done.set()
        assert not hits(proxy)


def assert_unharmed(proxy, client, app):
    app.handler = echo
    assert client.fetch().status == 200
    assert not client.goaways and hits(proxy).keys() <= {"http2.max_concurrent_streams"}


def test_browser_that_abandons_200_images(h2_proxy, h2_client, h2_app):
    for _ in range(2):
        with h2_client.lock:
            images = [h2_client.request() for _ in range(200)]
            h2_client.send(*(frames.priority(image.id) * 2 for image in images))
        h2_client.ping()
        for image in images:
            image.reset()
    assert_unharmed(h2_proxy, h2_client, h2_app)


def test_1000_streams_opened_before_our_settings_arrive(h2_proxy, h2_app, connect):
    client = connect(h2_proxy, preface=None)
    with client.lock:
        client.send(frames.PREFACE)
        client.change_settings({})
        streams = [client.request("POST", body=b"body", end=False) for _ in range(1000)]
        for stream in streams:
            stream.send(b"", end=True)
    assert {stream.wait_for_reset() for stream in streams[256:]} == {Error.REFUSED_STREAM}
    for _ in range(256):
        echo(h2_app.next_request())
    assert {stream.wait_for_end().status for stream in streams[:256]} == {200}
    assert_unharmed(h2_proxy, client, h2_app)


def test_load_balancer_of_whose_users_a_few_send_nonsense(h2_proxy, h2_client, h2_app):
    h2_app.handler = echo
    for _ in range(40):
        with h2_client.lock:
            good = [h2_client.request() for _ in range(20)]
            bad = [h2_client.request(fields={"X-Bad": "1"}), h2_client.request(path="nonsense")]
        assert {stream.wait_for_end().status for stream in good} == {200}
        assert {stream.wait_for_reset() for stream in bad} == {Error.PROTOCOL_ERROR}
    assert_unharmed(h2_proxy, h2_client, h2_app)


@pytest.mark.parametrize("window", [64, KIB, 16 * KIB])
@pytest.mark.parametrize("returns", ["each frame", "only an empty window"])
def test_small_window_is_never_waited_for(start_exchange, window, returns):
    settings = {Setting.INITIAL_WINDOW_SIZE: window}
    exchange = start_exchange(near={"settings": settings, "auto_grant": returns == "each frame"})
    exchange.peer.after_data = lambda stream: stream.receive_window or stream.grant(window)
    body = pattern(min(2000 * window, 4 * MIB))  # At 25 ms each, 2,000 waits would outlast ours.
    exchange.far.send(body, end=True)
    assert exchange.near.wait_for_end().body == body and not hits(exchange.proxy)


class TestWhatDoesNotCount:
    """With every rate at its least."""

    @pytest.fixture
    def h2_proxy(self, start_outrider, h2_app):
        rates = ("received_frame", "reset_stream", "cancel_stream")
        options = {f"http2.max_{name}_rate": "1/1h" for name in rates}
        options |= {"http2.goaway_initial_timeout": "0s", "http2.goaway_complete_timeout": "1h"}
        return start_outrider(upstream=h2_app, options=options)

    def test_resets_by_the_application(self, h2_proxy, h2_client, h2_app):
        for _ in range(20):
            stream = h2_client.request("POST", end=False)
            h2_app.next_head().reset(Error.INTERNAL_ERROR)
            stream.wait_for_outcome()
            h2_client.send(frames.data(stream.id, b"late") * 10)
        assert_unharmed(h2_proxy, h2_client, h2_app)

    def test_empty_data_that_ends_a_stream(self, h2_proxy, h2_client, h2_app):
        h2_app.handler = lambda request: request.respond(body=b"")
        for _ in range(20):
            h2_client.send(frames.priority(1) * 4 if h2_client.streams else b"")  # All it earned.
            assert h2_client.fetch("POST", body=b"").status == 200
        assert_unharmed(h2_proxy, h2_client, h2_app)

    def test_clients_reset_after_the_trailers_or_any_response(self, h2_proxy, h2_client, h2_app):
        for with_trailers in (False, True) * 10:
            stream = h2_client.request("POST", end=False)
            incoming = h2_app.next_head()
            incoming.respond(body=None, end=False)
            if with_trailers:
                incoming.send_fields({"grpc-status": "0"}, end=True)
                stream.wait_for_end()
            stream.wait_for_head().reset()
        assert_unharmed(h2_proxy, h2_client, h2_app)

    def test_cancels_after_100_ms(self, h2_proxy, h2_client, h2_app):
        streams = [h2_client.request() for _ in range(20)]
        for _ in streams:
            h2_app.next_request()
        assert h2_app.is_silent(0.15)
        for stream in streams:
            stream.reset()
        assert_unharmed(h2_proxy, h2_client, h2_app)

    def test_streams_that_a_drain_refuses(self, h2_proxy, h2_client, h2_app):
        stream = h2_client.request()
        incoming = h2_app.next_request()
        h2_proxy.ctl("drain")
        h2_client.wait_for_goaway(2)
        for _ in range(20):
            assert h2_client.request("POST", body=b"x").wait_for_reset() == Error.REFUSED_STREAM
        incoming.respond()
        assert stream.wait_for_end().status == 200 and not hits(h2_proxy)


def test_streams_that_were_fast_and_fell_silent_leave_window_to_borrow(h2_client, h2_app):
    def window_after_a_burst():
        stream = h2_client.request("PUT", end=False)
        incoming = h2_app.next_head()
        incoming.resume()
        stream.send(bytes(4 * MIB))
        incoming.wait_for_body(4 * MIB)
        h2_client.settle()
        updates = [f for f in stream.frames if f.type == Type.WINDOW_UPDATE]
        return stream.send_window, max(int.from_bytes(f.payload, "big") for f in updates)

    for _ in range(6):
        assert max(window_after_a_burst()) > 2 * frames.INITIAL_WINDOW
