"""The real binary, as a process under a test's control."""

import functools
import json
import mmap
import os
import pathlib
import re
import signal
import subprocess

import psutil

from support import http1
from support.metrics import Metrics
from support.waiting import PATIENCE, wait_until

ROOT = pathlib.Path(__file__).resolve().parents[2]
BINARY = pathlib.Path(os.environ.get("OUTRIDER_BINARY", ROOT / "bazel-bin/outrider")).resolve()

_LOG_FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|\S*)')
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


@functools.cache
def is_sanitized():
    """Whether the binary has ASan or TSan in it, which makes its memory use meaningless."""
    with BINARY.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        return any(image.find(symbol) >= 0 for symbol in (b"__asan_init", b"__tsan_init"))


def run(*args, **kwargs):
    """Runs `outrider ARGS` to its end, and returns the CompletedProcess with its text."""
    result = subprocess.run(
        [BINARY, *map(str, args)], capture_output=True, text=True, timeout=PATIENCE, **kwargs
    )
    assert result.returncode >= 0 and not _SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def _whole_lines(text):
    return text.split("\n")[:-1]


def _host_and_port(address):
    host, port = address.rsplit(":", 1)
    return host.strip("[]"), int(port)


class Outrider:
    """`outrider ARGS`, with its output in files under `directory`.

    `launcher` is a command that sets something up and then execs its arguments, like prlimit.
    """

    def __init__(self, args, directory, launcher=(), env=None):
        self._stdout = directory / "stdout"
        self._stderr = directory / "stderr"
        self._clients = []
        self._killed = False
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                [*launcher, BINARY, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, **(env or {})},
            )

    def wait_until_started(self):
        wait_until(lambda: self.log(msg="started") or not self.is_running(), "the proxy to start")
        assert self.log(msg="started"), f"the proxy did not start:\n{self.stderr()}"

    def stdout(self):
        return self._stdout.read_text()

    def stderr(self):
        return self._stderr.read_text()

    def log(self, **fields):
        """Each log line that has these fields, as a dict."""
        lines = (
            {
                name: json.loads(value) if value.startswith('"') else value
                for name, value in _LOG_FIELD.findall(line)
            }
            for line in _whole_lines(self.stderr())
            if line.startswith("time=")
        )
        return [line for line in lines if fields.items() <= line.items()]

    def listener(self, name):
        """(host, port) of the listener, as last bound."""
        return _host_and_port(self.log(msg="listening", listener=name)[-1]["address"])

    @property
    def address(self):
        """(host, port) of the listener that `--listen` makes."""
        return self.listener("http")

    @property
    def url(self):
        return "http://%s:%d" % self.address

    @functools.cached_property
    def admin(self):
        """(host, port) of the admin endpoint."""
        return _host_and_port(self.log(msg="listening", service="admin")[-1]["address"])

    @functools.cached_property
    def control(self):
        """The control API's address, as `ctl --control` and gRPC take it."""
        return self.log(msg="listening", service="control")[-1]["address"]

    def connect(self, listener="http"):
        """An HTTP/1 connection that is closed when the test ends."""
        self._clients.append(http1.dial(self.listener(listener)))
        return self._clients[-1]

    def fetch(self, *args, **kwargs):
        """The response to `http1.request(...)`, on a connection of its own."""
        return http1.fetch(self.address, *args, **kwargs)

    def ask_admin(self, path):
        return http1.fetch(self.admin, "GET", path)

    def metrics(self):
        response = self.ask_admin("/metrics")
        assert response.status == 200
        return Metrics(response.body.decode())

    def metric(self, name, **labels):
        """The sum, now, of the samples called `name` that have these labels."""
        return self.metrics().total(name, **labels)

    def wait_for_metric(self, name, value, **labels):
        wait_until(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")

    def memory(self):
        """Resident bytes that no file backs. See `is_sanitized`."""
        usage = psutil.Process(self.process.pid).memory_info()
        return usage.rss - usage.shared

    def ctl(self, *args, check=True):
        """Runs `outrider ctl ARGS` against this process, and returns the CompletedProcess."""
        result = run("ctl", "--control", self.control, *args)
        assert not check or result.returncode == 0, result.stderr
        return result

    def ctl_json(self, *args):
        return json.loads(self.ctl(*args, "--json").stdout)

    def connections(self):
        """The clients' connections, as `ctl connections` lists them."""
        return self.ctl_json("connections")["connections"]

    def is_running(self):
        return self.process.poll() is None

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """The exit status, once there is one."""
        return self.process.wait(timeout)

    def kill(self):
        """Ends the process with SIGKILL, which `stop` will not take for a crash."""
        self._killed = True
        self.process.kill()
        self.wait()

    def stop(self):
        """Ends the process, and fails if it crashed, hung or had a sanitizer report."""
        for client in self._clients:
            client.close()
        self.signal()
        try:
            # LeakSanitizer reports only on an orderly exit, so give that more of a chance.
            self.wait(3 if is_sanitized() else 0.3)
        except subprocess.TimeoutExpired:
            self.signal()  # The test left something open for the drain to wait on.
            try:
                self.wait()
            except subprocess.TimeoutExpired:
                self.kill()
                raise AssertionError(f"two signals did not end the proxy:\n{self.stderr()}")
        assert not _SANITIZER_REPORT.search(self.stderr()), self.stderr()
        crashed = self.process.returncode < 0 and not self._killed
        assert not crashed, f"died of signal {-self.process.returncode}:\n{self.stderr()}"
