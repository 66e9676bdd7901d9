"""Batches between the drivers of a kernel interface, and what they are on a wire."""

import itertools
import json
import os
import signal
import sys

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from support.installed import SOURCE_DIR, output_of, slow
from support.network import PERFTEST_PORT, converse, rping, share
from support.recovery import selective_counts
from support.sandbox import BUILD_DIR
from support.system import is_listening, wait_until

DRIVERS = ["af_packet", "af_xdp", "udp"]
LONG = 60001
LOSSES = ("rx_icrc_encapsulated", "rx_malformed", "out_of_sequence", "port_rcv_missed")


def assert_nothing_lost(*hosts):
    for host in hosts:
        counters = host.stat("roce")["counters"]
        assert {name: counters[name] for name in LOSSES} == dict.fromkeys(LOSSES, 0)


def exchange_everything(server, client):
    for address in (server.ipv4, server.ipv6):
        rping(server, client, address, size=LONG)
    converse(server, client, "ib_write_bw", "-F", "-s", "8", "-l", "32", "-n", "320")
    assert_nothing_lost(server, client)


def frames_arriving(host, action):
    """Returns the frames that reach the host during `action`."""
    path = host.folder / "wire.pcap"
    capture = host.start_tshark(path, "-i", "eth0", "-B", "64", "-f", f"udp and dst {host.ipv4}",
                                "-F", "pcap")
    before = host.counter("roce", "port_rcv_packets")
    action()
    count = host.counter("roce", "port_rcv_packets") - before
    capture.wait_until(lambda: capture.output.count(host.ipv4) >= count, "tshark has caught up")
    os.kill(capture.pid, signal.SIGINT)
    capture.finish()
    return [frame for frame in rdpcap(str(path)) if frame[UDP].dport == 4791]


def assert_scapy_agrees(frames):
    for frame in frames:
        again = Ether(bytes(frame))
        again[BTH].icrc = None
        assert bytes(again) == bytes(frame)
        assert frame[IP].flags == "DF" and frame[UDP].sport >= 0xc000
        assert len(frame) <= 1514
    assert max(frame[IP].id for frame in frames) > 50


@pytest.mark.parametrize("first, second", itertools.combinations_with_replacement(DRIVERS, 2))
def test_each_driver_reads_the_batches_of_each(network, first, second):
    server, client = network.pair()
    share(first, server)
    share(second, client)
    exchange_everything(server, client)
    assert all(host.counter("roce", "port_xmit_batches") > 0 for host in (server, client))


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_on_a_wire_every_packet_has_a_right_icrc(network, driver):
    server, client = network.pair()
    share("af_packet", server)
    share(driver, client)
    client.segment_in_software()
    assert_scapy_agrees(
        frames_arriving(server, lambda: rping(server, client, server.ipv4, size=LONG)))
    exchange_everything(server, client)


def test_a_kernel_that_does_not_describe_batches(network):
    server, client = network.pair()
    server.prefix += ["setarch", "--uname-2.6"]
    share("af_packet", server)
    share("udp", client)
    exchange_everything(server, client)


def test_packets_that_the_receiving_kernel_has_merged(network):
    server, client = share("udp", *network.pair())
    client.segment_in_software()
    server.as_root("ethtool", "--features", "eth0", "gro", "on")
    exchange_everything(server, client)


@slow
@pytest.mark.parametrize("recovery", ["go-back-n", "selective"])
def test_the_release_is_a_peer_once_the_interface_segments(network, recovery):
    old, new = network.pair()
    old.executable = output_of(
        sys.executable, "-Bc", "import builds; print(builds.released_uroce())",
        cwd=SOURCE_DIR / "perf", env={**os.environ, "UROCE_BUILD_DIR": str(BUILD_DIR)}).strip()
    share("af_packet", old)
    share("udp", new, options=["--recovery", recovery])
    new.segment_in_software()
    assert_scapy_agrees(frames_arriving(old, lambda: rping(old, new, old.ipv4, size=LONG)))
    exchange_everything(old, new)
    exchange_everything(new, old)
    assert selective_counts(new.stat("roce")["counters"]) == {}


def test_udp_takes_any_id_and_still_refuses_damage(network):
    host, sender = network.pair()
    share("udp", host)
    mac = json.loads(host.ip("-json link show eth0"))[0]["address"]

    def frame(ip_id):
        return bytes(Ether(dst=mac, src="02:00:00:00:00:02")
                     / IP(src=sender.ipv4, dst=host.ipv4, id=ip_id, flags="DF")
                     / UDP(sport=50000, dport=4791, chksum=0) / BTH(opcode=4, dqpn=99) / bytes(64))
    good = [frame(ip_id) for ip_id in (0, 1, 64, 0x1234, 0xffff)]
    damaged = [frame[:60] + b"\1" + frame[61:] for frame in good]
    sender.send_frames(good + damaged)
    wait_until(lambda: host.counter("roce", "port_rcv_packets") == 10, "all have arrived")
    counters = host.stat("roce")["counters"]
    assert counters["rx_no_qp"] == counters["rx_icrc_encapsulated"] == 5


