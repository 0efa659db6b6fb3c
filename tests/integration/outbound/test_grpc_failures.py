"""A gRPC call that fails counts as a failure everywhere, unless its caller is to blame."""

import collections
import concurrent.futures
import json
import re
import threading
import time

import grpc
import pytest

from support.grpc_echo import RESPONSE_FIELDS, GrpcClient, GrpcServer, framed
from support.http2_application import Http2Application
from support.http2_frames import Error
from support.outbound import health, name
from support.waiting import PATIENCE, wait_until

Code = grpc.StatusCode
FAILURES = "outrider_request_failures_total"
FAULTS = [Code.UNKNOWN, Code.INTERNAL, Code.UNAVAILABLE, Code.DATA_LOSS]
RETRY = {"retry": {"codes": [503], "idempotent": True}}


@pytest.fixture
def serve(cleanup):
    return lambda handler: cleanup.enter_context(GrpcServer(unary=handler))


@pytest.fixture
def connect(cleanup):
    return lambda proxy: cleanup.enter_context(GrpcClient(proxy.address))


def failing(code, details="no", head_first=False):
    def handler(_, context):
        if head_first:
            context.send_initial_metadata([("early", "1")])
        context.abort(code, details)

    return handler


def working(message, _):
    time.sleep(0.005)
    return message


def outcomes(client, count, threads=1, timeout=PATIENCE):
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        codes = pool.map(lambda _: client.unary.future(b"", timeout=timeout).code(), range(count))
        return collections.Counter(codes)


@pytest.mark.parametrize("head_first", [False, True], ids=["in the head", "in trailers"])
@pytest.mark.parametrize("code", FAULTS)
def test_an_endpoint_that_fails_calls_is_ejected(start_outbound, serve, connect, code, head_first):
    bad = serve(failing(code, head_first=head_first))
    proxy = start_outbound(bad, serve(working), ejection={"duration": "1h"})
    assert outcomes(connect(proxy), 30) == {code: 5, Code.OK: 25}
    assert health(proxy)[name(bad)] == "ejected"
    proxy.wait_for_metric(FAILURES, 5)


@pytest.mark.parametrize("ending", ["reset", "no status"])
def test_so_is_one_that_breaks_them_off(start_outbound, serve, connect, cleanup, ending):
    def handler(stream):
        stream.respond(fields=RESPONSE_FIELDS, body=framed(b""), end=ending == "no status")
        if ending == "reset":
            stream.reset(Error.INTERNAL_ERROR)

    bad = cleanup.enter_context(Http2Application(handler))
    proxy = start_outbound(bad, serve(working), ejection={"duration": "1h"})
    assert outcomes(connect(proxy), 30)[Code.OK] == 25
    proxy.wait_for_metric(FAILURES, 5)


@pytest.mark.parametrize("code", [Code.NOT_FOUND, Code.RESOURCE_EXHAUSTED, Code.INTERNAL])
def test_failing_fast_draws_no_more_than_an_even_share(start_outbound, serve, connect, code):
    never = {"consecutive_failures": 0}
    proxy = start_outbound(serve(failing(code)), serve(working), ejection=never)
    shares = outcomes(connect(proxy), 200, threads=8)
    print(shares)
    assert shares[code] <= 110


@pytest.mark.parametrize("code", [Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.UNIMPLEMENTED])
def test_the_callers_errors_count_against_nobody(start_outbound, serve, connect, code):
    proxy = start_outbound(serve(failing(code)), serve(failing(code)))
    assert outcomes(connect(proxy), 20) == {code: 20}
    proxy.wait_for_metric("outrider_requests_total", 20)
    assert proxy.metric(FAILURES) == 0
    assert set(health(proxy).values()) == {"healthy"}


def test_a_message_that_ends_in_a_space_keeps_its_status(start_outbound, serve, connect):
    handler = failing(Code.INVALID_ARGUMENT, "unknown name: ")
    proxy = start_outbound(serve(handler), serve(handler))
    client = connect(proxy)
    assert outcomes(client, 12) == {Code.INVALID_ARGUMENT: 12}
    call = client.unary.future(b"", timeout=PATIENCE, metadata=[("padded", " both ends ")])
    assert (call.code(), call.details()) == (Code.INVALID_ARGUMENT, "unknown name:")
    assert set(health(proxy).values()) == {"healthy"}


def test_an_endpoint_whose_handlers_hang_is_avoided_but_not_ejected(
    start_outbound, serve, connect, cleanup
):
    released = threading.Event()
    stuck = serve(lambda *_: released.wait() and b"")
    cleanup.callback(released.set)
    proxy = start_outbound(stuck, serve(working))
    assert outcomes(connect(proxy), 40, timeout=1)[Code.OK] >= 30
    assert health(proxy)[name(stuck)] == "healthy", "the deadline was the caller's choice"


def test_the_log_of_errors_and_top_show_faults_alone(start_outrider, serve, connect):
    server = serve(lambda message, context: context.abort(Code[message.decode()], "no"))
    proxy = start_outrider(upstream=server, options={"log.access": "errors"})
    client = connect(proxy)
    for code in (b"NOT_FOUND", b"INTERNAL"):
        client.unary.future(code, timeout=PATIENCE).code()
    line = json.loads(wait_until(proxy.stdout))
    assert (line["status"], line["grpc_status"]) == (200, 13)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        top = pool.submit(proxy.ctl, "top", "--interval", "1s", "--count", "1")
        while not top.done():
            client.unary.future(b"INTERNAL", timeout=PATIENCE).code()
    assert float(re.search(r"failed \((.*?)%\)", top.result().stdout)[1]) > 50


@pytest.mark.parametrize("status, code", [
    (429, Code.UNAVAILABLE), (404, Code.UNIMPLEMENTED), (403, Code.PERMISSION_DENIED),
    (503, Code.UNAVAILABLE),
])
def test_an_answer_in_plain_http_counts_as_what_the_client_makes_of_it(
    start_outbound, connect, cleanup, status, code
):
    application = cleanup.enter_context(Http2Application(lambda s: s.respond(status, body=None)))
    proxy = start_outbound(application)
    assert outcomes(connect(proxy), 1) == {code: 1}
    proxy.wait_for_metric("outrider_requests_total", 1)
    assert proxy.metric("outrider_grpc_responses_total", grpc_status=code.value[0]) == 1
    assert proxy.metric(FAILURES) == (code in FAULTS)


class TestPushback:
    @pytest.fixture
    def call(self, start_outbound, serve, connect):
        """Calls a server that pushes the first try back. Returns the call and the tries' times."""

        def run(pushback, timeout=PATIENCE):
            tries = []

            def handler(message, context):
                tries.append(time.monotonic())
                if len(tries) == 1:
                    context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
                    context.abort(Code.UNAVAILABLE, "busy")
                return message

            proxy = start_outbound(serve(handler), route=RETRY)
            made = connect(proxy).unary.future(b"", timeout=timeout)
            made.code()
            return made, tries

        return run

    def test_a_retry_waits_for_as_long_as_the_server_asks(self, call):
        made, (first, second) = call("700")
        assert made.code() == Code.OK and second - first >= 0.69

    @pytest.mark.parametrize("pushback, timeout", [("-1", 20), ("60000", 100), ("9000", 8)])
    def test_a_refusal_or_too_long_a_wait_is_the_clients_to_heed(self, call, pushback, timeout):
        made, tries = call(pushback, timeout)
        assert (made.code(), len(tries)) == (Code.UNAVAILABLE, 1)
