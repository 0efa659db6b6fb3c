"""python-websockets, Node's `ws` and Chromium, through the proxy."""

import asyncio
import contextlib
import json
import pathlib
import queue
import random
import subprocess

import pytest
import websockets
from websockets.extensions.permessage_deflate import ClientPerMessageDeflateFactory

from support import browser
from support.application import Endpoint
from support.certificates import Authority
from support.outrider import Outrider
from support.waiting import PATIENCE, wait_until

APPLICATIONS = pathlib.Path(__file__).parent / "applications"
NODE = ["node", APPLICATIONS / "node_websocket.js"]
NOISE = random.Random(1).randbytes(2**19)

each_compression = pytest.mark.parametrize("compression", ["passthrough", "terminate"])


@pytest.fixture
def start_node(cleanup):
    def start(deflate):
        endpoint = cleanup.enter_context(contextlib.closing(Endpoint()))
        endpoint.listen()
        fd = endpoint.socket.fileno()
        node = subprocess.Popen([*NODE, "serve", str(fd), json.dumps(deflate)], pass_fds=[fd])
        cleanup.enter_context(node)
        cleanup.callback(node.kill)
        return endpoint

    return start


@contextlib.asynccontextmanager
async def python_echo(**kwargs):
    """Its URL, and a queue of the codes that its WebSockets closed with."""
    codes = asyncio.Queue()

    async def echo(peer):
        with contextlib.suppress(websockets.ConnectionClosed):
            async for message in peer:
                await peer.send(message)
        await codes.put(peer.close_code)

    async with websockets.serve(echo, "127.0.0.1", 0, max_size=None, **kwargs) as server:
        yield "http://%s:%d" % server.sockets[0].getsockname(), codes


async def assert_echoes(socket):
    for size in (0, 1, 125, 126, 1024, 65535, 65536, 2**20):
        binary = NOISE[:size // 2].ljust(size, b"\0")
        for message in (binary, "é" * (size // 2)):
            await socket.send(message)
            assert await socket.recv() == message
        await socket.send([binary[:size // 3], binary[size // 3:]])
        assert await socket.recv() == binary
    await (await socket.ping())


@each_compression
def test_python_client_and_node_application_over_tls(
    start_outrider, start_node, tmp_path, compression
):
    ca = Authority(tmp_path)
    options = {
        "websocket.compression": compression, "websocket.compression_context_takeover": "true"
    }
    proxy = start_outrider(
        "--listen-tls", "127.0.0.1:0", *ca.issue().flags,
        upstream=start_node(deflate=compression == "passthrough"), options=options,
    )

    async def talk(*terms):
        async with websockets.connect(
            "wss://%s:%d/" % proxy.listener("https"), ssl=ca.client_context(), max_size=None,
            subprotocols=["chat"], extensions=[ClientPerMessageDeflateFactory(*terms)],
        ) as socket:
            assert (socket.subprotocol, len(socket.extensions)) == ("chat", 1)
            await assert_echoes(socket)
        assert socket.close_code == 1000

    asyncio.run(talk())
    asyncio.run(talk(True, False, 9, 10))


@each_compression
def test_node_client_and_python_application_through_two_proxies_joined_by_http2(
    start_outrider, compression
):
    async def talk():
        async with python_echo(subprotocols=["chat"]) as (url, codes):
            inner = start_outrider(upstream=url)
            outer = start_outrider(
                upstream="h2c://%s:%d" % inner.address,
                options={"websocket.compression": compression},
            )
            command = [*NODE, "dial", "ws://%s:%d/" % outer.address]
            output = await asyncio.to_thread(subprocess.check_output, command, timeout=PATIENCE)
            assert await codes.get() == 4000
            assert inner.metric("outrider_requests_total", protocol="h2", code=101) == 1
            return json.loads(output)

    assert asyncio.run(talk()) == {
        "intact": True, "pong": "there?", "code": 4000, "reason": "done", "protocol": "chat",
        "extensions": "permessage-deflate",
    }


def test_two_proxies_keep_their_pings_apart_and_a_drain_ends_both_ends_cleanly(start_outrider):
    options = {"websocket.ping_interval": "1h", "websocket.drain_spread": "1ms"}

    async def talk():
        async with python_echo() as (url, codes):
            inner = start_outrider(upstream=url, options=options)
            outer = start_outrider(upstream=inner, options={"websocket.ping_interval": "1s"})

            def has_pongs():
                return outer.metric("outrider_websocket_frames_total", type="pong", side="upstream")

            async with websockets.connect("ws://%s:%d/" % outer.address) as socket:
                await asyncio.to_thread(wait_until, has_pongs, "answers to pings")
                inner.signal()
                await socket.wait_closed()
            assert (socket.close_code, await codes.get()) == (1001, 1001)
            assert await asyncio.to_thread(inner.wait) == 0

    asyncio.run(talk())


@pytest.mark.parametrize("protocol, compression", [("h1", "passthrough"), ("h2", "terminate")])
def test_chromium_talks_to_the_demo_and_uses_its_page(
    start_outrider, start_application, cleanup, tmp_path, protocol, compression
):
    demo = Outrider(["demo"], tmp_path)
    cleanup.callback(demo.stop)
    demo.wait_until_started()
    reports = queue.SimpleQueue()

    def serve(request):
        if request.target == "/report":
            reports.put(json.loads(request.read_body()))
        page = (APPLICATIONS / "websocket_page.html").read_bytes()
        request.respond(200, {"Content-Type": "text/html"}, page)

    leaf = Authority(tmp_path).issue()
    routes = [{"name": "echo", "path_prefix": "/echo", "upstream": "demo"},
              {"name": "rest", "upstream": "test"}]
    listener = {"name": "web", "address": "127.0.0.1:0", "routes": routes}
    if protocol == "h2":
        files = {"certificate": str(leaf.certificate), "key": str(leaf.key)}
        listener["tls"] = {"certificates": [files]}
    upstreams = [{"name": "demo", "endpoints": [demo.url]},
                 {"name": "test", "endpoints": [start_application(serve).url]}]
    proxy = start_outrider(
        config={"version": 1, "listeners": [listener], "upstreams": upstreams},
        options={"websocket.compression": compression},
    )
    scheme = "https" if protocol == "h2" else "http"
    browser.open_page(cleanup, tmp_path, leaf, "%s://%s:%d/" % (scheme, *proxy.listener("web")))

    assert reports.get(timeout=3 * PATIENCE) == {
        "compressed": compression == "terminate",
        "intact": True,
        "closed": [4000, "done", True],
        "log": ["Received: <b>né</b>", "Sent: <b>né</b>"],
    }
    assert proxy.metric("outrider_requests_total", protocol=protocol, code=101) == 2
