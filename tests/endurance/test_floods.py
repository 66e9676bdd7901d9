"""Floods from a stranger on the wire leave memory bounded and good traffic flowing."""

import sys
from pathlib import Path

import pytest

from support.network import rping
from support.system import status_of

FLOODER = Path(__file__).with_name("flooder.py")
ROUND = 50_000


def kibibytes(link):
    return int(status_of(link["pid"])["RssAnon"].split()[0])


@pytest.mark.parametrize("kind, counter", [
    ("requests", "cm_rejects_sent"),
    ("requests-to-a-listener", "cm_requests_dropped"),
    ("arp", "port_rcv_packets"),
    ("garbage", "rx_icrc_encapsulated"),
])
def test_a_flood(network, kind, counter):
    victim, peer = network.pair(interface=None)
    for host in (victim, peer):
        host.own()
    # This listener never takes a request, so its backlog fills.
    listener = victim.start("ucmatose", "-p", 7000)
    listener.wait_until(lambda: victim.stat("roce")["objects"]["cm_listeners"], "it listens")
    victim.call("kill", "-STOP", listener.pid)

    flooder = peer.spawn(sys.executable, FLOODER, kind, victim.stat("roce")["mac"], victim.ipv4)

    def memory_after_another_round():
        goal = victim.counter("roce", "port_rcv_packets") + ROUND
        flooder.wait_until(lambda: victim.counter("roce", "port_rcv_packets") > goal, "it floods")
        return kibibytes(victim.stat("roce"))

    before = memory_after_another_round()
    rping(victim, peer, victim.ipv4)
    memory_after_another_round()
    after = memory_after_another_round()
    print(f"{kind}: {before} KiB, then {after} KiB")
    assert after < before + 4096
    assert victim.counter("roce", counter) > 1000
