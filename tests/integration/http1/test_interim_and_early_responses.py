"""Responses that come before the final one, or before the request has ended."""

import time

import pytest

from support.bulk import KIB, MIB, Sender, expect_pattern, pattern
from support.http1 import request
from support.websocket import meanwhile

EXPECTING = {"Expect": "100-continue", "Content-Length": 4}


class TestExpect:
    """RFC 9110 §10.1.1"""

    def test_head_goes_on_at_once_and_the_100_is_the_applications(self, client, app):
        client.send(request("PUT", fields=EXPECTING))
        incoming = app.next_head()
        assert incoming.get("Expect") == "100-continue"
        assert client.is_silent()
        incoming.respond(100, body=None)
        assert client.read_response().status == 100
        client.send(b"body")
        assert incoming.read_body() == b"body"
        incoming.respond(201)
        assert client.read_response().status == 201

    def test_refusal_comes_with_no_100_before_it(self, client, app):
        client.send(request("PUT", fields=EXPECTING))
        app.next_head().respond(401, body=b"who?")
        answer = client.read_response()
        assert (answer.status, answer.body, answer.get("Connection")) == (401, b"who?", "close")
        assert client.read_to_end() == b""

    def test_client_need_not_wait_for_a_100(self, client, app):
        client.send(request("PUT", fields=EXPECTING) + b"body")
        incoming = app.next_request()
        assert incoming.body == b"body"
        incoming.respond()
        assert client.read_response().status == 200


class TestInterimResponses:
    """RFC 9110 §15.2"""

    def test_each_arrives_at_once_and_in_order(self, client, app):
        client.send(request())
        incoming = app.next_request()
        for status, link in ((103, "</a>; rel=preload"), (102, None), (103, "</b>"), (199, None)):
            incoming.respond(status, {"Link": link} if link else {}, body=None)
            interim = client.read_head()
            assert (interim.status, interim.get("Link")) == (status, link)
            assert interim.get("Transfer-Encoding") is interim.get("Content-Length") is None
        incoming.respond()
        final = client.read_response()
        assert (final.status, final.get("Link"), final.body) == (200, None, b"ok")

    def test_http_1_0_client_gets_only_the_final_response(self, client, app):
        client.send(request(version="1.0"))
        incoming = app.next_request()
        incoming.respond(103, {"Link": "</a.css>; rel=preload"}, body=None)
        incoming.respond()
        assert client.read_response().status == 200

    def test_application_that_dies_after_one_still_gives_a_502(self, client, app):
        client.send(request("POST", body=b""))
        incoming = app.next_request()
        incoming.respond(103, body=None)
        assert client.read_response().status == 103
        incoming.connection.close()
        assert client.read_response().status == 502


class TestEarlyResponses:
    """RFC 9112 §9.5 and §9.6"""

    def test_refusal_of_a_large_upload_arrives_whole_every_time(self, proxy, app):
        for _ in range(20):
            with proxy.connect() as client:
                client.send(request("PUT", fields={"Content-Length": 20 * MIB}))
                sender = Sender(client, 20 * MIB)
                incoming = app.next_head()
                incoming.respond(403, body=b"n" * 2000)
                incoming.connection.close()
                answer = client.read_response()
                assert (answer.status, answer.body) == (403, b"n" * 2000)
                sender.join()

    def test_refusal_reaches_a_client_that_reads_only_after_sending_all(
        self, start_outrider, start_application
    ):
        def refuse(incoming):
            incoming.respond(403, body=b"no")
            incoming.connection.close()

        client = start_outrider(upstream=start_application(refuse)).connect()
        answer = client.exchange("PUT", body=pattern(20 * MIB))
        assert (answer.status, answer.body, answer.get("Connection")) == (403, b"no", "close")

    def test_rest_of_a_refused_upload_is_never_taken_for_a_request(self, client, app):
        rest = request("POST", "/smuggled", body=b"")
        client.send(request("PUT", fields={"Content-Length": len(rest)}))
        incoming = app.next_head()
        incoming.respond(403)
        incoming.connection.close()
        assert client.read_response().status == 403
        client.send(rest)
        assert client.read_to_end() == b""
        assert app.is_silent()

    def test_upload_goes_on_after_a_whole_successful_response(self, client, app):
        client.send(request("PUT", fields={"Content-Length": MIB}))
        incoming = app.next_head()
        incoming.respond(202)
        assert client.read_response().status == 202
        Sender(client, MIB)
        expect_pattern(incoming.connection, MIB)

    def test_application_may_echo_a_large_upload_as_it_reads(
        self, start_outrider, start_application
    ):
        def echo_as_it_comes(incoming):
            incoming.respond(fields={"Content-Length": 32 * MIB}, body=None)
            for _ in range(32 * 16):
                incoming.connection.send(incoming.connection.read(MIB // 16))

        client = start_outrider(upstream=start_application(echo_as_it_comes)).connect()
        client.send(request("PUT", fields={"Content-Length": 32 * MIB}))
        Sender(client, 32 * MIB)
        assert client.read_head().status == 200
        expect_pattern(client, 32 * MIB)


class TestAcceptedBeforeItIsRead:
    BODY = pattern(2 * MIB)

    def accept_unread(self, client, app, fields):
        incoming = app.next_head()
        incoming.respond(202, fields)
        assert client.read_response().status == 202
        return incoming

    @pytest.mark.parametrize("fields", [{}, {"Connection": "close"}], ids=["kept", "closing"])
    def test_a_slow_application_gets_the_whole_body(self, client, app, fields):
        with meanwhile(client.send, request("POST", body=self.BODY)):
            incoming = self.accept_unread(client, app, fields)
            for at in range(0, len(self.BODY), 128 * KIB):
                assert incoming.connection.read(128 * KIB) == self.BODY[at:at + 128 * KIB]
                time.sleep(0.15)  # In all, longer than any wait for an application to close.

    @pytest.mark.parametrize("size", [256 * KIB, 2 * MIB])
    def test_its_connection_is_lent_to_no_other_client(self, proxy, client, app, size):
        with meanwhile(client.send, request("POST", body=self.BODY[:size])):
            incoming = self.accept_unread(client, app, {})
            assert incoming.read_body() == self.BODY[:size]
        proxy.connect().send(request("GET", "/other"))
        assert app.next_request().connection is not incoming.connection
