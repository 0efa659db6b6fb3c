"""`outrider fleet` with a kubeconfig, through a real API server to an installed controller."""

import concurrent.futures
import contextlib
import json
import queue
import socket

import grpc
import pytest

from support.authority_site import HOST
from support.balancer import Balancer
from support.doctor import Findings
from support.fleet import Controller, messages, policy, streams
from support.kubeconfig import kubeconfig, run_with
from support.manifests import IMAGE
from support.mesh_cluster import SYSTEM
from support.outrider import run
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)


def as_user(cluster, directory, user, api="127.0.0.1:6443", **context):
    """A function that runs `outrider ARGS` with a kubeconfig of that user."""
    server = {"server": f"https://{api}",
              "certificate-authority": str(cluster.directory / "tls.crt")}
    path = directory / f"config-{len(list(directory.iterdir()))}"
    path.write_text(kubeconfig(server, user, **context))

    def outrider(*args, **kwargs):
        with cluster.network():
            return run_with({"KUBECONFIG": path}, *args, **kwargs)

    return outrider


def certified(cluster, directory, subject):
    """A kubeconfig's user with a certificate from the cluster's client CA, as kubeadm makes."""
    name = directory / f"user-{len(list(directory.iterdir()))}"
    cluster.run(
        *["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
        *["-nodes", "-subj", subject, "-addext", "extendedKeyUsage=clientAuth"],
        *["-addext", "basicConstraints=CA:FALSE", "-keyout", f"{name}.key", "-out", f"{name}.crt"],
        *["-CA", cluster.directory / "client-ca.crt"],
        *["-CAkey", cluster.directory / "client-ca.key"],
    )
    return {"client-certificate": f"{name}.crt", "client-key": f"{name}.key"}


def bind(cluster, namespace, subject):
    role = "--clusterrole=outrider-operator"
    cluster.kubectl("-n", namespace, "create", "rolebinding", "ops", role, subject)


def test_rbac_decides_what_a_token_may_do(mesh, tmp_path):
    here = mesh.namespace(meshed=False)
    token = mesh.kubectl("-n", here, "create", "token", "default")
    outrider = as_user(mesh, tmp_path, {"token": token}, namespace=here)
    refused = outrider("fleet", "list")
    assert refused.returncode == 1 and "bind the ClusterRole outrider-operator" in refused.stderr

    bind(mesh, here, f"--serviceaccount={here}:default")
    wait_until(lambda: outrider("fleet", "list").returncode == 0, "the binding")
    applied = outrider("fleet", "apply", "--wait", "-", input=json.dumps(policy(streams(7))))
    assert (applied.returncode, applied.stderr) == (0, "Using context c.\n")
    assert mesh.get("-n", here, "proxypolicy/web")["status"]["phase"] == "Complete"
    (listed,) = json.loads(outrider("fleet", "status", "--json").stdout)["policies"]
    assert listed["metadata"]["namespace"] == here
    assert "in all namespaces" in outrider("fleet", "list", "-A").stderr
    assert "in namespace default" in outrider("fleet", "list", "-n", "default").stderr


def test_a_meshed_pod_is_listed_with_no_flag_but_its_namespace(mesh):
    here = mesh.namespace()
    mesh.kubectl("-n", here, "run", "web", "--image=localhost/busybox:1")

    def listed():
        return json.loads(mesh.outrider("fleet", "list", "-n", here, "--json").stdout)["sidecars"]

    (sidecar,) = wait_until(listed, "the sidecar", timeout=120)
    assert (sidecar["name"], sidecar["labels"]["run"]) == ("web", "web")
    assert "web" in mesh.outrider("fleet", "list", "-A").stdout


@pytest.fixture
def controller(site, cleanup):
    """A process, so that sanitizers see it too, which the API server finds behind the Service."""
    started = site.start_controller()
    pods = f"/api/v1/namespaces/{SYSTEM}/pods"
    spec = {"serviceAccountName": "outrider-controller",
            "containers": [{"name": "c", "image": IMAGE}]}
    site.api("POST", pods, {"metadata": {"name": "replica"}, "spec": spec})
    status = {"podIP": HOST, "podIPs": [{"ip": HOST}]}
    site.api("PATCH", f"{pods}/replica/status", {"status": status})
    address = {"ip": HOST, "targetRef": {"kind": "Pod", "namespace": SYSTEM, "name": "replica"}}
    subset = {"addresses": [address], "ports": [{"name": "fleet", "port": started.port}]}
    endpoints = f"/api/v1/namespaces/{SYSTEM}/endpoints"
    site.api("POST", endpoints, {"metadata": {"name": "outrider-controller"}, "subsets": [subset]})
    site.trust()
    yield started
    site.api("DELETE", endpoints)
    site.api("DELETE", pods)


@pytest.mark.threaded
def test_a_client_certificate_names_a_user_and_its_groups(site, controller, tmp_path):
    cluster, here = site.cluster, site.namespace
    bind(cluster, here, "--group=sre")
    ann = as_user(cluster, tmp_path, certified(cluster, tmp_path, "/O=dev/O=sre/CN=ann"))
    wait_until(lambda: ann("fleet", "list", "-n", here).returncode == 0, "a leader")
    # More than a socket holds goes each way.
    routes = [{"name": f"r{n}", "path_prefix": f"/{n}/" + "x" * 900,
               "direct_response": {"status_code": 200}} for n in range(80)]
    config = {"listeners": [{"name": "big", "address": ":8000", "routes": routes}]}
    files = "\n---\n".join(json.dumps(policy(config, name=f"p{n}")) for n in range(4))
    applied = ann("fleet", "apply", "-n", here, "-", input=files)
    assert applied.returncode == 0, applied.stderr
    assert ann("fleet", "status", "-n", here, "--json").stdout.count("x" * 900) >= 320
    assert {line["user"] for line in controller.log(msg="policy applied")} == {"ann"}
    site.api("DELETE", f"/apis/outrider.internal/v1alpha1/namespaces/{here}/proxypolicies")

    # With both, the certificate wins, as it does at the API server.
    both = {**certified(cluster, tmp_path, "/O=dev/CN=bob"), "token": site.token("default")}
    bob = as_user(cluster, tmp_path, both)
    assert "bob may not list" in bob("fleet", "list", "-n", here).stderr


def test_a_certificate_from_another_ca_proves_nothing(
    site, controller, ca, tmp_path, start_outrider
):
    (tmp_path / "roots").write_text(site.trust())
    pair = ca.issue(f"spiffe://cluster.local/ns/{site.namespace}/sa/default", common_name="admin")
    flags = ["--controller", controller.address, "--controller-tls-ca", tmp_path / "roots",
             "--controller-tls-server-name=outrider-controller",
             "--controller-tls-cert", pair.certificate, "--controller-tls-key", pair.key]
    assert "not that of a Kubernetes user" in run("fleet", "list", *flags).stderr
    sidecar = start_outrider(*flags, upstream="http://127.0.0.1:1")
    wait_until(lambda: "a sidecar needs --controller-token" in sidecar.stderr(), "a refusal")
    assert not any("spiffe:" in line["by"] for line in controller.log(msg="call denied"))


def test_a_token_from_a_pipe_serves_for_every_call(site, controller, tmp_path):
    bind(site.cluster, site.namespace, f"--serviceaccount={site.namespace}:default")
    (tmp_path / "roots").write_text(site.trust())
    flags = ["--controller", controller.address, "--controller-tls-ca", tmp_path / "roots",
             "--controller-tls-server-name=controller.outrider.internal", "-n", site.namespace,
             "--controller-token=/dev/stdin"]
    token = site.token("default")
    wait_until(lambda: run("fleet", "list", *flags, input=token).returncode == 0, "an answer")


def subscribe(site, controller, cleanup, **state):
    """Plays a sidecar that has that state and says no more."""
    roots = grpc.ssl_channel_credentials(site.trust().encode())
    options = [("grpc.enable_http_proxy", 0),
               ("grpc.ssl_target_name_override", "outrider-controller")]
    channel = cleanup.enter_context(grpc.secure_channel(controller.address, roots, options))
    reports = queue.Queue()
    cleanup.callback(reports.put, None)
    reports.put(messages().Sidecar(instance_id="i", name="old", **state).SerializeToString())
    token = site.token("default", audiences=["outrider-controller"])
    commands = channel.stream_stream("/outrider.v1.FleetService/Subscribe")(
        iter(reports.get, None), metadata=[("authorization", f"Bearer {token}")])
    cleanup.callback(commands.cancel)
    next(commands)


def test_doctor_hears_of_a_sidecar_that_is_too_old_for_its_policies(site, controller, cleanup):
    subscribe(site, controller, cleanup, rejection="too new", outdated=True)
    flags = ["--json", "-n", site.namespace, "--kubeconfig", site.cluster.directory / "kubeconfig"]

    def fault():
        return Findings(run_with({}, "doctor", *flags)).failures.get("sidecars", "")

    wait_until(lambda: "too old for its policies: old." in fault(), "the sidecar")


def test_a_wait_outlasts_its_tunnel_and_its_token(site, controller, cleanup, tmp_path):
    here = site.namespace
    bind(site.cluster, here, f"--serviceaccount={here}:default")
    status = {"token": site.token("default"), "expirationTimestamp": "2000-01-01T00:00:00Z"}
    version = "client.authentication.k8s.io/v1"
    (tmp_path / "issued").write_text(
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    script = f"echo >>{tmp_path}/runs; cat {tmp_path}/issued"
    user = {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}
    api = cleanup.enter_context(contextlib.closing(Balancer("127.0.0.1:6443")))
    outrider = as_user(site.cluster, tmp_path, user, api.address, namespace=here)
    policies = f"/apis/outrider.internal/v1alpha1/namespaces/{here}/proxypolicies"
    cleanup.callback(site.api, "DELETE", policies)
    subscribe(site, controller, cleanup, labels={"app": "web"}, ready=True)
    wait_until(lambda: outrider("fleet", "list").returncode == 0, "a leader")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        document = json.dumps(policy(streams(7), pause="1h"))
        waiting = pool.submit(outrider, "fleet", "apply", "--wait", "-", input=document)
        wait_until(lambda: controller.log(msg="policy applied"), "the policy")
        runs = (tmp_path / "runs").stat().st_size
        wait_until(lambda: (tmp_path / "runs").stat().st_size > runs + 1, "further calls")
        api.cut()
        api.backends = ["127.0.0.1:6443"]
        site.api("DELETE", policies)
        assert "web was deleted during its rollout" in waiting.result().stderr


def test_the_port_answers_plain_http_with_what_it_wants(controller):
    with contextlib.closing(socket.create_connection(("127.0.0.1", controller.port))) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 426 ")


def test_a_controller_on_this_machine_comes_before_the_kubeconfig(site, tmp_path, cleanup):
    outrider = as_user(site.cluster, tmp_path, {"token": site.token("default")})
    assert "context c: cannot read the mesh's roots" in outrider("fleet", "list").stderr
    assert "nothing listens on 127.0.0.1:7692, and there is no kubeconfig" in run_with(
        {}, "fleet", "list").stderr
    local = Controller(["controller", "--admin=127.0.0.1:0", "--state", tmp_path / "s"], tmp_path)
    cleanup.callback(local.stop)
    local.wait_until_started()
    assert outrider("fleet", "list").returncode == 0
    assert "context c" in outrider("fleet", "list", "--context=c").stderr
    assert outrider("fleet", "list", "--context=c", "--controller", local.address).returncode == 2
