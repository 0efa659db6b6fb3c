"""Scripted WebSocket peers on both sides of the proxy. Sections named here are RFC 6455's."""

import contextlib
import queue

import pytest

from support import websocket
from support.application import Application, ScriptedApplication
from support.certificates import Authority
from support.http1 import Truncated
from support.http2_application import Http2Application
from support.waiting import PATIENCE


class TlsScripted(Application):
    """Does each TLS handshake on a thread, and leaves the request to the test."""

    def __init__(self, context):
        self._context = context
        self._heads = queue.SimpleQueue()
        super().__init__()
        self.url = "https://%s:%d" % self.address

    def _serve(self, connection):
        with contextlib.suppress(OSError, Truncated):
            connection.socket = self._context.wrap_socket(connection.socket, server_side=True)
            self._heads.put(connection.read_head())

    def next_head(self):
        return self._heads.get(timeout=PATIENCE)


class Rig:
    """A proxy between a client and an application that speak the versions of `pairing`."""

    def __init__(self, pairing, options, start_outrider, cleanup, directory):
        self.client_version, self.app_version, *tls = pairing.split("-")
        self._cleanup = cleanup
        self._ca = Authority(directory) if tls else None
        flags, context = [], None
        if tls:
            leaf = self._ca.issue()
            flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags]
            flags += ["--upstream-ca", self._ca.certificate]
            context = leaf.server_context(alpn=["h2"] if self.app_version == "h2" else [])
        if self.app_version == "h2":
            app = Http2Application(context=context, settings={websocket.ENABLE_CONNECT_PROTOCOL: 1})
        else:
            app = contextlib.closing(TlsScripted(context) if tls else ScriptedApplication())
        with contextlib.ExitStack() as stack:
            self.app = stack.enter_context(app)
            self.proxy = start_outrider(*flags, upstream=self.app, options=options)
            cleanup.push(stack.pop_all())  # So the proxy has no WebSocket left to drain.
        self._address = self.proxy.listener("https" if tls else "http")

    def ask(self, **kwargs):
        """The client's connection, with a handshake sent on it."""
        alpn = ["h2" if self.client_version == "h2" else "http/1.1"]
        context = self._ca and self._ca.client_context(alpn)
        return self._cleanup.enter_context(
            websocket.ask(self._address, self.client_version, context, **kwargs)
        )

    def open(self, offer=(), answer=()):
        """The client's End and the application's, after a handshake with these fields."""
        connection = self.ask(fields=offer)
        app = websocket.accept(self.app.next_head(), answer)
        client = websocket.End(websocket.answer_on(connection), is_client=True)
        assert client.head.status == (200 if self.client_version == "h2" else 101)
        return client, app

    def open_both_ways(self, **kwargs):
        """Two WebSockets: one as (client, application), and one as (application, client)."""
        return self.open(**kwargs), self.open(**kwargs)[::-1]

    def closes(self, by, code):
        return self.proxy.metric("outrider_websocket_closes_total", by=by, code=code)

    def hits(self, option):
        return self.proxy.metric("outrider_limit_hits_total", limit=f"websocket.{option}")

    def wait_for_no_buffer(self):
        self.proxy.wait_for_metric("outrider_buffer_memory_bytes", 0, state="in_use")

    def wait_for_sessions(self, count):
        self.proxy.wait_for_metric("outrider_websocket_sessions", count)


@pytest.fixture
def pairing():
    """The client's version and the application's, and maybe `-tls`. Tests may parametrize it."""
    return "h1-h1"


@pytest.fixture
def start_rig(pairing, start_outrider, cleanup, tmp_path):
    """Keywords are `websocket.` options, and `others` is a dict of the rest."""

    def start(others=(), **options):
        named = {f"websocket.{name}": value for name, value in options.items()}
        return Rig(pairing, {**named, **dict(others)}, start_outrider, cleanup, tmp_path)

    return start


@pytest.fixture
def rig(start_rig):
    return start_rig()
