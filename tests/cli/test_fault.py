"""`uroce fault`."""

import re

import pytest

from support.capture import (
    INBOUND, OUTBOUND, capturing, packets_in, pingpong, requests, two_cores)
from support.network import converse
from support.recovery import REPORT, SELECTIVE
from support.sandbox import LEFT, RIGHT
from support.system import free_tcp_port, is_listening, wait_until

CONGESTION_EXPERIENCED = 3
GOOD_CHECKSUM = 1
WRITE_ONLY = 10


class Waiting:
    """A pingpong server that has told its QP and first PSN, and has yet to meet its client."""

    def __init__(self, sandbox, end):
        self.sandbox = sandbox
        port = free_tcp_port()
        self.command = ["stdbuf", "-oL", "ibv_rc_pingpong", "-g", "0", "-c", "-n", "5", "-p", port]
        self.server = sandbox.start(*self.command, options=end.run_options)
        self.server.wait_until(lambda: is_listening(port, self.server.pid), "the server listens")
        self.qp, self.psn = (int(number, 16) for number in
                             re.search(r"QPN (\w+), PSN (\w+)", self.server.output).groups())

    def meet(self, end):
        self.sandbox.start(*self.command, "127.0.0.1", options=end.run_options).finish()
        self.server.finish()


def test_faults_last_until_they_are_cleared(sandbox, loopback):
    def damaged_in_a_pingpong():
        before = sandbox.counter("loop", "duplicate_request")
        pingpong(sandbox, loopback, 20)
        return sandbox.counter("loop", "duplicate_request") - before

    sandbox.uroce("fault", "loop", "--duplicate", "1")
    assert damaged_in_a_pingpong() >= 160  # 20 messages each way, of 4 packets
    sandbox.uroce("fault", "loop", "--clear")
    assert damaged_in_a_pingpong() < 160  # a timeout on a busy machine may still repeat a few


def test_the_present_faults_are_shown_as_flags(sandbox, loopback):
    assert "no faults" in sandbox.uroce("fault", "loop").stdout
    flags = ("--drop 0.25 --mark 0.5 --delay 1 --delay-time 1500us --qp 0x000011 --psn 0x00002a "
             "--times 3 --seed 7")
    sandbox.uroce("fault", "loop", *flags.replace("1500us", "1.5ms").split())
    assert f": {flags}\n" in sandbox.uroce("fault", "loop").stdout
    sandbox.uroce("fault", "loop", "--clear")
    assert "no faults" in sandbox.uroce("fault", "loop").stdout


def test_marks_bring_cnps_to_the_sender(sandbox, cable):
    sandbox.uroce("fault", LEFT.link, "--mark", "0.1")
    sandbox.run_pair(cable, "ib_write_bw", "-F", "-s", "4096", "-n", "2000")
    receiver = sandbox.stat(LEFT.link)["counters"]
    assert receiver["np_ecn_marked_roce_packets"] == receiver["fault_marked"]
    assert 0.07 < receiver["fault_marked"] / receiver["rx_roce_packets"] < 0.13
    assert receiver["np_cnp_sent"] > 0
    assert sandbox.counter(RIGHT.link, "rp_cnp_handled") > 0


def test_a_mark_leaves_both_families_of_packet_sound(sandbox, cable):
    sandbox.uroce("fault", LEFT.link, "--mark", "1")
    with capturing(sandbox, LEFT.link) as path:
        for gid in (0, 1):
            pingpong(sandbox, cable, 2, gid)
    assert {(packet.direction, packet.ecn, packet.ecn6, packet.checksum)
            for packet in packets_in(sandbox, path)} == {
        (INBOUND, CONGESTION_EXPERIENCED, None, GOOD_CHECKSUM),
        (INBOUND, None, CONGESTION_EXPERIENCED, None),
        (OUTBOUND, 2, None, GOOD_CHECKSUM), (OUTBOUND, None, 2, None)}
    assert sandbox.counter(LEFT.link, "rx_icrc_encapsulated") == 0


