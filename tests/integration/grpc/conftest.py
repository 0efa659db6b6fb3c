"""Real gRPC clients and servers, and frame-level ones for what those cannot show."""

import pytest

from support import http2
from support.grpc_echo import GrpcClient, GrpcServer
from support.http2_application import Http2Application


@pytest.fixture
def serve(cleanup, start_outrider):
    """A real client, through the proxy, of a real server with these handlers."""

    def start(options=None, **handlers):
        server = cleanup.enter_context(GrpcServer(**handlers))
        proxy = start_outrider(upstream=server, options=options)
        return cleanup.enter_context(GrpcClient(proxy.address))

    return start


@pytest.fixture
def app(cleanup):
    """A gRPC application whose frames the test writes."""
    return cleanup.enter_context(Http2Application())


@pytest.fixture
def client(cleanup, proxy):
    """A frame-level client of `proxy`."""
    return cleanup.enter_context(http2.dial(proxy.address))


@pytest.fixture
def real_client(cleanup, proxy):
    return cleanup.enter_context(GrpcClient(proxy.address))
