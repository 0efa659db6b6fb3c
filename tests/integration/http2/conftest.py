"""HTTP/2 peers on both sides of the proxy. Sections named in this folder are RFC 9113's."""

import dataclasses

import pytest

from support import http2
from support.http2_application import Http2Application
from support.http2_stream import Stream
from support.outrider import Outrider


@pytest.fixture
def connect(cleanup):
    """An HTTP/2 client of a proxy: by prior knowledge, or by ALPN when given the `ca`."""

    def dial(proxy, ca=None, **kwargs):
        address = proxy.listener("https" if ca else "http")
        context = ca and ca.client_context(alpn=["h2"])
        return cleanup.enter_context(http2.dial(address, context, **kwargs))

    return dial


@pytest.fixture
def client(proxy, connect):
    """An HTTP/2 client of `proxy`, whose application `app` speaks HTTP/1."""
    return connect(proxy)


@pytest.fixture
def start_h2_application(cleanup):
    return lambda *args, **kwargs: cleanup.enter_context(Http2Application(*args, **kwargs))


@pytest.fixture
def h2_app(start_h2_application):
    """An HTTP/2 application whose part the test plays."""
    return start_h2_application()


@pytest.fixture
def h2_proxy(start_outrider, h2_app):
    return start_outrider(upstream=h2_app)


@pytest.fixture
def h2_client(h2_proxy, connect):
    """An HTTP/2 client of `h2_proxy`, whose application is `h2_app`."""
    return connect(h2_proxy)


@dataclasses.dataclass
class Exchange:
    """A request with both heads delivered and both bodies open, all in HTTP/2.

    `near` is its stream at the peer under test, and `far` its stream on the proxy's other side.
    """

    proxy: Outrider
    client: http2.Client
    app: Http2Application
    role: str
    near: Stream = None
    far: Stream = None

    @property
    def peer(self):
        return self.near.connection

    def another(self):
        """One more exchange, on the same connections if the proxy still uses them."""
        outgoing = self.client.request("POST", end=False)
        incoming = self.app.next_head()
        incoming.respond(body=None, end=False)
        outgoing.wait_for_head()
        near, far = (outgoing, incoming) if self.role == "client" else (incoming, outgoing)
        return dataclasses.replace(self, near=near, far=far)

    def assert_works(self):
        """Bytes still pass both ways, and the peer has had no GOAWAY."""
        for source, sink in ((self.near, self.far), (self.far, self.near)):
            before = sink.received
            source.send(b"still here")
            assert sink.wait_for_body(before + 10).body[before:] == b"still here"
        assert not self.peer.goaways


@pytest.fixture(params=["client", "application"])
def start_exchange(request, start_outrider, start_h2_application, connect):
    """Runs the test twice, with the client and then the application as the peer under test.

    `near` and `far` are keywords for the `http2.Connection` at either end.
    """

    def start(options=None, near=None, far=None):
        client, application = (near, far) if request.param == "client" else (far, near)
        app = start_h2_application(**application or {})
        proxy = start_outrider(upstream=app, options=options)
        return Exchange(proxy, connect(proxy, **client or {}), app, request.param).another()

    return start


@pytest.fixture
def exchange(start_exchange):
    return start_exchange()
