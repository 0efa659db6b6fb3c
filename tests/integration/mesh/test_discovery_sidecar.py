"""A real sidecar's connections, while the test edits the API server and breaks controllers."""

import contextlib
import ipaddress
import signal

import pytest

from support.balancer import Balancer
from support.discovery_site import dial, endpoint
from support.fleet import policy, setting, streams
from support.namespaces import network_of
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)

STREAMS = "outrider_controller_discovery_streams"
QUESTIONS = "outrider_controller_discovery_questions_total"
AGE = "outrider_mesh_endpoints_age_seconds"
A, B, C = "10.120.0.1", "10.120.0.2", "10.120.0.3"


def start_ready(site, name):
    sidecar = site.start_sidecar(name)
    sidecar.wait_until_ready()
    return sidecar


def reached(sidecar, address, calls=12):
    """Who answers so many requests on one connection."""
    with dial(sidecar, address) as connection:
        responses = [connection.exchange() for _ in range(calls)]
    return {each.body.decode() if each.status == 200 else each.status for each in responses}


def wait_to_reach(sidecar, address, wanted):
    wait_until(lambda: reached(sidecar, address) == wanted, f"calls to reach {wanted}")


def test_calls_follow_a_services_conditions_locality_and_affinity(site, objects):
    node = {"metadata": {"name": site.namespace, "labels": {"topology.kubernetes.io/zone": "east"}}}
    site.api("POST", "/api/v1/nodes", node)
    leaving = {"ready": False, "serving": True, "terminating": True}
    web = objects.add_service("web", [endpoint(A), endpoint(B), endpoint(C, conditions=leaving)])
    sticky = objects.add_service("sticky", map(endpoint, (A, B, C)), sessionAffinity="ClientIP")
    site.start_controller()
    sidecar = start_ready(site, "me")
    objects.put_on_node("me", site.namespace)
    assert reached(sidecar, web) == {A, B}
    objects.set_endpoints("web", [endpoint(C, conditions=leaving)])
    wait_to_reach(sidecar, web, {C})

    objects.set_endpoints("web", [
        endpoint(A, nodeName=site.namespace, hints={"forZones": [{"name": "west"}]}),
        endpoint(B, nodeName="other", hints={"forZones": [{"name": "east"}]}),
    ])
    wait_to_reach(sidecar, web, {B})
    objects.change("services/web", {"spec": {"internalTrafficPolicy": "Local"}})
    wait_to_reach(sidecar, web, {A})

    (chosen,) = set().union(*(reached(sidecar, sticky) for _ in range(6)))
    objects.set_endpoints("sticky", map(endpoint, {A, B, C} - {chosen}))
    wait_until(lambda: chosen not in reached(sidecar, sticky), "another endpoint")
    assert len(set().union(*(reached(sidecar, sticky) for _ in range(6)))) == 1


def test_without_a_controller_calls_go_on_and_a_new_pod_waits_and_both_catch_up(site, objects):
    web = objects.add_service("web", [endpoint(A)])
    unused = objects.add_service("unused", [endpoint(C)])
    controller = site.start_controller()
    running = start_ready(site, "running")
    assert reached(running, web) == {A}
    assert running.metric(AGE) == 0

    # The change is lost with the controller.
    controller.signal(signal.SIGSTOP)
    objects.set_endpoints("web", [endpoint(B)])
    site.kill(controller)
    wait_until(lambda: running.metric(AGE) > 0, "the age to grow")
    assert reached(running, web) == {A}
    assert running.ask_admin("/readyz").status == 200
    api = site.api("GET", "/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"]
    site.cluster.run("ip", "route", "replace", "local", api, "dev", "lo")  # There is no kube-proxy.
    for outside in ("198.18.0.1", api):
        assert reached(running, (outside, objects.port)) == {outside}
    new = site.start_sidecar("new")
    objects.give_address("new", "10.77.2.1")  # As before its node restarted.
    wait_until(lambda: site.service.address in new.why_waiting(), "the reason")

    # A first call to a Service waits, and is not handed to the node.
    with dial(running, unused) as waiting:
        site.start_controller()
        assert waiting.exchange().body.decode() == C
    wait_to_reach(running, web, {B})
    assert running.metric(AGE) == 0
    wait_until(lambda: "this pod's address" in new.why_waiting(), "the reason")
    objects.give_address("new", new.ip)
    new.wait_until_ready()
    assert reached(new, web) == {B}


def test_a_replica_that_loses_the_api_server_answers_until_there_is_a_better_one(site, objects):
    web = objects.add_service("web", [endpoint(A)])
    unused = objects.add_service("unused", [endpoint(C)])
    with contextlib.closing(Balancer("127.0.0.1:6443")) as line:
        cut_off = site.enlist(site.launch_controller(api=line.address))
        sidecar = start_ready(site, "me")
        assert reached(sidecar, web) == {A}
    objects.set_endpoints("web", [endpoint(B)])
    wait_until(lambda: sidecar.metric(AGE) > 0, "the age to grow")
    assert (reached(sidecar, web), reached(sidecar, unused)) == ({A}, {C})

    site.start_controller()
    wait_to_reach(sidecar, web, {B})
    assert sidecar.metric(AGE) == 0
    cut_off.wait_for_metric(STREAMS, 0)


def test_a_connection_to_a_pods_address_reaches_that_pod_and_ends_with_it(site, objects):
    site.start_controller()
    far = start_ready(site, "far")
    objects.stand_in_for_meshed_pods(far)
    member = objects.add_pod("member", "10.128.0.1", account="far")
    unready = endpoint(member, conditions={"ready": False})
    objects.add_service("set", [unready], clusterIP="None")
    me = start_ready(site, "me")
    with dial(me, ("10.128.0.1", objects.port)) as connection:
        response = connection.exchange()
        assert response.body == b"10.128.0.1" and me.pod.identity in response.get("Caller")
        objects.delete("pods/member")
        assert connection.ends_with() == b""


@pytest.mark.parametrize("count", [300, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_sidecar_asks_only_about_the_clusters_addresses_that_it_dials(site, objects, count):
    services = [objects.add_service(f"s{i}", [endpoint(A)]) for i in range(5)]
    controller = site.start_controller()
    sidecar = start_ready(site, "me")
    assert reached(sidecar, services[0]) == {A}
    for index in range(count):
        outside = str(ipaddress.ip_address("198.18.0.1") + index)
        assert reached(sidecar, (outside, objects.port), calls=1) == {outside}
    assert (controller.metric(QUESTIONS), sidecar.metric("outrider_mesh_addresses")) == (1, 1)


def test_a_policy_selects_a_meshed_sidecar_by_its_pods_labels_and_not_by_its_word(site, objects):
    policies = f"/apis/outrider.internal/v1alpha1/namespaces/{site.namespace}/proxypolicies"
    for name, limit in [("web", 111), ("claimed", 222), ("api", 333)]:
        site.api("POST", policies, policy(streams(limit), name, {"app": name}))
    site.start_controller()
    sidecar = site.start_sidecar("me", flags=["--label=app=claimed"])
    sidecar.wait_until_ready()

    def limit():
        with network_of(sidecar.process.pid):
            return setting(sidecar)[0]

    assert limit() != "222"
    for label, wanted in [("web", "111"), ("api", "333")]:
        objects.change("pods/me", {"metadata": {"labels": {"app": label}}})
        wait_until(lambda: limit() == wanted, f"the policy for {label}")
    site.api("DELETE", policies)
