"""Controllers against a real kube-apiserver and etcd, with only the rights that `install` gives."""

import fcntl
import json
import shutil
import textwrap

import pytest

from support.balancer import Balancer
from support.certificates import Authority
from support.fleet import HARMFUL, applied, policy, setting, streams
from support.outrider import run
from support.waiting import wait_until

API = "127.0.0.1:6443"
SYSTEM = "outrider-system"

# They take turns, since a controller watches the whole cluster.
pytestmark = pytest.mark.timeout(600)


class Site:
    """The cluster with the manifests applied, and a namespace for the test's policies."""

    def __init__(self, cluster, directory, start_controller):
        self.cluster = cluster
        self.kubectl = cluster.kubectl
        self._directory = directory
        self._start_controller = start_controller
        self._ca = Authority(directory)
        self.trust = ["--controller-tls-ca", self._ca.certificate]
        self.install()
        self.namespace = cluster.new_namespace()
        account = f"--serviceaccount={self.namespace}:default"
        self.here("create", "rolebinding", "ops", "--clusterrole=outrider-operator", account)
        self.own_token = self.token(SYSTEM, "outrider-controller")
        self.operator = [*self.trust, "--controller-token", self.token(self.namespace)]

    def install(self):
        manifests = run("install").stdout
        self.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f-", input=manifests)
        self.kubectl("wait", "--for=condition=Established", "crd/proxypolicies.outrider.internal")

    def here(self, *args, **kwargs):
        return self.kubectl("--namespace", self.namespace, *args, **kwargs)

    def token(self, namespace, account="default", *flags):
        path = self._directory / f"token-{len(list(self._directory.iterdir()))}"
        path.write_text(self.kubectl("create", "token", "-n", namespace, account, *flags))
        return path

    def as_sidecar(self, namespace, *flags):
        token = self.token(namespace, "default", "--audience=outrider-controller", *flags)
        return [*self.trust, "--controller-token", token]

    def start_controller(self, api=API, token=None, replica_ca=None):
        controller = self._start_controller(
            *["--kubernetes", f"https://{api}", "--kubernetes-token", token or self.own_token],
            *["--kubernetes-ca", self.cluster.directory / "tls.crt", "--lease-duration", "4s"],
            *self._ca.issue("outrider-controller", "127.0.0.1").flags,
            *["--tls-ca", replica_ca or self._ca.certificate],
        )
        controller.credentials = [*self.operator, "--namespace", self.namespace]
        return controller

    def apply(self, document):
        self.here("apply", "-f-", input=json.dumps(document))

    def try_to_apply(self, document, *flags):
        """What kubectl says against it."""
        command = ["kubectl", "-n", self.namespace, "apply", "-f-", *flags]
        return self.cluster.run(*command, input=json.dumps(document), check=False).stderr

    def wait_until_keys_are_checked(self, checked=True):
        """The API server takes a moment to follow its admission policies."""
        typo = policy({"typo": 1})
        wait_until(lambda: bool(self.try_to_apply(typo, "--dry-run=server")) == checked)

    def wait_for_phase(self, phase, reason=None):
        def reached():
            found = json.loads(self.here("get", "proxypolicy/web", "--output=json"))
            status = found["status"]
            is_seen = status["observedGeneration"] == found["metadata"]["generation"]
            if not is_seen or status["phase"] != phase:
                return None
            return found if reason in (None, status["conditions"][0]["reason"]) else None

        return wait_until(reached, phase, timeout=60)


@pytest.fixture
def site(api_cluster, cleanup, tmp_path, start_controller):
    fcntl.flock(cleanup.enter_context(open(f"{api_cluster.directory}.fleet", "w")), fcntl.LOCK_EX)
    cleanup.enter_context(api_cluster.network())
    made = Site(api_cluster, tmp_path, start_controller)
    collection = f"/apis/outrider.internal/v1alpha1/namespaces/{made.namespace}/proxypolicies"
    cleanup.callback(made.kubectl, "delete", "--raw", collection)
    return made


def leader_among(controllers):
    def leaders():
        return [each for each in controllers if each.metric("outrider_controller_leader")]

    (leader,) = wait_until(leaders, "a leader")
    return leader


