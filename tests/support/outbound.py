"""For the tests of outbound calls."""

import json
import sys

from support.http1 import dial
from support.outrider import ROOT

PROGRAMS = ROOT / "tests/integration/outbound/programs"
OUTBOUND = ("127.0.0.1", 9000)  # In the caller's pod.


def name(endpoint):
    return "%s:%d" % endpoint.address


def health(proxy):
    return {each["address"]: each["health"] for each in proxy.ctl_json("endpoints")["endpoints"]}


def addresses(pods):
    return [pod.address for pod in pods]


def answerers(count=12):
    with dial(OUTBOUND) as client:
        return {client.exchange().body.decode() for _ in range(count)}


class GrpcCaller:
    """A real client in `pod`. It is a process, since gRPC's threads cannot be kept in a pod."""

    def __init__(self, pod):
        self._process = pod.spawn(sys.executable, PROGRAMS / "grpc_starter.py")

    def start(self, count, timeout=60):
        for _ in range(count):
            print(json.dumps(timeout), file=self._process.stdin, flush=True)

    def outcomes(self, count):
        """Of the next calls to end: the pods that answered, and the names of other statuses."""
        return {self._process.stdout.readline().strip() for _ in range(count)}

    def call(self, count, timeout=60):
        self.start(count, timeout)
        return self.outcomes(count)
