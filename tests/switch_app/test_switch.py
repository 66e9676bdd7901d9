"""uroce switch, between links that run stock perftest."""

import contextlib
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR, End
from support.system import wait_until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "config/switch"
A, B, C = (End(name, f"198.18.0.{n}", f"fd00:198:18::{n}") for n, name in enumerate("abc", 1))
LOSSLESS = ("--pfc", "3", "--tos", "104")
# A ConnectX's timers suit 100 Gb/s. At these rates a sender would recover between any two CNPs.
SLOW_DCQCN = ("--dcqcn-set", "dce_tcp_rtt=1000", "--dcqcn-set", "rate_reduce_monitor_period=4000",
              "--dcqcn-set", "rpg_time_reset=5000")
CABLES = ("--cable", "a", "--cable", "b", "--cable", "c")
ROCE = 3
MANY = 200_000


class Switch:
    def __init__(self, sandbox, *flags, megabits=500):
        self.sandbox = sandbox
        self.megabits = megabits
        self.program = sandbox.spawn(sandbox.executable, "switch", "--json",
                                     "--rate", f"{megabits}Mb/s", *flags)
        self.program.wait_until(lambda: "is ready" in self.program.output, "the switch is ready")

    def plug(self, *ends, flags=LOSSLESS):
        for end in ends:
            self.sandbox.add_end(end, "--cable", end.link, "--speed", self.megabits, *flags)
            self.sandbox.wait_for_state(end.link, "up")

    def reports(self):
        return re.findall(r"^\{.*\}\n", self.program.output, re.M)

    def ports(self):
        seen = len(self.reports())
        os.kill(self.program.pid, signal.SIGUSR1)
        self.program.wait_until(lambda: len(self.reports()) > seen, "the switch reports")
        return json.loads(self.reports()[-1])["ports"]

    def total(self, prefix):
        return sum(value for port in self.ports() for priority in port["priorities"]
                   for name, value in priority.items() if name.startswith(prefix))

    def start_writes(self, *senders, messages=300, flags=()):
        return [self.sandbox.start_pair((C, sender), "ib_write_bw", "-F", "--report_gbits",
                                        "-u", 20, "-n", messages, *flags)
                for sender in senders]


def finish(pairs):
    """Gives each sender's rate in Mb/s."""
    outputs = [client.finish(timeout=120) for _, client in pairs]
    return [1000 * float(re.search(r"^ *65536(?: +\S+){2} +(\S+)", text, re.M)[1])
            for text in outputs]


def assert_nothing_lost(switch):
    assert switch.total("drop_") == 0
    for end in (A, B, C):
        counters = switch.sandbox.stat(end.link)["counters"]
        assert counters["retransmitted_packets"] == counters["out_of_sequence"] == 0


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def start_incast(switch, messages=300):
    """The first sender goes on until it is killed, so the second is sure to meet it."""
    [(_, first)] = switch.start_writes(A, messages=MANY)
    wait_until(lambda: switch.total("tx_frames") > 100, "frames flow")
    return first, switch.start_writes(B, messages=messages)


def test_two_senders_are_marked_and_slowed_and_lose_nothing(unprivileged):
    shutil.copy(BUILD_DIR / "bin/uroce-switch", unprivileged.executable.parent)
    switch = Switch(unprivileged, *CABLES, "--ecn", "50KB,400KB,20%", "--set", "pfc.xoff='400KB'")
    switch.plug(A, B, C, flags=LOSSLESS + SLOW_DCQCN)
    first, second = start_incast(switch, messages=1000)
    [rate] = finish(second)
    assert first.running
    first.kill()
    wait_until(lambda: switch.total("ecn_marked")
               == unprivileged.counter("c", "np_ecn_marked_roce_packets") > 0, "all marks arrive")
    assert_nothing_lost(switch)
    assert all(unprivileged.counter(link, "rp_cnp_handled") > 0 for link in "ab")
    assert rate < 0.9 * switch.megabits

    # Had pauses done the slowing, the queue would have stayed full and most frames been marked.
    frames = switch.ports()[2]["priorities"][ROCE]["tx_frames"]
    marked, pauses = switch.total("ecn_marked"), switch.total("tx_pause")
    print(f"Mb/s: {rate}, {frames} frames, {marked} marked, {pauses} pauses")
    assert marked < frames / 4 and pauses < frames / 100


