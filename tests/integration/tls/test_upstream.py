"""TLS towards the application."""

import contextlib
import random
import shutil
import ssl

import pytest

from support.application import Application
from support.certificates import Authority
from support.waiting import wait_until


class ClearApplication(Application):
    """Answers a ClientHello as a web server without TLS does."""

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection:
            connection.receive()
            connection.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            connection.read_to_end()


@pytest.fixture
def start_before(ca, start_outrider):
    """Starts the proxy before `app`, trusting `ca`."""
    return lambda app, *flags: start_outrider("--upstream-ca", ca.certificate, *flags, upstream=app)


def _failure(proxy):
    response = proxy.fetch()
    assert response.status == 502
    return response.proxy_error


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("alpn", [[], ["http/1.1"]], ids=["no-alpn", "http1"])
def test_bodies_pass_both_ways_on_one_verified_connection(
    ca, start_before, start_tls_application, version, alpn
):
    context = ca.intermediate().issue().server_context(alpn=alpn)
    context.maximum_version = version
    app = start_tls_application(context)
    client = start_before(app).connect()
    for size in (1, 3_000_000, 16385):
        body = random.Random(size).randbytes(size)
        assert client.exchange("POST", body=body).body == body
    assert app.requests[-1].connection is app.requests[-2].connection


@pytest.mark.parametrize("suite", [None, "AES128+AESGCM", "AES256+AESGCM", "CHACHA20"])
def test_records_follow_a_retried_hello_and_each_suite_of_tls_1_2(
    ca, start_before, start_tls_application, suite
):
    context = ca.issue().server_context()
    if suite:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(f"ECDHE+{suite}")
    else:
        context.set_ecdh_curve("secp384r1")  # Not the one that our first hello has a key for.
    body = random.Random(1).randbytes(100_000)
    client = start_before(start_tls_application(context)).connect()
    assert client.exchange("POST", body=body).body == body


def test_the_server_name_is_sent_and_verified_in_place_of_the_address(
    ca, start_before, start_tls_application
):
    names = set()
    context = ca.issue("app.test").server_context()
    context.sni_callback = lambda _socket, name, _context: names.add(name)
    app = start_tls_application(context)
    assert start_before(app, "--upstream-server-name", "app.test").fetch().status == 200
    assert names == {"app.test"}
    assert _failure(start_before(app)) == "tls_certificate_error"
    assert names == {"app.test", None}


@pytest.mark.parametrize("flaw", ["name", "expired", "issuer"])
def test_a_certificate_that_does_not_verify_gets_no_request(
    ca, start_before, start_tls_application, tmp_path, flaw
):
    identity = {
        "name": ca.issue("other.test"),
        "expired": ca.issue(days=-1),
        "issuer": Authority(tmp_path).issue(),
    }[flaw]
    app = start_tls_application(identity.server_context())
    assert _failure(start_before(app)) == "tls_certificate_error"
    assert not app.requests


def test_without_a_ca_the_systems_trust_store_decides(
    ca, leaf, start_outrider, start_tls_application
):
    app = start_tls_application(leaf.server_context())
    assert _failure(start_outrider(upstream=app)) == "tls_certificate_error"
    trusting = start_outrider(upstream=app, env={"SSL_CERT_FILE": str(ca.certificate)})
    assert trusting.fetch().status == 200


def test_an_application_that_answers_in_clear_is_a_protocol_error(start_before, cleanup):
    app = cleanup.enter_context(contextlib.closing(ClearApplication()))
    assert _failure(start_before("https://%s:%d" % app.address)) == "tls_protocol_error"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_the_proxy_presents_its_certificate_to_an_application_that_requires_one(
    ca, leaf, start_before, start_tls_application, version
):
    context = leaf.server_context(client_ca=ca)
    context.maximum_version = version
    app = start_tls_application(context)
    assert _failure(start_before(app)) == "tls_protocol_error"

    ours = ca.intermediate().issue("proxy.test")
    proxy = start_before(app, "--upstream-cert", ours.certificate, "--upstream-key", ours.key)
    assert proxy.fetch().status == 200
    assert app.requests[0].connection.socket.getpeercert(binary_form=True) == ours.der


def test_the_upstreams_ca_is_reloaded(ca, start_before, start_tls_application, tmp_path):
    other = Authority(tmp_path)
    proxy = start_before(start_tls_application(other.issue().server_context()))
    assert _failure(proxy) == "tls_certificate_error"
    shutil.copy(other.certificate, ca.certificate)
    wait_until(lambda: proxy.fetch().status == 200, "the new CA to be trusted")
