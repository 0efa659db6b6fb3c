"""The webhook as a process, behind its Service's address at an API server with no node."""

import base64
import copy
import http.client
import http.server
import json
import ssl
import threading

import yaml

from support.authority_site import SYSTEM
from support.manifests import IMAGE
from support.mesh_cluster import INJECT_LABEL
from support.waiting import PATIENCE, wait_until

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
SERVER_NAME = f"outrider-controller.{SYSTEM}.svc"


class Refused(Exception):
    pass


def review_of(pod, namespace="shop"):
    request = {"uid": "1", "operation": "CREATE", "namespace": namespace, "object": pod}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class Webhook:
    """One controller of `site`, and a labelled `namespace`."""

    def __init__(self, site, cleanup, *flags):
        self._site = site
        self._cleanup = cleanup
        kubeconfig = yaml.safe_load((site.cluster.directory / "kubeconfig").read_text())
        self._token = kubeconfig["users"][0]["user"]["token"]
        service = site.api("GET", f"/api/v1/namespaces/{SYSTEM}/services/outrider-controller")
        self.address = service["spec"]["clusterIP"], 443
        site.cluster.run("ip", "address", "replace", self.address[0], "dev", "lo")
        self.namespace = self.new_namespace()
        self.start(*flags)

    def new_namespace(self, **labels):
        return self._site.new_namespace(**{INJECT_LABEL: "enabled", **labels})

    def start(self, *flags):
        self.controller = self._site.start_controller(
            "--webhook=%s:%d" % self.address, f"--sidecar-image={IMAGE}", *flags
        )
        self._cleanup.callback(self.controller.kill)  # SIGTERM would take seconds.
        plain = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        wait_until(lambda: not self.refusal(plain), "the API server to trust the webhook")

    def admit(self, pod, namespace=None):
        """The pod as the API server would store it. Its warnings are then in `warnings`."""
        path = f"/api/v1/namespaces/{namespace or self.namespace}/pods?dryRun=All"
        context = ssl.create_default_context(cafile=self._site.cluster.directory / "tls.crt")
        connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=context)
        try:
            fields = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
            connection.request("POST", path, json.dumps(pod), fields)
            response = connection.getresponse()
            answer = json.load(response)
        finally:
            connection.close()
        self.warnings = "\n".join(response.headers.get_all("Warning", []))
        if response.status >= 300:
            raise Refused(answer["message"])
        return answer

    def refusal(self, pod, namespace=None):
        """Empty if the pod is taken."""
        try:
            self.admit(pod, namespace)
        except Refused as refused:
            return str(refused)
        return ""

    def connect(self):
        """An HTTPS connection to the webhook itself, verified as the API server would."""
        context = ssl.create_default_context(cadata=self._site.trust())
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        connection.connect()
        connection.sock = context.wrap_socket(connection.sock, server_hostname=SERVER_NAME)
        self._cleanup.callback(connection.close)
        return connection

    def review(self, pod):
        """The webhook's own `response`."""
        connection = self.connect()
        connection.request("POST", "/inject", json.dumps(review_of(pod)))
        return json.load(connection.getresponse())["response"]

    def add_later_webhook(self, ca, change):
        """Has another webhook call `change(pod)` after ours, on pods with the label `later`."""

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                pod = copy.deepcopy(request["object"])
                change(pod)
                patch = [{"op": "replace", "path": "/spec", "value": pod["spec"]},
                         {"op": "replace", "path": "/metadata/labels/later", "value": "done"}]
                review["response"] = {
                    "uid": request["uid"], "allowed": True, "patchType": "JSONPatch",
                    "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
                }
                body = json.dumps(review).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        server = self._cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        server.socket = ca.issue().server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._cleanup.callback(server.shutdown)
        name = f"z-{self.namespace}"  # They are called in the order of their names.
        self._site.api("POST", CONFIGURATIONS, {"metadata": {"name": name}, "webhooks": [{
            "name": "later.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/",
                             "caBundle": base64.b64encode(ca.certificate.read_bytes()).decode()},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                       "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "objectSelector": {"matchLabels": {"later": "wanted"}},
        }]})
        self._cleanup.callback(self._site.api, "DELETE", f"{CONFIGURATIONS}/{name}")

    def admit_with_later_webhook(self, pod):
        pod = {**pod, "metadata": {**pod["metadata"], "labels": {"later": "wanted"}}}

        def admitted():
            answer = self.admit(pod)
            return answer["metadata"]["labels"]["later"] == "done" and answer

        return wait_until(admitted, "the later webhook")
