"""Frames that left a --vdev port, as tshark and scapy see them on a veth pair."""

import os
import signal

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap

from support.sandbox import LEFT, RIGHT
from support.wire import icrc_by_scapy, tshark

PATH_MTU = 1024
SIZES = [1, 2, 3, PATH_MTU + 1]
ITERATIONS = 5
ACKNOWLEDGE, READ_REQUEST = 17, 12
# The opcodes of a message's only, first and last packet.
OPCODES = {"send": (4, 0, 2), "write": (10, 6, 8), "read": (16, 13, 15)}


def join_by_veth(sandbox):
    sandbox.call("ip", "link", "add", "name", LEFT.link, "type", "veth", "peer", "name", RIGHT.link)
    for end in (LEFT, RIGHT):
        sandbox.call("ip", "link", "set", "dev", end.link, "up")
    for end in (LEFT, RIGHT):
        sandbox.add_end(end, "--vdev", f"net_af_packet0,iface={end.link}", "--mtu", "1500")
    for end in (LEFT, RIGHT):
        sandbox.wait_for_state(end.link, "up")


def capture_perftest(sandbox, path):
    # af_packet transmits past the capture point, so each direction is seen where it arrives.
    capture = sandbox.start_tshark(path, "-i", LEFT.link, "-i", RIGHT.link)
    for operation in OPCODES:
        for size in SIZES:
            sandbox.run_pair((LEFT, RIGHT), f"ib_{operation}_bw", "-F", "-s", size,
                             "-n", ITERATIONS, "-m", PATH_MTU)
    # Each direction is printed in order, so these two frames show that tshark has the rest.
    sandbox.run_pair((LEFT, RIGHT), "ibv_ud_pingpong", "-g", "0", "-n", "1", "-s", "64")
    capture.wait_until(lambda: capture.output.count("UD Send Only") == 2, "tshark catches up")
    os.kill(capture.pid, signal.SIGINT)
    capture.finish()


def packets_by_tshark(sandbox, path):
    """The opcode and the payload's length, less padding, of each RC packet."""
    extension_bytes = {6: 16, 10: 16, READ_REQUEST: 16, 13: 4, 15: 4, 16: 4, ACKNOWLEDGE: 4}
    udp_bth_and_icrc_bytes = 8 + 12 + 4
    rows = tshark(sandbox, path, "-Y", "infiniband.bth.opcode < 32", "-T", "fields",
                  "-e", "infiniband.bth.opcode", "-e", "udp.length", "-e", "infiniband.bth.padcnt")
    packets = []
    for opcode, length, padding in (map(int, row.split()) for row in rows.splitlines()):
        assert length % 4 == 0
        overhead = udp_bth_and_icrc_bytes + extension_bytes.get(opcode, 0) + padding
        packets.append((opcode, length - overhead))
    return packets


def test_tshark_and_scapy_accept_our_frames(isolated):
    path = isolated.folder / "frames.pcapng"
    join_by_veth(isolated)
    capture_perftest(isolated, path)

    assert tshark(isolated, path, "-Y", "_ws.malformed || _ws.expert.severity >= warning") == ""
    assert tshark(isolated, path, "-Y", "!infiniband && !arp && !icmpv6") == ""
    assert tshark(isolated, path, "-Y", "arp") != ""

    expected = {(ACKNOWLEDGE, 0), (READ_REQUEST, 0)}
    for only, first, last in OPCODES.values():
        expected |= {(only, 1), (only, 2), (only, 3), (first, PATH_MTU), (last, 1)}
    packets = packets_by_tshark(isolated, path)
    assert set(packets) == expected

    frames = [frame for frame in rdpcap(str(path)) if BTH in frame]
    assert len(frames) >= len(packets)
    assert {frame[IP].src for frame in frames} == {LEFT.ipv4, RIGHT.ipv4}
    assert [frame for frame in frames if frame[BTH].icrc != icrc_by_scapy(frame)] == []
