"""The system calls behind a response, as strace sees them."""

import contextlib
import re
import signal
import subprocess

import pytest

from support.bulk import MIB
from support.http2_frames import Setting

WRITES = "write,writev,sendto,sendmsg,sendfile,splice"
WIDE_OPEN = {"settings": {Setting.INITIAL_WINDOW_SIZE: 64 * MIB}, "window": 64 * MIB,
             "auto_grant": False, "auto_grant_connection": False}


@pytest.fixture
def trace(site, tmp_path):
    """Fills a list with (thread, call, arguments and result), by the end of its `with`."""

    @contextlib.contextmanager
    def tracing(calls):
        command = ["strace", "-fyY", "-s0", "-e", f"trace={calls}", "-o", tmp_path / "log"]
        with subprocess.Popen(
            [*command, "-p", str(site.proxy.process.pid)], stderr=subprocess.PIPE, text=True
        ) as strace:
            if "attached" not in strace.stderr.readline():
                pytest.skip("strace may not attach to a process here")
            seen = []
            try:
                yield seen
            finally:
                strace.send_signal(signal.SIGINT)
        seen += re.findall(r"^\d+<(.*?)> +(\w+)\((.*)", (tmp_path / "log").read_text(), re.M)

    return tracing


def to_sockets(calls):
    return [call for _, call, rest in calls if re.match(r"\d+<socket:", rest)]


@pytest.mark.parametrize("size, most", [(10 << 10, 1), (100 << 10, 2), (MIB, 17)])
def test_under_tls_a_response_takes_few_writes(site, trace, size, most):
    site.write("a", bytes(size))
    client = site.dial("h2-tls", **WIDE_OPEN)
    client.settle()
    with trace(WRITES) as calls:
        assert client.fetch(path=f"{site.prefix}/a").received == size
    assert 1 <= len(to_sockets(calls)) <= most


@pytest.mark.parametrize("size, writes", [(10240, ["sendmsg"]), (102400, ["sendto", "sendfile"])])
def test_in_clear_http1_all_but_small_files_go_by_sendfile(site, trace, size, writes):
    site.write("a", bytes(size))
    with trace(WRITES) as calls:
        assert site.get("a").body == bytes(size)
    assert to_sockets(calls) == writes


def test_in_clear_http2_a_large_file_goes_by_sendfile_and_no_worker_opens_or_reads_it(site, trace):
    site.write("a", bytes(3 * MIB))
    client = site.dial("h2", **WIDE_OPEN)
    with trace(WRITES + ",openat,readlink,read,pread64") as calls:
        stream = client.fetch(path=f"{site.prefix}/a")
    assert stream.received == 3 * MIB
    assert to_sockets(calls).count("sendfile") >= len(stream.frames) - 1
    touching = {(thread, call) for thread, call, rest in calls if str(site.directory) in rest}
    assert {call for thread, call in touching if thread != "files"} == {"sendfile"}
    assert {("files", "openat"), ("files", "sendfile")} <= touching
