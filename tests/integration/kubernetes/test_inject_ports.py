"""Which ports `inject` hands over, and what follows them."""

import pytest

from support.manifests import Injected, container, refusal, service, workload


def test_a_name_moves_to_the_proxy_and_probes_and_hooks_stay_with_the_application():
    app = container(
        readinessProbe={"httpGet": {"path": "/", "port": "http"}},
        livenessProbe={"tcpSocket": {"port": "http"}},
        startupProbe={"httpGet": {"path": "/", "port": 8080}},
        lifecycle={"postStart": {"httpGet": {"path": "/warm", "port": "http"}}},
    )
    objects = [workload(app), service({"port": 80, "targetPort": "http"})]
    result = Injected(objects)
    assert result.routes == {7680: ("http", 8080)}
    numbers = {port["name"]: port["containerPort"] for port in result.app["ports"]}
    assert numbers["http"] == 7680
    assert numbers[result.app["readinessProbe"]["httpGet"]["port"]] == 8080
    assert numbers[result.app["livenessProbe"]["tcpSocket"]["port"]] == 8080
    assert numbers[result.app["lifecycle"]["postStart"]["httpGet"]["port"]] == 8080
    assert result.app["startupProbe"] == app["startupProbe"]
    assert result.objects[1] == objects[1] and "two steps" not in result.notes


@pytest.mark.parametrize("target", ["http", 8080])
def test_a_service_never_needs_the_name_of_a_sidecars_port(target):
    """Kubernetes 1.29 to 1.32 look for a name only among `containers`."""
    result = Injected([workload(), service({"port": 80, "targetPort": target})])
    names = {port["name"]: port["containerPort"] for port in result.app["ports"]}
    target = result.objects[1]["spec"]["ports"][0]["targetPort"]
    assert names.get(target, target) == 7680


def test_only_ports_that_the_manifests_call_http_are_taken():
    ports = [("http", 8080), ("grpc-api", 9000), ("grpc-web", 9001), ("redis", 6379), (None, 3000),
             ("https", 8443), ("http-metrics", 9090), ("api", 4000), ("http-raw", 4001),
             ("http-tls", 4002), {"name": "http-quic", "containerPort": 8080, "protocol": "UDP"}]
    probe = {"httpGet": {"port": 4002, "scheme": "HTTPS"}}
    exposed = service(
        {"name": "ws", "port": 3000},
        {"name": "a", "port": 4000, "appProtocol": "kubernetes.io/h2c"},
        {"name": "b", "port": 4001, "appProtocol": "tcp"},
        {"name": "c", "port": 8080, "protocol": "UDP"},
    )
    result = Injected([workload(container(ports=ports, readinessProbe=probe)), exposed])
    assert sorted(result.routes.values()) == [
        ("h2c", 4000), ("h2c", 9000), ("http", 3000), ("http", 8080), ("http", 9001)]
    assert ports[-1] in result.app["ports"]
    assert result.objects[1]["spec"]["ports"][2:] == exposed["spec"]["ports"][2:]
    assert "6379 (redis)" in result.notes


def test_a_port_that_nothing_calls_http_is_never_guessed():
    objects = [workload(container(ports=[("web", 80)]))]
    message = refusal(objects)
    assert 'Deployment "web"' in message and "80 (web)" in message and "--port" in message
    assert Injected(objects, "--port", "web").routes == {7680: ("http", 80)}
    assert Injected(objects, "--port", "80=h2c").routes == {7680: ("h2c", 80)}
    assert 'no workload has the TCP port "www"' in refusal(objects, "--port", "www")
    assert "=h2c" in refusal(objects, "--port", "web=smtp")


def test_an_undeclared_port_can_be_given_by_number():
    result = Injected([workload(container(ports=()))], "--port", "3000")
    assert result.routes == {7680: ("http", 3000)}
    assert {"containerPort": 7680, "protocol": "TCP"} in result.sidecar["ports"]


def test_the_proxys_ports_avoid_every_port_of_the_pod():
    objects = [
        workload(
            container(livenessProbe={"tcpSocket": {"port": 7682}}),
            container("other", [("a", 7680), ("b", 7690)]),
            initContainers=[container("agent", [("c", 7681), ("d", 7691)], restartPolicy="Always")],
        ),
        service({"port": 1, "targetPort": 7683}),
    ]
    result = Injected(objects, "--outbound", "tcp:7684=db:5432")
    assert list(result.routes) == [7685] and result.values("--admin") == [":7692"]
    assert result.sidecar["readinessProbe"]["httpGet"]["port"] == 7692
    assert result.app["lifecycle"]["preStop"]["httpGet"]["port"] == 7692
    assert "already uses port 8080" in refusal(objects, "--outbound", "8080=http://orders")


def test_a_host_port_leads_to_the_proxy():
    app = container(ports=[{"containerPort": 8080, "hostPort": 80}])
    result = Injected([workload(app, kind="DaemonSet")], "--port", "8080")
    assert result.app["ports"][0] == {"containerPort": 7680, "hostPort": 80}


def test_other_workloads_and_their_services_are_left_alone():
    other = {"app": "cache"}
    elsewhere = service({"port": 8080}, name="elsewhere")
    elsewhere["metadata"]["namespace"] = "other"
    web = workload()
    web["metadata"]["namespace"] = "shop"
    rest = [
        workload(container(ports=[("redis", 8080)]), name="cache", labels=other),
        service({"port": 8080}, name="cache", selector=other),
        workload(container(ports=()), kind="Job", name="migrate"),
        workload(name="no", labels={"a": "b"}, annotations={"outrider.internal/inject": "false"}),
        elsewhere,
        {**workload(name="argo"), "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"},
    ]
    result = Injected([web, service({"name": "http", "port": 8080}), *rest])
    assert result.objects[1]["spec"]["ports"][0]["targetPort"] == "http"
    assert result.objects[2:] == rest
    for name in ('Deployment "cache"', 'Job "migrate"', 'Rollout "argo"'):
        assert f"{name}: warning: left alone" in result.notes


def test_a_warning_names_what_is_not_in_the_input():
    notes = Injected([workload()]).notes
    for words in ("no Service in the input", "NetworkPolicy", "health-check port", "8080 to 7680"):
        assert words in notes


def test_a_charts_test_pod_gets_no_port_of_the_service_that_selects_it():
    probe = workload(container(ports=()), kind="Pod", name="probe", restartPolicy="Never")
    result = Injected([workload(), service({"name": "http", "port": 8080}), probe])
    assert result.objects[2] == probe


@pytest.mark.parametrize("flags", [["--remove"], ["--image", "x:2"]])
def test_a_port_that_was_changed_behind_the_sidecar_is_not_changed_back(flags):
    result = Injected([workload()])
    result.app["ports"][-1]["containerPort"] = 9090
    assert "direct-8080 is now 9090" in refusal(result.objects, *flags)


def test_the_sidecar_is_removed_from_a_workload_that_has_opted_out():
    result = Injected([workload()])
    result.pod["metadata"]["annotations"]["outrider.internal/inject"] = "false"
    assert "initContainers" not in Injected(result.objects, "--remove").pod["spec"]


def test_a_patch_replaces_ports_of_which_two_have_one_number():
    app = container(ports=[("http", 8080), ("metrics", 8080)])
    ports = Injected([workload(app)], "--output", "kustomize").app["ports"]
    assert {"$patch": "replace"} in ports
    assert {"name": "direct-8080", "containerPort": 8080} in ports
