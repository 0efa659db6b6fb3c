"""The probes and hooks that a sidecar makes for the kubelet, whose part the test plays."""

import concurrent.futures
import contextlib
import http.server
import json
import subprocess
import threading

import grpc
import pytest

from support import http1
from support.application import Endpoint
from support.outrider import run
from support.waiting import PATIENCE

PATH = "/kubelet/secret/app/call"


@pytest.fixture
def sidecar_with(start_outrider, start_application):
    """Starts a sidecar with one call, which is at PATH."""

    def start(kind, port, *flags, role="probe", timeout="20s", **fields):
        call = {"name": "app/call", "role": role, "kind": kind, "port": port, "timeout": timeout}
        return start_outrider(
            "--kubelet-key=secret", "--pod-ip=127.0.0.1",
            f"--kubelet-call={json.dumps({**call, **fields})}", *flags,
            upstream=start_application(),
        )

    return start


def ask(sidecar, cleanup, target=PATH, **fields):
    """A connection on which the kubelet has made its request."""
    kubelet = cleanup.enter_context(http1.dial(sidecar.admin))
    kubelet.send(http1.request("GET", target, fields))
    return kubelet


def test_only_the_declared_request_reaches_the_application(sidecar_with, app, cleanup):
    headers = [{"name": "x-api-key", "value": "$1 é"}, {"name": "Host", "value": "shop.example"}]
    sidecar = sidecar_with("http", app.address[1], path="healthz?full=a b", headers=headers)
    for path in ("/kubelet/guess/app/call", PATH + "/../admin", PATH + "x", "/kubelet/secret/"):
        assert sidecar.ask_admin(path).status == 404
    assert http1.fetch(sidecar.admin, "POST", PATH).status == 405
    assert app.is_silent()
    kubelet = ask(sidecar, cleanup, PATH + "?other=1", Cookie="a", **{"User-Agent": "kube-probe/1"})
    request = app.next_request()
    assert (request.method, request.target) == ("GET", "/healthz?full=a%20b")
    assert {name for name, _ in request.fields} == {"Host", "X-Api-Key", "User-Agent", "Accept"}
    assert request.values("Host") + request.values("User-Agent") == ["shop.example", "kube-probe/1"]
    request.respond(fields={"Set-Cookie": "private"}, body=b"private")
    response = kubelet.read_response()
    assert (response.status, response.body, response.values("Set-Cookie")) == (200, b"passed\n", [])


def test_an_http_probe_passes_and_fails_as_the_kubelets_would(sidecar_with, app, cleanup):
    sidecar = sidecar_with("http", app.address[1], path="/a/b")
    for status, reported in ((200, 200), (302, 200), (404, 404), (503, 503)):
        kubelet = ask(sidecar, cleanup)
        app.next_request().respond(status)
        assert kubelet.read_response().status == reported
    kubelet = ask(sidecar, cleanup)
    app.next_request().respond(301, {"Location": "../c?d"})
    request = app.next_request()
    assert request.target == "/c?d"
    request.respond(500)
    assert kubelet.read_response().status == 500


def test_a_redirect_is_not_followed_off_the_pod_or_for_ever(sidecar_with, app, cleanup):
    sidecar = sidecar_with("http", app.address[1])
    kubelet = ask(sidecar, cleanup)
    app.next_request().respond(302, {"Location": f"http://127.0.0.2:{app.address[1]}/"})
    assert kubelet.read_response().status == 200  # Nobody listens there.
    kubelet = ask(sidecar, cleanup)
    for _ in range(10):
        app.next_request().respond(302, {"Location": "/again"})
    assert kubelet.read_response().status == 502


def test_a_silent_application_fails_at_the_probes_timeout(sidecar_with, app):
    assert sidecar_with("http", app.address[1], timeout="50ms").ask_admin(PATH).status == 504


def test_a_kubelet_that_hangs_up_ends_the_call(sidecar_with, app, cleanup):
    kubelet = ask(sidecar_with("http", app.address[1], timeout="1h"), cleanup)
    request = app.next_request()
    kubelet.close()
    with contextlib.suppress(ConnectionResetError):
        assert request.connection.read_to_end() == b""


def test_a_tcp_probe_passes_only_while_the_application_listens(sidecar_with, cleanup):
    application = cleanup.enter_context(contextlib.closing(Endpoint()))
    sidecar = sidecar_with("tcp", application.address[1])
    assert sidecar.ask_admin(PATH).status == 502
    application.listen()
    assert sidecar.ask_admin(PATH).status == 200


def test_an_https_probe_takes_any_certificate(sidecar_with, ca, cleanup):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(418)

    server = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    context = ca.issue("other.example", days=-1).server_context()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(server.shutdown)
    assert sidecar_with("https", server.server_port).ask_admin(PATH).status == 418


def test_a_grpc_probe_asks_about_its_service(sidecar_with, cleanup):
    answers = [b"\x08\x01", b"\x08\x02"]

    def check(message, context):
        assert message == b"\x0a\x04shop"
        return answers.pop(0) if answers else context.abort(grpc.StatusCode.NOT_FOUND, "")

    methods = {"Check": grpc.unary_unary_rpc_method_handler(check)}
    health = grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), handlers=[health])
    sidecar = sidecar_with("grpc", server.add_insecure_port("127.0.0.1:0"), path="shop")
    server.start()
    cleanup.callback(lambda: server.stop(None).wait(PATIENCE))
    assert [sidecar.ask_admin(PATH).status for _ in range(3)] == [200, 503, 503]


def test_an_http_hook_is_made_after_the_drain(sidecar_with, app, cleanup):
    sidecar = sidecar_with("http", app.address[1], role="hookAfterDrain", path="/quit")
    kubelet = ask(sidecar, cleanup)
    assert app.is_silent()
    sidecar.ctl("drain", "--wait")
    request = app.next_request()
    assert request.target == "/quit" and kubelet.is_silent()
    request.respond()
    assert kubelet.read_response().status == 200


def test_an_exec_hook_runs_after_the_drain_or_without_a_sidecar(sidecar_with, tmp_path, cleanup):
    sidecar = sidecar_with("tcp", 1, "--hook-folder", tmp_path)
    wrapper = [tmp_path / "after-drain", str(sidecar.admin[1])]
    command = [*wrapper, "sh", "-c", 'echo "$0 $WORD"; exit 7', "two words"]
    environment = {"PATH": "/missing:/bin", "WORD": "kept"}
    hook = cleanup.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
    with pytest.raises(subprocess.TimeoutExpired):
        hook.wait(0.1)
    sidecar.ctl("drain", "--wait")
    assert (hook.stdout.read(), hook.wait()) == (b"two words kept\n", 7)
    missing = subprocess.run([*wrapper, "no-such-program"], capture_output=True)
    assert missing.returncode == 127 and b"no-such-program" in missing.stderr
    sidecar.stop()
    assert subprocess.run([*wrapper, "/bin/true"], env={}).returncode == 0


@pytest.mark.parametrize("flags, words", [
    (["--kubelet-key=a"], "go together"),
    (["--kubelet-key=a", "--pod-ip=$(POD_IP)", "--kubelet-call={}"], "--pod-ip"),
    (["--kubelet-key=a", "--pod-ip=::1", "--kubelet-call={}"], "--kubelet-call"),
])
def test_bad_flags_are_refused(flags, words):
    result = run("run", *flags)
    assert result.returncode == 2 and words in result.stderr
