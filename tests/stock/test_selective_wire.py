"""Selective repeat's frames, as tshark and scapy see them."""

from types import SimpleNamespace

import pytest
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap

from support.capture import ACKNOWLEDGE, capturing, packets_in
from support.recovery import MOST_OFFERS, REPORT, SELECTIVE
from support.sandbox import LEFT, RIGHT
from support.wire import icrc_by_scapy, tshark

MARK = 0x20
OFFER = "infiniband.reth.va == 0x75726f63652d5352"
MESSAGES = 20
# The opcodes of a message's three packets.
OPCODES = {"send": [0, 1, 2], "write": [6, 7, 8], "read": [13, 14, 15]}
READ_REQUEST = 12


def capture_perftest(sandbox, operation):
    with capturing(sandbox, LEFT.link) as path:
        sandbox.run_pair((LEFT, RIGHT), f"ib_{operation}_bw", "-F", "-s", 2049, "-m", 1024,
                         "-n", MESSAGES, "-t", 1)
    frames = [frame for frame in rdpcap(str(path)) if BTH in frame]
    packets = packets_in(sandbox, path)
    assert len(packets) == len(frames)
    for packet, frame in zip(packets, frames):
        packet.marks = frame[BTH].resv7
        packet.is_offer = b"uroce-SR" in bytes(frame)
    return SimpleNamespace(path=path, frames=frames, packets=packets)


@pytest.mark.parametrize("operation", OPCODES)
def test_tshark_and_scapy_accept_selective_traffic(sandbox, operation):
    sandbox.add_cable(*SELECTIVE)
    capture = capture_perftest(sandbox, operation)
    assert tshark(sandbox, capture.path,
                  "-Y", "_ws.malformed || _ws.expert.severity >= warning") == ""
    assert "RC RDMA Write Only" in tshark(sandbox, capture.path, "-Y", OFFER)
    assert REPORT in {packet.opcode for packet in capture.packets}
    assert [frame for frame in capture.frames if frame[BTH].icrc != icrc_by_scapy(frame)] == []

    data = [packet for packet in capture.packets if not packet.is_offer
            and packet.opcode not in (REPORT, ACKNOWLEDGE, READ_REQUEST)]
    # A busy machine may have a packet sent twice.
    assert {((packet.psn - data[0].psn) % 2**24, packet.opcode) for packet in data} == set(
        enumerate(OPCODES[operation] * MESSAGES))
    assert (data[0].marks, data[-1].marks) == (0, MARK)


@pytest.mark.parametrize("responder, requester, offers", [
    ((), (), 0), (SELECTIVE, (), 0), ((), SELECTIVE, MOST_OFFERS)],
    ids=["default", "selective_responder", "selective_requester"])
def test_a_default_link_meets_nothing_new_but_offers(sandbox, responder, requester, offers):
    sandbox.plug(LEFT, *responder)
    sandbox.plug(RIGHT, *requester)
    for end in (LEFT, RIGHT):
        sandbox.wait_for_state(end.link, "up")
    packets = capture_perftest(sandbox, "write").packets
    assert sum(packet.is_offer for packet in packets) == offers
    assert {(packet.opcode, packet.marks) for packet in packets if not packet.is_offer} == {
        (opcode, 0) for opcode in (*OPCODES["write"], ACKNOWLEDGE)}
