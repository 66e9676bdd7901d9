"""A bridge in a private network namespace, with a uroce link on one port and guests on others."""

import json
import os
from contextlib import contextmanager

import pytest

from guest.machine import why_no_guest
from support.sandbox import End, Sandbox

OUTSIDE = End("outside", "198.18.0.1", "fd00:198:18::1")
GUEST_KERNEL = End(None, "198.18.0.2", "fd00:198:18::2")
INTERFACE = "veth0"
LOSS_PERCENT = 2
UNPRIVILEGED = ["setpriv", "--bounding-set=-all"]
IS_FULL = os.environ.get("UROCE_INTEROP") == "full"
RECOVERY = os.environ.get("UROCE_INTEROP_RECOVERY") or "go-back-n"


class Network:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.tap_count = 0
        # With ARP on, the bridge would answer for the namespace's addresses, and take their frames.
        self.ip("link add name bridge0 arp off up type bridge mcast_snooping 0",
                f"link add name {INTERFACE} up type veth peer name port0",
                "link set dev port0 master bridge0 up",
                f"address add {OUTSIDE.ipv4}/24 dev {INTERFACE}",
                f"address add {OUTSIDE.ipv6}/64 dev {INTERFACE} nodad")
        # A batch is cut up before the bridge, which then loses packets singly, as a switch does.
        sandbox.call("ethtool", "--features", INTERFACE, "tx-udp-segmentation", "off")
        if path := os.environ.get("UROCE_INTEROP_CAPTURE"):
            capture = sandbox.spawn("dumpcap", "-q", "-i", "port0", "-w", os.path.abspath(path))
            capture.wait_until(lambda: "File:" in capture.output, "dumpcap captures")
        self.add_link(privileged=True)

    def add_link(self, privileged, recovery=RECOVERY):
        self.privileged = privileged
        prefix = [] if privileged else UNPRIVILEGED
        said = self.sandbox.call(*prefix, self.sandbox.executable, "link", "add", OUTSIDE.link,
                                 "--netdev", INTERFACE, "--recovery", recovery).stdout
        assert ("driver af_packet" if privileged else "driver udp") in said
        self.sandbox.wait_for_state(OUTSIDE.link, "up")

    def change_to_iwarp(self, crc):
        self.sandbox.uroce("link", "del", OUTSIDE.link)
        self.sandbox.call(*UNPRIVILEGED, self.sandbox.executable, "link", "add", OUTSIDE.link,
                          "--netdev", INTERFACE, "--transport", "iwarp", "--crc", crc)
        self.sandbox.wait_for_state(OUTSIDE.link, "up")

    @contextmanager
    def recovering(self, recovery):
        """The link is replaced meanwhile by one with that recovery."""
        self.sandbox.uroce("link", "del", OUTSIDE.link)
        self.add_link(self.privileged, recovery)
        try:
            yield
        finally:
            self.sandbox.uroce("link", "del", OUTSIDE.link)
            self.add_link(self.privileged)

    def ip(self, *lines):
        self.sandbox.call("ip", "-batch", "-", input="\n".join(lines))

    def plug(self, device):
        """Returns the QEMU options for a NIC on a new port of the bridge."""
        self.tap_count += 1
        tap = f"tap{self.tap_count}"
        self.ip(f"tuntap add {tap} mode tap", f"link set dev {tap} master bridge0 up")
        return ["-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no",
                "-device", f"{device},netdev={tap},romfile=,mac=02:00:00:00:00:{self.tap_count:02}"]

    @contextmanager
    def losing(self, among_first=10 ** 9):
        """Drops RoCE frames at random. Gives a function that counts them: (outside's, guests')."""
        rule = (f"udp dport 4791 numgen inc mod {2 ** 31} < {among_first} "
                f"numgen random mod 100 < {LOSS_PERCENT} counter drop")
        empty_read_response = "udp dport 4791 udp length 28 @th,64,8 0x10"  # rxe cannot repeat it
        self.sandbox.call("nft", "-f", "-", input=f"""
            table bridge loss {{
                chain forward {{
                    type filter hook forward priority 0
                    iifname port0 {rule}
                    oifname port0 {empty_read_response} accept
                    oifname port0 {rule}
                }}
            }}""")
        try:
            yield self.dropped
        finally:
            self.sandbox.call("nft", "delete", "table", "bridge", "loss")

    def dropped(self):
        listing = self.sandbox.call("nft", "--json", "list", "table", "bridge", "loss").stdout
        return [step["counter"]["packets"] for entry in json.loads(listing)["nftables"]
                for step in entry.get("rule", {}).get("expr", []) if "counter" in step]


@contextmanager
def open_network():
    """Where there can be no guest, the short form is skipped and the full one fails."""
    give_up = pytest.fail if IS_FULL else pytest.skip
    if reason := why_no_guest():
        give_up(reason)
    if os.geteuid() != 0:
        give_up("making a network namespace needs root")
    with Sandbox() as outer:
        attempt = outer.call("unshare", "--net", "sh", "-ec",
                             "ip link add type bridge; ip link add type veth; "
                             "ip tuntap add mode tap; nft add table bridge trial", status=None)
        if attempt.returncode != 0:
            give_up(f"cannot make the guests' network: {attempt.stderr.strip()}")
        holder = outer.spawn("unshare", "--net", "sh", "-c", "echo made; exec sleep 7200")
        holder.wait_until(lambda: "made" in holder.output, "the namespace exists")
        with Sandbox(prefix=["nsenter", f"--net=/proc/{holder.pid}/ns/net"]) as sandbox:
            yield Network(sandbox)


def bring_up_eth0(guest):
    guest.shell(f"""
        echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
        ip link set eth0 up
        ip address add {GUEST_KERNEL.ipv4}/24 dev eth0
        ip address add {GUEST_KERNEL.ipv6}/64 dev eth0""")