def test_twenty_sidecars_under_load_fail_requests_only_at_a_bad_policys_canaries(
    site, cleanup, start_sidecar, start_load
):
    controllers = [site.start_controller(), site.start_controller()]
    leader = leader_among(controllers)
    (follower,) = set(controllers) - {leader}
    service = Balancer(*(each.address for each in controllers))
    cleanup.callback(service.close)
    credentials = site.as_sidecar(site.namespace)
    sidecars = [start_sidecar(service, *credentials) for _ in range(20)]
    follower.wait_for_sidecars(20)
    assert all(each.metric("outrider_controller_sidecars") > 0 for each in controllers)
    load = start_load(sidecars)
    load.wait_for_more()

    site.apply(policy(streams(300), pause="1s"))
    site.here("wait", "--for=condition=Ready", "proxypolicy/web", "--timeout=60s")
    assert all(applied(sidecar) == ["web@1"] for sidecar in sidecars)
    assert not load.failing()

    site.apply(policy(HARMFUL, pause="1h"))
    bad = site.wait_for_phase("RolledBack")
    assert bad["spec"] == policy(HARMFUL, pause="1h")["spec"]
    assert (bad["metadata"]["generation"], bad["status"]["stableRevision"]) == (2, 1)
    (ready,) = bad["status"]["conditions"]
    assert (ready["type"], ready["status"], ready["reason"]) == ("Ready", "False", "ErrorRate")
    wait_until(lambda: all(applied(each)[-1] == "web@1" for each in sidecars), "the rollback")
    load.wait_for_more()
    canaries = {sidecar for sidecar in sidecars if "web@2" in applied(sidecar)}
    assert len(canaries) == 2 and load.failing() and load.failing() <= canaries
    for counts in load.outcomes.values():
        assert set(counts) <= {200, 413}
        del counts[413]

    site.apply(policy(streams(400), pause="5s"))
    wait_until(lambda: any("web@3" in applied(each) for each in sidecars), "the third's canaries")
    leader.kill()
    assert sum("web@3" in applied(sidecar) for sidecar in sidecars) <= 2
    site.wait_for_phase("Complete")
    assert follower.log(msg="rollout", phase="spreading")
    wait_until(lambda: all(applied(each)[-1] == "web@3" for each in sidecars), "the third to land")
    for sidecar in sidecars:
        detour = ["web@2", "web@1"] if sidecar in canaries else []
        assert applied(sidecar) == ["web@1", *detour, "web@3"]
    load.wait_for_more()
    assert not load.failing()
    print("requests answered well:", sum(counts[200] for counts in load.outcomes.values()))


def test_tokens_and_rbac_decide_who_gets_and_does_what(site, start_sidecar):
    controllers = [site.start_controller(), site.start_controller()]
    leader = leader_among(controllers)
    (follower,) = set(controllers) - {leader}
    other = site.cluster.new_namespace()
    credentials = site.as_sidecar(site.namespace)
    ours = start_sidecar(follower, *credentials)
    theirs = start_sidecar(leader, *site.as_sidecar(other), "--namespace", site.namespace)
    wrong_audience = start_sidecar(leader, *site.operator)
    wait_until(lambda: "for the audience" in wrong_audience.stderr(), "a refusal")
    wait_until(lambda: theirs.log(msg="subscribed"), "the other namespace's sidecar")
    follower.wait_for_sidecars(1)

    for count in (200, 300):
        document = policy(streams(count))
        document["metadata"]["labels"] = {"count": str(count)}
        follower.apply(document)
    assert site.here("get", "proxypolicies", "-l", "count=300", "-o", "name").endswith("/web\n")
    assert (setting(ours)[0], setting(theirs)[0]) == ("300", "256")
    follower.fleet("rollback")
    wait_until(lambda: setting(ours)[0] == "200", "the rollback")

    # Its service account is an operator, and still a sidecar's token is no use for that.
    for flags, message in [
        ([*credentials, "-n", site.namespace], "is it a sidecar's?"),
        ([*site.operator, "-n", other], f"may not list proxypolicies in namespace {other}"),
    ]:
        assert message in leader.fleet("list", credentials=flags, check=False).stderr
    follower.fleet("drain", "-l", "app=web", "--yes")
    assert ours.log(msg="drain requested", by=f"system:serviceaccount:{site.namespace}:default")
    assert not theirs.log(msg="drain requested")

    site.wait_until_keys_are_checked()
    for config, message in [
        ({"options": {"http2": {"max_streams": 1}}}, "unknown field"),
        (streams(0), "should be greater than or equal to 1"),
    ]:
        assert message in site.try_to_apply(policy(config))
    site.apply(policy({"options": {"http": {"idle_timeout": "soon"}}}))
    (ready,) = site.wait_for_phase("Invalid")["status"]["conditions"]
    assert "http.idle_timeout" in ready["message"]
    assert setting(ours)[0] == "200"

    leader.stop()
    lease = site.cluster.get("-n", SYSTEM, "lease/outrider-controller")
    assert lease["spec"].get("holderIdentity") != leader.address
    follower.fleet("delete", "web")
    wait_until(lambda: setting(ours)[0] == "256", "the deletion")


