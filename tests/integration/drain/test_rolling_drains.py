"""Two instances take turns to drain under busy HTTP/1, HTTP/2 and gRPC clients.

Every request is a POST and no client here repeats one, so each loss shows. grpcio moves by itself;
the others are moved as a load balancer would move them, for new connections only.
"""

import concurrent.futures
import itertools
import socket
import threading

import pytest

from support import http1, http2
from support.drain import drain_and_wait
from support.grpc_echo import GrpcClient, GrpcServer
from support.outrider import is_sanitized
from support.waiting import PATIENCE, wait_until


class Service:
    """Two addresses, of which new connections get the first."""

    def __init__(self, addresses):
        self.addresses = addresses
        self._lock = threading.Lock()

    def dial(self, protocol):
        with self._lock:
            return protocol.dial(self.addresses[0])

    def swap(self):
        with self._lock:
            self.addresses = self.addresses[::-1]


def http1_requests(service, bodies):
    while True:
        with service.dial(http1) as connection:
            for body in bodies:
                answer = connection.exchange("POST", body=body)
                assert (answer.status, answer.body) == (200, body)
                yield
                if answer.get("Connection") == "close":
                    break


def http2_requests(service, bodies):
    while True:
        with service.dial(http2) as connection:
            while not connection.goaways:
                batch = list(itertools.islice(bodies, 4))
                streams = [connection.request("POST", body=body) for body in batch]
                for stream, body in zip(streams, batch):
                    assert (stream.wait_for_end().status, stream.body) == (200, body)
                yield


def grpc_requests(service, bodies):
    with GrpcClient(*service.addresses) as client:
        for body in bodies:
            assert client.unary(body, timeout=PATIENCE) == body
            yield


class Load:
    """Runs each client, a generator that yields once it has been answered, on a thread."""

    def __init__(self, clients):
        self._stopping = False
        self._answers = [0] * len(clients)
        self._threads = concurrent.futures.ThreadPoolExecutor(len(clients))
        self._runs = [self._threads.submit(self._run, *each) for each in enumerate(clients)]

    def _run(self, index, client):
        for _ in client:
            self._answers[index] += 1
            if self._stopping:
                client.close()

    def wait_for_progress(self):
        before = self._answers.copy()

        def progressed():
            for run in self._runs:
                if run.done():
                    run.result()
            return all(now > then + 1 for now, then in zip(self._answers, before))

        wait_until(progressed, "every client to be answered")

    def close(self):
        self._stopping = True
        for run in self._runs:
            run.result()
        self._threads.shutdown()


def reserve_address(cleanup):
    """A port that the proxy can bind again and again, and that nothing else takes in between."""
    holder = cleanup.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "drains",
    [
        pytest.param(100, marks=pytest.mark.skipif(is_sanitized(), reason="it would take minutes")),
        pytest.param(8, marks=pytest.mark.threaded),
    ],
)
def test_drains_in_a_row_fail_no_request(start_outrider, start_application, cleanup, drains):
    application = start_application()
    upstreams = [
        {"name": "web", "endpoints": [application.url]},
        {"name": "grpc", "endpoints": [cleanup.enter_context(GrpcServer()).url]},
    ]
    routes = [
        {"name": "grpc", "path_prefix": "/test.Echo", "upstream": "grpc"},
        {"name": "web", "upstream": "web"},
    ]

    def start(address):
        listeners = [{"name": "http", "address": "%s:%d" % address, "routes": routes}]
        return start_outrider(config={"listeners": listeners, "upstreams": upstreams}, workers=2)

    service = Service([reserve_address(cleanup), reserve_address(cleanup)])
    instances = {address: start(address) for address in service.addresses}
    bodies = map(b"request %d".__mod__, itertools.count())
    kinds = [http1_requests, http1_requests, http2_requests, grpc_requests]
    load = Load([kind(service, bodies) for kind in kinds])
    try:
        for number in range(drains):
            load.wait_for_progress()
            address = service.addresses[0]
            leaving = instances[address]
            served = leaving.metrics()
            for route, protocol in (("web", "h1"), ("web", "h2"), ("grpc", "h2")):
                assert served.total("outrider_requests_total", route=route, protocol=protocol)
            service.swap()
            if number % 4 < 2:
                leaving.signal()
                assert leaving.wait() == 0
                instances[address] = start(address)
            else:
                assert int(drain_and_wait(leaving)["cut_requests"]) == 0
                leaving.ctl("resume")
    finally:
        load.close()
    seen = [incoming.body for incoming in application.requests]
    assert len(seen) == len(set(seen))
