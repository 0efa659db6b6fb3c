"""Each end of the subscription stream, with the test as the other."""

import concurrent.futures
import json
import queue

import grpc
import pytest

from support.fleet import applied, messages, policy, setting, streams
from support.waiting import PATIENCE, wait_until

SERVICE = "outrider.v1.FleetService"


class ScriptedController:
    """Takes one sidecar's stream."""

    def __init__(self):
        self._commands = queue.Queue()
        self._reports = queue.Queue()
        handler = grpc.stream_stream_rpc_method_handler(
            self._subscribe, messages().Sidecar.FromString, lambda c: c.SerializeToString()
        )
        self._server = grpc.server(
            concurrent.futures.ThreadPoolExecutor(2),
            [grpc.method_handlers_generic_handler(SERVICE, {"Subscribe": handler})],
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def _subscribe(self, reports, _context):
        self._reports.put(reports)
        yield from iter(self._commands.get, None)

    def assign(self, version, number, config):
        revision = {"policy": "web", "uid": "u", "number": number}
        assigned = {"id": revision, "config": json.dumps(config)}
        assignment = {"store_version": version, "policies": [assigned]}
        self._commands.put(messages().SidecarCommand(assignment=assignment))

    def report_of(self, version):
        reports = self._reports.get(timeout=PATIENCE)
        self._reports.put(reports)
        return next(report for report in reports if report.store_version == version)

    def close(self):
        self._commands.put(None)
        self._server.stop(0).wait()


@pytest.fixture
def scripted(cleanup):
    controller = ScriptedController()
    cleanup.callback(controller.close)
    return controller


def test_an_older_store_never_moves_a_sidecar_backwards(scripted, start_sidecar):
    sidecar = start_sidecar(scripted)
    scripted.assign(20, 2, streams(200))
    scripted.assign(10, 1, streams(100))
    scripted.assign(30, 3, streams(300))
    report = scripted.report_of(30)
    assert (dict(report.labels), report.config_version, report.ready) == ({"app": "web"}, 3, True)
    assert applied(sidecar) == ["web@2", "web@3"]


def test_a_sidecar_names_the_option_that_it_lacks_and_takes_none_of_the_rest(
    scripted, start_sidecar
):
    sidecar = start_sidecar(scripted)
    scripted.assign(1, 1, {"options": {"http2": {"max_concurrent_streams": 5, "warp_speed": 9}}})
    report = scripted.report_of(1)
    assert report.outdated and not report.applied
    expected = f'release {report.release} cannot read web: unknown option "warp_speed"'
    assert expected in report.rejection
    assert setting(sidecar) == ("256", "default")


def test_an_outdated_sidecar_is_reported_as_such(controller, cleanup):
    channel = grpc.insecure_channel(controller.address, [("grpc.enable_http_proxy", 0)])
    subscribe = cleanup.enter_context(channel).stream_stream(
        f"/{SERVICE}/Subscribe",
        messages().Sidecar.SerializeToString,
        messages().SidecarCommand.FromString,
    )
    reports = queue.Queue()
    cleanup.callback(reports.put, None)
    state = {"instance_id": "i", "name": "old\x1b[2J", "labels": {"app": "web"}, "ready": True}
    reports.put(messages().Sidecar(**state))
    commands = subscribe(iter(reports.get, None), timeout=PATIENCE)
    assert not next(commands).assignment.policies
    controller.apply(policy(streams(300)), wait=False)
    offered = [each.id for each in next(commands).assignment.policies]
    reports.put(messages().Sidecar(**state, offered=offered, rejection="too new", outdated=True))
    result = controller.fleet("status", "--wait", check=False)
    assert result.returncode == 1 and "old\\u001b[2J rejected revision 1: too new" in result.stdout
    assert "SidecarOutdated" in controller.fleet("status", "--json").stdout
    assert not next(commands).assignment.policies
    reports.put(messages().Sidecar(**state, rejection="too new", outdated=True))
    wait_until(lambda: " outdated " in controller.fleet("list").stdout, "the listing to say so")
