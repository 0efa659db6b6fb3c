"""curl, through the proxy, to real gunicorn (one sync worker) and Node applications."""

import contextlib
import hashlib
import json
import pathlib
import signal
import subprocess
import sys

import pytest

from support.application import Endpoint
from support.bulk import MIB, pattern
from support.http1 import request
from support.waiting import PATIENCE

APPLICATIONS = pathlib.Path(__file__).parent / "applications"
COMMANDS = {
    "gunicorn": [sys.executable, "-m", "gunicorn", "--bind=fd://{}", "wsgi_application"],
    "node": ["node", "node_application.js", "{}"],
}
LINES = "".join(f"line {number}\n" for number in range(1000))


@contextlib.contextmanager
def serving(name, unix_path=None):
    """The application inherits its socket, so it can be called before it has started."""
    with contextlib.closing(Endpoint(unix_path)) as endpoint:
        endpoint.listen()
        descriptor = endpoint.socket.fileno()
        command = [word.format(descriptor) for word in COMMANDS[name]]
        with subprocess.Popen(command, cwd=APPLICATIONS, pass_fds=[descriptor]) as process:
            try:
                yield endpoint
            finally:
                process.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def gunicorn():
    with serving("gunicorn") as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def node():
    with serving("node") as endpoint:
        yield endpoint


@pytest.fixture(params=COMMANDS)
def proxy(request, start_outrider):
    return start_outrider(upstream=request.getfixturevalue(request.param))


@pytest.fixture
def upload(tmp_path):
    (tmp_path / "upload").write_bytes(pattern(20 * MIB))
    return tmp_path / "upload"


def curl(*args):
    command = ["curl", "--disable", "--noproxy", "*", "--no-progress-meter", *args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_application_sees_the_request_and_what_the_proxy_adds(proxy, version):
    seen = json.loads(curl(f"--http{version}", proxy.url + "/a%2Fb//c?next=%2Fhome"))
    assert seen["target"] == "/a%2Fb//c?next=%2Fhome"
    assert seen["headers"].pop("x-request-id") and seen["headers"].pop("user-agent")
    assert seen["headers"] == {
        "host": "%s:%d" % proxy.address,
        "accept": "*/*",
        "cdn-loop": "outrider",
        "x-forwarded-for": "127.0.0.1",
        "x-forwarded-proto": "http",
    }


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_streamed_response_arrives_whole(proxy, version):
    assert curl(f"--http{version}", proxy.url + "/stream") == LINES


@pytest.mark.parametrize(
    "header", ["Expect: 100-continue", "Expect:", "Transfer-Encoding: chunked"]
)
def test_upload_arrives_whole(proxy, upload, header):
    wait_for_100 = ["--expect100-timeout", str(2 * PATIENCE)]
    seen = json.loads(curl("--upload-file", upload, "--header", header, *wait_for_100, proxy.url))
    assert seen["sha256"] == hashlib.sha256(upload.read_bytes()).hexdigest()


def test_refusal_of_an_unread_upload_arrives(proxy, upload):
    options = ["--upload-file", upload, "--header", "Expect:", "--write-out", " %{http_code}"]
    for _ in range(5):
        assert curl(*options, proxy.url + "/refuse") == "no 403"


def test_one_connection_carries_many_posts(proxy):
    report = ["--output", "/dev/null", "--write-out", "%{http_code} %{num_connects}\n"]
    lines = curl("--data", "a=1", *report, proxy.url + "/[1-200]").splitlines()
    assert lines == ["200 1"] + ["200 0"] * 199


def test_parallel_clients_are_all_served(proxy):
    report = ["--output", "/dev/null", "--write-out", "%{http_code}\n"]
    parallel = ["--parallel", "--parallel-immediate", "--parallel-max", "20"]
    assert curl(*parallel, *report, proxy.url + "/[1-300]").split() == ["200"] * 300


def test_head_leaves_the_connection_usable(proxy):
    assert curl("--head", proxy.url + "/[1-2]").count("HTTP/1.1 200") == 2


def test_nodes_early_hints_and_trailers_arrive(start_outrider, node):
    shown = curl("--include", start_outrider(upstream=node).url + "/extras")
    parts = ["HTTP/1.1 103", "</style.css>", "HTTP/1.1 200", "body\n", "Server-Timing: total"]
    assert sorted(parts, key=shown.index) == parts


@pytest.mark.parametrize("name", COMMANDS)
def test_application_may_listen_on_a_unix_socket(start_outrider, tmp_path, name):
    with serving(name, tmp_path / "app") as endpoint:
        assert curl(start_outrider(upstream=endpoint).url + "/stream") == LINES


def test_request_buffer_keeps_a_slow_client_from_gunicorns_only_worker(start_outrider, gunicorn):
    proxy = start_outrider(upstream=gunicorn, options={"http.request_buffer_size": "1MiB"})
    slow = proxy.connect()
    slow.send(request("POST", fields={"Content-Length": 10}) + b"first")
    proxy.wait_for_metric("outrider_requests_active", 1)
    assert curl(proxy.url + "/stream") == LINES
    slow.send(b" rest")
    seen = json.loads(slow.read_response().body)
    assert seen["sha256"] == hashlib.sha256(b"first rest").hexdigest()