def count_with_nft(host, *matches):
    """Gives a function that counts what has left eth0 for each match. A batch counts once."""
    rules = "\n".join(f"udp dport 4791 {match} counter" for match in matches)
    host.as_root("nft", "-f", "-", input=f"""table netdev counting {{ chain leaving {{
        type filter hook egress device eth0 priority 0\n{rules}\n}}\n}}""")

    def counts():
        listing = json.loads(host.as_root("nft", "--json", "list", "table", "netdev", "counting"))
        return [step["counter"]["packets"] for entry in listing["nftables"]
                for step in entry.get("rule", {}).get("expr", []) if "counter" in step]
    return counts


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("gid, family", [(0, "ip"), (1, "ip6")])
def test_frames_carry_their_class_and_priority(network, driver, gid, family):
    server, client = share(driver, *network.pair())
    counts = count_with_nft(client, "", f"meta priority 0:3 {family} dscp 26 {family} ecn ect0")
    converse(server, client, "ib_write_bw", "-F", "-n", "5", "-x", gid, "--tclass", "104")
    all_frames, marked = counts()
    assert all_frames == marked > 0
    assert server.counter("roce", "rx_prio3_packets") >= 5 * 64


# nftables 1.0.6 gets `ip6 ecn set ce` wrong.
@pytest.mark.parametrize("gid, mark", [(0, "ip ecn set ce"), (1, "@nh,0,16 set 0x6030")])
def test_dcqcn_works_through_udp_sockets(network, gid, mark):
    server, client, router = network.routed()
    share("udp", server, client)
    router.as_root("nft", "-f", "-", input=f"""table inet marking {{ chain passing {{
        type filter hook forward priority 0\nudp dport 4791 {mark}\n}}\n}}""")
    # One at a time, since no CNP is sent for what arrives before the way back is known.
    converse(server, client, "ib_write_bw", "-F", "-n", "5", "-t", "1", "-x", gid)
    assert server.counter("roce", "np_ecn_marked_roce_packets") >= 5 * 64
    wait_until(lambda: client.counter("roce", "rp_cnp_handled"), "the sender has heard a CNP")
    assert_nothing_lost(server, client)


@pytest.mark.parametrize("mtu", [1500, 9000])
@pytest.mark.parametrize("driver, options, qps", [("udp", ["--rx-ring", "128"], 1),
                                                  ("af_packet", [], 8)])
def test_full_windows_wait_for_a_link_that_is_off_its_core(network, driver, options, qps, mtu):
    """That --rx-ring asks for the socket buffer of an untuned host."""
    server, client = network.pair()
    for host in (server, client):
        host.ip(f"link set eth0 mtu {mtu}")
        host.share("--driver", driver, *options)
    line = ["ib_write_bw", "-F", "-D", "30", "-u", "22", "-q", qps, "-p", PERFTEST_PORT]
    sink = server.start(*line)
    sink.wait_until(lambda: is_listening(PERFTEST_PORT, sink.pid), "the server listens")
    source = client.start(*line, server.ipv4)
    source.wait_until(lambda: server.counter("roce", "port_rcv_packets") > 10000, "it receives")
    pid = server.suspend("roce")
    wait_until(lambda: client.counter("roce", "port_xmit_packets")
               == client.counter("roce", "port_xmit_packets"), "the windows are full")
    sent = client.counter("roce", "port_xmit_packets")
    os.kill(pid, signal.SIGCONT)
    source.wait_until(lambda: server.counter("roce", "port_rcv_packets") > sent, "it goes on")
    assert_nothing_lost(server, client)


def test_xdp_serves_every_receive_queue(network):
    server, client = network.pair()
    server.as_root("ethtool", "--set-channels", "eth0", "rx", "2")
    share("af_xdp", server)
    share("af_packet", client)
    server.as_root("ethtool", "--set-channels", "eth0", "rx", "4")
    client.as_root("ethtool", "--set-channels", "eth0", "tx", "4")
    # A NIC resets when its queues change, which is how the link hears of it.
    server.ip("link set eth0 down")
    server.wait_for_state("roce", "down")
    server.ip("link set eth0 up")
    for host in (server, client):
        host.wait_for_state("roce", "up")
    converse(server, client, "ib_write_bw", "-F", "-q", "64", "-n", "5", "-s", "4096")
    statistics = dict(line.strip().split(": ")
                      for line in server.as_root("ethtool", "-S", "eth0").splitlines()[1:])
    assert all(int(statistics[f"rx_queue_{queue}_xdp_redirect"]) for queue in range(4))
    assert_nothing_lost(server, client)


def test_af_packet_stands_in_where_xdp_would_get_batches(network):
    server, client = network.pair()
    server.ip("address flush dev eth0")
    server.ip("link add name br0 up type bridge")
    server.ip("link set eth0 master br0")
    server.take_addresses(0, 1, "br0")
    said = server.uroce("link", "add", "roce", "--netdev", "br0", "--driver", "af_xdp").stdout
    assert "driver af_packet" in said and "af_packet stands in" in said
    share("udp", client)
    server.wait_for_state("roce", "up")
    exchange_everything(server, client)
