"""The opening handshake (§4, and RFC 8441)."""

import contextlib
import queue

import pytest

from support import http1, websocket
from support import http2_frames as frames
from support.application import Application
from support.certificates import Authority
from support.waiting import PATIENCE
from support.websocket import (
    EXTENSIONS, KEY, RSV1, RSV2, TEXT, End, Frame, assert_carries, each_pairing,
    each_pairing_and_tls,
)


@each_pairing_and_tls
def test_ends_negotiate_with_each_other_and_bytes_behind_the_handshake_are_kept(rig):
    offer = {
        "sec-websocket-protocol": "chat, superchat",
        EXTENSIONS: "permessage-deflate; client_max_window_bits, x-other",
        "origin": "https://example.test",
    }
    answer = {"sec-websocket-protocol": "chat", EXTENSIONS: "x-other", "set-cookie": "a=1"}
    early = websocket.frame(TEXT, b"first", masked=True, reserved=RSV2)
    connection = rig.ask(target="/room?a=%2F", fields=offer, early=early)
    request = rig.app.next_head()
    assert {name: request.get(name) for name in offer} == offer
    assert request.get("sec-websocket-version") == "13"
    if rig.app_version == "h2":
        pseudo = [request.get(name) for name in (":method", ":protocol", ":path")]
        assert pseudo == ["CONNECT", "websocket", "/room?a=%2F"]
        assert request.get("sec-websocket-key") is None
    else:
        assert request.start_line == "GET /room?a=%2F HTTP/1.1"
        assert (request.get("Connection"), request.get("Upgrade")) == ("Upgrade", "websocket")

    app = websocket.accept(request, answer, websocket.frame(TEXT, b"welcome", masked=False))
    client = End(websocket.answer_on(connection), is_client=True)

    assert {name: client.head.get(name) for name in answer} == answer
    proof = (client.head.status, client.head.get("sec-websocket-accept"))
    assert proof == {"h1": (101, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "h2": (200, None)}[
        rig.client_version
    ]
    assert app.read_frame() == Frame(TEXT, b"first", reserved=RSV2)
    assert client.read_frame() == Frame(TEXT, b"welcome")


@each_pairing
def test_refusal_reaches_the_client_as_it_was(rig):
    for status, field in ((401, "www-authenticate"), (426, "sec-websocket-version")):
        connection = rig.ask()
        rig.app.next_head().respond(status, {field: "8"}, b"not you")
        head = websocket.answer_on(connection)
        body = head.read_body() if rig.client_version == "h1" else head.wait_for_end().body
        assert (head.status, head.get(field), body, head.proxy_error) == (
            status, "8", b"not you", None
        )
    assert rig.proxy.metric("outrider_websocket_sessions_total") == 0


@pytest.mark.parametrize("pairing", ["h2-h1"])
def test_http2_client_is_not_told_of_a_websocket_that_did_not_open(rig):
    wrong_proof = {**websocket.UPGRADE, "Sec-WebSocket-Accept": websocket.accept_value(KEY)}
    for answer in (http1.response(200), http1.response(101, wrong_proof, None)):
        connection = rig.ask()
        rig.app.next_head().connection.send(answer)
        head = websocket.answer_on(connection)
        assert (head.status, head.proxy_error) == (502, "http_protocol_error")


def test_connection_is_a_list_and_case_matters_in_neither_field(rig):
    connection = rig.ask(fields={"Connection": "keep-alive, Upgrade", "Upgrade": "WebSocket"})
    app = websocket.accept(rig.app.next_head(), {"Upgrade": "WEBSOCKET"})
    assert_carries(End(connection.read_head(), is_client=True), app)
    rig.wait_for_sessions(1)


def test_passthrough_leaves_compression_to_the_ends(rig):
    terms = {EXTENSIONS: "permessage-deflate; server_max_window_bits=8"}
    for source, sink in rig.open_both_ways(offer=terms, answer=terms):
        assert sink.head.get(EXTENSIONS) == terms[EXTENSIONS]
        source.send(TEXT, b"not even DEFLATE", reserved=RSV1)
        assert sink.read_frame() == Frame(TEXT, b"not even DEFLATE", reserved=RSV1)


@pytest.mark.parametrize("pairing", ["h2-h2"])
def test_websockets_share_a_connection_with_requests_and_fail_alone(rig):
    client, app = rig.open()
    connection = client.head.connection
    assert connection.peer_settings[websocket.ENABLE_CONNECT_PROTOCOL] == 1
    stream = websocket.ask_on(connection)
    other_app = websocket.accept(rig.app.next_head())
    other = End(stream.wait_for_head(), is_client=True)
    other.send(TEXT, masked=False)
    assert (other.read_close(), other_app.read_close()) == (1002, 1002)
    plain = connection.request()
    rig.app.next_request().respond()
    assert plain.wait_for_end().status == 200
    assert_carries(client, app)
    assert len(rig.app.connections) == 1


def test_application_that_picks_h2_without_extended_connect_gets_http1(
    start_outrider, cleanup, tmp_path
):
    ca = Authority(tmp_path)
    context = ca.issue().server_context(alpn=["h2", "http/1.1"])
    heads = queue.SimpleQueue()
    h2_connections = []

    class EitherVersion(Application):
        def _serve(self, connection):
            with contextlib.suppress(OSError, http1.Truncated):
                connection.socket = context.wrap_socket(connection.socket, server_side=True)
                if connection.socket.selected_alpn_protocol() != "h2":
                    return heads.put(connection.read_head())
                connection.send(frames.settings({}))
                h2_connections.append(connection)
                while connection.receive():
                    pass

    app = cleanup.enter_context(contextlib.closing(EitherVersion()))
    proxy = start_outrider("--upstream-ca", ca.certificate, upstream="https://%s:%d" % app.address)
    with websocket.ask(proxy.address, "h1") as connection:
        app_end = websocket.accept(heads.get(timeout=PATIENCE))
        assert_carries(End(connection.read_head(), is_client=True), app_end)
    assert h2_connections
    for each in h2_connections:
        sent = bytes(each.unread).removeprefix(frames.PREFACE)
        while sent:
            assert sent[3] != frames.Type.HEADERS
            sent = sent[frames.HEADER_SIZE + int.from_bytes(sent[:3], "big"):]
