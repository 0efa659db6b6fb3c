"""NetworkPolicies: `inject` admits the proxy where they admit the application, and nothing else."""

import itertools
import random

import pytest

from support.manifests import (
    Injected, container, dump, live, load, pod_of, policy, refusal, service, workload)
from support.outrider import run

ALL_PODS = {"matchLabels": {}}
MUTUAL = ["--tls-secret=tls", "--mutual-tls"]


def named(name, *ports):
    return workload(container(ports=ports), name=name, labels={"app": name})


def ports(*entries):
    return [{"ports": [each if isinstance(each, dict) else {"port": each} for each in entries]}]


def admits(rule, obj, number):
    """As Kubernetes defines it, for one of the rule's pods."""
    declared = [port for each in pod_of(obj)["spec"]["containers"] for port in each["ports"]]
    names = {port.get("name") for port in declared if port["containerPort"] == number}
    return any(entry["port"] in names if isinstance(entry["port"], str)
               else entry["port"] <= number <= entry.get("endPort", entry["port"])
               for entry in rule["ports"])


def fronts(obj):
    """{the application's port: the one that callers are sent to}."""
    spec = pod_of(obj)["spec"]
    if "initContainers" not in spec:
        return {port["containerPort"]: port["containerPort"]
                for port in spec["containers"][0]["ports"]}
    return {app: proxy for proxy, (_, app) in Injected([obj]).routes.items()}


def first_rule(guard):
    return (guard["spec"].get("ingress") or guard["spec"]["egress"])[0]


def check_access(before, after, rule_before, rule_after):
    for application, front in fronts(after).items():
        was_open = admits(rule_before, before, application)
        assert admits(rule_after, after, front) == was_open
        assert admits(rule_after, after, application) <= was_open


@pytest.mark.parametrize("admitted, added", [
    ({"port": 8080}, [7680]),
    ({"port": 8000, "endPort": 9000}, [7680]),
    ({"port": 7000, "endPort": 9000}, []),
    ({"port": "http"}, ["direct-8080"]),
    ({"port": 8080, "protocol": "UDP"}, []),
    ({"port": 5432}, []),
])
def test_a_rule_for_one_workload_admits_the_proxy_where_it_admits_the_application(admitted, added):
    by_expression = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    strangers = {"matchLabels": {"app": "client"}}
    objects = [
        workload(),
        policy(ingress=[{"ports": [dict(admitted)]}]),
        policy("out", strangers,
               egress=[{"to": [{"podSelector": by_expression}], "ports": [dict(admitted)]}]),
        policy("unrelated", strangers, ingress=[{"ports": [dict(admitted)]}]),
    ]
    result = Injected(objects)
    expected = [admitted, *({"port": port, "protocol": "TCP"} for port in added)]
    assert result.objects[1]["spec"]["ingress"][0]["ports"] == expected
    assert result.objects[2]["spec"]["egress"][0]["ports"] == expected
    assert result.objects[3] == objects[3]
    assert Injected(result.text).text == result.text
    assert Injected(result.text, "--remove").objects == objects


@pytest.mark.parametrize("direction", ["ingress", "egress"])
@pytest.mark.parametrize("turns", [[(0, 1)], [(0,), (1,)], [(1,), (0,)]])
def test_a_rule_for_all_pods_does_not_open_another_workload(direction, turns):
    before = [named("web", ("http", 8080)), named("billing", ("http", 9000))]
    original = guard = policy(selector=ALL_PODS, **{direction: ports(8080)})
    after = {}
    for turn in turns:
        *results, guard = Injected([*(before[i] for i in turn), guard]).objects
        after.update(zip(turn, results))
    assert fronts(after[0]) == {8080: 28080}
    for i in after:
        check_access(before[i], after[i], first_rule(original), first_rule(guard))
    assert Injected([*after.values(), guard]).objects == [*after.values(), guard]


def test_no_order_of_injections_changes_what_a_rule_admits():
    chance = random.Random(18)
    numbers = [80, 7681, 8080, 9000, 18080]
    entries = [*numbers, 7680, "http", "grpc", {"port": 7000, "endPort": 8500},
               {"port": 9000, "endPort": 28500}]
    for _ in range(10):
        before = [named(name, *zip(("http", "grpc"), chance.sample(numbers, 2))) for name in "abc"]
        original = guard = policy(selector=ALL_PODS, ingress=ports(*chance.sample(entries, 2)))
        after = []
        for turn in chance.choice([[before], [before[:1], before[1:]], zip(before)]):
            *done, guard = Injected([*turn, guard]).objects
            after += done
        for old, new in zip(before, after):
            check_access(old, new, first_rule(original), first_rule(guard))