@pytest.mark.parametrize("pfc", ["3", "global"])
def test_pauses_alone_lose_nothing_though_the_switch_stalls(sandbox, pfc):
    switch = Switch(sandbox, *CABLES, "--pfc", pfc, "--set", "pfc.xoff='100KB'")
    switch.plug(A, B, C, flags=("--pfc", pfc, "--tos", "104", "--dcqcn", "off"))
    _, pairs = start_incast(switch)
    wait_until(lambda: switch.ports()[1]["priorities"][ROCE]["peak_headroom_bytes"], "a pause")
    with stopped(switch.program.pid):
        assert sandbox.uroce("ping", "-c", 1, "-W", 0.2, "-I", "c", A.ipv4, status=None).returncode
    finish(pairs)
    assert_nothing_lost(switch)


def test_a_receiver_that_stops_has_its_sender_paused(sandbox):
    switch = Switch(sandbox, *CABLES, "--ecn", "off", "--set", "pfc.xoff='100KB'")
    switch.plug(A, B, C)
    switch.start_writes(A, messages=MANY, flags=("-q", 8))
    wait_until(lambda: switch.total("tx_frames") > 100, "frames flow")
    with stopped(sandbox.stat("c")["pid"]):
        wait_until(lambda: switch.total("tx_pause") > 0, "the sender is paused")
        sent = switch.total("tx_frames")
    wait_until(lambda: switch.total("tx_frames") > sent + 5000, "frames flow again")
    assert_nothing_lost(switch)


@pytest.mark.parametrize("flags, link_pfc, cause", [
    (("--config", EXAMPLES / "lossy.toml"), "3", "drop_queue"),
    (("--set", "pfc={xoff='100KB', headroom=0}"), "3", "drop_headroom"),
    (("--set", "pfc.xoff='100KB'"), "off", "drop_headroom"),
], ids=["switch without PFC", "no headroom", "senders without PFC"])
def test_what_a_real_switch_would_lose_is_lost(sandbox, flags, link_pfc, cause):
    switch = Switch(sandbox, *CABLES, *flags)
    switch.plug(A, B, C, flags=("--pfc", link_pfc, "--tos", "104", "--dcqcn", "off"))
    switch.start_writes(A, B, messages=MANY)
    wait_until(lambda: switch.total(cause) > 0, "the switch drops a frame")
    assert ("in spite of pauses" in switch.program.output) == (link_pfc == "off")


def test_ports_come_and_go(sandbox):
    sandbox.add_end(A, "--cable", "a")
    for _ in range(2):
        switch = Switch(sandbox, *CABLES)
        sandbox.wait_for_state("a", "up")
        for _ in range(2):
            switch.plug(B)
            sandbox.uroce("ping", "-c", 1, "-W", 10, "-I", "a", B.ipv4)
            sandbox.kill_process(sandbox.stat("b")["pid"])
            wait_until(lambda: [port["state"] for port in switch.ports()] == ["up", "down", "down"],
                       "the port is down")
        switch.program.kill()
        sandbox.wait_for_state("a", "down")


def test_dpdk_devices_are_ports_too(isolated):
    for number, end in enumerate((A, B)):
        isolated.call("ip", "link", "add", f"s{number}", "mtu", 4200, "type", "veth",
                      "peer", "name", f"h{number}", "mtu", 4200)
        for side in "sh":
            isolated.call("ip", "link", "set", f"{side}{number}", "up")
        isolated.add_end(end, "--vdev", f"net_af_packet0,iface=h{number}", "--mtu", 1500)
    switch = Switch(isolated, "--vdev", "net_af_packet0,iface=s0",
                    "--vdev", "net_af_packet1,iface=s1", "--cable", "c")
    switch.plug(C)
    for source, end in (("a", B), ("a", C), ("c", B)):
        isolated.uroce("ping", "-c", 1, "-W", 10, "-I", source, end.ipv4)
    os.kill(switch.program.pid, signal.SIGTERM)
    switch.program.finish()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, None])
