"""The image in injected pods, on a real kubelet with containerd and runc."""

import json
import socket

import pytest

from support import http1
from support.certificates import Authority
from support.manifests import IMAGE, Injected, container, refusal, service, workload
from support.waiting import PATIENCE

pytestmark = pytest.mark.timeout(300)

# Answers with the address that the request came from, and with what it sees of the sidecar's files.
SERVER = r"""
mkdir /tmp/cgi-bin && cd /tmp && echo page >index.html
printf '#!/bin/sh\necho\necho $REMOTE_ADDR $(ls /var/run/outrider)' >cgi-bin/peer
chmod +x cgi-bin/peer
trap exit TERM
httpd -f -p 0.0.0.0:8080 & wait
"""


def web_pod(name="web"):
    app = container(command=["sh", "-c", SERVER], volumeMounts=[{"name": "t", "mountPath": "/tmp"}],
                    readinessProbe={"httpGet": {"port": "http"}, "periodSeconds": 1})
    return workload(app, kind="Pod", name=name, volumes=[{"name": "t", "emptyDir": {}}])


def start(node, objects, *flags):
    """Returns the pod and its Service's address, once that leads to it."""
    exposed = service({"port": 80, "targetPort": "http"})
    node.apply(Injected([*objects, exposed], "--image", IMAGE, *flags).text)
    node.run("wait", "--for=condition=Ready", "pod/web", "--timeout=120s")
    address = node.address("web")
    node.wait_until_routed(address)
    return node.get("pod", "web"), address


def ctl(node, *args):
    return node.run("exec", "web", "--container=outrider", "--", "outrider", "ctl", *args).stdout


def test_a_pod_serves_through_a_confined_proxy_that_lends_no_trust(node):
    pod, address = start(node, [web_pod()])
    pod_ip = pod["status"]["podIP"]
    answer = node.fetch(address, "GET", "/cgi-bin/peer")
    assert answer.body.decode().split() == [pod_ip]
    assert b"outrider_requests_total{" in node.fetch((pod_ip, 7690), "GET", "/metrics").body
    with node.cluster.network(), pytest.raises(ConnectionRefusedError):
        socket.create_connection((pod_ip, 7691), PATIENCE)
    assert json.loads(ctl(node, "status", "--json"))["workers"] == 1  # Its limit is 1 CPU.

    container_id = pod["status"]["initContainerStatuses"][0]["containerID"].split("//")[1]
    tasks = node.cluster.run("ctr", "tasks", "list").stdout.split()
    process = f"/proc/{tasks[tasks.index(container_id) + 1]}"
    status = node.cluster.run("cat", f"{process}/status").stdout
    for line in ("Uid:\t65532", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert " / / ro," in node.cluster.run("cat", f"{process}/mountinfo").stdout


def test_a_job_calls_out_as_its_first_act_and_completes(node):
    _, (host, port) = start(node, [web_pod()])
    caller = container(ports=(), command=["wget", "-qO-", "http://127.0.0.1:9000/"])
    job = workload(caller, kind="Job", name="call", labels={"app": "call"})
    job["spec"]["backoffLimit"] = 0
    node.apply(Injected([job], "--image", IMAGE, f"--outbound=9000=http://{host}:{port}").text)
    node.run("wait", "--for=condition=Complete", "job/call", "--timeout=120s")
    assert node.run("logs", "job/call", "--container=app").stdout == "page\n"
    status = node.get("pods", "--selector=app=call")["items"][0]["status"]
    assert status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 0


def test_a_hook_that_waits_first_as_inject_advises_stops_the_server_after_its_last_request(node):
    # The answer takes 3 s from when its head is sent.
    slow = r"printf '#!/bin/sh\necho; echo begun; sleep 3; echo done' >cgi-bin/peer"
    script = SERVER.replace("chmod", slow + "\nchmod")

    def pod(hook):
        result = web_pod()
        result["spec"]["containers"][0].update(
            command=["sh", "-c", script],
            lifecycle={"preStop": {"exec": {"command": ["sh", "-c", hook]}}})
        return result

    advice = refusal([pod("killall httpd")]).split("`")[1]
    _, address = start(node, [pod(f"{advice}; killall httpd")])
    with node.cluster.network():
        raw = socket.create_connection(address, PATIENCE)
    with raw, raw.makefile("rb") as answer:
        raw.sendall(b"GET /cgi-bin/peer HTTP/1.0\r\n\r\n")
        assert b"begun\n" in answer
        node.run("delete", "pod/web", "--wait=false")
        assert answer.read() == b"done\n"
    node.run("wait", "--for=delete", "pod/web", "--timeout=20s")


def test_tls_comes_from_a_secret_and_a_config_map_adds_options_but_no_caller(node, tmp_path):
    authority = Authority(tmp_path)
    identity = authority.issue()
    files = {"tls.crt": identity.certificate, "tls.key": identity.key,
             "ca.crt": authority.certificate}
    node.run("create", "secret", "generic", "tls",
             *(f"--from-file={key}={path}" for key, path in files.items()))
    config = {"options": {"http": {"max_headers": 77}}, "listeners": [
        {"name": "http", "routes": [{"name": "all", "path_prefix": "/", "upstream": "http"}]}]}
    node.run("create", "configmap", "proxy", f"--from-literal=config.yaml={json.dumps(config)}")
    app = container(command=["sh", "-c", SERVER.replace("0.0.0.0", "127.0.0.1")],
                    volumeMounts=[{"name": "t", "mountPath": "/tmp"}])
    objects = [workload(app, kind="Pod", volumes=[{"name": "t", "emptyDir": {}}])]
    pod, address = start(node, objects, "--tls-secret=tls", "--mutual-tls", "--loopback",
                         "--allow-peer=client.example", "--config-map=proxy")
    with node.cluster.network(), pytest.raises(ConnectionRefusedError):
        socket.create_connection((pod["status"]["podIP"], 8080), PATIENCE)
    assert "77" in ctl(node, "get", "http.max_headers")

    def fetch(client):
        with node.cluster.network():
            raw = socket.create_connection(address, PATIENCE)
        context = authority.client_context(identity=client)
        with http1.Connection(context.wrap_socket(raw, server_hostname="localhost")) as connection:
            return connection.exchange()

    assert fetch(authority.issue("client.example")).body == b"page\n"
    assert fetch(authority.issue("stranger.example")).status == 403  # On the file's route too.
    with pytest.raises((OSError, http1.Truncated)):
        fetch(None)
