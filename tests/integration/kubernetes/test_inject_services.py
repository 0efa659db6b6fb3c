"""How a Service whose `targetPort` is a number comes to lead to the proxy, and back."""

import pytest

from support.manifests import Injected, container, live, refusal, service, workload

NUMERIC = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "http", "port": 8080}]
SETTLED = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2}
OPTED_OUT = {"outrider.internal/inject": "false"}


def unnamed(**kwargs):
    return workload(container(ports=[(None, 8080)]), **kwargs)


def portless(**kwargs):
    return workload(container(ports=()), name="worker", **kwargs)


def target(result):
    return result.objects[1]["spec"]["ports"][0].get("targetPort")


@pytest.mark.parametrize("port", NUMERIC)
def test_it_goes_by_the_ports_name_which_suits_old_and_new_pods(port):
    objects = [workload(), service(port)]
    result = Injected(objects)
    assert target(result) == "http" and "two steps" not in result.notes
    assert Injected(result.text).text == result.text
    assert Injected(objects, "--first-step").objects == [result.objects[0], objects[1]]
    assert Injected(result.text, "--remove").objects == objects


def test_it_never_goes_by_a_name_that_another_port_has_too():
    pod = workload(container("other", [("http", 9090)]), container())
    result = Injected([pod, service(NUMERIC[0])])
    assert result.routes[target(result)] == ("http", 8080)


def test_one_that_has_the_proxys_number_keeps_it():
    objects = [*Injected([workload()]).objects, service({"port": 80, "targetPort": 7680})]
    assert Injected(objects).objects == objects
    assert target(Injected(objects, "--remove")) == 8080


@pytest.mark.parametrize("port", NUMERIC)
def test_a_port_without_a_name_moves_in_two_steps_each_way(port):
    objects = [unnamed(), service(port)]
    result = Injected(objects)
    assert result.objects[1]["spec"]["ports"] == [{**port, "targetPort": 7680}]
    assert 'Service "web": warning' in result.notes and "two steps" in result.notes
    first = Injected(objects, "--first-step")
    assert first.objects == [result.objects[0], objects[1]]
    assert Injected(first.text).objects == result.objects
    first_back = Injected(result.text, "--remove", "--first-step")
    assert first_back.objects == first.objects
    assert Injected(result.text, "--remove").objects == objects


@pytest.mark.parametrize("kind, settled, rolling", [
    ("Deployment", SETTLED, {"updatedReplicas": 1}),
    ("StatefulSet", SETTLED, {"observedGeneration": 1}),
    ("DaemonSet", {"observedGeneration": 2, "currentNumberScheduled": 2,
                   "updatedNumberScheduled": 2}, {"updatedNumberScheduled": 0}),
])
def test_live_objects_take_those_steps_unasked(kind, settled, rolling):
    objects = [live(unnamed(kind=kind), **settled), live(service(NUMERIC[0]))]
    first = Injected(objects)
    assert first.routes and target(first) == 8080 and "rollout has finished" in first.notes
    assert target(Injected([live(first.objects[0], **{**settled, **rolling}), objects[1]])) == 8080
    second = Injected(first.text)
    assert target(second) == 7680
    first_back = Injected(second.text, "--remove")
    assert first_back.objects == first.objects and "--remove again" in first_back.notes
    assert Injected(first_back.text, "--remove").objects == objects


def test_it_keeps_the_name_while_pods_with_the_sidecar_run():
    objects = [live(workload(), **SETTLED), live(service(NUMERIC[1]))]
    result = Injected(objects)
    assert target(result) == "http"
    assert Injected(result.text, "--remove").objects == [
        objects[0], live(service({**NUMERIC[1], "targetPort": "http"}))]


def test_two_workloads_need_one_name_or_one_number():
    def objects(name):
        canary = workload(container(ports=[(name, 8080), ("x", 7680)]), name="canary")
        return [workload(), service(NUMERIC[0]), canary]

    assert target(Injected(objects("http"))) == "http"
    message = refusal(objects("web"))
    assert 'Service "web"' in message and 'Deployment "canary"' in message


def test_the_pods_of_a_workload_have_no_say_of_their_own():
    owned = unnamed(kind="ReplicaSet")
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}]
    result = Injected([unnamed(), service(NUMERIC[0]), owned])
    assert target(result) == 7680 and result.objects[2] == owned


@pytest.mark.parametrize("worker", [
    portless(),
    portless(labels={"app": "web", "role": "worker"}),
    workload(container(ports=[("metrics", 9090)]), name="worker"),
])
def test_a_worker_that_only_shares_its_labels_gets_no_sidecar(worker):
    result = Injected([workload(), service(NUMERIC[0]), worker])
    assert result.objects[2] == worker and 'no longer leads to Deployment "worker"' in result.notes


def test_such_a_worker_gets_no_port_with_its_outbound_calls_or_when_it_comes_alone():
    result = Injected([portless(), service(NUMERIC[0]), workload()], "--outbound=9000=http://a")
    assert result.values("--outbound") and not result.routes
    alone = [portless(labels={"app": "web", "role": "worker"}), service(NUMERIC[0])]
    assert "--port NUMBER" in refusal(alone)
    assert Injected(alone, "--port=8080").routes == {7680: ("http", 8080)}


def test_a_number_does_not_move_past_a_workload_that_may_serve_the_port():
    objects = [unnamed(), service(NUMERIC[0])]
    message = refusal([*objects, portless()])
    assert 'Deployment "worker"' in message and "declare the port" in message
    assert target(Injected([*objects, portless(annotations=OPTED_OUT)])) == 7680


def test_its_port_counts_for_its_only_workload_and_for_one_that_probes_the_port():
    assert Injected([portless(), service(NUMERIC[0])]).routes == {7680: ("http", 8080)}
    probing = workload(container(ports=(), readinessProbe={"tcpSocket": {"port": 8080}}))
    assert Injected([probing, service(NUMERIC[0]), unnamed()]).routes == {7680: ("http", 8080)}


def test_the_clients_of_a_headless_one_are_told_the_proxys_port():
    notes = Injected([workload(), service(NUMERIC[1], clusterIP="None")]).notes
    assert "dial port 7680 in place of 8080" in notes
