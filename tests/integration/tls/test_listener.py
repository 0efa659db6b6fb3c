"""TLS towards clients: versions, certificates, ALPN and closing."""

import contextlib
import random
import ssl
import subprocess

import pytest

from support import http1, outrider
from support.waiting import PATIENCE

TLS12, TLS13 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


@pytest.mark.parametrize("version", [TLS12, TLS13])
@pytest.mark.parametrize("key_type", ["ecdsa", "rsa", "ed25519"])
def test_bodies_pass_both_ways_under_a_certificate_with_a_chain(
    ca, start_tls, dial, echo, version, key_type
):
    proxy = start_tls(*ca.intermediate().issue(key_type=key_type).flags)
    with dial(proxy, ca.client_context(version=version)) as client:
        for size in (1, 16384, 16385, 3_000_000):
            body = random.Random(size).randbytes(size)
            assert client.exchange("POST", body=body).body == body
    assert echo.requests[0].get("X-Forwarded-Proto") == "https"


def test_alpn_prefers_http2_and_a_client_without_it_gets_http1(ca, leaf, start_tls, dial):
    proxy = start_tls(*leaf.flags)
    with dial(proxy, ca.client_context(alpn=["http/1.1", "h2"])) as client:
        assert client.socket.selected_alpn_protocol() == "h2"
    for offer, agreed in (([], None), (["http/1.1"], "http/1.1"), (["http/1.0"], "http/1.0")):
        with dial(proxy, ca.client_context(alpn=offer)) as client:
            assert client.socket.selected_alpn_protocol() == agreed
            assert client.exchange().status == 200
    with pytest.raises(ssl.SSLError, match="no application protocol"):
        dial(proxy, ca.client_context(alpn=["imap"]))


def test_sni_picks_the_exact_name_then_a_wildcard_then_the_first(ca, leaf, start_tls, served):
    wildcard, exact = ca.issue("*.example.test"), ca.issue("api.example.test")
    proxy = start_tls(*leaf.flags, *wildcard.flags, *exact.flags)
    context = ca.client_context()
    assert served(proxy, context, "api.example.test") == exact.der
    assert served(proxy, context, "www.example.test") == wildcard.der
    context.check_hostname = False
    assert served(proxy, context, "unknown.test") == leaf.der
    assert served(proxy, context, None) == leaf.der


def test_one_name_has_ecdsa_for_most_clients_and_rsa_for_the_rest(ca, leaf, start_tls, served):
    rsa = ca.issue(key_type="rsa")
    proxy = start_tls(*rsa.flags, *leaf.flags)
    assert served(proxy, ca.client_context()) == leaf.der
    rsa_only = ca.client_context(version=TLS12)
    rsa_only.set_ciphers("ECDHE-RSA-AES128-GCM-SHA256")
    assert served(proxy, rsa_only) == rsa.der


def test_a_client_with_only_ciphers_that_http2_prohibits_gets_an_alert(ca, leaf, start_tls, dial):
    context = ca.client_context(version=TLS12)
    context.set_ciphers("ALL:!AESGCM:!CHACHA20")
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        dial(start_tls(*leaf.flags), context)


@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS", "PROPFIND"])
def test_clear_http_on_the_tls_port_gets_an_explanation(leaf, start_tls, echo, method):
    proxy = start_tls(*leaf.flags)
    body = b"x" * 100_000 if method == "POST" else None
    response = http1.fetch(proxy.listener("https"), method, body=body)
    assert response.status == 400
    assert b"TLS" in response.body or b"https" in response.body.lower()
    assert not echo.requests


def test_bytes_that_are_not_tls_end_only_their_connection(ca, leaf, start_tls, dial):
    proxy = start_tls(*leaf.flags)
    with http1.dial(proxy.listener("https")) as stranger:
        stranger.send(b"\x16\x03\x01\x00\x04\x01\x00\x00\x00")
        assert stranger.ends_with()[:1] == b"\x15"  # An alert.
    with dial(proxy, ca.client_context()) as client:
        assert client.exchange().status == 200


def test_a_response_that_ends_the_connection_is_followed_by_close_notify(ca, leaf, start_tls, dial):
    context = ca.client_context()
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    with dial(start_tls(*leaf.flags), context) as client:
        assert client.exchange(fields={"Connection": "close"}).status == 200
        assert client.read_to_end() == b""


def test_a_client_that_sends_close_notify_with_its_request_gets_the_whole_answer(
    ca, leaf, start_outrider, start_application
):
    """RFC 8446 §6.1. The request leaves in the same segment as the client's Finished."""
    answer = random.Random(1).randbytes(1 << 20)
    app = start_application(lambda request: request.respond(body=answer))
    proxy = start_outrider("--listen-tls", "127.0.0.1:0", *leaf.flags, upstream=app)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ca.client_context(version=TLS13)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    tls = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    with http1.dial(proxy.listener("https")) as wire:
        while tls.version() is None:
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                wire.send(outgoing.read())
                assert wire.receive()
                incoming.write(wire.read(len(wire.unread)))
        tls.write(http1.request())
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.unwrap()
        wire.send(outgoing.read())
        incoming.write(wire.read_to_end())
    incoming.write_eof()
    received = bytearray()
    with pytest.raises(ssl.SSLZeroReturnError):
        while part := tls.read(1 << 16):
            received += part
    assert received.startswith(b"HTTP/1.1 200 ") and received.endswith(b"\r\n\r\n" + answer)


def _refusal(*flags):
    addresses = ("--listen", "--listen-tls", "--admin", "--control")
    ports = [part for flag in addresses for part in (flag, "127.0.0.1:0")]
    result = outrider.run("run", *ports, *flags, stdin=subprocess.DEVNULL)
    assert result.returncode != 0
    return result.stderr


def test_a_key_that_does_not_match_stops_the_start_and_is_not_shown(ca, leaf, echo):
    key = ca.issue().key
    message = _refusal("--upstream", echo.url, "--tls-cert", leaf.certificate, "--tls-key", key)
    assert f"{key}: the key does not match" in message
    assert key.read_text().splitlines()[2] not in message


def test_an_encrypted_key_is_refused_without_a_prompt(leaf, echo, tmp_path):
    key = tmp_path / "encrypted.key"
    command = ["openssl", "pkey", "-aes128", "-passout", "pass:secret"]
    subprocess.run([*command, "-in", leaf.key, "-out", key], check=True, timeout=PATIENCE)
    message = _refusal("--upstream", echo.url, "--tls-cert", leaf.certificate, "--tls-key", key)
    assert f"{key}: the key is encrypted" in message
    assert "pass phrase" not in message
