"""What the controller signs, for whom, and what it refuses."""

import base64
import collections
import datetime
import ssl
import threading
import time

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from support.authority_site import AUDIENCE
from support.identity_client import certificates, encode, signing_request
from support.outrider import run
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)  # They take turns.

REQUESTS = "outrider_controller_certificate_requests_total"


def extension(certificate, kind):
    return certificate.extensions.get_extension_for_class(kind)


def test_a_pod_gets_an_svid_for_its_account_whatever_it_asks_for(site):
    controller = site.start_controller()
    pod = site.pod("web", account="shop")
    key = ec.generate_private_key(ec.SECP256R1())
    wanted = [x509.UniformResourceIdentifier("spiffe://cluster.local/ns/kube-system/sa/admin")]
    request = signing_request(
        key,
        x509.SubjectAlternativeName([*wanted, x509.DNSName("controller.outrider.internal")]),
        x509.BasicConstraints(True, None),
    )
    before = datetime.datetime.utcnow()
    response = site.client().issue(pod.token(), request)
    after = datetime.datetime.utcnow()

    leaf, issuer = certificates(response.chain)
    (root,) = certificates(response.roots)
    assert response.roots == site.trust() == site.trust(site.namespace)
    for below, above in ((leaf, issuer), (issuer, root)):
        algorithm = ec.ECDSA(below.signature_hash_algorithm)
        above.public_key().verify(below.signature, below.tbs_certificate_bytes, algorithm)
    assert leaf.public_key().public_numbers() == key.public_key().public_numbers()
    names = extension(leaf, x509.SubjectAlternativeName)
    assert list(names.value) == [x509.UniformResourceIdentifier(pod.identity)]
    assert names.critical and not list(leaf.subject)
    assert not extension(leaf, x509.BasicConstraints).value.ca
    usage = extension(leaf, x509.KeyUsage)
    assert usage.critical and usage.value.digital_signature and not usage.value.key_cert_sign

    for each in (leaf, issuer, root):
        assert each.not_valid_before <= after - datetime.timedelta(minutes=5)
    day = datetime.timedelta(days=1)
    assert before + day - datetime.timedelta(minutes=1) < leaf.not_valid_after <= after + day
    expiry = "outrider_controller_certificate_expiry_timestamp_seconds"
    for name, each in {"root": root, "issuer": issuer, "serving": site.client().peer}.items():
        end = each.not_valid_after.replace(tzinfo=datetime.timezone.utc)
        assert controller.metric(expiry, certificate=name) == end.timestamp()
    assert controller.metric(REQUESTS, outcome="issued") == 1
    assert "PRIVATE KEY" not in controller.stderr()


def test_only_the_token_of_a_live_pod_gets_a_certificate(site):
    controller = site.start_controller()
    client = site.client()
    pod = site.pod("web")
    claims = jwt.decode(pod.token(), options={"verify_signature": False})
    key_id = jwt.get_unverified_header(pod.token())["kid"]
    key = (site.cluster.directory / "service-account.key").read_text()

    def with_times(start, end):
        """The API server issues no token for less than ten minutes."""
        times = {"iat": start, "nbf": start, "exp": end}
        return jwt.encode({**claims, **times}, key, "RS256", {"kid": key_id})

    now = int(time.time())
    client.issue(with_times(now, now + 60))
    refused = "UNAUTHENTICATED: Kubernetes does not take the token as one for the audience "
    refused += AUDIENCE
    assert client.refusal(with_times(999_999_000, 1_000_000_000)).startswith(
        f"{refused}: it expired at 2001-09-09T01:46:40Z, and the controller's clock says 20"
    )
    assert client.refusal(pod.token("vault")) == f"{refused}: it is for another audience"
    assert client.refusal(site.token("default")) == f"{refused}: it is for another audience"
    assert client.refusal("nonsense") == f"{refused}: it is not a service account's token"
    assert "this cluster did not sign it" in client.refusal(pod.token()[:-8] + "A" * 8)
    assert client.refusal("").startswith("UNAUTHENTICATED: the call has no token")
    unbound = site.token("default", audiences=[AUDIENCE])
    assert client.refusal(unbound).startswith("PERMISSION_DENIED: the token is bound to no pod")

    # The API server remembers for ten seconds that it has taken a token.
    token = pod.token()
    client.issue(token)
    pod.set_status(phase="Succeeded")
    its_pod = f"PERMISSION_DENIED: the token's pod {site.namespace}/web"
    wait_until(lambda: client.refusal(token) == f"{its_pod} has ended", "the refusal")
    site.api("DELETE", pod.path)
    wait_until(lambda: "has been deleted" in client.refusal(token), "the refusal")
    site.pod("web")
    wait_until(lambda: "has been deleted" in client.refusal(token), "the refusal")
    assert controller.metric(REQUESTS, outcome="denied") == 10
    assert token not in controller.stderr()


