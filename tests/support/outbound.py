"""For the tests of outbound calls."""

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
