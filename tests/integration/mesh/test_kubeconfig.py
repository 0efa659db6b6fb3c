"""How `outrider fleet` reads a kubeconfig, as seen by the server that it names."""

import base64
import contextlib
import json
import select
import socket
import threading

import pytest

from support.kubeconfig import FakeApi, kubeconfig, run_with

TOKEN = {"token": "secret"}
EXEC = "client.authentication.k8s.io/v1"


@pytest.fixture
def start_api(cleanup, ca):
    return lambda *names, **kwargs: cleanup.enter_context(
        contextlib.closing(FakeApi(ca, *names, **kwargs))
    )


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture
def fleet(tmp_path):
    """Runs `fleet list` with a kubeconfig of those bytes or that text."""

    def call(text, **variables):
        path = tmp_path / "config"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_with(variables, "fleet", "list", "--kubeconfig", path, input="")

    return call


def only_call(api, result):
    assert result.returncode == 1 and "apply `outrider install`" in result.stderr, result.stderr
    (call,) = api.calls
    return call


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(tmp_path, script, **settings):
    path = tmp_path / "plugin"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"exec": {"apiVersion": EXEC, "command": "./plugin", **settings}}


def printing(**status):
    credential = {"apiVersion": EXEC, "kind": "ExecCredential", "status": status}
    return f"cat <<'END'\n{json.dumps(credential)}\nEND"


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: f"# Ours.\n---\n{text}preferences: {{}}\nextensions: null\n",
], ids=["notepad", "powershell", "commented"])
def test_a_file_works_as_it_was_saved(api, fleet, save):
    _, fields, _ = only_call(api, fleet(save(kubeconfig(api.cluster, TOKEN))))
    assert fields["Authorization"] == "Bearer secret"


