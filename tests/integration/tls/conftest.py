"""A CA, and the proxy and applications with certificates from it."""

import contextlib
import socket

import pytest

from support.application import Application
from support.http1 import Connection
from support.waiting import PATIENCE


class TlsApplication(Application):
    """An echoing Application behind TLS, with the settings of `context`."""

    def __init__(self, context):
        self.context = context
        super().__init__()
        self.url = "https://%s:%d" % self.address

    def _serve(self, connection):
        with contextlib.suppress(OSError):
            connection.socket = self.context.wrap_socket(connection.socket, server_side=True)
        super()._serve(connection)


@pytest.fixture
def leaf(ca):
    return ca.issue()


@pytest.fixture
def echo(start_application):
    """A clear application that answers with the request's body."""
    return start_application()


@pytest.fixture
def start_tls(start_outrider, echo):
    """Starts the proxy before `echo`, with a TLS listener."""
    return lambda *flags, **kwargs: start_outrider(
        "--listen-tls", "127.0.0.1:0", *flags, upstream=echo, **kwargs
    )


@pytest.fixture
def start_tls_application(cleanup):
    return lambda context: cleanup.enter_context(contextlib.closing(TlsApplication(context)))


@pytest.fixture
def dial():
    """An HTTP/1 Connection to a proxy's TLS listener. A close without close_notify is an error."""

    def connect(proxy, context, name="localhost", session=None):
        plain = socket.create_connection(proxy.listener("https"), timeout=PATIENCE)
        return Connection(
            context.wrap_socket(
                plain, server_hostname=name, session=session, suppress_ragged_eofs=False
            )
        )

    return connect


@pytest.fixture
def served(dial):
    """The certificate, in DER, that a new connection gets."""

    def look(*args, **kwargs):
        with dial(*args, **kwargs) as client:
            return client.socket.getpeercert(binary_form=True)

    return look
