"""The proxy and the controller without descriptors or a reader of their logs, and signalled."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess

import grpc
import pytest

from support import http1
from support.fleet import Controller, policy
from support.outrider import BINARY, is_sanitized, run
from support.waiting import PATIENCE, wait_until

takes_every_descriptor = pytest.mark.skipif(
    is_sanitized(), reason="UBSan opens a pipe to check a pointer, and blames us if it cannot"
)


@pytest.fixture(params=["proxy", "controller"])
def start_server(request, start_outrider, blue, cleanup, tmp_path):
    """Starts either kind of process. `grpc` is its address, and `call` makes a call."""

    def start():
        if request.param == "proxy":
            server = start_outrider(upstream=blue)
            server.grpc = server.control
            server.call = lambda n=1: server.ctl("set", f"http.max_headers={100 + n}")
            return server
        ports = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
        server = Controller(["controller", *ports, "--state", tmp_path / "s"], tmp_path)
        cleanup.callback(server.stop)
        server.wait_until_started()
        server.grpc = server.address
        server.call = lambda n=1: server.fleet("list")
        return server

    return start


@contextlib.contextmanager
def open_file_limit(server, soft):
    before = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (soft, before[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, before)


def no_descriptor_left(server):
    """Lowers the limit to what is in use, and has clients of the proxy take any that come free."""
    stack = contextlib.ExitStack()
    highest = max(map(int, os.listdir(f"/proc/{server.process.pid}/fd")))
    stack.enter_context(open_file_limit(server, highest + 1))
    if not isinstance(server, Controller):
        for _ in range(30):
            stack.enter_context(http1.dial(server.address)).send(b"GET /")
        wait_until(lambda: server.log(msg="cannot accept connections for now"), "the shortage")
    return stack


def dial_grpc(server):
    host, port = server.grpc.rsplit(":", 1)
    return socket.create_connection((host, int(port)))


@takes_every_descriptor
def test_grpc_accepts_again_after_a_shortage(start_server):
    server = start_server()
    with open_file_limit(server, 3), dial_grpc(server):
        wait_until(lambda: server.log(msg="cannot accept connections for now"), "the shortage")
    server.call()


@takes_every_descriptor
def test_probes_and_calls_are_answered_throughout_a_shortage(start_server):
    server = start_server()
    with no_descriptor_left(server):
        for n in range(12):
            assert server.ask_admin("/livez").status == 200
            server.call(n)
        assert server.metrics().total("outrider_build_info") == 1


@takes_every_descriptor
def test_idle_connections_do_not_keep_the_reserve(start_server, cleanup):
    server = start_server()
    with no_descriptor_left(server):
        for _ in range(9):
            cleanup.enter_context(http1.dial(server.admin))
        for _ in range(5):
            cleanup.enter_context(dial_grpc(server))
        assert server.ask_admin("/livez").status == 200
        server.call()


@takes_every_descriptor
def test_readiness_names_a_shortage_and_does_not_blame_the_application(proxy):
    with no_descriptor_left(proxy):
        answer = proxy.ask_admin("/readyz")
    assert answer.status == 503 and b"run out of file descriptors" in answer.body


@pytest.fixture
def fifo(tmp_path, cleanup):
    """(path, descriptor) of a pipe that the test reads or does not."""
    os.mkfifo(tmp_path / "fifo")
    descriptor = os.open(tmp_path / "fifo", os.O_RDWR | os.O_NONBLOCK)
    cleanup.callback(os.close, descriptor)
    return tmp_path / "fifo", descriptor


def read_all(descriptor):
    with contextlib.suppress(BlockingIOError):
        return os.read(descriptor, 1 << 20).decode()
    return ""


def fill(descriptor):
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ))


@pytest.fixture
def start_piped(fifo, cleanup):
    """Starts `outrider ARGS` with both outputs in the pipe, and returns the process."""

    def start(*args):
        with open(fifo[0], "wb") as pipe:
            process = subprocess.Popen([BINARY, *map(str, args)], stdout=pipe, stderr=pipe)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        return process

    return start


def test_a_proxy_whose_log_is_not_read_serves_obeys_and_exits(start_piped, fifo, blue, tmp_path):
    fill(fifo[1])
    control = f"unix:{tmp_path}/control"
    flags = ["--listen", f"unix:{tmp_path}/http", "--admin", "127.0.0.1:0", "--control", control]
    process = start_piped("run", "--upstream", blue.url, "--access-log", "-", *flags)
    wait_until(lambda: run("ctl", "--control", control, "status").returncode == 0, "the start")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{tmp_path}/http")
        client.sendall(http1.request())
        assert client.recv(12) == b"HTTP/1.1 200"
    for verb in (["set", "http.max_headers=50"], ["drain", "--wait"], ["resume"]):
        assert run("ctl", "--control", control, *verb).returncode == 0

    # Nothing was lost meanwhile.
    read = []
    wait_until(lambda: read.append(read_all(fifo[1])) or "resumed" in "".join(read), "the log")
    assert "http.max_headers: " in "".join(read)
    fill(fifo[1])
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_a_controller_whose_log_is_not_read_obeys_and_exits(start_piped, fifo, tmp_path):
    fill(fifo[1])
    address = f"unix:{tmp_path}/fleet"
    flags = ["--listen", address, "--admin", "127.0.0.1:0", "--state", tmp_path / "state"]
    process = start_piped("controller", *flags)
    wait_until(lambda: run("fleet", "--controller", address, "list").returncode == 0, "the start")
    document = json.dumps(policy({}))
    assert run("fleet", "--controller", address, "apply", "-", input=document).returncode == 0
    assert run("fleet", "--controller", address, "delete", "web").returncode == 0
    process.terminate()
    assert process.wait(PATIENCE) == 0


def test_no_library_writes_to_standard_error_by_itself(start_server, cleanup):
    server = start_server()
    channel = grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)])
    method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    with pytest.raises(grpc.RpcError):
        list(cleanup.enter_context(channel).stream_stream(method)(iter([b"\x22\x01\xff"])))
    assert all(line.startswith("time=") for line in server.stderr().splitlines())


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGUSR2", "SIGHUP", "SIGXFSZ", "SIGPIPE"])
def test_a_signal_that_does_not_ask_for_an_exit_causes_none(start_server, name):
    server = start_server()
    server.signal(getattr(signal, name))
    server.call()
    assert server.is_running()


def test_a_full_access_log_costs_only_lines(start_outrider, blue, tmp_path):
    path = tmp_path / "access.log"
    path.write_bytes(b"\n" * 100_000)
    launcher = ["env", "--default-signal=XFSZ", "prlimit", "--fsize=100000"]
    proxy = start_outrider("--access-log", path, upstream=blue, launcher=launcher)
    assert proxy.fetch().status == 200
    proxy.wait_for_metric("outrider_access_log_dropped_total", 1)


@pytest.mark.threaded
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP])
def test_a_signal_reopens_an_access_log_that_was_renamed(start_outrider, blue, tmp_path, number):
    path, rotated = tmp_path / "access.log", tmp_path / "access.log.1"
    proxy = start_outrider("--access-log", path, upstream=blue)
    proxy.fetch("GET", "/before")
    wait_until(lambda: "/before" in path.read_text(), "the first line")
    path.rename(rotated)
    proxy.signal(number)
    wait_until(lambda: proxy.log(msg="access log reopened"), "the new file")
    proxy.fetch("GET", "/after")
    wait_until(lambda: "/after" in path.read_text(), "the second line")
    assert len(rotated.read_text().splitlines()) == len(path.read_text().splitlines()) == 1
    assert not proxy.log(level="warning")


def test_lines_go_to_the_old_access_log_until_a_new_one_can_be_made(start_outrider, blue, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    proxy = start_outrider("--access-log", folder / "access.log", upstream=blue)
    moved = folder.rename(tmp_path / "moved")
    proxy.signal(signal.SIGUSR1)
    wait_until(lambda: "cannot reopen the access log" in proxy.stderr(), "the error")
    proxy.fetch("GET", "/meanwhile")
    wait_until(lambda: "/meanwhile" in (moved / "access.log").read_text(), "the old file's line")
    folder.mkdir()
    proxy.fetch("GET", "/after")
    wait_until(lambda: proxy.log(msg="access log reopened"), "the new file")
    wait_until(lambda: "/after" in (folder / "access.log").read_text(), "the new file's line")
