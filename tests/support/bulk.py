"""Bodies too large to hold: sent from a thread, and checked as they are read."""

import contextlib
import random
import threading
import time

from support.waiting import wait_until

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# A prime, so that a lost or repeated buffer of any likely size shows.
_PERIOD = 1_048_573
_PATTERN = random.Random(0).randbytes(_PERIOD) * 2


def pattern(count, offset=0):
    """`count` bytes of the body that a Sender sends."""
    start = offset % _PERIOD
    if count <= _PERIOD:
        return _PATTERN[start:start + count]
    return pattern(_PERIOD, offset) * (count // _PERIOD) + pattern(count % _PERIOD, offset)


class Sender:
    """Sends `count` bytes of the pattern, as fast as they are taken, until done or refused."""

    def __init__(self, connection, count):
        self.sent = 0
        self._thread = threading.Thread(target=self._send, args=(connection, count), daemon=True)
        self._thread.start()

    def _send(self, connection, count):
        with contextlib.suppress(OSError):
            while self.sent < count:
                piece = pattern(min(count - self.sent, 256 * KIB), self.sent)
                self.sent += connection.socket.send(piece)

    def wait_until_stalled(self):
        def stalled():
            before = self.sent
            time.sleep(0.2)
            return 0 < before == self.sent

        wait_until(stalled, "the sender to stall")

    def join(self):
        self._thread.join()


def expect_pattern(connection, count, offset=0):
    """Reads `count` bytes, and fails unless they are the pattern's from `offset` on."""
    for at in range(offset, offset + count, 256 * KIB):
        size = min(256 * KIB, offset + count - at)
        if connection.read(size) != pattern(size, at):
            raise AssertionError(f"the body is wrong in the {size} bytes from {at}")
