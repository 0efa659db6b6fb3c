"""Beginning a drain, and watching it go."""

import json

import pytest

from support.http1 import dial
from support.waiting import wait_until


def wait_for_phase(proxy, phase):
    proxy.wait_for_metric("outrider_drain_phase", 1, phase=phase)


def refuses_connections(address):
    try:
        dial(address).close()
    except ConnectionRefusedError:
        return True
    except ConnectionResetError:  # The listener closed with this connection in its queue.
        pass
    return False


def wait_until_draining(proxy, count=1):
    """Waits until the workers have told that many connections to drain."""
    wait_until(
        lambda: sum(connection["draining"] for connection in proxy.connections()) == count,
        f"{count} connections to be draining",
    )


def drain_and_wait(proxy, *flags):
    """The last progress report of `ctl drain --wait FLAGS`."""
    output = proxy.ctl("drain", "--wait", "--json", *flags).stdout
    return json.loads(output.splitlines()[-1])


class BySignal:
    @staticmethod
    def begin(proxy):
        proxy.signal()

    @staticmethod
    def wait_for_end(proxy):
        assert proxy.wait() == 0


class ByCtl:
    @staticmethod
    def begin(proxy):
        proxy.ctl("drain")

    @staticmethod
    def wait_for_end(proxy):
        wait_for_phase(proxy, "drained")


each_way_to_drain = pytest.mark.parametrize("drain", [BySignal, ByCtl])
