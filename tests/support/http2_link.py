"""A socket, clear or TLS, that a thread of its own reads and writes."""

import contextlib
import os
import select
import socket
import ssl
import threading
import time

from support.waiting import PATIENCE

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Link:
    """The thread holds `lock` while it works, so what a test sends under it leaves together."""

    def __init__(self, sock, lock=None):
        self.socket = sock
        self.lock = lock or threading.Condition()
        self.closed = False  # Whether the stream of bytes has ended, by either side's doing.
        self.faults = []  # What the peer did that no peer may.
        self.reads = 0  # Under TLS, each brings one record.
        self._output = bytearray()
        self._reading = True
        self._stopping = False
        self._wake = os.eventfd(0, os.EFD_NONBLOCK)
        self._thread = threading.Thread(target=self._run, daemon=True)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.faults

    def on_bytes(self, data):
        raise NotImplementedError

    def on_room(self):
        """Called when more output is welcome."""
        raise NotImplementedError

    def send(self, *pieces):
        """Queues bytes, just as they are."""
        with self.lock:
            self._output += b"".join(pieces)
            self._poke()

    def set_reading(self, reading):
        """While false, nothing is taken from the socket."""
        with self.lock:
            self._reading = reading
            self._poke()

    def wait(self, condition, what, subject=None):
        """Returns the first true value of `condition()`, or fails."""
        with self.lock:
            self.lock.wait_for(lambda: self.faults or condition() or self.closed, PATIENCE)
            assert not self.faults
            value = condition()
            assert value, f"waited in vain for {what}: {subject or ''} {self}"
            return value

    def wait_for_close(self):
        self.wait(lambda: self.closed, "the peer to close")

    def close(self):
        """Writes what the socket will take at once, and closes it."""
        with self.lock:
            if self._stopping:
                return
            self._poke()
            self._stopping = True
        self._thread.join()
        self.socket.close()
        os.close(self._wake)

    def _poke(self):
        if not self._stopping:
            os.eventfd_write(self._wake, 1)

    def _run(self):
        try:
            while self._turn():
                time.sleep(0)  # Python's locks are not fair, and a test may wait for this one.
        except Exception as error:
            self.faults.append(repr(error))
        with self.lock:
            self.closed = True
            self.lock.notify_all()

    def _turn(self):
        poller = select.poll()
        poller.register(self._wake, select.POLLIN)
        events = (select.POLLIN if self._reading else 0) | (select.POLLOUT if self._output else 0)
        if events:
            poller.register(self.socket, events)
        poller.poll()
        with self.lock:
            with contextlib.suppress(BlockingIOError):
                os.eventfd_read(self._wake)
            is_open = not self._reading or self._read()
            self._write()
            self.on_room()
            self.lock.notify_all()
            return is_open and not self._stopping

    def _read(self):
        try:
            data = self.socket.recv(1024 * 1024)
        except _WOULD_BLOCK:
            return True
        except OSError:
            return False
        self.reads += 1
        self.on_bytes(data)
        return bool(data)

    def _write(self):
        try:
            while self._output:
                del self._output[:self.socket.send(self._output)]
        except _WOULD_BLOCK:
            pass
        except OSError:  # What the peer sent before it closed is still worth reading.
            self._output.clear()
