"""Where the control API listens, and who may call it."""

import shutil

import grpc
import pytest

from support.certificates import Authority
from support.outrider import run
from support.waiting import wait_until


@pytest.fixture
def run_with(app):
    """Runs a proxy that is expected not to start."""
    ports = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
    return lambda *flags: run("run", "--upstream", app.url, *ports, *flags)


def identity_flags(identity):
    return ["--control-tls-cert", identity.certificate, "--control-tls-key", identity.key]


def server_flags(identity, ca):
    return [*identity_flags(identity), "--control-tls-client-ca", ca.certificate]


@pytest.mark.parametrize("address", [":0", "0.0.0.0:0", "[::]:0"])
def test_beyond_loopback_it_refuses_to_start_without_mutual_tls(run_with, address):
    result = run_with("--control", address)
    assert result.returncode == 2 and "needs mutual TLS" in result.stderr
    assert "msg=listening" not in result.stderr


def test_half_of_the_tls_flags_or_a_wrong_key_is_refused(run_with, ca):
    one, other = ca.issue(), ca.issue()
    half = run_with("--control", "127.0.0.1:0", *identity_flags(one))
    assert half.returncode == 2 and "go together" in half.stderr
    flags = [other.key if flag == one.key else flag for flag in server_flags(one, ca)]
    wrong = run_with("--control", "127.0.0.1:0", *flags)
    assert wrong.returncode == 2 and str(other.key) in wrong.stderr


@pytest.mark.parametrize("address", ["127.0.0.1:0", "localhost:0", "unix:{}/control.sock"])
def test_a_second_process_cannot_take_the_address(start_outrider, run_with, app, tmp_path, address):
    first = start_outrider("--control", address.format(tmp_path), upstream=app)
    instance = first.ctl_json("status")["instance_id"]
    second = run_with("--control", first.control)
    assert second.returncode == 1 and "Address already in use" in second.stderr
    assert first.ctl_json("status")["instance_id"] == instance


def test_a_socket_left_by_a_killed_process_is_replaced(start_outrider, app, tmp_path):
    address = f"unix:{tmp_path}/50%41 #?.sock"
    start_outrider("--control", address, upstream=app).kill()
    assert start_outrider("--control", address, upstream=app).control == address
    assert run("ctl", "--control", address, "status").returncode == 0


def test_with_mutual_tls_only_a_signed_caller_is_served(start_outrider, app, ca, tmp_path):
    proxy = start_outrider(*server_flags(ca.issue("proxy.test"), ca), upstream=app)
    trust = ["--control-tls-ca", ca.certificate, "--control-tls-server-name", "proxy.test"]
    operator = identity_flags(ca.issue("spiffe://test/operator"))
    (tmp_path / "other").mkdir()
    stranger = identity_flags(Authority(tmp_path / "other").issue())
    for flags in ([], trust, trust + stranger, trust[:2] + operator):
        assert proxy.ctl(*flags, "set", "http.max_headers=9", check=False).returncode == 1
    assert not proxy.log(msg="config changed")
    proxy.ctl(*trust, *operator, "set", "http.max_headers=9")
    assert proxy.log(msg="config changed")[0]["by"].startswith("spiffe://test/operator at 127.")


def test_a_renewed_certificate_is_taken_up(start_outrider, app, ca):
    old, new = ca.issue("old.test"), ca.issue("new.test")
    proxy = start_outrider(*server_flags(old, ca), upstream=app)
    shutil.copy(new.certificate, old.certificate)
    shutil.copy(new.key, old.key)
    flags = ["--control-tls-ca", ca.certificate, "--control-tls-server-name", "new.test"]
    wait_until(
        lambda: proxy.ctl(*flags, *identity_flags(new), "status", check=False).returncode == 0,
        "the new certificate",
    )


def test_a_caller_whose_ca_is_withdrawn_cannot_go_on_with_its_connection(
    pb, start_outrider, app, ca, tmp_path, cleanup
):
    own, operator = ca.issue("proxy.test"), ca.issue("operator")
    trusted = shutil.copy(ca.certificate, tmp_path / "trusted.pem")
    proxy = start_outrider(*identity_flags(own), "--control-tls-client-ca", trusted, upstream=app)
    files = (ca.certificate, operator.key, operator.certificate)
    credentials = grpc.ssl_channel_credentials(*(each.read_bytes() for each in files))
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "proxy.test")]
    channel = cleanup.enter_context(grpc.secure_channel(proxy.control, credentials, options))
    control = pb.ControlServiceStub(channel)
    watch = control.WatchActivity(pb.WatchActivityRequest())
    control.GetStatus(pb.GetStatusRequest())
    (tmp_path / "other").mkdir()
    shutil.copy(Authority(tmp_path / "other").certificate, trusted)
    wait_until(lambda: control.GetStatus.future(pb.GetStatusRequest()).exception(), "a refusal")
    assert not watch.done()