def test_the_first_file_of_a_list_wins_and_paths_are_relative_to_their_own(api, ca, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/token").write_text("from-b\n")
    (tmp_path / "b/ca.crt").write_bytes(ca.certificate.read_bytes())
    cluster = {"server": api.url, "certificate-authority": "ca.crt"}
    (tmp_path / "a").write_text("contexts: [{name: mine, context: {cluster: c, user: c}}]")
    (tmp_path / "b/config").write_text(kubeconfig(cluster, {"tokenFile": "token"}))
    (tmp_path / "c").write_text(kubeconfig(api.cluster, TOKEN))
    files = ":".join(str(tmp_path / name) for name in ("missing", "a", "b/config", "c"))
    result = run_with({"KUBECONFIG": files + ":"}, "fleet", "list", "--context=mine")
    assert only_call(api, result)[1]["Authorization"] == "Bearer from-b"
    result = run_with({"KUBECONFIG": files}, "fleet", "list", "--context=mien")
    assert result.returncode == 2 and 'did you mean "mine"' in result.stderr


def test_the_file_in_the_home_folder_is_the_default(api, tmp_path):
    result = run_with({"HOME": tmp_path}, "doctor")
    assert result.returncode == 1 and f"{tmp_path}/.kube/config" in result.stderr
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(kubeconfig(api.cluster, TOKEN))
    only_call(api, run_with({"HOME": tmp_path}, "fleet", "list", "--context=c"))


def test_a_server_may_have_a_path_and_another_name(start_api, fleet):
    api = start_api("api.test")
    cluster = {**api.cluster, "server": api.url + "/k8s/one/"}
    assert "certificate" in fleet(kubeconfig(cluster, TOKEN)).stderr and not api.calls
    cluster["tls-server-name"] = "api.test"
    path, _, _ = only_call(api, fleet(kubeconfig(cluster, TOKEN)))
    assert path.startswith("/k8s/one/apis/")


@pytest.mark.parametrize("source", ["data", "plugin"])
def test_a_client_certificate_is_shown(start_api, ca, fleet, tmp_path, source):
    api, pair = start_api(client_ca=ca), ca.issue()
    user = {"client-certificate-data": encoded(pair.certificate),
            "client-key-data": encoded(pair.key)}
    if source == "plugin":
        user = plugin(tmp_path, printing(clientCertificateData=pair.certificate.read_text(),
                                         clientKeyData=pair.key.read_text()))
    cluster = {"server": api.url, "certificate-authority-data": encoded(ca.certificate)}
    _, fields, certificate = only_call(api, fleet(kubeconfig(cluster, user)))
    assert certificate == pair.der and "Authorization" not in fields


def test_a_plugin_runs_once_with_its_arguments_variables_and_cluster(api, fleet, tmp_path):
    script = f'printf "%s|%s|%s\\n" "$1" "$ROLE" "$KUBERNETES_EXEC_INFO" >>{tmp_path}/seen\n'
    user = plugin(tmp_path, script + printing(token="issued"), args=["a $b"],
                  env=[{"name": "ROLE", "value": "ops"}], provideClusterInfo=True)
    _, fields, _ = only_call(api, fleet(kubeconfig(api.cluster, user), ROLE="other"))
    assert fields["Authorization"] == "Bearer issued"
    argument, role, info = (tmp_path / "seen").read_text().split("|")
    assert (argument, role) == ("a $b", "ops")
    assert json.loads(info)["spec"]["cluster"]["server"] == api.url


@pytest.mark.parametrize("script, settings, words", [
    ("echo please log in >&2; exit 3", {}, ["please log in", "exited with 3"]),
    ("echo secret", {}, ["did not print an ExecCredential"]),
    ("yes secret", {}, ["more than 1 MiB"]),
    (printing(token="secret\r\nX: y"), {}, ["not one line"]),
    ("", {"command": "./gone", "installHint": "Get it\nfrom us."}, ["Get it from us."]),
    ("", {"interactiveMode": "Always"}, ["no terminal"]),
])
def test_a_plugin_that_fails_is_explained(api, fleet, tmp_path, script, settings, words):
    result = fleet(kubeconfig(api.cluster, plugin(tmp_path, script, **settings)))
    assert result.returncode == 1 and all(each in result.stderr for each in words), result.stderr
    assert "secret" not in result.stderr and not api.calls


@pytest.mark.parametrize("cluster, user, words", [
    ({"insecure-skip-tls-verify": True}, TOKEN, "only to a verified server"),
    ({"server": "http://127.0.0.1:1"}, TOKEN, "must be an https:// URL"),
    ({"proxy-url": "https://me:secret@127.0.0.1:1"}, TOKEN, "only http:// and socks5://"),
    ({"certificate-authority": "gone"}, TOKEN, "certificate-authority: "),
    ({}, {**TOKEN, "as": "another"}, "impersonation is not supported"),
    ({}, {"auth-provider": {"name": "gcp"}}, "exec plugin"),
    ({}, {"client-certificate-data": "DATA+OMITTED"}, "--raw"),
    ({}, {}, "has no token"),
])
def test_a_setting_that_cannot_be_used_is_named_with_its_line(api, fleet, cluster, user, words):
    result = fleet(kubeconfig({**api.cluster, **cluster}, user))
    assert result.returncode == 2 and "/config:" in result.stderr and words in result.stderr
    assert "secret" not in result.stderr and not api.calls


class Proxy:
    """Takes one client, by HTTP or SOCKS5, to `api`. `heard` is all that it said beforehand."""

    def __init__(self, api, refuses=False):
        self.heard = b""
        self._api, self._refuses = api, refuses
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = "%s:%d" % self._listener.getsockname()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with self._listener, self._listener.accept()[0] as client, contextlib.suppress(OSError):
            self.heard = client.recv(1000)
            if self.heard.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 %d Hm\r\nA: b\r\n\r\n" % (407 if self._refuses else 200))
            else:
                for answer in (b"\5\2", b"\1\1" if self._refuses else b"\1\0"):
                    client.sendall(answer)
                    self.heard += client.recv(1000)
                client.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(self._api.server_address) as server:
                while data := (source := select.select([client, server], [], [])[0][0]).recv(9999):
                    (server if source is client else client).sendall(data)


@pytest.mark.parametrize("scheme, heard", [
    ("http", [b"CONNECT localhost:1 ", b"Basic " + base64.b64encode(b"me:p@ss")]),
    ("socks5", [b"\1\2me\4p@ss", b"\5\1\0\3\x09localhost\0\1"]),
])
def test_a_proxy_url_is_used(api, fleet, scheme, heard):
    def through(proxy):
        url = f"{scheme}://me:p%40ss@{proxy.address}"
        cluster = {**api.cluster, "server": "https://localhost:1", "proxy-url": url}
        return fleet(kubeconfig(cluster, TOKEN))

    only_call(api, through(proxy := Proxy(api)))
    assert all(each in proxy.heard for each in heard)
    refusal = through(proxy := Proxy(api, refuses=True)).stderr
    assert f"through {proxy.address}: the proxy: it " in refusal and "p%40ss" not in refusal


def test_https_proxy_is_used_for_a_server_beyond_loopback(api_cluster, start_api, fleet):
    with api_cluster.network():  # It has no way out, should the proxy be passed by.
        api = start_api("api.test")
        proxy = Proxy(api)
        text = kubeconfig({**api.cluster, "server": "https://api.test"}, TOKEN)
        only_call(api, fleet(text, https_proxy=proxy.address))
    assert proxy.heard.startswith(b"CONNECT api.test:443 ")
