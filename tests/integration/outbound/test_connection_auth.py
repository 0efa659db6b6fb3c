"""NTLM and Negotiate sign in a connection, which must then serve no other client."""

import base64
import contextlib
import struct
import subprocess

import pytest

from support import http2
from support.application import Application
from support.grpc_echo import GrpcServer
from support.nghttpd import nghttpd
from support.waiting import PATIENCE, wait_until

# [MS-NLMP] §2.2.1.2, with no target and OEM strings.
CHALLENGE = b"NTLMSSP\0" + struct.pack("<IHHII", 2, 0, 0, 48, 0x8202) + b"12345678" + bytes(16)


def token(kind, user=b""):
    """An NTLM message with no more in it than `like_iis` reads."""
    message = b"NTLMSSP\0" + struct.pack("<I24xHHI", kind, len(user), len(user), 44) + user
    return base64.b64encode(message).decode()


def like_iis(incoming):
    """Answers with the name of the connection's user, once both steps have come over it."""
    incoming.read_body()
    connection = incoming.connection
    scheme, _, text = (incoming.get("Authorization") or "").partition(" ")
    if message := base64.b64decode(text):
        connection.user = None
        challenged, connection.challenged = getattr(connection, "challenged", False), False
        if message[8] == 1:
            connection.challenged = True
            challenge = f"{scheme} {base64.b64encode(CHALLENGE).decode()}"
            return incoming.respond(401, {"WWW-Authenticate": challenge})
        if challenged:
            size, _, at = struct.unpack_from("<HHI", message, 36)
            connection.user = message[at:at + size]
    if user := getattr(connection, "user", None):
        return incoming.respond(body=user)
    incoming.respond(401, {"WWW-Authenticate": "NTLM"})


def sign_in(exchange, user, scheme="NTLM"):
    assert exchange(fields={"authorization": f"{scheme} {token(1)}"}).status == 401
    assert exchange(fields={"authorization": f"{scheme} {token(3, user)}"}).body == user


@pytest.fixture(params=["one sidecar", "two, by h2c", "two, by TLS"])
def front(request, start_application, start_outrider, ca):
    """The sidecar that clients call, with two of everything behind it."""
    applications = [start_application(like_iis) for _ in range(2)]
    options = {"http1.upstream_idle_timeout": "1h"}
    urls, upstream = [each.url for each in applications], {}
    if request.param == "two, by h2c":
        sidecars = [start_outrider(upstream=url, options=options) for url in urls]
        urls = ["h2c://%s:%d" % each.address for each in sidecars]
    elif request.param == "two, by TLS":
        flags = ["--listen-tls", "127.0.0.1:0", *ca.issue().flags]
        sidecars = [start_outrider(*flags, upstream=url, options=options) for url in urls]
        urls = ["https://%s:%d" % each.listener("https") for each in sidecars]
        upstream = {"tls": {"ca": str(ca.certificate)}}
    route = {"name": "all", "upstream": "svc"}
    config = {
        "listeners": [{"name": "http", "address": "127.0.0.1:0", "routes": [route]}],
        "upstreams": [{"name": "svc", "endpoints": urls, **upstream}],
    }
    proxy = start_outrider(config=config, options=options)
    proxy.applications = applications
    return proxy


def strangers_get(proxy):
    with http2.dial(proxy.address) as client:
        return {fetch().status for fetch in (proxy.fetch, client.fetch) for _ in range(4)}


@pytest.mark.parametrize("scheme", ["NTLM", "negotiate"])
def test_each_client_stays_who_it_is_and_a_stranger_is_nobody(front, scheme):
    alice, bob = front.connect(), front.connect()
    assert alice.exchange().status == 401
    sign_in(alice.exchange, b"alice", scheme)
    assert strangers_get(front) == {401}
    sign_in(bob.exchange, b"bob", scheme)
    for _ in range(3):
        assert alice.exchange().body == b"alice"
        assert bob.exchange("POST", body=b"x").body == b"bob"


def test_curl_signs_in_once_and_its_connection_goes_with_it(front):
    command = ["curl", "-sSf", "--noproxy", "*", "--ntlm", "-u", "alice:secret", *[front.url] * 3]
    assert subprocess.check_output(command, timeout=PATIENCE) == b"alice" * 3
    assert strangers_get(front) == {401}
    requests = [each for application in front.applications for each in application.requests]
    steps = [each for each in requests if each.get("Authorization")]
    assert len(steps) == 2
    wait_until(lambda: steps[0].connection.socket.fileno() < 0, "the connection to close")


def test_an_http2_client_may_be_many_users_so_only_its_request_is_signed_in(front):
    with http2.dial(front.address) as client:
        sign_in(client.fetch, b"alice")
        assert {client.fetch().status for _ in range(4)} == {401}
    assert strangers_get(front) == {401}


def test_a_client_stays_signed_in_through_a_change_of_config(front, apply):
    alice = front.connect()
    sign_in(alice.exchange, b"alice")
    apply(front, {"upstreams": [{"name": "svc", "connect_timeout": "20s"}]})
    assert alice.exchange().body == b"alice"
    assert strangers_get(front) == {401}


def test_a_tls_application_that_knows_no_alpn_keeps_its_client_signed_in(
    start_outrider, cleanup, ca
):
    context = ca.issue().server_context()

    class TlsApplication(Application):
        def _serve(self, connection):
            with contextlib.suppress(OSError):
                connection.socket = context.wrap_socket(connection.socket, server_side=True)
                super()._serve(connection)

    application = cleanup.enter_context(contextlib.closing(TlsApplication(like_iis)))
    url = "https://%s:%d" % application.address
    proxy = start_outrider("--upstream-ca", ca.certificate, upstream=url)
    alice = proxy.connect()
    sign_in(alice.exchange, b"alice")
    assert strangers_get(proxy) == {401}
    assert alice.exchange().body == b"alice"


@pytest.mark.parametrize("server", ["nghttpd", "nghttpd with TLS", "gRPC", "gRPC with TLS"])
def test_an_application_that_has_only_http2_still_gets_such_requests(
    start_outrider, cleanup, tmp_path, ca, server
):
    identity = ca.issue() if "TLS" in server else None
    program = GrpcServer(identity) if "gRPC" in server else nghttpd(tmp_path, identity=identity)
    trust = ["--upstream-ca", ca.certificate] if identity else []
    proxy = start_outrider(*trust, upstream=cleanup.enter_context(program))
    fields = {"Content-Type": "application/grpc", "TE": "trailers", "Connection": "TE"}
    for credentials in ("Negotiate abcd", "Negotiate abcd", "Basic abcd"):
        answer = proxy.fetch("POST", "/a/b", {**fields, "Authorization": credentials}, b"")
        assert answer.status == (200 if "gRPC" in server else 404)
    if identity:  # An upgrade cannot do without HTTP/1.1.
        fields = {"Connection": "Upgrade", "Upgrade": "other", "Authorization": "Negotiate abcd"}
        assert proxy.fetch(fields=fields).status == 502
