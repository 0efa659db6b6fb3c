"""How many workers there are, and how connections are spread over them."""

import collections
import concurrent.futures
import math
import os
import pathlib
import uuid

import pytest

from support.bulk import pattern
from support.waiting import wait_until

PERIOD_MICROSECONDS = 100_000


def connections_by_worker(proxy):
    return collections.Counter(connection["worker"] for connection in proxy.connections())


def served_connection(proxy):
    client = proxy.connect()
    assert client.exchange().status == 200
    return client


@pytest.mark.threaded
class TestSpread:
    @pytest.fixture
    def proxy(self, start_outrider, start_application):
        return start_outrider(upstream=start_application(), workers=4)

    def test_even_a_few_connections_each_get_a_worker_of_their_own(self, proxy):
        for _ in range(4):
            served_connection(proxy)
        assert list(connections_by_worker(proxy).values()) == [1] * 4

    def test_burst_of_connections_is_spread_evenly(self, proxy):
        for client in [proxy.connect() for _ in range(100)]:
            client.exchange()
        assert all(20 <= count <= 30 for count in connections_by_worker(proxy).values())

    def test_new_connections_go_to_the_worker_that_has_lost_its_own(self, proxy):
        clients = [served_connection(proxy) for _ in range(12)]
        workers = {connection["peer"]: connection["worker"] for connection in proxy.connections()}
        for client in clients:
            if workers["%s:%d" % client.socket.getsockname()] == 2:
                client.close()
        wait_until(lambda: len(proxy.connections()) == 9, "three connections to close")
        for _ in range(3):
            served_connection(proxy)
        assert list(connections_by_worker(proxy).values()) == [3] * 4

    def test_busy_workers_never_mix_up_their_clients(self, proxy):
        def converse(number):
            for turn in range(10):
                with proxy.connect() as client:
                    for size in (1, 300, 30_000):
                        body = pattern(size, offset=number * 100 + turn)
                        assert client.exchange("POST", body=body).body == body

        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            list(threads.map(converse, range(8)))
        proxy.wait_for_metric("outrider_requests_total", 240, code=200)


class Cgroup:
    """A CPU cgroup of the test's own, removed by `cleanup`."""

    def __init__(self, version, parent, cleanup):
        self._version = version
        self._cleanup = cleanup
        self._path = parent / f"outrider-test-{uuid.uuid4().hex}"
        try:
            self._path.mkdir()
        except OSError as error:
            pytest.skip(f"cannot make a cgroup v{version}: {error}")
        cleanup.callback(self._path.rmdir)
        if not (self._path / ("cpu.cfs_quota_us" if version == 1 else "cpu.max")).exists():
            pytest.skip(f"cgroup v{version} does not offer the CPU controller here")
        self.launcher = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._path]

    def limit(self, cpus):
        quota = int(cpus * PERIOD_MICROSECONDS)
        if self._version == 1:
            (self._path / "cpu.cfs_period_us").write_text(str(PERIOD_MICROSECONDS))
            (self._path / "cpu.cfs_quota_us").write_text(str(quota))
        else:
            (self._path / "cpu.max").write_text(f"{quota} {PERIOD_MICROSECONDS}")

    def child(self):
        if self._version == 2:
            (self._path / "cgroup.subtree_control").write_text("+cpu")
        return Cgroup(self._version, self._path, self._cleanup)


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def cgroup(request, cleanup):
    """A cgroup below the one that the test is in."""
    for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if request.param == 1 and "cpu" in controllers.split(","):
            return Cgroup(1, pathlib.Path("/sys/fs/cgroup/cpu" + path), cleanup)
        if request.param == 2 and os.path.exists("/sys/fs/cgroup/cgroup.controllers"):
            return Cgroup(2, pathlib.Path("/sys/fs/cgroup" + path), cleanup)
    pytest.skip(f"this machine's CPU controller is not in cgroup v{request.param}")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core hides every CPU limit")
class TestCount:
    @pytest.fixture
    def workers_in(self, start_outrider, app):
        def start(cgroup, workers=None):
            proxy = start_outrider(upstream=app, workers=workers, launcher=cgroup.launcher)
            return proxy.ctl_json("status")["workers"]

        return start

    @pytest.mark.parametrize("cpus", [0.5, 1, 1.1])
    def test_it_is_the_cpu_limit_rounded_up(self, workers_in, cgroup, cpus):
        cgroup.limit(cpus)
        assert workers_in(cgroup) == math.ceil(cpus)

    def test_limit_of_an_enclosing_cgroup_counts(self, workers_in, cgroup):
        cgroup.limit(1)
        assert workers_in(cgroup.child()) == 1

    def test_without_a_limit_it_is_at_most_two(self, workers_in, cgroup):
        assert workers_in(cgroup) <= 2

    def test_flag_overrules_the_limit(self, workers_in, cgroup):
        cgroup.limit(1)
        assert workers_in(cgroup, workers=3) == 3
