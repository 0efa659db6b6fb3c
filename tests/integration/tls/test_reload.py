"""Files that change under a running proxy, and the tickets issued before they did."""

import contextlib
import shutil
import ssl

import pytest

from support.certificates import Authority
from support.waiting import wait_until

EXPIRY = "outrider_tls_certificate_expiry_timestamp_seconds"
FAILURES = "outrider_tls_reload_failures_total"


class Secret:
    """A directory that changes as the kubelet changes a mounted Secret."""

    def __init__(self, path, identity):
        self._path = path
        self._version = 0
        path.mkdir()
        self.certificate, self.key = path / "tls.crt", path / "tls.key"
        self.flags = ["--tls-cert", self.certificate, "--tls-key", self.key]
        for link in (self.certificate, self.key):
            link.symlink_to(f"..data/{link.name}")
        self.swap(identity.certificate, identity.key)

    def swap(self, certificate, key):
        old = self._path / f"..{self._version}"
        self._version += 1
        new = self._path / f"..{self._version}"
        new.mkdir()
        shutil.copy(certificate, new / "tls.crt")
        shutil.copy(key, new / "tls.key")
        (self._path / "..data_tmp").symlink_to(new.name)
        (self._path / "..data_tmp").rename(self._path / "..data")
        shutil.rmtree(old, ignore_errors=True)


@pytest.fixture
def secret(tmp_path, leaf):
    return Secret(tmp_path / "secret", leaf)


def _expiry(identity):
    return ssl.cert_time_to_seconds(f"{identity.x509.not_valid_after:%b %d %H:%M:%S %Y} GMT")


@pytest.mark.threaded
def test_a_renewed_secret_serves_new_handshakes_and_open_connections_stay(
    ca, leaf, secret, start_tls, dial, served
):
    proxy = start_tls(*secret.flags, workers=2)
    context = ca.client_context()
    assert proxy.metric(EXPIRY, file=secret.certificate) == _expiry(leaf)
    with dial(proxy, context) as earlier:
        assert earlier.exchange().status == 200
        renewed = ca.issue(days=9)
        secret.swap(renewed.certificate, renewed.key)
        wait_until(lambda: served(proxy, context) == renewed.der, "the new certificate")
        assert earlier.exchange().status == 200
    proxy.wait_for_metric(EXPIRY, _expiry(renewed), file=secret.certificate)


@pytest.mark.parametrize("damage", ["mismatched", "half-written", "missing"])
def test_a_bad_pair_leaves_the_old_one_serving_until_it_is_mended(
    ca, leaf, secret, start_tls, served, damage
):
    proxy = start_tls(*secret.flags)
    context = ca.client_context()
    renewed = ca.issue(days=9)
    if damage == "mismatched":
        secret.swap(renewed.certificate, leaf.key)
    elif damage == "half-written":
        secret.certificate.write_bytes(renewed.certificate.read_bytes()[:200])
    else:
        secret.key.resolve().unlink()
    wait_until(lambda: proxy.metric(FAILURES) > 0, "a failed reload")
    assert served(proxy, context) == leaf.der
    assert proxy.metric(EXPIRY, file=secret.certificate) == _expiry(leaf)
    complaints = wait_until(lambda: proxy.log(level="error"), "the complaint")
    assert str(secret.key.parent) in complaints[0]["error"]

    secret.swap(renewed.certificate, renewed.key)
    wait_until(lambda: served(proxy, context) == renewed.der, "the mended pair")


@pytest.mark.threaded
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_ticket_resumes_on_every_worker_after_a_reload(
    ca, secret, start_tls, dial, served, version
):
    proxy = start_tls(*secret.flags, workers=3)
    context = ca.client_context(version=version)
    with dial(proxy, context) as client:
        client.exchange()
        session = client.socket.session
    renewed = ca.issue()
    secret.swap(renewed.certificate, renewed.key)
    wait_until(lambda: served(proxy, context) == renewed.der, "the new certificate")
    # Each connection goes to the least-loaded worker, so holding them open reaches all three.
    with contextlib.ExitStack() as held:
        for _ in range(6):
            client = held.enter_context(dial(proxy, context, session=session))
            assert client.exchange().status == 200
            assert client.socket.session_reused
            session = client.socket.session


def test_a_ticket_resumes_after_a_change_of_options(ca, leaf, start_tls, dial):
    proxy = start_tls(*leaf.flags)
    context = ca.client_context()
    with dial(proxy, context) as client:
        client.exchange()
        session = client.socket.session
    proxy.ctl("set", "buffer.max_size=64KiB")
    with dial(proxy, context, session=session) as client:
        assert client.socket.session_reused


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_new_client_ca_shuts_out_the_old_clients_and_their_tickets(
    ca, leaf, start_tls, dial, tmp_path, version
):
    old, new = Authority(tmp_path), Authority(tmp_path)
    proxy = start_tls(*leaf.flags, "--tls-client-ca", old.certificate)
    context = ca.client_context(identity=old.issue(), version=version)
    with dial(proxy, context) as client:
        assert client.exchange().status == 200
        session = client.socket.session
    newcomer = ca.client_context(identity=new.issue(), version=version)
    new.certificate.rename(old.certificate)
    wait_until(lambda: proxy.log(msg="certificates reloaded"), "the reload")

    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        with dial(proxy, context, session=session) as client:
            client.exchange()
    with dial(proxy, newcomer) as client:
        assert client.exchange().status == 200


def test_a_file_used_on_both_sides_has_one_expiry_series(
    ca, leaf, start_outrider, start_tls_application
):
    flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags, "--tls-client-ca", ca.certificate]
    flags += ["--upstream-ca", ca.certificate]
    flags += ["--upstream-cert", leaf.certificate, "--upstream-key", leaf.key]
    proxy = start_outrider(*flags, upstream=start_tls_application(leaf.server_context()))
    files = [labels["file"] for labels, _ in proxy.metrics().series(EXPIRY)]
    assert sorted(files) == sorted([str(ca.certificate), str(leaf.certificate)])
