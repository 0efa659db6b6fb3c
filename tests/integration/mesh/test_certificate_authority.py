"""The authority's Secret, the roots that it publishes, and CAs and certificates of the user's."""

import base64
import json
import ssl

import pytest

from support.authority_site import SECRETS, SYSTEM, WEBHOOKS
from support.certificates import Authority
from support.identity_client import certificates
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)  # They take turns.

FAILING = "outrider_controller_authority_failing"
OWN_CA = "--issuer-secret=own-ca"
BRISK = "--certificate-lifetime=4s"  # The Secrets are then read five times a second.


def as_cert_manager_writes(issuer, root):
    files = {"tls.crt": issuer.certificate, "tls.key": issuer.key, "ca.crt": root.certificate}
    return {name: path.read_bytes() for name, path in files.items()}


def certificate_of(authority):
    return certificates(authority.certificate.read_text())[0]


def test_replicas_that_start_together_make_one_authority(site):
    replicas = [site.launch_controller() for _ in range(3)]
    token = site.pod("web").token()
    responses = [site.client(site.enlist(each).address).issue(token) for each in replicas]
    assert {response.roots for response in responses} == {site.trust()}
    assert len({certificates(response.chain)[1] for response in responses}) == 1
    assert sum(len(each.log(msg="made the authority's Secret")) for each in replicas) == 1


def test_the_secret_is_restored_and_keeps_its_trust_domain(site):
    site.start_controller(BRISK)
    path = f"{SECRETS}/outrider-ca"
    state = site.api("GET", path)["data"]["state.json"]

    def stored():
        return site.api("GET", path, check=False).get("data", {})

    site.api("DELETE", path)
    wait_until(lambda: stored() == {"state.json": state}, "the Secret")
    site.put_secret("outrider-ca", {"state.json": b"{"})
    kept = {"state.json": state, "damaged.json": base64.b64encode(b"{").decode()}
    wait_until(lambda: stored() == kept, "the Secret's repair")

    # As after an upgrade that forgets a flag. Its other lifetime would be stored if it wrote.
    stray = site.launch_controller("--trust-domain=example.org", mesh=False)
    wait_until(lambda: 'for the trust domain "cluster.local"' in site.why_unready(stray), "why")
    assert stored() == kept and not stray.log(msg="started")


def test_a_controller_that_finds_everything_expired_starts_anew(site, tmp_path):
    root = Authority(tmp_path, days=-1)
    issuer = root.intermediate(days=-2)
    pem = root.certificate.read_text()
    signer = {
        "path": issuer.certificate.read_text() + pem,
        "key": issuer.key.read_text(),
        "rootKey": root.key.read_text(),
    }
    state = {"format": 1, "signer": signer, "leafLifetimeSeconds": 86400}
    state["trustDomain"] = "cluster.local"
    state["roots"] = [{"certificate": pem, "listedAt": 1, "knownAt": 1, "neededUntil": 1}]
    site.put_secret("outrider-ca", {"state.json": json.dumps(state).encode()})
    site.start_controller()
    web, api = site.start_ready_sidecars("web", "api")
    assert web.can_call(api)
    assert len(site.roots()) == 1 and site.webhook_roots() == site.trust() != pem
    assert "damaged.json" not in site.api("GET", f"{SECRETS}/outrider-ca")["data"]


def test_a_secret_from_a_later_release_is_left_alone(site):
    site.put_secret("outrider-ca", {"state.json": b'{"format": 2}'})
    controller = site.launch_controller()
    wait_until(lambda: "run the release that wrote it" in site.why_unready(controller))
    assert not controller.log(msg="started")


