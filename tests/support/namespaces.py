"""Network namespaces."""

import contextlib
import ctypes

_CLONE_NEWNET = 0x40000000


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


def launcher_into(pid):
    """A command that execs its arguments in the network of that process."""
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


@contextlib.contextmanager
def network_of(pid):
    """Moves this thread there, and with it the sockets, threads and processes that it makes."""
    with open("/proc/thread-self/ns/net") as outside, open(f"/proc/{pid}/ns/net") as inside:
        _enter(inside)
        try:
            yield
        finally:
            _enter(outside)
