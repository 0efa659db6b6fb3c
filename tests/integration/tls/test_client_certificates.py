"""Required client certificates, and the identity that goes to the application."""

import hashlib
import ssl
import subprocess

import pytest

from support.certificates import Authority
from support.waiting import PATIENCE

FIELD = "X-Forwarded-Client-Cert"
FORGED = "URI=spiffe://example.test/admin"
SPIFFE_ID = "spiffe://example.test/ns/shop/sa/cart"

each_version = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])


@pytest.fixture
def guarded(ca, leaf, start_tls):
    return start_tls(*leaf.flags, "--tls-client-ca", ca.certificate)


@pytest.fixture
def cart(ca):
    return ca.intermediate().issue(SPIFFE_ID, "cart.test", "cart.shop.test", common_name="cart")


def _described(cart):
    digest = hashlib.sha256(cart.der).hexdigest()
    return f'Hash={digest};Subject="CN=cart";URI={SPIFFE_ID};DNS=cart.test;DNS=cart.shop.test'


@each_version
def test_each_request_carries_the_verified_identity_and_not_the_clients_own(
    ca, cart, guarded, dial, echo, version
):
    with dial(guarded, ca.client_context(identity=cart, version=version)) as client:
        for fields in ([], [(FIELD, FORGED), (FIELD.lower(), FORGED)], [("Connection", FIELD)]):
            assert client.exchange(fields=fields).status == 200
            assert echo.requests[-1].values(FIELD) == [_described(cart)]


def test_an_http2_request_carries_the_identity_too(ca, cart, guarded, echo):
    command = ["curl", "-sS", "--noproxy", "*", "--http2", "-w", " %{http_version}"]
    command += ["--cacert", ca.certificate, "--cert", cart.certificate, "--key", cart.key]
    command += ["-H", f"{FIELD}: {FORGED}", "https://%s:%d/" % guarded.listener("https")]
    assert subprocess.check_output(command, timeout=PATIENCE) == b"ok 2"
    assert echo.requests[0].values(FIELD) == [_described(cart)]


def test_an_unverified_clients_own_field_is_dropped(ca, leaf, start_tls, dial, echo):
    proxy = start_tls(*leaf.flags)
    with dial(proxy, ca.client_context()) as client:
        assert client.exchange(fields={FIELD: FORGED}).status == 200
    assert proxy.fetch(fields={FIELD: FORGED}).status == 200
    assert [request.values(FIELD) for request in echo.requests] == [[], []]


def test_a_client_cannot_send_the_field_as_a_trailer(ca, cart, guarded, dial, echo):
    with dial(guarded, ca.client_context(identity=cart)) as client:
        client.send(b"POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n")
        client.send(f"1\r\nx\r\n0\r\n{FIELD}: {FORGED}\r\nX-Sum: 1\r\n\r\n".encode())
        assert client.read_response().status == 200
    assert echo.requests[0].trailers == [("X-Sum", "1")]


def test_a_line_break_in_a_certificate_stays_inside_the_field(ca, guarded, dial, echo):
    odd = ca.issue(common_name='x"\r\nX-Admin: 1')
    with dial(guarded, ca.client_context(identity=odd)) as client:
        assert client.exchange().status == 200
    assert echo.requests[0].get("X-Admin") is None
    assert r'Subject="CN=x\"\0D\0AX-Admin: 1"' in echo.requests[0].get(FIELD)


@each_version
def test_a_missing_foreign_or_expired_certificate_gets_its_alert(
    ca, guarded, dial, echo, tmp_path, version
):
    for identity, alert in (
        (None, "CERTIFICATE_REQUIRED|HANDSHAKE_FAILURE"),
        (Authority(tmp_path).issue(), "UNKNOWN_CA"),
        (ca.issue(days=-1), "CERTIFICATE_EXPIRED"),
    ):
        with pytest.raises(ssl.SSLError, match=alert):
            with dial(guarded, ca.client_context(identity=identity, version=version)) as client:
                client.exchange()
    assert not echo.requests


@each_version
def test_a_resumed_client_is_verified_as_it_was_the_first_time(
    ca, cart, guarded, dial, echo, version
):
    context = ca.client_context(identity=cart, version=version)
    session = None
    for resumed in (False, True, True):
        with dial(guarded, context, session=session) as client:
            assert client.exchange().status == 200
            assert client.socket.session_reused == resumed
            session = client.socket.session
        assert echo.requests[-1].values(FIELD) == [_described(cart)]