def test_a_number_that_another_workload_serves_is_not_added():
    objects = [workload(), named("db", ("sql", 28080)),
               policy("all", ALL_PODS, ingress=ports(8080))]
    assert Injected(objects).routes == {28081: ("http", 8080)}


def test_a_proxy_avoids_a_range_that_leaves_its_application_out():
    guard = policy(ingress=ports({"port": 7000, "endPort": 7999}))
    assert Injected([workload(), guard]).routes == {8000: ("http", 8080)}
    guard = policy(ingress=ports({"port": 1024, "endPort": 65535}))
    assert "narrow that rule" in refusal([named("web", ("http", 80)), guard])


def test_a_rule_for_one_workload_may_be_written_for_its_proxy():
    objects = [workload(), policy(ingress=ports(7680))]
    result = Injected(objects)
    assert result.routes == {7680: ("http", 8080)} and result.objects[1] == objects[1]
    assert Injected(result.text, "--remove").objects[1] == policy(ingress=ports(8080))


def test_a_policy_of_another_namespace_is_left_alone():
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}
    objects = [workload(), policy(selector=ALL_PODS, ingress=ports(8080),
                                  egress=[{"to": [peer], **ports(8080)[0]}])]
    objects[0]["metadata"]["namespace"] = "shop"
    objects[1]["metadata"]["namespace"] = "other"
    result = Injected(objects)
    assert result.objects[1] == objects[1] and list(result.routes) == [7680]


def test_the_number_of_a_running_proxy_is_not_added_to_a_rule_for_all_pods():
    objects = [*Injected([workload()]).objects, policy("all", ALL_PODS, ingress=ports(8080))]
    assert "for that workload alone" in refusal(objects)
    objects.append(policy(ingress=ports(7680)))
    assert Injected(objects).objects == objects


def test_a_rule_that_already_opens_another_workload_is_pointed_out():
    workloads = Injected([named("web", ("http", 8080)), named("billing", ("http", 9000))]).objects
    notes = Injected([*workloads, policy("all", ALL_PODS, ingress=ports(8080, 7680))]).notes
    assert 'does not admit port 9000 of Deployment "billing", but it admits 7680' in notes


def test_a_rule_for_all_pods_that_goes_by_name_gains_nothing():
    guard = policy(selector=ALL_PODS, ingress=ports("http"))
    result = Injected([workload(), named("billing", ("grpc", 8080)), guard])
    assert result.objects[2] == guard and "must use port 7680" in result.notes
    headless = service({"port": 8080}, clusterIP="None")
    assert "headless Service would be shut out" in refusal([workload(), headless, guard])
    Injected([workload(), headless, policy(selector=ALL_PODS, ingress=ports("http", 8080))])
    guard = policy(selector=ALL_PODS, ingress=ports("http", "direct-8080"))
    assert "admits direct-8080" in refusal([named("billing", ("grpc", 8080)), guard])


def test_removal_shuts_out_no_pod_that_may_still_have_the_sidecar():
    running = live(workload(), replicas=1)
    for web, selector in ((workload(), ALL_PODS), (running, None)):
        result = Injected([web, policy(selector=selector, ingress=ports(8080))])
        removed = Injected(result.text, "--remove")
        assert removed.objects == [web, result.objects[1]] and "still admits" in removed.notes
    result = Injected([running, policy(ingress=ports(7680))])
    rule = first_rule(Injected(result.text, "--remove").objects[1])
    assert [entry["port"] for entry in rule["ports"]] == [7680, 8080]


def test_a_port_that_is_given_back_leaves_the_rule():
    app = container(ports=[("http", 8080), ("grpc", 9000)])
    objects = [workload(app), policy(ingress=ports(8080))]
    assert Injected(Injected(objects).text, "--port=grpc").objects[1] == objects[1]


@pytest.mark.parametrize("policies", [
    [],
    [policy(ingress=[{}])],
    [policy(ingress=[{"ports": [{"protocol": "TCP"}]}])],
    [policy(ingress=ports("http", 8080))],
    [policy(ingress=ports("http", "direct-8080"))],
    [policy(ingress=ports({"port": 7000, "endPort": 9000}))],
    [policy(ingress=ports("http")), policy("all", ALL_PODS, ingress=ports(8080))],
    [policy(policyTypes=["Egress"])],
    [policy(selector={"matchLabels": {"app": "other"}})],
])
def test_mutual_tls_is_refused_while_the_applications_own_port_is_open(policies):
    for objects in ([workload()], Injected([workload()], "--tls-secret=tls").objects):
        message = refusal([*objects, *policies], *MUTUAL)
        for words in ("port 8080", "--loopback", "NetworkPolicy", '"http"'):
            assert words in message
    Injected([workload(), *policies], *MUTUAL, "--loopback")


