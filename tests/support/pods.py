"""Pods as network namespaces on a bridge, with dnsmasq as their cluster's DNS.

Each namespace is held by a process and has no name, so nothing of it outlasts the test, and no
packet can leave it.
"""

import os
import shutil
import signal
import subprocess

import pytest

from support.namespaces import launcher_into, network_of

DOMAIN = "svc.cluster.local"
NODE_ADDRESS = "10.77.0.1"
# Without an address of its own, a bridge takes its ports' lowest, which changes as pods are added.
BRIDGE = "address 02:00:00:00:00:01 type bridge"


class Namespace:
    def __init__(self, cleanup):
        self._cleanup = cleanup
        self.pid = self._spawn("unshare", "--net", "sh", "-c", "echo; exec cat").pid
        self.launcher = launcher_into(self.pid)
        self.ip("link set lo up")

    def _spawn(self, *command):
        process = self._cleanup.enter_context(
            subprocess.Popen(
                [*map(str, command)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT, text=True,
            )
        )
        self._cleanup.callback(process.kill)
        assert process.stdout.readline(), f"{command} did not start"
        return process

    def spawn(self, *command):
        """Starts a process here, and returns it once it has printed a line."""
        return self._spawn(*self.launcher, *command)

    def ip(self, *commands):
        script = "\n".join(commands)
        subprocess.run([*self.launcher, "ip", "-batch", "-"], input=script, text=True, check=True)

    def drop_packets(self, drop=True):
        """Makes it lose all that it sends to other pods, as if its node had failed."""
        self.ip(f"route {'add' if drop else 'delete'} blackhole 10.77.0.0/25")

    def entered(self):
        return network_of(self.pid)


class Node:
    """The bridge and the DNS server. Skips the test where they cannot be made."""

    def __init__(self, cleanup, directory, dns_port=53, ttl=1):
        if missing := [tool for tool in ("dnsmasq", "ip", "nsenter") if not shutil.which(tool)]:
            pytest.skip(f"needs {missing}")
        if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
            pytest.skip("needs root, and network and mount namespaces")
        self._cleanup = cleanup
        self._pods = 0
        self.namespace = Namespace(cleanup)
        self.namespace.ip(
            f"link add br0 {BRIDGE}", f"address add {NODE_ADDRESS}/24 dev br0", "link set br0 up"
        )
        self._hosts = directory / "hosts"
        self._hosts.touch()
        self._names = {}
        self.dnsmasq = self.namespace.spawn(
            "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
            f"--addn-hosts={self._hosts}", "--local=/#/", f"--local-ttl={ttl}",
            f"--port={dns_port}",
        )
        self._await_hosts()
        resolv = directory / "resolv.conf"
        resolv.write_text(
            f"search shop.{DOMAIN} {DOMAIN} cluster.local\n"
            f"nameserver {NODE_ADDRESS}\noptions ndots:5\n"
        )
        # A launcher that gives its process the resolv.conf of a pod in the namespace `shop`.
        self.with_dns = [
            "unshare", "--mount", "sh", "-c",
            'mount --bind "$0" /etc/resolv.conf && exec "$@"', resolv,
        ]

    def _await_hosts(self):
        assert any(f"read {self._hosts}" in line for line in self.dnsmasq.stdout)

    def add_pod(self):
        """A Namespace with an `address` and an `address6`."""
        self._pods += 1
        pod = Namespace(self._cleanup)
        pod.address, pod.address6 = f"10.77.0.{self._pods + 1}", f"fd77::{self._pods + 1}"
        link = f"pod{self._pods}"
        self.namespace.ip(
            f"link add {link} type veth peer name eth0 netns {pod.pid}",
            f"link set {link} master br0 up",
        )
        pod.ip(
            f"address add {pod.address}/24 dev eth0",
            f"address add {pod.address6}/64 dev eth0 nodad",
            "link set eth0 up",
        )
        return pod

    def publish(self, service, addresses):
        """Makes these the addresses of a headless Service, such as `orders.shop`."""
        self._names[f"{service}.{DOMAIN}"] = addresses
        self._hosts.write_text(
            "".join(f"{each} {name}\n" for name, some in self._names.items() for each in some)
        )
        self.dnsmasq.send_signal(signal.SIGHUP)
        self._await_hosts()
