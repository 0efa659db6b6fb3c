"""curl, nghttp, h2load and python-h2, through the proxy, to nghttpd and an HTTP/1 application."""

import socket
import subprocess

import h2.connection
import h2.events
import pytest

from support.bulk import KIB, MIB, pattern
from support.nghttpd import nghttpd
from support.waiting import PATIENCE

SMALL = pattern(KIB)
LARGE = pattern(5 * MIB)


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=3 * PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def files(tmp_path):
    (tmp_path / "small").write_bytes(SMALL)
    (tmp_path / "large").write_bytes(LARGE)
    return tmp_path


@pytest.fixture
def start_nghttpd(cleanup, files):
    """Serves `files` and echoes uploads. Returns its URL."""
    return lambda *flags, **kwargs: cleanup.enter_context(
        nghttpd(files, "--echo-upload", *flags, **kwargs)
    )


@pytest.fixture(params=["http1", "nghttpd", "nghttpd over tls"])
def proxy(request, start_outrider, start_application, start_nghttpd, files, ca):
    def serve(incoming):
        incoming.respond(body=incoming.read_body() or (files / incoming.target[1:]).read_bytes())

    leaf = ca.issue()
    flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags]
    if request.param == "http1":
        upstream = start_application(serve)
    elif request.param == "nghttpd":
        upstream = start_nghttpd("--padding=31", "--max-concurrent-streams=20")
    else:
        upstream = start_nghttpd("--header-table-size=0", identity=leaf)
        flags += ["--upstream-ca", ca.certificate]
    return start_outrider(*flags, upstream=upstream, workers=2)


def secure_url(proxy):
    return "https://%s:%d" % proxy.listener("https")


def test_curl_downloads_and_uploads_by_each_way_in(proxy, ca, files):
    curl = ["curl", "--disable", "--noproxy", "*", "-sS", "--cacert", ca.certificate]
    curl += ["--write-out", " %{http_version}"]
    for way, url in (
        ("--http2", secure_url(proxy)),
        ("--http2-prior-knowledge", proxy.url),
        ("--http2", proxy.url),
    ):
        assert run(*curl, way, f"{url}/large") == LARGE + b" 2"
        echoed = run(*curl, way, "--data-binary", f"@{files}/large", url)
        assert echoed.rsplit(b" ", 1)[0] == LARGE


def test_nghttp_works_with_each_of_its_oddities(proxy, files):
    for url, *flags in (
        [secure_url(proxy)],
        [proxy.url, "--upgrade"],
        [proxy.url, "--window-bits=12", "--connection-window-bits=16"],
        [proxy.url, "--header-table-size=0", "--header-table-size=4096", "--padding=255"],
        [proxy.url, "--data", files / "large", "--no-content-length", "--trailer=x-sum: 1"],
        [proxy.url, "--data", files / "large", "--expect-continue", "--padding=255"],
    ):
        assert run("nghttp", *flags, f"{url}/large") == LARGE, flags
    assert run("nghttp", "--continuation", f"{proxy.url}/small") == SMALL


@pytest.mark.threaded
def test_h2load_completes_every_request(proxy, files):
    for url, count, *flags in (
        [f"{proxy.url}/small", 1000],
        [f"{secure_url(proxy)}/small", 1000, "--data", files / "small"],
        [f"{secure_url(proxy)}/large", 8],
    ):
        report = run("h2load", "-n", count, "-c", 4, "-m", 16, *flags, url).decode()
        assert f"{count} succeeded, 0 failed, 0 errored" in report and f"{count} 2xx" in report
    proxy.wait_for_metric("outrider_requests_total", 2008, protocol="h2", code=200)


def test_nghttpds_trailers_and_early_responses_reach_nghttp(start_outrider, start_nghttpd, files):
    proxy = start_outrider(upstream=start_nghttpd("--trailer=x-sum: 1", "--early-response"))
    log = run("nghttp", "--verbose", "--null-out", f"{proxy.url}/small")
    assert b":status: 200" in log and b"x-sum: 1" in log
    log = run("nghttp", "--verbose", "--null-out", "--data", files / "large", f"{proxy.url}/small")
    assert b":status: 200" in log and b"Some requests were not processed" not in log


def test_python_h2_finds_no_fault_in_concurrent_responses(proxy):
    """It checks states, windows, fields and lengths, and raises at the first fault."""
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    paths = {1 + 2 * index: path for index, path in enumerate(["/large", *["/small"] * 50])}
    for stream_id, path in paths.items():
        head = {":method": "GET", ":scheme": "http", ":authority": "example.test", ":path": path}
        connection.send_headers(stream_id, list(head.items()), end_stream=True)
    bodies = {stream_id: bytearray() for stream_id in paths}
    ended = 0
    with socket.create_connection(proxy.address, timeout=PATIENCE) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while ended < len(paths):
            sock.sendall(connection.data_to_send())
            data = sock.recv(MIB)
            assert data
            for event in connection.receive_data(data):
                ended += isinstance(event, h2.events.StreamEnded)
                if isinstance(event, h2.events.DataReceived):
                    bodies[event.stream_id] += event.data
                    connection.acknowledge_received_data(len(event.data), event.stream_id)
    assert list(bodies.values()) == [LARGE, *[SMALL] * 50]


NODE_UPLOAD = """
const [url, size] = process.argv.slice(1);
const session = require('http2').connect(url);
const headers = {':method': 'POST', ':path': '/small', 'content-length': size};
const stream = session.request(headers);
let received = 0;
stream.on('data', data => received += data.length);
stream.on('end', () => { console.log(received); session.close(); });
stream.write(Buffer.alloc(Number(size)), () => stream.end());
"""


def test_node_ends_a_body_that_just_fills_the_first_window(proxy):
    assert int(run("node", "-e", NODE_UPLOAD, proxy.url, 65_535)) == 65_535