def test_the_roots_are_kept_in_every_namespace_and_in_the_webhook(site):
    controller = site.start_controller()
    roots = site.trust()
    name = site.new_namespace()
    assert site.trust(name) == roots
    path = f"/api/v1/namespaces/{name}/configmaps/outrider-trust"
    (owner,) = site.api("GET", path)["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["name"]) == ("ClusterRole", "outrider-controller")

    site.api("DELETE", path)
    assert site.trust(name) == roots
    site.api("PATCH", path, {"data": {"ca.crt": "edited"}})
    wait_until(lambda: site.trust(name) == roots, "the ConfigMap's repair")
    wait_until(lambda: site.webhook_roots() == roots, "the caBundle")
    webhooks = site.api("GET", WEBHOOKS)["webhooks"]
    del webhooks[0]["clientConfig"]["caBundle"]
    site.api("PATCH", WEBHOOKS, {"webhooks": webhooks})
    wait_until(lambda: site.webhook_roots() == roots, "the caBundle's repair")
    assert controller.metric(FAILING) == 0

    labels = {"outrider.internal/controller-namespace": "default"}
    theirs = {"metadata": {"labels": labels}, "data": {"ca.crt": "theirs"}}
    site.api("PATCH", path, theirs)
    wait_until(lambda: site.trust(name) == roots, "the repair of a tenant's edit")

    def point_webhook_at(namespace):
        webhooks[0]["clientConfig"]["service"]["namespace"] = namespace
        site.api("PATCH", WEBHOOKS, {"webhooks": webhooks})

    def gives_way():
        site.api("PATCH", path, theirs)
        return controller.metric(FAILING, part="trust") == 1 and site.trust(name) == "theirs"

    # A second install takes the webhook too.
    point_webhook_at("default")
    try:
        wait_until(gives_way, "the first install to give way")
        wait_until(lambda: "is kept by the controller in namespace default" in controller.stderr())
    finally:
        point_webhook_at(SYSTEM)
    wait_until(lambda: site.trust(name) == roots, "the first install's roots")
    controller.wait_for_metric(FAILING, 0)


def test_the_users_ca_signs_and_its_renewals_are_followed(site, tmp_path):
    root, next_root = Authority(tmp_path), Authority(tmp_path)
    issuer = root.intermediate().intermediate()
    controller = site.launch_controller(OWN_CA, BRISK)
    missing = f"the Secret {SYSTEM}/own-ca, from --issuer-secret"
    wait_until(lambda: missing in site.why_unready(controller), "the reason")
    site.put_secret("own-ca", as_cert_manager_writes(issuer, root))
    site.enlist(controller)
    client = site.client()
    pod = site.pod("web")

    def issue():
        response = client.issue(pod.token())
        return certificates(response.chain)[1:], certificates(response.roots)

    assert issue() == (certificates(issuer.certificate.read_text()), [certificate_of(root)])

    issuer = root.intermediate()
    site.put_secret("own-ca", as_cert_manager_writes(issuer, root))
    wait_until(lambda: len(controller.log(msg="certificate authority")) == 2, "the new issuer")
    assert issue() == ([certificate_of(issuer)], [certificate_of(root)])

    # A new root is trusted first, and signs once every sidecar has had to hear of it.
    both = [certificate_of(root), certificate_of(next_root)]
    next_issuer = next_root.intermediate()
    site.put_secret("own-ca", as_cert_manager_writes(next_issuer, next_root))
    wait_until(lambda: site.roots() == both, "the new root")
    assert issue() == ([certificate_of(issuer)], both)
    wait_until(lambda: len(controller.log(msg="certificate authority")) == 4, "the hand-over")
    assert issue() == ([certificate_of(next_issuer)], both)


def test_an_unusable_ca_is_named_and_the_last_goes_on_signing(site, tmp_path):
    root = Authority(tmp_path)
    issuer = root.intermediate()
    good = as_cert_manager_writes(issuer, root)
    site.put_secret("own-ca", {name: text.replace(b"\n", b"\r\n") for name, text in good.items()})
    controller = site.start_controller(OWN_CA, BRISK)
    pod = site.pod("web")
    faults = {
        "set isCA: true": as_cert_manager_writes(root.issue(), root),
        "is not the key of the first certificate": {**good, "tls.key": root.key.read_bytes()},
        "holds no unencrypted PEM private key": {**good, "tls.key": b""},
        "does not verify by ca.crt": as_cert_manager_writes(issuer, Authority(tmp_path)),
        "has no self-signed root": {**good, "ca.crt": b""},
        "and the clock here says": as_cert_manager_writes(root.intermediate(days=-1), root),
    }
    for cause, files in faults.items():
        site.put_secret("own-ca", files)
        wait_until(lambda: cause in controller.stderr(), cause)
        assert controller.metric(FAILING, part="state") == 1
        assert certificates(site.client().issue(pod.token()).chain)[1:] == [certificate_of(issuer)]
    site.put_secret("own-ca", good)
    controller.wait_for_metric(FAILING, 0)
    assert "PRIVATE KEY" not in controller.stderr()


def test_sidecars_that_trust_only_the_given_certificate_are_still_served(site, ca, tmp_path):
    names = {"cert": "tls.crt", "key": "tls.key", "ca": "ca.crt"}
    flags = [f"--tls-{flag}={tmp_path / name}" for flag, name in names.items()]

    def mount(identity):
        sources = (identity.certificate, identity.key, ca.certificate)
        for name, source in zip(names.values(), sources):
            (tmp_path / name).write_bytes(source.read_bytes())

    def shown(roots):
        try:
            return site.client(controller.address, roots, name="outrider-controller").peer
        except ssl.SSLCertVerificationError:
            return None

    # The leader has no authority, as during an upgrade.
    given = ca.issue("outrider-controller")
    mount(given)
    leader = site.enlist(site.launch_controller(*flags, mesh=False))
    leader.wait_for_metric("outrider_controller_leader", 1)
    controller = site.start_controller(*flags)
    sidecar = site.start_unmeshed_sidecar(controller, ca.certificate)
    wait_until(lambda: sidecar.log(msg="serving"), "its policies")
    leader.credentials = site.as_operator(ca.certificate, "outrider-controller")
    wait_until(lambda: len(leader.sidecars("-n", site.namespace)) == 1, "the follower's relay")
    site.client(controller.address).issue(site.pod("meshed").token())

    renewed = ca.issue("outrider-controller", key_type="rsa")
    mount(renewed)
    wait_until(lambda: shown(ca.certificate.read_text()) == renewed.x509, "the renewed one")
    mount(ca.issue("outrider-controller", days=-1))
    wait_until(lambda: shown(site.trust()), "the controller's own")
    for name in names.values():
        (tmp_path / name).unlink()
    controller = site.start_controller(*flags)
    assert shown(site.trust()) and not controller.log(level="error")