def test_a_rollout_waits_while_the_leader_cannot_see_a_followers_sidecars(
    site, start_sidecar, start_load, tmp_path
):
    def lease():
        return site.cluster.get("-n", SYSTEM, "lease/outrider-controller")

    def followers():
        notes = lease()["metadata"].get("annotations", {})
        return [text.split()[0] for key, text in notes.items() if key.startswith("replicas.")]

    leader = leader_among([site.start_controller()])
    others = {"labels": {"team": "net"}, "annotations": {"note": "kept"}}
    patch = json.dumps({"metadata": others, "spec": {"leaseTransitions": 41}})
    site.kubectl("patch", "-n", SYSTEM, "lease/outrider-controller", "--type=merge", "-p", patch)
    before = lease()
    (tmp_path / "other").mkdir()
    replica_ca = shutil.copy(Authority(tmp_path / "other").certificate, tmp_path / "replica.pem")
    follower = site.start_controller(replica_ca=replica_ca)
    sidecar = start_sidecar(follower, *site.as_sidecar(site.namespace))
    start_load([sidecar]).wait_for_more()

    site.apply(policy(HARMFUL, pause="1h"))
    waiting = site.wait_for_phase("Pending", "ReplicaUnheard")
    assert follower.address in waiting["status"]["conditions"][0]["message"]
    assert not applied(sidecar)
    shutil.copy(site.trust[1], replica_ca)
    site.wait_for_phase("RolledBack", "ErrorRate")

    # A replica that is gone holds nothing up for long.
    follower.kill()
    site.apply(policy(streams(300)))
    wait_until(lambda: follower.address not in followers(), "its annotation to expire")
    after = lease()
    assert after["spec"]["holderIdentity"] == leader.address
    assert after["metadata"]["labels"] == others["labels"]
    assert after["metadata"]["annotations"]["note"] == "kept"
    assert after["spec"] | {"renewTime": ""} == before["spec"] | {"renewTime": ""}
    site.wait_for_phase("Canary", "Progressing")


def test_a_key_is_taken_or_refused_and_never_dropped(site, cleanup, start_sidecar):
    def guard(path_key):
        route = {"name": "guard", path_key: "/admin", "directResponse": {"statusCode": 403}}
        config = {"listeners": [{"name": "http", "routes": [route]}], "x-note": {"any": 1}}
        return policy(config | {"options": {"http2": {"maxConcurrentStreams": 300}}})

    def statuses():
        return [sidecar.fetch("GET", path).status for path in ("/admin", "/")]

    controller = site.start_controller()
    sidecar = start_sidecar(controller, *site.as_sidecar(site.namespace))
    controller.wait_for_sidecars(1)
    site.wait_until_keys_are_checked()
    # As Helm and other clients do, it does not ask the API server to be strict.
    lax = "--validate=false"
    assert not site.try_to_apply(guard("pathPrefix"), lax)
    site.wait_for_phase("Complete")
    assert statuses() == [403, 200] and setting(sidecar)[0] == "300"

    everybody = guard("path_prefix")
    everybody["spec"]["selector"] = {"matchLabel": {"app": "db"}}
    typos = {"routes.pathPrefx": guard("pathPrefx"), "selector.matchLabel": everybody}
    for path, document in typos.items():
        refusal = site.try_to_apply(document, lax)
        assert "unknown field" in refusal and path in refusal
    routes = [{"name": f"r{n}", "hosts": ["a"], "files": {"index": "a"}} for n in range(1900)]
    largest = policy({"listeners": [{"name": "http", "routes": routes}]}, name="largest")
    assert not site.try_to_apply(largest, "--dry-run=server")

    # Without the admission policy, the controller is the one to refuse.
    site.kubectl("delete", "validatingadmissionpolicybinding/proxypolicies.outrider.internal")
    cleanup.callback(site.install)
    site.wait_until_keys_are_checked(False)
    for path, document in typos.items():
        site.apply(document)
        (ready,) = site.wait_for_phase("Invalid")["status"]["conditions"]
        assert path.split(".")[1] in ready["message"]
    assert statuses() == [403, 200]


