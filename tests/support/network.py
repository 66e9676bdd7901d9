"""Network namespaces that stand for machines, and the veth pairs between them."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from support.installed import NOBODY, output_of
from support.sandbox import Sandbox
from support.system import is_listening, wait_until

PERFTEST_PORT = 18515
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
SEND_FRAMES = """
import socket, sys
port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
port.bind(("eth0", 0))
for line in sys.stdin:
    port.send(bytes.fromhex(line))
"""


def with_hostname(name):
    """A prefix for commands."""
    return ["unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "sh"]


class Host(Sandbox):
    """A sandbox in the network namespace of process `pid`. Its link is called `roce`."""

    def __init__(self, pid):
        super().__init__(prefix=["nsenter", f"--net=/proc/{pid}/ns/net"])
        self.pid = pid
        self.ipv4 = self.ipv6 = None
        self.gateways = []
        self.ip("link set lo up")
        # Otherwise a new IPv6 address cannot be used for a second.
        self.set("ipv6/conf/default/accept_dad", 0)

    def as_root(self, *command, **options):
        return output_of("nsenter", f"--net=/proc/{self.pid}/ns/net", *command, **options)

    def ip(self, line):
        return self.as_root("ip", *line.split())

    def set(self, setting, value):
        self.as_root("tee", f"/proc/sys/net/{setting}", input=str(value))

    def take_addresses(self, subnet, number, interface="eth0"):
        """With no interface, they are for a link that owns its port."""
        self.ipv4 = f"198.18.{subnet}.{number}"
        self.ipv6 = str(ipaddress.ip_address(f"fd00:198:18:{subnet}::{number}"))
        if interface:
            self.ip(f"address add {self.ipv4}/24 dev {interface}")
            self.ip(f"address add {self.ipv6}/64 dev {interface}")

    def wait_for_carrier(self, interface="eth0"):
        wait_until(lambda: json.loads(self.ip(f"-json link show {interface}"))[0]["operstate"]
                   == "UP", f"{interface} is up")

    def become_nobody(self, install):
        """From here on, commands other than as_root()'s have no privilege."""
        install(self, "prefix")
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        self.env.update(HOME=str(self.folder), PATH=f"{self.executable.parent}:/usr/bin:/bin")
        self.prefix = [*self.prefix, *AS_NOBODY]

    def send_frames(self, frames):
        """Out of eth0, from one core, which keeps them in order."""
        self.call("taskset", "-c", min(os.sched_getaffinity(0)), sys.executable, "-c", SEND_FRAMES,
                  input="\n".join(frame.hex() for frame in frames))

    def segment_in_software(self):
        """The peer then gets packets, as it would from a wire, and not batches."""
        self.as_root("ethtool", "--features", "eth0", "tx-udp-segmentation", "off", "tx", "off")

    def share(self, *options):
        """Puts the link on eth0, beside the kernel, and returns what `link add` said."""
        said = self.uroce("link", "add", "roce", "--netdev", "eth0", *options).stdout
        self.wait_for_state("roce", "up")
        return said

    def own(self, *options):
        """Puts the link on eth0 through DPDK, with addresses that the kernel does not have."""
        self.uroce("link", "add", "roce", "--vdev", "net_af_packet0,iface=eth0",
                   "--address", f"{self.ipv4}/24", "--address", f"{self.ipv6}/64", *options)
        self.wait_for_state("roce", "up")

    def unreachables_sent(self):
        """The ICMP and ICMPv6 errors of that kind that the kernel has sent."""
        folder = Path(f"/proc/{self.pid}/net")
        names, values = (line.split() for line in (folder / "snmp").read_text().splitlines()
                         if line.startswith("Icmp:"))
        ipv6 = dict(line.split() for line in (folder / "snmp6").read_text().splitlines())
        return int(values[names.index("OutDestUnreachs")]) + int(ipv6["Icmp6OutDestUnreachs"])

    def watch_events(self):
        watcher = self.start("stdbuf", "-oL", "ibv_asyncwatch")
        watcher.wait_until(lambda: "async event FD" in watcher.output, "the device is open")
        return watcher

    @contextlib.contextmanager
    def capture(self, last_summary):
        """Gives a function that lists fields of eth0's frames, for use after the `with`.

        The capture ends once tshark has printed `last_summary`.
        """
        path = self.folder / "frames.pcapng"
        tshark = self.start_tshark(path, "-i", "eth0")

        def fields(display_filter, *names):
            rows = self.call("tshark", "-n", "-r", path, "-Y", display_filter, "-T", "fields",
                             *(f"-e{name}" for name in names)).stdout
            return {tuple(row.split("\t")) for row in rows.splitlines()}
        yield fields
        tshark.wait_until(lambda: last_summary in tshark.output, "tshark has caught up")
        os.kill(tshark.pid, signal.SIGINT)
        tshark.finish()


