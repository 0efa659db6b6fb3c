"""An application that takes HTTP/2, but turns a request down with HTTP_1_1_REQUIRED, like IIS."""

import contextlib
import random
import subprocess

import pytest

from support import http2_frames as frames
from support.application import Application
from support.http1 import Connection, Truncated
from support.http2_frames import Error, Type
from support.waiting import PATIENCE


class Demanding(Application):
    """Echoes over HTTP/1.1. Over HTTP/2 it answers each head with `refusal(stream_id)`."""

    def __init__(self, refusal, context):
        self._refusal, self._context = refusal, context
        self.refused = 0
        super().__init__()
        self.url = ("https://%s:%d" if context else "h2c://%s:%d") % self.address

    def _serve(self, connection):
        with contextlib.suppress(OSError, Truncated):
            if self._context:
                connection = Connection(self._context.wrap_socket(connection.socket, True))
                self._connections.add(connection)
            with connection:
                if connection.receive() and connection.unread.startswith(b"PRI "):
                    self._refuse(connection)
                super()._serve(connection)

    def _refuse(self, connection):
        connection.read(len(frames.PREFACE))
        connection.send(frames.frame(Type.SETTINGS, 0, 0, b""))
        while header := connection.read(frames.HEADER_SIZE):
            connection.read(int.from_bytes(header[:3], "big"))
            if header[3] == Type.HEADERS:
                self.refused += 1
                connection.send(self._refusal(int.from_bytes(header[5:], "big")))


@pytest.fixture(params=["RST_STREAM", "GOAWAY"])
def refusal(request):
    if request.param == "GOAWAY":
        return lambda _: frames.goaway(0, Error.HTTP_1_1_REQUIRED)
    return lambda stream_id: frames.rst_stream(stream_id, Error.HTTP_1_1_REQUIRED)


@pytest.fixture(params=["h2c", "https"])
def app(request, cleanup, refusal, ca):
    context = ca.issue().server_context(["h2", "http/1.1"]) if request.param == "https" else None
    return cleanup.enter_context(contextlib.closing(Demanding(refusal, context)))


@pytest.fixture
def proxy(start_outrider, app, ca):
    trust = ["--upstream-ca", ca.certificate] if app.url.startswith("https") else []
    return start_outrider(*trust, upstream=app)


def test_the_request_goes_again_over_http1_and_is_no_failure(proxy, app):
    command = ["curl", "-sSf", "--noproxy", "*", "--http2-prior-knowledge", "-d", "once", proxy.url]
    assert subprocess.check_output(command, timeout=PATIENCE) == b"once"
    assert (app.refused, len(app.requests)) == (1, 1)
    assert [proxy.fetch().status for _ in range(8)] == [200] * 8
    assert proxy.metric("outrider_upstream_errors_total") == 0


def test_later_bodies_go_straight_to_http1_since_they_may_be_too_large_to_repeat(proxy, app):
    proxy.fetch()
    body = random.Random(1).randbytes(1_000_000)
    assert proxy.fetch("POST", body=body).body == body
    assert app.refused == 1