def test_the_schema_takes_every_option_and_kind_of_value_as_a_file_spells_it(site, tmp_path):
    (tmp_path / "config.yaml").write_text(
        """
        listeners:
        - name: http
          address: "127.0.0.1:1"
          outbound: true
          routes:
          - {name: "1", upstream: app, retry: {codes: [503], backoff: 50ms}, timeouts: {request: 0}}
        upstreams:
        - {name: app, endpoints: ["http://127.0.0.1:2"], balancing: round_robin}
        """
    )
    config = textwrap.indent(run("check", "--print", tmp_path / "config.yaml").stdout, "    ")
    assert "profiling: on" in config
    head = "apiVersion: outrider.internal/v1alpha1\nkind: ProxyPolicy\nmetadata: {name: web}\n"
    document = f"{head}spec:\n  selector: {{}}\n  config:\n{config}"
    site.here("apply", "--validate=strict", "-f-", input=document)
    controller = site.start_controller()
    wait_until(lambda: controller.log(msg="rollout"), "the controller to read it")
    assert not controller.log(phase="invalid")
    assert "\n+" not in controller.fleet("apply", "-", input=document).stdout

    # The schema lets this in, and it is deeper than protobuf parses.
    deep = json.loads('{"a\\"[":' * 60 + "1" + "}" * 60)
    site.apply(policy({"options": {"log": {"level": deep}}}))
    (ready,) = site.wait_for_phase("Invalid")["status"]["conditions"]
    assert "nested more than 16 deep" in ready["message"]


def test_a_watch_pages_resumes_relists_when_gone_and_follows_its_token(site, cleanup):
    def create(*names):
        site.here("create", "-f-", input="\n".join(json.dumps(policy({}, name)) for name in names))

    def wait_for_policies(count):
        wait_until(lambda: controller.metric("outrider_controller_policies") == count, str(count))

    create(*(f"p{i}" for i in range(101)))
    wire = Balancer(API)
    cleanup.callback(wire.close)
    token = site.token(site.namespace)
    controller = site.start_controller(wire.address, token)
    wait_until(lambda: "forbidden" in controller.stderr(), "the first token to be refused")
    assert controller.ask_admin("/readyz").status == 503
    token.write_text(site.own_token.read_text())
    wait_for_policies(101)

    wire.cut()
    controller.wait_for_metric("outrider_controller_store_synced", 0)
    assert controller.ask_admin("/readyz").status == 200
    create("meanwhile")
    wire.backends = [API]
    wait_for_policies(102)
    assert len(controller.log(msg="policies listed")) == 1

    # The API server's history of a resource begins anew with its definition.
    wire.cut()
    site.kubectl("delete", "crd/proxypolicies.outrider.internal")
    site.install()
    create("anew")
    site.here("get", "proxypolicies")
    wire.backends = [API]
    wait_for_policies(1)
    assert "answered 410" in controller.stderr()


def test_an_invalid_first_spec_holds_back_only_a_workload_that_does_not_serve_yet(
    site, start_sidecar
):
    def guard(path, name="web"):
        route = {"name": "guard", "path_prefix": path, "direct_response": {"status_code": 403}}
        return policy({"listeners": [{"name": "http", "routes": [route]}]}, name)

    def start(**kwargs):
        return start_sidecar(controller, *site.as_sidecar(site.namespace), **kwargs)

    controller = site.start_controller()
    site.apply(guard("admin"))
    site.wait_for_phase("Invalid", "InvalidFirstSpec")
    held = start()
    wait_until(lambda: "the policy web is invalid" in held.ctl("status").stdout, "the reason")
    assert start(app="db").fetch().status == 200
    assert held.fetch("GET", "/admin").status == held.ask_admin("/readyz").status == 503
    site.apply(guard("/admin"))
    wait_until(lambda: held.ask_admin("/readyz").status == 200, "the correction")
    assert held.fetch("GET", "/admin").status == 403

    controller.wait_for_sidecars(2)
    site.apply(guard("other", name="second"))
    assert [start().fetch("GET", path).status for path in ("/admin", "/other")] == [403, 200]