class Network(contextlib.ExitStack):
    def host(self):
        if os.geteuid() != 0:
            pytest.skip("making a network namespace needs root")
        outside = self.enter_context(Sandbox())
        attempt = outside.call("unshare", "--net", "true", status=None)
        if attempt.returncode != 0:
            pytest.skip(f"cannot make a network namespace: {attempt.stderr.strip()}")
        holder = outside.spawn("unshare", "--net", "sh", "-c", "echo made; exec sleep 900")
        holder.wait_until(lambda: "made" in holder.output, "the namespace exists")
        return self.enter_context(Host(holder.pid))

    @staticmethod
    def join(host, other, other_interface="eth0", interface="eth0"):
        queues = "numrxqueues 4 numtxqueues 4"
        host.ip(f"link add name {interface} {queues} type veth "
                f"peer name {other_interface} {queues} netns {other.pid}")
        for end, name in ((host, interface), (other, other_interface)):
            end.as_root("ethtool", "--set-channels", name, "rx", "1", "tx", "1")
            end.ip(f"link set {name} up")
        host.wait_for_carrier(interface)
        other.wait_for_carrier(other_interface)

    def pair(self, interface="eth0"):
        """Two hosts back to back."""
        hosts = self.host(), self.host()
        self.join(*hosts)
        for number, host in enumerate(hosts, 1):
            host.take_addresses(0, number, interface)
        return hosts

    def routed(self, interface="eth0"):
        """Two hosts on subnets 0 and 1, and the router that is number 254 on both."""
        router = self.host()
        router.set("ipv4/ip_forward", 1)
        router.set("ipv6/conf/all/forwarding", 1)
        hosts = self.host(), self.host()
        for subnet, host in enumerate(hosts):
            self.join(host, router, f"eth{subnet}")
            router.take_addresses(subnet, 254, f"eth{subnet}")
            host.take_addresses(subnet, 1, interface)
            host.gateways = [router.ipv4, router.ipv6]
            for gateway in host.gateways if interface else []:
                host.ip(f"route add default via {gateway}")
        return *hosts, router


def share(driver, *hosts, options=()):
    """Puts a link on each host's eth0, or skips the test if af_xdp cannot work here."""
    for host in hosts:
        try:
            said = host.share("--driver", driver, *options)
        except AssertionError as failure:
            if lack := re.search("af_xdp.*(not permitted|not supported|not implemented)",
                                 str(failure)):
                pytest.skip(lack[0])
            raise
        assert said.startswith(f"roce: netdev eth0, driver {driver}, MTU 1500, path MTU 1024\n")
    return hosts


def start_conversation(server_host, client_host, *command, meet_at=None):
    """Starts both ends of a program that takes `-p PORT [HOST]`."""
    server = server_host.start(*command, "-p", PERFTEST_PORT)
    server.wait_until(lambda: is_listening(PERFTEST_PORT, server.pid), "the server listens")
    return server, client_host.start(*command, "-p", PERFTEST_PORT, meet_at or server_host.ipv4)


def converse(*hosts_and_command, meet_at=None):
    """Runs both ends of such a program, and returns the client's output."""
    server, client = start_conversation(*hosts_and_command, meet_at=meet_at)
    output = client.finish()
    server.finish()
    return output


def start_rping_server(host, address, size=5001, link="roce"):
    def listeners():
        return host.stat(link)["objects"]["cm_listeners"]
    others = listeners()
    server = host.start("rping", "-s", "-a", address, "-V", "-C", 5, "-S", size)
    server.wait_until(lambda: listeners() > others, "rping listens")
    return server


def run_rping_client(host, address, *options, size=5001):
    client = host.start("rping", "-c", "-a", address, "-V", "-v", "-C", 5, "-S", size, *options)
    assert "rdma-ping-4" in client.finish()


def rping(server_host, client_host, address, *client_options, size=5001):
    """Checks every byte of some messages of several packets."""
    server = start_rping_server(server_host, address, size)
    run_rping_client(client_host, address, *client_options, size=size)
    assert "mismatch" not in server.finish()