def test_a_psn_is_dropped_once_and_its_retry_passes(sandbox, cable):
    server = Waiting(sandbox, LEFT)
    sandbox.uroce("fault", RIGHT.link, "--drop", "1", "--psn", (server.psn + 1) % 2**24)
    with capturing(sandbox, RIGHT.link) as path:
        server.meet(RIGHT)
    arrivals = [(packet.psn - server.psn) % 2**24 for packet in requests(packets_in(sandbox, path))
                if packet.direction == INBOUND]
    assert arrivals[:2] == [0, 2] and set(arrivals) == set(range(20))
    assert sandbox.counter(RIGHT.link, "fault_dropped") == 1
    assert "were set: 1\n" in sandbox.uroce("fault", RIGHT.link).stdout


@pytest.mark.parametrize("opcode", [REPORT, WRITE_ONLY], ids=["report", "offer"])
def test_a_report_or_an_offer_is_not_taken_for_the_packet_with_its_psn(sandbox, opcode):
    sandbox.add_cable(*SELECTIVE)
    server = Waiting(sandbox, LEFT)
    psn = server.qp if opcode == REPORT else (server.psn - 1) % 2**24
    sandbox.uroce("fault", RIGHT.link, "--mark", "1", "--psn", psn)
    with capturing(sandbox, RIGHT.link) as path:
        server.meet(RIGHT)
    assert (INBOUND, opcode, psn) in {(packet.direction, packet.opcode, packet.psn)
                                      for packet in packets_in(sandbox, path)}
    assert sandbox.counter(RIGHT.link, "fault_marked") == 0


def test_only_the_chosen_qp_is_damaged(sandbox, loopback):
    server = Waiting(sandbox, loopback[0])
    sandbox.uroce("fault", "loop", "--mark", "1", "--qp", hex(server.qp))
    with capturing(sandbox, "loop") as path:
        server.meet(loopback[1])
    assert {(packet.qp == server.qp, packet.ecn == CONGESTION_EXPERIENCED)
            for packet in packets_in(sandbox, path)} == {(True, True), (False, False)}


def test_a_seed_repeats_its_choices(sandbox, loopback):
    def marks_with(seed):
        sandbox.uroce("fault", "loop", "--mark", "0.5", "--seed", seed)
        with capturing(sandbox, "loop") as path:
            pingpong(sandbox, loopback, 5)
        return [packet.ecn for packet in packets_in(sandbox, path)[:40]]

    assert marks_with(1) == marks_with(1) != marks_with(2)


def times_of_answers(sandbox, address, link):
    output = sandbox.uroce("ping", address, "-I", link, "-c", "3", "-i", "0.001", "-W", "30").stdout
    return [float(time) for time in re.findall(r"time=([\d.]+) ms", output)]


def test_a_delay_holds_each_frame_for_its_time(sandbox, ends):
    sandbox.uroce("fault", ends[0].link, "--delay", "1", "--delay-time", "20ms")
    times = times_of_answers(sandbox, ends[0].ipv4, ends[1].link)
    assert len(times) == 3 and min(times) >= 20
    assert sandbox.counter(ends[0].link, "fault_delayed") >= 3


# UD has no timer that would wake the link, and no retry that would follow the frame.
@pytest.mark.parametrize("flags, counter", [
    ("--reorder 1", "fault_reordered"), ("--delay 1 --delay-time 5ms", "fault_delayed")])
def test_a_lone_frame_is_let_go(sandbox, loopback, flags, counter):
    sandbox.uroce("fault", "loop", *flags.split())
    sandbox.run_pair(loopback, "ibv_ud_pingpong", "-g", "0", "-n", "5")
    assert sandbox.counter("loop", counter) == 10


def test_delayed_frames_are_bounded_and_clearing_delivers_them(sandbox, loopback):
    sandbox.uroce("fault", "loop", "--delay", "1", "--delay-time", "60s")
    sandbox.run_pair(loopback, "ib_write_bw", "-F", "-c", "UC", "-s", "8", "-n", "10000")
    wait_until(lambda: sandbox.counter("loop", "fault_delayed") == 10000, "all have arrived")
    assert sandbox.counter("loop", "fault_delay_overflows") == 10000 - 8192
    assert sandbox.counter("loop", "port_rcv_packets") == 0
    sandbox.uroce("fault", "loop", "--clear")
    wait_until(lambda: sandbox.counter("loop", "port_rcv_packets") == 8192, "the rest are let go")


