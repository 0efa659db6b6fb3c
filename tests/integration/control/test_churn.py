"""Many changes while traffic flows."""

import concurrent.futures
import threading

import psutil
import pytest

from support import http1
from support.outrider import is_sanitized
from support.waiting import wait_until


@pytest.mark.threaded
def test_a_thousand_changes_under_load_lose_no_request_and_leak_nothing(
    pb, start_outrider, open_channel, blue, green
):
    proxy = start_outrider(upstream=blue, workers=2)
    control = pb.ControlServiceStub(open_channel(proxy))
    address = proxy.address
    done = threading.Event()

    def load(client):
        bodies = set()
        while not done.wait(0.001):
            response = client.exchange() if client else http1.fetch(address)
            assert response.status == 200
            bodies.add(response.body)
        return bodies

    def change(number):
        # New names each time, so that whatever is kept by name would pile up.
        name = f"v{number}"
        routes = [{"name": name, "upstream": name}]
        listeners = [{"name": "http", "routes": routes}]
        if number % 10 == 5:
            listeners.append({"name": name, "address": "127.0.0.1:0", "routes": routes})
        config = {
            "listeners": listeners,
            "upstreams": [{"name": name, "endpoints": [(blue, green)[number % 2].url]}],
            "options": {"buffer": {"min_size": 1024 << number % 5}},
        }
        return control.ApplyConfig(pb.ApplyConfigRequest(config=config)).version

    warm_up, changes = (10, 100) if is_sanitized() else (200, 1000)
    process = psutil.Process(proxy.process.pid)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, client) for client in (proxy.connect(), proxy.connect(), None)]
        try:
            for number in range(warm_up):
                change(number)
            memory, descriptors = proxy.memory(), process.num_fds()
            versions = [change(warm_up + number) for number in range(changes)]
            grown = proxy.memory() - memory
        finally:
            done.set()
    assert versions == list(range(warm_up + 2, warm_up + 2 + changes))
    assert set().union(*(future.result() for future in loads)) == {b"blue", b"green"}
    assert proxy.address == address
    wait_until(lambda: process.num_fds() <= descriptors, "old sockets to close")
    # A sanitizer holds freed memory back, and reports leaks itself when the proxy exits.
    # Otherwise the heap grows by about 1.5 MiB before it levels off.
    assert is_sanitized() or grown < 2 << 20