@pytest.mark.parametrize("with_namespace", [0, 1])
def test_a_policy_that_may_be_applied_to_another_namespace_closes_nothing(with_namespace):
    objects = [workload(), policy(ingress=ports("http"))]
    objects[with_namespace]["metadata"]["namespace"] = "shop"
    assert "metadata.namespace" in refusal(objects, *MUTUAL)
    objects[1 - with_namespace]["metadata"]["namespace"] = "shop"
    Injected(objects, *MUTUAL)


def test_the_name_of_another_sidecars_port_leads_past_the_proxy():
    nginx = container("nginx", [("front", 80)], restartPolicy="Always")
    pod = workload(initContainers=[nginx])
    assert "port 80 itself" in refusal([pod, policy(ingress=ports("front"))], "--port=80", *MUTUAL)
    Injected([pod, policy(ingress=ports(7680))], "--port=80", *MUTUAL)


@pytest.mark.parametrize("selector, entry", itertools.product([None, ALL_PODS], ["http", 7680]))
def test_a_policy_that_admits_only_the_proxy_is_enough_and_stays_so(selector, entry):
    guard = policy(selector=selector, ingress=ports(entry, 9090))
    result = Injected([workload(), guard], *MUTUAL)
    assert result.routes == {7680: ("http", 8080)} and result.objects[1] == guard
    assert "no guard" not in Injected(result.text).notes


def test_a_pod_that_has_mutual_tls_is_upgraded_without_its_policy_but_gains_no_open_port():
    app = container(ports=[("http", 8080), ("api", 9000)])
    result = Injected([workload(app), policy(ingress=ports("http", 9000))], *MUTUAL)
    assert "no guard" in Injected(result.objects[:1], "--image=a:2").notes
    assert "port 9000" in refusal(result.text, "--port=http", "--port=api")


def test_a_port_that_the_kubelet_probes_is_not_on_loopback():
    objects = [workload(container(readinessProbe={"httpGet": {"port": "http"}}))]
    assert "exec probe" in refusal(objects, *MUTUAL, "--loopback")
    assert "exec probe" in Injected(objects, "--loopback").notes


CONTROLLER = "--controller=outrider-controller.outrider-system.svc:7692"
DNS = {"to": [{"namespaceSelector": {}}], "ports": [{"port": 53, "protocol": "UDP"}]}


def in_namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


@pytest.mark.parametrize("spec", [
    {"policyTypes": ["Egress"]},
    {"egress": [DNS, *ports(443)]},
    {"egress": [DNS, {"to": [{"podSelector": {}}]}]},
    {"egress": [DNS, {"to": [in_namespace("db")]}]},
    {"egress": [DNS, {"to": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"a": "b"}}}]}
                ]},
    {"egress": ports(7692)},
])
@pytest.mark.parametrize("app", [container(), container(ports=())])
def test_a_policy_that_blocks_the_controller_is_refused_with_the_rules_that_mend_it(spec, app):
    flags = [CONTROLLER, "--outbound=9000=http://a"]
    objects = [workload(app), policy("strict", ALL_PODS, **spec)]
    for _ in range(2):
        result = run("inject", "-", *flags, input=dump(objects))
        if result.returncode == 0:
            break
        assert 'NetworkPolicy "strict" keeps the sidecar from its controller' in result.stderr
        objects.append(policy(egress=load(result.stderr[result.stderr.index("{to:"):])))
    assert len(objects) > 2
    subscribed = Injected(objects, *flags).objects[0]
    assert "keeps the sidecar" in Injected([subscribed, objects[1]], "--image=a:2").notes


@pytest.mark.parametrize("spec, flag", [
    ({"ingress": ports(8080)}, CONTROLLER),
    ({"egress": [{}]}, CONTROLLER),
    ({"egress": [DNS, {"to": [in_namespace("outrider-system")], **ports("fleet")[0]}]}, CONTROLLER),
    ({"egress": [DNS, {"to": [{"podSelector": {}}]}]}, "--controller=outrider-controller:7692"),
    ({"egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]}, "--controller=10.0.0.9:7692"),
])
def test_a_policy_that_may_admit_the_controller_passes(spec, flag):
    assert "keeps the sidecar" not in Injected([workload(), policy(**spec)], flag).notes
