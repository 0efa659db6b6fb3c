"""`outrider_grpc_responses_total` counts the status that a real client saw."""

import grpc
import pytest

from support.grpc_echo import RESPONSE_FIELDS, GrpcClient, framed
from support.http2_application import Http2Application
from support.http2_frames import Error
from support.waiting import PATIENCE

RESPONSES = "outrider_grpc_responses_total"
Code = grpc.StatusCode


@pytest.fixture
def app(cleanup):
    return cleanup.enter_context(Http2Application())


@pytest.fixture
def client(cleanup, proxy):
    return cleanup.enter_context(GrpcClient(proxy.address))


def assert_counted(proxy, call, code):
    assert call.code() == code
    proxy.wait_for_metric(RESPONSES, 1)
    [(labels, _)] = proxy.metrics().series(RESPONSES)
    assert int(labels["grpc_status"]) == code.value[0]


@pytest.mark.parametrize("code", [Code.OK, Code.NOT_FOUND])
def test_status_in_the_applications_trailers(proxy, client, app, code):
    call = client.unary.future(b"", timeout=PATIENCE)
    incoming = app.next_request()
    incoming.respond(fields=RESPONSE_FIELDS, body=framed(b""), end=False)
    incoming.send_fields({"grpc-status": str(code.value[0])}, end=True)
    assert_counted(proxy, call, code)


def test_status_in_a_head_with_no_body(proxy, client, app):
    call = client.unary.future(b"", timeout=PATIENCE)
    app.next_request().respond(fields=RESPONSE_FIELDS | {"grpc-status": "7"}, body=None)
    assert_counted(proxy, call, Code.PERMISSION_DENIED)


def test_proxys_own_status(proxy, client, app):
    call = client.unary.future(b"", timeout=PATIENCE)
    app.next_request().connection.close()
    assert_counted(proxy, call, Code.UNAVAILABLE)


def test_call_that_the_client_cancels(proxy, client, app):
    call = client.unary.future(b"", timeout=PATIENCE)
    app.next_request()
    call.cancel()
    assert_counted(proxy, call, Code.CANCELLED)


@pytest.mark.parametrize(
    "error, code",
    [
        (Error.CANCEL, Code.CANCELLED),
        (Error.INTERNAL_ERROR, Code.INTERNAL),
        (Error.ENHANCE_YOUR_CALM, Code.RESOURCE_EXHAUSTED),
    ],
)
def test_applications_reset(proxy, client, app, error, code):
    call = client.unary.future(b"", timeout=PATIENCE)
    app.next_request().reset(error)
    assert_counted(proxy, call, code)