def test_frames_for_the_links_own_address_are_damaged_too(sandbox, cable):
    sandbox.uroce("fault", LEFT.link, "--drop", "0.05", "--corrupt", "0.05", "--duplicate", "0.3",
                  "--reorder", "0.05", "--delay", "0.05", "--delay-time", "100us")
    # A pingpong would not stay to repeat its last ACK.
    sandbox.run_pair((LEFT, LEFT), "ib_write_bw", "-F", "-s", "16384", "-n", "50", "-t", "2")
    counters = sandbox.stat(LEFT.link)["counters"]
    for name in ("fault_dropped", "fault_corrupted", "fault_duplicated", "fault_reordered",
                 "fault_delayed", "retransmitted_packets", "rx_icrc_encapsulated"):
        assert counters[name] > 0, name


@pytest.mark.parametrize("own_address", [False, True])
def test_two_cores_lose_no_duplicate_and_share_one_limit(sandbox, own_address):
    sandbox.add_cable(*two_cores())
    sandbox.uroce("fault", LEFT.link, "--duplicate", "1", "--times", "3000")
    sandbox.run_pair((LEFT, LEFT if own_address else RIGHT),
                     "ib_write_bw", "-F", "-q", "4", "-n", "100")
    counters = sandbox.stat(LEFT.link)["counters"]
    assert counters["fault_duplicated"] == 3000
    assert counters["duplicate_request"] > 1500
    assert counters["out_of_sequence"] == counters["fault_delay_overflows"] == 0


def test_rping_connects_with_a_fifth_lost_at_both_ends(sandbox, cable):
    for end in cable:
        sandbox.uroce("fault", end.link, "--drop", "0.2", "--seed", len(end.link))
    command = ["rping", "-a", LEFT.ipv4, "-V", "-v", "-C", "3"]
    server = sandbox.start(*command, "-s", options=LEFT.run_options)
    server.wait_until(lambda: sandbox.stat(LEFT.link)["objects"]["cm_listeners"], "it listens")
    output = sandbox.start(*command, "-c", options=RIGHT.run_options).finish()
    assert output.count("ping data") == 3
    assert all(sandbox.counter(end.link, "fault_dropped") > 0 for end in cable)


@pytest.mark.parametrize("words, status, message", [
    ("loop --drop 5", 1, "between 0 and 1"),
    ("loop --mark nan", 1, "between 0 and 1"),
    ("loop --drop 0.1 --clear", 2, "excludes"),
    ("loop --qp 17", 2, "--drop"),
    ("loop --drop 1 --psn 0x1000000", 2, "from 0 to 16777215"),
    ("loop --drop 1 --times -1", 2, "--times"),
    ("loop --delay 0.5", 2, "--delay-time"),
    ("loop --delay 1 --delay-time 5", 2, "such as 250us"),
    ("loop --delay 1 --delay-time 61s", 2, "to 60s"),
    ("absent --clear", 1, "absent"),
    ("absent", 1, "absent"),
])
def test_mistakes_are_named(sandbox, loopback, words, status, message):
    assert message in sandbox.uroce("fault", *words.split(), status=status).stderr


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_kernel_interface_is_damaged_and_captured(network, driver):
    left, right = network.pair()
    left.share("--driver", driver)
    right.share()
    kinds = {"drop": "dropped", "mark": "marked", "duplicate": "duplicated",
             "reorder": "reordered", "delay": "delayed"}
    with capturing(left, "roce") as path:
        # The damage ends early, since a side leaves once it is done and cannot repeat its last ACK.
        left.uroce("fault", "roce", "--delay-time", "200us", "--times", "50",
                   *(word for kind in kinds for word in (f"--{kind}", "0.03")))
        output = converse(left, right, "ibv_rc_pingpong", "-g0", "-c", "-s30000", "-n20")
    assert "20 iters" in output
    counters = left.stat("roce")["counters"]
    assert all(counters[f"fault_{name}"] for name in kinds.values())
    packets = packets_in(left, path)
    for direction in (INBOUND, OUTBOUND):
        assert len({p.psn for p in requests(packets) if p.direction == direction}) == 20 * 30
    assert CONGESTION_EXPERIENCED in {packet.ecn for packet in packets}
    assert counters["rx_icrc_encapsulated"] == 0
