"""Controllers and their sidecars as processes, policies for them, and load."""

import collections
import functools
import json
import subprocess
import threading
import types

from google.protobuf import descriptor_pb2, message_factory

from support import http1
from support.outrider import ROOT, Outrider, run
from support.waiting import wait_until

STREAMS = "http2.max_concurrent_streams"


@functools.cache
def messages():
    """The message types of api/fleet.proto, by their short names."""
    command = ["protoc", "--include_imports", "--descriptor_set_out=/dev/stdout", "api/fleet.proto"]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
    found = message_factory.GetMessages(files.file)
    return types.SimpleNamespace(**{name.rsplit(".")[-1]: kind for name, kind in found.items()})


def streams(count):
    """A config that does no harm."""
    return {"options": {"http2": {"max_concurrent_streams": count}}}


# A sidecar takes it, and then refuses the requests of `Load`.
HARMFUL = {"options": {"http": {"max_body_size": "1KiB"}}}

# The controller takes it, and a sidecar does not.
UNUSABLE = {"upstreams": [{"name": "x", "endpoints": ["https://[::1]"], "tls": {"ca": "/no.crt"}}]}


def policy(config, name="web", labels=None, namespace=None, priority=None, **rollout):
    spec = {
        "selector": {"matchLabels": {"app": "web"} if labels is None else labels},
        "config": config,
        "rollout": {"pause": "0s", **rollout},
        **({} if priority is None else {"priority": priority}),
    }
    return {
        "apiVersion": "outrider.internal/v1alpha1",
        "kind": "ProxyPolicy",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "spec": spec,
    }


def setting(sidecar, name=STREAMS):
    """(value, layer), as the sidecar's own control API has them."""
    (found,) = sidecar.ctl_json("get", name)["settings"]
    return found["value"], found["layer"].removeprefix("LAYER_").lower()


def applied(sidecar):
    """Each set of revisions that the sidecar has put in force, such as `base@1,web@2`."""
    return [line.get("by", "") for line in sidecar.log(msg="config changed", source="fleet")]


class Controller(Outrider):
    """`outrider controller`. `credentials` are the flags with which `fleet` calls it."""

    credentials = ()

    @functools.cached_property
    def address(self):
        return self.log(msg="listening", service="fleet")[-1]["address"]

    def fleet(self, *args, check=True, credentials=None, input=""):
        flags = self.credentials if credentials is None else credentials
        result = run("fleet", "--controller", self.address, *flags, *args, input=input)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def apply(self, document, wait=True, **kwargs):
        flags = ["--wait"] if wait else []
        return self.fleet("apply", "-", *flags, input=json.dumps(document), **kwargs)

    def sidecars(self, *flags):
        """As `fleet list` has them; none while there is no leader."""
        result = self.fleet("list", "--json", *flags, check=False)
        return json.loads(result.stdout)["sidecars"] if result.returncode == 0 else []

    def wait_for_sidecars(self, count, *flags):
        wait_until(
            lambda: sum(each["ready"] for each in self.sidecars(*flags)) == count,
            f"{count} ready sidecars",
        )


class Load:
    """Requests to each sidecar in turn, on kept connections. `outcomes` counts them by sidecar."""

    def __init__(self, sidecars):
        self.outcomes = {sidecar: collections.Counter() for sidecar in sidecars}
        self._addresses = {sidecar: sidecar.address for sidecar in sidecars}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        connections = {}
        while not self._stop.wait(0.02):
            for sidecar, address in self._addresses.items():
                try:
                    client = connections.get(sidecar) or http1.dial(address)
                    connections[sidecar] = client
                    outcome = client.exchange("POST", body=bytes(2000)).status
                except (OSError, http1.Truncated) as error:
                    outcome = repr(error)
                self.outcomes[sidecar][outcome] += 1
                if outcome != 200 and sidecar in connections:
                    connections.pop(sidecar).close()
        for client in connections.values():
            client.close()

    def failing(self):
        return {sidecar for sidecar, counts in self.outcomes.items() if set(counts) - {200}}

    def wait_for_more(self, count=5):
        """Until each sidecar has answered so many more requests well."""
        goals = {sidecar: counts[200] + count for sidecar, counts in self.outcomes.items()}
        wait_until(lambda: all(self.outcomes[s][200] >= n for s, n in goals.items()), "requests")

    def close(self):
        self._stop.set()
        self._thread.join()
