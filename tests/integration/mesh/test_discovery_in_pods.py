"""Each kind of Service, called by name from a meshed pod of a whole cluster."""

import json

import pytest

from support.discovery_site import endpoint
from support.manifests import container, service, workload
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

NODE = "10.244.0.1"

# Answers with the pod's name, and with `tls` if the caller has come through the mesh.
SERVER = r"""
mkdir /www/cgi-bin
cat >/www/cgi-bin/index.cgi <<END
#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n%s\n' $HOSTNAME\${HTTP_X_FORWARDED_CLIENT_CERT:+-tls}
END
chmod +x /www/cgi-bin/index.cgi
exec httpd -f -h /www -p $0
"""


def server(name, port, labels, **fields):
    app = container(
        ports=[("main", port)],
        command=["sh", "-c", SERVER, str(port)],
        volumeMounts=[{"name": "www", "mountPath": "/www"}],
        **fields,
    )
    volumes = [{"name": "www", "emptyDir": {}}]
    return workload(app, kind="Pod", name=name, labels=labels, volumes=volumes, subdomain="set",
                    hostname=name, terminationGracePeriodSeconds=1)


def hand_written(name, *endpoints, **spec):
    labels = {"kubernetes.io/service-name": name}
    return [
        service({"port": 80}, name=name, selector={}, **spec),
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": labels},
            "addressType": "IPv4",
            "ports": [{"name": "", "port": 8080}],
            "endpoints": list(endpoints),
        },
    ]


def test_every_kind_of_service_leads_where_it_does_with_no_mesh(mesh):
    namespace = mesh.namespace()

    def kubectl(*args, **kwargs):
        return mesh.kubectl("--namespace", namespace, *args, **kwargs)

    def apply(*objects):
        kubectl("apply", "--filename=-", input="\n".join(map(json.dumps, objects)))

    def answers(host, calls=12):
        script = f"for i in $(seq {calls}); do timeout 10 wget -qO- http://$0/ 2>&1; done; true"
        return set(kubectl("exec", "a", "-c", "app", "--", "sh", "-c", script, host).splitlines())

    def wait_for(host, wanted):
        """kube-proxy and DNS follow a moment later."""
        seen = []
        try:
            wait_until(lambda: seen.append(answers(host)) or seen[-1] == wanted, host, 60)
        finally:
            print(host, seen[-1:])

    web, port = {"app": "web"}, {"port": 80, "targetPort": "main"}
    alias = {"type": "ExternalName", "externalName": f"web.{namespace}.svc.cluster.local"}
    apply(
        server("a", 8080, web),
        server("b", 9090, web),
        server("unready", 8080, web, readinessProbe={"exec": {"command": ["false"]}}),
        service(port, type="NodePort"),
        service(port, name="sticky", sessionAffinity="ClientIP"),
        service(port, name="set", clusterIP="None", publishNotReadyAddresses=True),
        service({"port": 80}, name="alias", selector={}, **alias),
    )
    kubectl("wait", "--for=condition=Ready", "pod/a", "pod/b", "--timeout=180s")

    # The two give different numbers to the port's name, and the caller is one of them.
    wait_for("web", {"a-tls", "b-tls"})
    wait_for("alias", {"a-tls", "b-tls"})
    assert answers("sticky") in ({"a-tls"}, {"b-tls"})
    wait_for("b.set:9090", {"b-tls"})
    wait_for("unready.set:8080", {"unready-tls"})
    wait_for("a.set:8080", {"a"})

    node_port = json.loads(kubectl("get", "service/web", "-o=json"))["spec"]["ports"][0]["nodePort"]
    wait_for(f"{NODE}:{node_port}", {"a", "b"})
    # The API server's own words for a request in clear.
    assert "HTTP/1.0 400 Bad Request" in answers("kubernetes.default:443", calls=1).pop()

    a, unready = json.loads(kubectl("get", "pod/a", "pod/unready", "-o=json"))["items"]
    here = endpoint(a["status"]["podIP"], nodeName=a["spec"]["nodeName"])
    elsewhere = endpoint(unready["status"]["podIP"], nodeName="another")
    apply(
        *hand_written("listed", here, elsewhere),
        *hand_written("local", here, elsewhere, internalTrafficPolicy="Local"),
    )
    wait_for("listed", {"a-tls", "unready-tls"})
    wait_for("local", {"a-tls"})
