"""TLS with client certificates, and what the commands refuse."""

import threading

import grpc
import pytest

from support.certificates import Authority
from support.fleet import messages, policy, setting, streams
from support.outrider import run
from support.waiting import PATIENCE, wait_until

SHOP = "spiffe://example.org/ns/shop/sa/web"


def test_a_certificate_gives_a_sidecar_its_namespace_and_no_operator_call(
    start_controller, start_sidecar, tmp_path
):
    ca = Authority(tmp_path)
    trust = ["--controller-tls-ca", ca.certificate]

    def known_as(name, issuer=ca):
        pair = issuer.issue(name)
        return [*trust, "--controller-tls-cert", pair.certificate, "--controller-tls-key", pair.key]

    flags = [*ca.issue().flags, "--tls-client-ca", ca.certificate, "--operator", "ops.example"]
    controller = start_controller(*flags)
    controller.credentials = known_as("ops.example")
    shop = start_sidecar(controller, *known_as(SHOP), "--namespace", "bank")
    bank = start_sidecar(controller, *known_as("spiffe://example.org/ns/bank/sa/web"))
    strangers = [
        start_sidecar(controller, *credentials)
        for credentials in ([], trust, known_as("nobody"), known_as(SHOP, Authority(tmp_path)))
    ]
    for stranger in strangers:
        wait_until(lambda: stranger.log(level="warning"), "a refusal")
        assert not stranger.log(msg="subscribed")
        assert stranger.ask_admin("/readyz").status == 503
    controller.wait_for_sidecars(2, "-A")
    controller.apply(policy(streams(300), namespace="bank"))
    assert (setting(shop)[0], setting(bank)[0]) == ("256", "300")

    for verb in (["list"], ["status"], ["delete", "web"], ["drain", "-l", "app", "-y"]):
        result = controller.fleet(*verb, "-n", "shop", credentials=known_as(SHOP), check=False)
        assert result.returncode == 1 and "not among the controller's --operator" in result.stderr
    assert controller.apply(policy({}), credentials=trust, check=False).returncode == 1
    assert controller.metric("outrider_controller_denied_calls_total") >= 5


@pytest.mark.threaded
def test_withdrawn_trust_ends_a_sidecars_stream_from_either_side_and_no_other(
    start_controller, start_sidecar, tmp_path
):
    ca, old = Authority(tmp_path), Authority(tmp_path)
    clients, own = tmp_path / "clients.crt", tmp_path / "own.crt"
    for bundle in (clients, own):
        bundle.write_bytes(ca.certificate.read_bytes() + old.certificate.read_bytes())
    controller = start_controller(*ca.intermediate().issue().flags, "--tls-client-ca", clients)

    def start(issuer, trusted=ca.certificate):
        pair = issuer.intermediate().issue(SHOP)
        flags = ["--controller-tls-cert", pair.certificate, "--controller-tls-key", pair.key]
        sidecar = start_sidecar(controller, "--controller-tls-ca", trusted, *flags)
        wait_until(lambda: sidecar.log(msg="subscribed"), "its stream")
        return sidecar

    kept, dropped, leaving = start(ca), start(old), start(ca, own)
    ca.renewed_certificate().rename(clients)
    wait_until(lambda: dropped.log(level="warning"), "the controller to end a stream")
    old.renewed_certificate().rename(own)
    (warning, *_) = wait_until(lambda: leaving.log(level="warning"), "the sidecar to end its own")
    assert "its CA is no longer trusted" in warning["error"]
    wait_until(lambda: controller.metric("outrider_controller_sidecars") == 1, "one to be left")
    assert not kept.log(level="warning")
    assert [each.fetch().status for each in (kept, dropped, leaving)] == [200] * 3


@pytest.mark.parametrize("metadata", [(), [("authorization", "Bearer made-up")]])
def test_a_stranger_is_refused_before_its_request_is_read(
    start_controller, cleanup, tmp_path, metadata
):
    ca = Authority(tmp_path)
    controller = start_controller(*ca.issue().flags, "--tls-client-ca", ca.certificate)
    trust = grpc.ssl_channel_credentials(ca.certificate.read_bytes())
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "localhost")]
    channel = cleanup.enter_context(grpc.secure_channel(controller.address, trust, options))
    ended = threading.Event()
    cleanup.callback(ended.set)
    for method in messages().Sidecar.DESCRIPTOR.file.services_by_name["FleetService"].methods:
        call = channel.stream_unary(f"/outrider.v1.FleetService/{method.name}")
        withheld = iter(ended.wait, True)
        with pytest.raises(grpc.RpcError) as failure:
            call(withheld, timeout=PATIENCE, metadata=metadata)
        assert failure.value.code() == grpc.StatusCode.UNAUTHENTICATED, method.name


def test_a_request_that_is_too_large_or_malformed_is_refused(controller, cleanup):
    channel = grpc.insecure_channel(controller.address, [("grpc.enable_http_proxy", 0)])
    call = cleanup.enter_context(channel).unary_unary("/outrider.v1.FleetService/ListPolicies")
    large = messages().ListPoliciesRequest(name="x" * 2**20).SerializeToString()
    for request, code in [(large, "RESOURCE_EXHAUSTED"), (b"\xff", "INTERNAL")]:
        with pytest.raises(grpc.RpcError) as failure:
            call(request, timeout=PATIENCE)
        assert failure.value.code().name == code


@pytest.mark.parametrize(
    "args, message",
    [
        ("controller --state s --listen :0", "beyond loopback, so it needs TLS"),
        ("controller --state s --tls-cert a", "go together"),
        ("controller --state s --tls-cert a --tls-key b", "needs --tls-client-ca"),
        ("controller --state s --advertise 127.0.0.1", "are for a cluster"),
        ("controller --kubernetes http://127.0.0.1:1 --listen 127.0.0.1:0", "expected https://"),
        ("run --upstream unix:a --label a=b", "need --controller ADDR"),
        ("run --upstream unix:a --controller unix:c --label a", "expected KEY=VALUE"),
        ("run --upstream unix:a --controller unix:c --controller-token t", "only over TLS"),
        ("fleet --controller unix:c drain", "say which sidecars"),
        ("fleet --controller unix:c drain -l a=b --max-parallel 0", "from 1 up"),
        ("install --namespace Shop", "lower-case"),
    ],
)
def test_bad_usage_names_its_cause(args, message, tmp_path):
    result = run(*args.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_missing_controller_and_a_second_one_are_explained(controller, tmp_path):
    assert "nothing listens on" in run("fleet", "--controller", f"unix:{tmp_path}/c", "list").stderr
    ports = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
    second = run("controller", *ports, "--state", tmp_path / "state")
    assert second.returncode == 1 and "another controller is using" in second.stderr
