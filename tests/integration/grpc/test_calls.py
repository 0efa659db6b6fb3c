"""Calls between a real gRPC client and a real server."""

import contextlib
import queue
import threading

import grpc
import pytest

from support.application import Endpoint
from support.bulk import KIB, MIB, pattern
from support.certificates import Authority
from support.grpc_echo import Conversation, GrpcClient, GrpcServer
from support.waiting import PATIENCE


class Hanging:
    """A handler that never answers, and tells of each call's start and end."""

    def __init__(self):
        self.started = queue.SimpleQueue()
        self.ended = threading.Event()

    def __call__(self, _, context):
        if context.add_callback(self.ended.set):
            self.started.put(context.time_remaining())
            self.ended.wait(PATIENCE)
        return b""


@pytest.mark.parametrize("secure", [False, True], ids=["clear", "tls"])
def test_all_four_kinds_of_call_work(start_outrider, cleanup, tmp_path, secure):
    ca = Authority(tmp_path)
    leaf = ca.issue()
    server = cleanup.enter_context(GrpcServer(leaf if secure else None))
    flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags, "--upstream-ca", ca.certificate]
    proxy = start_outrider(*flags if secure else (), upstream=server)
    address = proxy.listener("https" if secure else "http")
    client = cleanup.enter_context(GrpcClient(address, ca=ca if secure else None))
    words = [b"%d" % number for number in range(300)]
    assert client.unary(b"one") == b"one"
    assert list(client.split(b" ".join(words))) == words
    assert client.join(iter(words)) == b" ".join(words)
    conversation = Conversation(client)
    assert [conversation.say(word) for word in words] == words
    conversation.end()
    assert list(conversation.call) == [] and conversation.call.code() == grpc.StatusCode.OK


def test_empty_messages_and_empty_streams_pass(serve):
    client = serve()
    assert client.unary(b"") == client.join(iter([])) == b""
    assert list(client.split(b"")) == list(client.chat(iter([]))) == []


def test_16_mib_messages_pass_both_ways(serve):
    client = serve()
    message = pattern(16 * MIB)
    calls = [client.unary.future(message) for _ in range(3)]
    assert all(call.result() == message for call in calls)
    assert all(reply == message for reply in client.chat(iter([message] * 2)))


def test_more_calls_at_once_than_a_connection_allows_all_finish(serve):
    client = serve({"http2.max_concurrent_streams": 20})
    client.unary(b"by now the client knows the limit")
    messages = [pattern(KIB, number) for number in range(300)]
    calls = [client.unary.future(message) for message in messages]
    assert [call.result() for call in calls] == messages


def test_metadata_passes_in_every_position(serve):
    metadata = (("x-text", "one"), ("x-text", "two"), ("x-key-bin", bytes(range(256))))

    def reflect(message, context):
        received = [field for field in context.invocation_metadata() if field in metadata]
        context.send_initial_metadata(received)
        context.set_trailing_metadata(received)
        return message

    _, call = serve(unary=reflect).unary.with_call(b"", metadata=metadata)
    for received in (call.initial_metadata(), call.trailing_metadata()):
        assert tuple(field for field in received if field in metadata) == metadata


def test_status_arrives_without_messages_and_after_them(serve):
    details = "no such thing: 100% café\n"

    def fail(_, context):
        context.abort(grpc.StatusCode.NOT_FOUND, details)

    def fail_later(message, context):
        yield message
        fail(message, context)

    client = serve(unary=fail, split=fail_later)
    stream = client.split(b"first")
    assert next(stream) == b"first"
    for call in (client.unary.future(b""), stream):
        assert (call.code(), call.details()) == (grpc.StatusCode.NOT_FOUND, details)


def test_server_may_finish_while_the_client_still_sends(serve):
    client = serve(join=lambda messages, _: next(messages))
    for _ in range(10):
        assert client.join(iter(lambda: bytes(64 * KIB), None)) == bytes(64 * KIB)


def test_deadline_reaches_the_server_and_ends_the_call_there(serve):
    hanging = Hanging()
    client = serve(join=hanging)
    client.unary(b"connected")
    call = client.join.future(iter([]), timeout=1)
    assert hanging.started.get(timeout=PATIENCE) < 2
    assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert hanging.ended.wait(PATIENCE)
    assert client.unary(b"next") == b"next"


def test_cancel_reaches_the_server_and_spares_other_calls(serve):
    hanging = Hanging()
    client = serve(unary=hanging)
    other = Conversation(client)
    call = client.unary.future(b"")
    hanging.started.get(timeout=PATIENCE)
    call.cancel()
    assert hanging.ended.wait(PATIENCE)
    assert other.say(b"still here") == b"still here"


def test_slow_call_and_silent_stream_outlast_every_timeout(serve):
    timeouts = ("http.idle_timeout", "http.stall_timeout", "http.head_timeout")

    def slow(message, _):
        threading.Event().wait(1.2)
        return message

    client = serve(dict.fromkeys((*timeouts, "http1.upstream_idle_timeout"), "300ms"), unary=slow)
    silent = Conversation(client)
    assert silent.say(b"before") == b"before"
    assert client.unary(b"slow") == b"slow"
    assert silent.say(b"after") == b"after"


def test_absent_server_is_unavailable_with_the_cause(start_outrider):
    with contextlib.closing(Endpoint()) as endpoint:
        proxy = start_outrider(upstream="h2c://%s:%d" % endpoint.address)
        with GrpcClient(proxy.address) as client:
            call = client.unary.future(b"")
            assert call.code() == grpc.StatusCode.UNAVAILABLE
            assert "not listening" in call.details()


@pytest.mark.parametrize(
    "options, code",
    [
        ({"http.response_timeout": "100ms"}, grpc.StatusCode.DEADLINE_EXCEEDED),
        ({"http.max_body_size": "1KiB"}, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
    ids=["response_timeout", "max_body_size"],
)
def test_proxys_own_limit_gives_the_matching_status(serve, options, code):
    assert serve(options, unary=Hanging()).unary.future(bytes(2 * KIB)).code() == code