def test_it_ends_with_a_table_and_removes_its_cables(sandbox, stop):
    program = sandbox.spawn(sandbox.executable, "switch", *CABLES,
                            *([] if stop else ["--duration", "10ms"]))
    if stop:
        program.wait_until(lambda: "is ready" in program.output, "the switch is ready")
        os.kill(program.pid, stop)
    assert re.search(r"^PORT +STATE.*\n0 +down", program.finish(), re.M)
    assert not (sandbox.folder / "a").exists()


@pytest.mark.parametrize("name, flags, line", [
    ("two-senders", (), "PFC 3, xoff 400 KB"),
    ("two-senders", ("--rate", "2.5G", "--pfc", "2,5"), "--speed 2500 --pfc 2,5"),
    ("lossy", CABLES, "PFC off; ECN off; watchdog off"),
    ("every-key", (), "port uplink: 0000:3b:00.0, 10 Gb/s"),
])
def test_examples_load_and_flags_override_them(sandbox, name, flags, line):
    assert line in sandbox.uroce("switch", "--check", "--config", EXAMPLES / f"{name}.toml",
                                 *flags).stdout


@pytest.mark.parametrize("lines, advice", [
    ("bufer = '1 MB'", "nearest valid key is buffer"),
    ("ecn.kmn = '1 MB'", "nearest valid key is kmin"),
    ("ecn.kmin = '2 MB'", "kmin (2 MB) is above kmax (1.43 MB)"),
    ("ecn.pmax = 20", "a percentage"),
    ("rate = 100", 'a rate from "1 Mb/s"'),
    ("rate = 100 Gb/s", "units in quotes"),
    ("pfc = true", "a table"),
    ("pfc.priorities = [8]", "0 to 7"),
    ("pfc.quanta = 1", "from 4 to 65535"),
    ("pfc.xon = '1 KB'", "needs a fixed xoff"),
    ("pfc = {xoff = '1 KB', xon = '2 KB'}", 'to "1 KB"'),
    ("pfc = {xoff = '1 KB', alpha = 1}", "remove one"),
    ("dscp-priority = {64 = 1}", "is not a DSCP"),
    ("port = [{name = 'x'}, {name = 'x'}]", "two ports are named x"),
    ("port = [{cable = 'x'}, {cable = './x'}]", "two ports have"),
    ("port = [{cable = 'x', vdev = 'y'}]", "one of cable, vdev and pci"),
    ("port = [{}, {}, {}, {}]", "a port needs"),
    ("port = [{cable = 'missing/x'}]", "No such file"),
    ("port = [{pci = 'x'}]", "not a PCI address"),
])
def test_a_mistake_gets_file_and_line(sandbox, lines, advice):
    (sandbox.folder / "s.toml").write_bytes(f"\ufeff# one\r\n\r\n{lines}\r\n".encode())
    message = sandbox.uroce("switch", "--config", "s.toml", *CABLES, status=1).stderr
    assert message.startswith("uroce: s.toml:3: ") and advice in message


@pytest.mark.parametrize("flags, status, advice", [
    (("--cable", "a"), 2, "2 to 64 ports"),
    (("--speed", "1"), 2, "unknown flag --speed; see `uroce switch --help`"),
    ((*CABLES, "--ecn", "5KB"), 2, "KMIN,KMAX,PMAX"),
    ((*CABLES, "--duration", "5"), 2, "like 30s"),
    ((*CABLES, "--rate", 'fast"'), 1, '--rate: rate cannot be "fast""'),
])
def test_a_wrong_flag_is_named(sandbox, flags, status, advice):
    assert advice in sandbox.uroce("switch", *flags, status=status).stderr
