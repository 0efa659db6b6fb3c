"""Keeps connections to a loopback port busy with one pattern."""

import os
import selectors
import socket
import struct
import time

from .patterns import Pattern

TICK = 0.05


class _Connection:
    def __init__(self, selector: selectors.BaseSelector, port: int, pattern: Pattern) -> None:
        self._selector = selector
        self._port = port
        self._pattern = pattern
        self._open()

    def _open(self) -> None:
        self._socket = socket.socket()
        # With no TIME_WAIT, ports do not run out.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.connect(("127.0.0.1", self._port))
        self._socket.setblocking(False)
        self._unsent = memoryview(self._pattern.opening)
        self._events = 0
        self._watch()

    def _watch(self) -> None:
        wanted = selectors.EVENT_READ if self._pattern.reads else 0
        self._set_events(wanted | (selectors.EVENT_WRITE if self._unsent else 0))

    def _set_events(self, events: int) -> None:
        if events == self._events:
            return
        if self._events:
            self._selector.unregister(self._socket)
        if events:
            self._selector.register(self._socket, events, self)
        self._events = events

    def serve(self, events: int) -> None:
        try:
            if events & selectors.EVENT_READ and not self._socket.recv(1 << 16):
                raise ConnectionError
            if events & selectors.EVENT_WRITE:
                self._unsent = self._unsent[self._socket.send(self._unsent):]
                self._watch()
        except BlockingIOError:
            pass
        except ConnectionError:
            self._set_events(0)
            self._socket.close()
            self._open()

    def drip(self) -> None:
        if self._pattern.drip and not self._unsent:
            self._unsent = memoryview(self._pattern.drip)
            self.serve(selectors.EVENT_WRITE)


def flood(port: int, pattern: Pattern, count: int, seconds: float) -> None:
    """It shares a core with the honest client and the application, and gives way to both."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    selector = selectors.DefaultSelector()
    connections = [_Connection(selector, port, pattern) for _ in range(count)]
    tick = time.monotonic()
    end = tick + seconds
    while (now := time.monotonic()) < end:
        if now >= tick:
            tick = now + TICK
            for connection in connections:
                connection.drip()
        for key, events in selector.select(tick - now):
            key.data.serve(events)