def test_a_pod_that_is_terminating_still_renews(site):
    site.start_controller()
    pod = site.pod("web")
    site.api("PATCH", pod.path, {"metadata": {"finalizers": ["example.com/hold"]}})
    token = pod.token()
    site.api("DELETE", pod.path)
    site.client().issue(token)
    site.api("PATCH", pod.path, {"metadata": {"finalizers": None}})


def test_a_malformed_request_is_refused_with_its_cause(site):
    controller = site.start_controller()
    client = site.client()
    token = site.pod("web").token()
    good = signing_request()
    der = bytearray(base64.b64decode("".join(good.splitlines()[1:-1])))
    der[-1] ^= 1
    unsigned = ssl.DER_cert_to_PEM_cert(bytes(der)).replace("CERTIFICATE", "CERTIFICATE REQUEST")
    causes = {
        b"\xff\xff\xff": "the request is missing or malformed",
        encode(""): "is not PKCS #10 in PEM",
        encode(good[:200]): "is not PKCS #10 in PEM",
        encode(good + " " * 4096): "may take 4096 bytes",
        encode(unsigned): "is not signed by its own key",
        encode(signing_request(rsa.generate_private_key(65537, 1024))): "on the curve P-256",
        encode(signing_request(ec.generate_private_key(ec.SECP256K1()))): "on the curve P-256",
    }
    for message, cause in causes.items():
        refusal = client.refusal(token, message)
        assert refusal.startswith("INVALID_ARGUMENT: ") and cause in refusal
    assert controller.metric(REQUESTS, outcome="malformed") == len(causes)
    client.issue(token, good.replace("\n", "\r\n"))


@pytest.mark.threaded
def test_floods_of_requests_starve_no_other_pod(site, cleanup):
    controller = site.start_controller()
    greedy = site.pod("greedy").token()
    message = encode(signing_request())
    stop = threading.Event()
    codes = {"one token": collections.Counter(), "bad tokens": collections.Counter()}

    def flood(kind, client):
        while not stop.is_set():
            bad = [f"bad-{time.monotonic_ns()}-{number}" for number in range(60)]
            answers = client.call_all(bad if kind == "bad tokens" else [greedy] * 60, message)
            codes[kind].update(code for code, _, _ in answers)

    # The greedy pod even has the honest ones' address, as behind NAT.
    sources = {"one token": "127.0.0.1", "bad tokens": "127.0.0.2"}
    began = time.monotonic()
    threads = [
        threading.Thread(target=flood, args=(kind, site.client(controller.address, source=source)))
        for kind, source in sources.items()
    ]
    with cleanup:
        for thread in threads:
            thread.start()
            cleanup.callback(thread.join)
        cleanup.callback(stop.set)
        wait_until(lambda: all(codes.values()), "the floods")
        for number in range(4):
            site.client(controller.address).issue(site.pod(f"honest-{number}").token())
        assert all(thread.is_alive() for thread in threads)
    assert set(codes["bad tokens"]) == {"UNAUTHENTICATED"}
    assert set(codes["one token"]) == {"OK", "RESOURCE_EXHAUSTED"}
    assert codes["one token"]["OK"] <= 10 + 2 * (time.monotonic() - began)
    limited = controller.metric(REQUESTS, outcome="limited")
    assert limited == codes["one token"]["RESOURCE_EXHAUSTED"]


@pytest.mark.parametrize(
    "flags, error",
    [
        ("--issuer-secret=mine", "need --trust-domain"),
        ("--trust-domain=Cluster.Local", "--trust-domain: must be a name of lower-case"),
        ("--trust-domain=a/ns/b", "--trust-domain: must be a name of lower-case"),
        ("--trust-domain=a --certificate-lifetime=1s", "from 4s to 175200h"),
        ("--trust-domain=a --certificate-lifetime=4.5s", "a whole number of seconds"),
        ("--trust-domain=a --certificate-lifetime=inf", "a whole number of seconds"),
        ("--trust-domain=a --root-lifetime=721h", "are 24h, 720h and 721h"),
        ("--trust-domain=a --issuer-secret=mine --root-lifetime=9999h", "has its own lifetime"),
        ("--trust-domain=a --issuer-secret=outrider-ca", "give yours another name"),
        ("--trust-domain=a --issuer-secret=../x", "--issuer-secret: "),
    ],
)
def test_a_bad_flag_of_the_authority_is_named(flags, error):
    result = run("controller", "--kubernetes=https://127.0.0.1:1", *flags.split())
    assert result.returncode != 0 and error in result.stderr
