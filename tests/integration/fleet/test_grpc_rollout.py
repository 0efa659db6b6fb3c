"""The rollout gate counts gRPC's failures, though their HTTP status is 200."""

import threading

import grpc

from support.fleet import policy
from support.grpc_echo import GrpcClient, GrpcServer
from support.waiting import PATIENCE


def test_a_policy_that_makes_every_call_unavailable_is_rolled_back(
    controller, start_sidecar, cleanup
):
    good = cleanup.enter_context(GrpcServer())
    bad = cleanup.enter_context(
        GrpcServer(unary=lambda _, context: context.abort(grpc.StatusCode.UNAVAILABLE, "no"))
    )
    sidecar = start_sidecar(controller, "--grant-socket", "%s:%d" % bad.address, upstream=good)
    client = cleanup.enter_context(GrpcClient(sidecar.address))
    controller.wait_for_sidecars(1)
    done = threading.Event()

    def load():
        while not done.wait(0.01):
            client.unary.future(b"", timeout=PATIENCE).code()

    thread = threading.Thread(target=load)
    thread.start()
    cleanup.callback(thread.join)
    cleanup.callback(done.set)
    harmful = policy({"upstreams": [{"name": "app", "endpoints": [bad.url]}]}, pause="1h")
    assert "error rate rose from 0.0%" in controller.apply(harmful, check=False).stderr
