"""TLS with client certificates, and what the commands refuse."""

import pytest

from support.certificates import Authority
from support.fleet import policy, setting, streams
from support.outrider import run
from support.waiting import wait_until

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
        assert not stranger.log(msg="subscribed") and stranger.fetch().status == 200
    controller.wait_for_sidecars(2, "-A")
    controller.apply(policy(streams(300), namespace="bank"))
    assert (setting(shop)[0], setting(bank)[0]) == ("256", "300")

    for verb in (["list"], ["status"], ["delete", "web"], ["drain", "-l", "app", "-y"]):
        result = controller.fleet(*verb, "-n", "shop", credentials=known_as(SHOP), check=False)
        assert result.returncode == 1 and "not among the controller's --operator" in result.stderr
    assert controller.apply(policy({}), credentials=trust, check=False).returncode == 1
    assert controller.metric("outrider_controller_denied_calls_total") >= 5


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
