"""Kubeconfigs, and a stand-in for the API server that one names."""

import http.server
import json
import os
import threading

import yaml

from support.outrider import run


def kubeconfig(cluster, user, name="c", **context):
    """The text of one that has a single context."""
    return yaml.safe_dump({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
    })


def run_with(variables, *args, **kwargs):
    """`run`, with those variables and none that would lead to a cluster of the tester's own."""
    kept = {name: value for name, value in os.environ.items()
            if not name.upper().endswith("_PROXY") and not name.startswith("KUBE")}
    kept.pop("OUTRIDER_CONTROLLER", None)
    given = {name: str(value) for name, value in variables.items()}
    return run(*args, env={**kept, "HOME": "/nonexistent", **given}, **kwargs)


class FakeApi(http.server.ThreadingHTTPServer):
    """Answers with `answers[path]`, or else `missing`. `calls` has (path, fields, certificate)."""

    missing = 404

    def __init__(self, ca, *names, client_ca=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ca.issue(*names).server_context(client_ca=client_ca)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.cluster = {"server": self.url, "certificate-authority": str(ca.certificate)}
        self.answers = {}
        self.calls = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((self.path, self.headers, self.connection.getpeercert(True)))
        answer = self.server.answers.get(self.path.split("?")[0])
        body = answer if isinstance(answer, bytes) else json.dumps(answer or {}).encode()
        self.send_response(self.server.missing if answer is None else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET
