"""Which frames the kernel's filters hand to a link that shares an interface."""

import json

import pytest
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, Dot1Q, Ether

from support.capture import start_capture
from support.network import rping, share

BOTH, NEITHER = {"af_packet", "af_xdp"}, set()
PACKET, XDP = {"af_packet"}, {"af_xdp"}


def cases(mac, ipv4, ipv6):
    """Gives each frame a name and the drivers that take it. Both take the last."""
    def ether(dst=mac, **fields):
        return Ether(dst=dst, src="02:00:00:00:00:00", **fields)

    def v4(dst=ipv4, **fields):
        return IP(src="198.18.0.2", dst=dst, **fields)

    def v6(dst=ipv6):
        return IPv6(src="fd00:198:18::2", dst=dst)
    roce = UDP(sport=50000, dport=4791) / bytes(32)
    reply = UDP(sport=4791, dport=50000) / bytes(32)
    tcp = TCP(dport=4791) / bytes(32)
    return {
        "IPv4": (ether() / v4() / roce, BOTH),
        "pause": (ether("01:80:c2:00:00:01", type=0x8808) / b"\1\1".ljust(46, b"\0"), BOTH),
        "IPv4 multicast": (ether("01:00:5e:46:12:01") / v4("239.198.18.1") / roce, BOTH),
        "IPv6 multicast": (ether("33:33:00:00:00:99") / v6("ff02::99") / roce, BOTH),
        "broadcast": (ether("ff:ff:ff:ff:ff:ff") / v4("198.18.0.255") / roce, BOTH),
        "IPv4 with only headers": (bytes(ether() / v4() / roce)[:42], BOTH),
        "IPv6 with only headers": (bytes(ether() / v6() / roce)[:62], BOTH),

        "ARP": (ether() / ARP(hwsrc="02:00:00:00:00:00", psrc="198.18.0.2", pdst=ipv4), NEITHER),
        "IPv4 to another port": (ether() / v4() / reply, NEITHER),
        "IPv6 to another port": (ether() / v6() / reply, NEITHER),
        "TCP in IPv4": (ether() / v4() / tcp, NEITHER),
        "TCP in IPv6": (ether() / v6() / tcp, NEITHER),
        "IPv4 options": (ether() / v4(options=[IPOption_NOP()] * 4) / roce, NEITHER),
        "IPv6 options": (ether() / v6() / IPv6ExtHdrHopByHop() / roce, NEITHER),
        "IPv6 fragment": (ether() / v6() / IPv6ExtHdrFragment(m=1) / roce, NEITHER),
        "IPv4 on a VLAN": (ether() / Dot1Q(vlan=5) / v4() / roce, NEITHER),
        "IPv6 on a VLAN": (ether() / Dot1Q(vlan=5) / v6() / roce, NEITHER),
        "IPv4 cut before the port": (bytes(ether() / v4() / roce)[:36], NEITHER),
        "IPv6 cut before the port": (bytes(ether() / v6() / roce)[:56], NEITHER),

        # A packet socket only copies frames, so it may leave these for the engine to refuse.
        "first IPv4 fragment": (ether() / v4(flags="MF") / roce, PACKET),
        "later IPv4 fragment": (ether() / v4(frag=8) / roce, PACKET),
        "another IPv4 address": (ether() / v4("198.18.0.9") / roce, PACKET),
        "another IPv6 address": (ether() / v6("fd00:198:18::9") / roce, PACKET),
        "IPv6 cut in the UDP header": (bytes(ether() / v6() / roce)[:61], PACKET),
        # XDP runs before the kernel has taken a tag off, or looked at the MAC.
        "a tag with only a priority": (ether() / Dot1Q(vlan=0, prio=3) / v4() / roce, PACKET),
        "another MAC": (ether("02:00:00:00:00:99") / v4() / roce, XDP),

        "IPv6": (ether() / v6() / roce, BOTH),
    }


@pytest.mark.parametrize("driver", sorted(BOTH))
def test_a_link_gets_only_its_own_frames(network, driver):
    host, sender = network.pair()
    share(driver, host)
    interface, = json.loads(host.ip("-json link show eth0"))
    frames = cases(interface["address"], host.ipv4, host.ipv6)
    wanted = [name for name, (_, drivers) in frames.items() if driver in drivers]

    # The last byte of the source MAC tells which frame it is.
    numbered = [bytes(frame)[:11] + bytes([number]) + bytes(frame)[12:]
                for number, (frame, _) in enumerate(frames.values())]
    path = host.folder / "taken.pcapng"
    capture = start_capture(host, "roce", "-w", path, "-c", len(wanted), "--duration", 20)
    sender.send_frames(numbered)
    capture.finish()
    sources = host.call("tshark", "-n", "-r", path, "-T", "fields", "-eeth.src").stdout
    assert [list(frames)[int(source[-2:], 16)] for source in sources.split()] == wanted


def test_xdp_needs_only_the_documented_capabilities(network):
    """Without CAP_PERFMON, the kernel's verifier is stricter about what a compiler may emit."""
    host, other = network.pair()
    share("af_xdp", other)
    # CAP_IPC_LOCK stands in for a higher limit on locked memory.
    host.prefix = [*host.prefix, "setpriv",
                   "--bounding-set=-all,+net_raw,+net_admin,+bpf,+ipc_lock"]
    assert "driver af_xdp" in host.share("--driver", "af_xdp")
    rping(host, other, host.ipv4)
