"""What gRPC needs of the frames, and how a call ends when the application cannot end it."""

import grpc
import pytest

from support import http2
from support import http2_frames as frames
from support.bulk import KIB, MIB, pattern
from support.grpc_echo import REQUEST_FIELDS, RESPONSE_FIELDS, Conversation, GrpcClient, framed
from support.http2_application import Http2Application
from support.http2_frames import Error, Setting, Type

MESSAGE = framed(b"message")
UNAVAILABLE = "14"


def call(client, body=MESSAGE, end=True):
    return client.request("POST", "/test.Echo/Chat", REQUEST_FIELDS, body, end)


def begin_answer(app, body=MESSAGE):
    incoming = app.next_head()
    incoming.respond(200, RESPONSE_FIELDS, body, end=False)
    return incoming


def test_trailers_only_reply_stays_one_frame(client, app):
    stream = call(client)
    app.next_request().respond(200, RESPONSE_FIELDS | {"grpc-status": "5"}, body=None)
    assert stream.wait_for_end().get("grpc-status") == "5"
    assert stream.types() == [Type.HEADERS] and stream.get("content-length") is None


def test_te_reaches_the_application_and_every_trailer_the_client(client, app):
    stream = call(client)
    incoming = begin_answer(app)
    assert incoming.get("te") == "trailers"
    trailers = [("grpc-status", "0"), ("grpc-message", ""), ("x-cost", "1"), ("x-cost", "2")]
    incoming.send_fields(trailers, end=True)
    assert (stream.wait_for_end().body, stream.trailers) == (MESSAGE, trailers)


def test_slow_client_that_still_sends_gets_all_before_the_reset(proxy, app):
    with http2.dial(proxy.address, auto_grant=False) as client:
        stream = call(client, end=False)
        incoming = begin_answer(app, framed(pattern(MIB)))
        incoming.send_fields({"grpc-status": "0"}, end=True)
        is_reset = False
        while not stream.ended:
            if not is_reset and not incoming.has_queue():
                assert stream.received < MIB
                incoming.reset(Error.NO_ERROR)
                is_reset = True
            stream.send(MESSAGE)
            stream.grant(16 * KIB)
            client.settle()
            incoming.connection.ping()
            assert stream.ended or stream.reset_error is None
        assert (stream.body, stream.trailers) == (framed(pattern(MIB)), [("grpc-status", "0")])
        assert is_reset and stream.wait_for_reset() == Error.NO_ERROR


def test_keepalive_pings_on_a_silent_stream_are_answered_and_not_forwarded(client, app):
    stream = call(client, end=False)
    incoming = begin_answer(app)
    for _ in range(90):  # Fifteen minutes' worth, at one in 10 s.
        client.ping()
    incoming.send_fields({"grpc-status": "0"}, end=True)
    assert stream.wait_for_end().trailers == [("grpc-status", "0")]
    assert not incoming.connection.received(Type.PING) and not client.goaways


@pytest.mark.parametrize("content_type", ["application/grpc", "application/grpc+proto"])
def test_proxys_own_reply_is_trailers_only(client, app, content_type):
    stream = client.request("POST", fields={"content-type": content_type}, body=MESSAGE)
    app.next_request().connection.close()
    assert (stream.wait_for_end().status, stream.types()) == (200, [Type.HEADERS])
    assert stream.get("content-type").startswith("application/grpc")
    assert stream.get("grpc-status") == UNAVAILABLE and stream.get("grpc-message")


def test_unprocessed_call_goes_again_or_is_unavailable(real_client, app):
    small = real_client.unary.future(b"small")
    app.next_request().connection.send(frames.goaway(0))
    begin_answer(app).send_fields({"grpc-status": "0"}, end=True)
    assert small.result() == b"message"
    large = real_client.unary.future(pattern(MIB))
    app.next_request().connection.send(frames.goaway(1))
    assert large.code() == grpc.StatusCode.UNAVAILABLE
    assert app.is_silent()


def test_applications_cancel_reaches_the_client_as_one(real_client, app):
    stream = real_client.split(b"")
    incoming = begin_answer(app)
    assert next(stream) == b"message"
    incoming.reset(Error.CANCEL)
    assert stream.code() == grpc.StatusCode.CANCELLED


class TestLostConnection:
    @pytest.fixture
    def app(self, cleanup):
        """Each call has a connection of its own."""
        return cleanup.enter_context(Http2Application(settings={Setting.MAX_CONCURRENT_STREAMS: 1}))

    def test_between_messages_ends_that_call_with_unavailable_in_trailers(self, client, app):
        lost, lost_answer = call(client, end=False), begin_answer(app)
        other, other_answer = call(client), begin_answer(app)
        lost.wait_for_body(len(MESSAGE))
        lost_answer.connection.close()
        assert dict(lost.wait_for_end().trailers)["grpc-status"] == UNAVAILABLE
        assert lost.body == MESSAGE
        other_answer.send_fields({"grpc-status": "0"}, end=True)
        assert other.wait_for_end().trailers == [("grpc-status", "0")]

    def test_messages_that_wait_for_window_still_arrive(self, proxy, app):
        with http2.dial(proxy.address, auto_grant=False) as client:
            stream = call(client)
            incoming = begin_answer(app, framed(pattern(100 * KIB))).wait_until_sent()
            incoming.connection.ping()
            incoming.connection.close()
            proxy.wait_for_metric("outrider_connections", 0, side="upstream")
            stream.resume()
            assert stream.wait_for_end().body == framed(pattern(100 * KIB))
            assert dict(stream.trailers)["grpc-status"] == UNAVAILABLE

    def test_inside_a_message_fails_the_call_and_delivers_no_part(self, real_client, app):
        stream = real_client.split(b"")
        incoming = begin_answer(app, MESSAGE + MESSAGE[:-1])
        assert next(stream) == b"message"
        incoming.connection.close()
        with pytest.raises(grpc.RpcError):
            next(stream)


class TestDrainDeadline:
    @pytest.fixture
    def proxy(self, start_outrider, app):
        options = {"drain.deadline": "300ms", "http2.goaway_initial_timeout": "50ms"}
        return start_outrider(upstream=app, options=options)

    def test_open_call_ends_with_unavailable_in_trailers(self, proxy, client, app):
        answered, incoming = call(client, end=False), begin_answer(app)
        unanswered = call(client)
        app.next_request()
        answered.wait_for_body(len(MESSAGE))
        proxy.signal()
        assert dict(answered.wait_for_end().trailers)["grpc-status"] == UNAVAILABLE
        assert unanswered.wait_for_end().get("grpc-status") == UNAVAILABLE
        client.close()
        assert proxy.wait() == 0 and not incoming.ended

    def test_real_client_sees_that_status(self, proxy, app):
        with GrpcClient(proxy.address) as client:
            conversation = Conversation(client)
            begin_answer(app)
            assert next(conversation.call) == b"message"
            proxy.signal()
            assert conversation.call.code() == grpc.StatusCode.UNAVAILABLE
            assert "drain" in conversation.call.details()
