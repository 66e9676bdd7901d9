"""`uroce stat`."""

import json
import os
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.capture import capturing, packets_in, pingpong, two_cores
from support.held_qps import MESSAGE_BYTES, hold_qps
from support.recovery import SELECTIVE, only_qp, streaming
from support.sandbox import Sandbox
from support.system import wait_until

HEADERS_AND_ICRC = 14 + 20 + 8 + 12 + 4
SEND_AND_ACK = 2 * HEADERS_AND_ICRC + MESSAGE_BYTES + 4


def stat(sandbox, *words):
    return json.loads(sandbox.uroce("stat", "--json", *words).stdout)


def rows(sandbox, *words):
    return [line.split() for line in sandbox.uroce("stat", *words).stdout.splitlines()]


@pytest.fixture(scope="module")
def held():
    """Link `loop`, with a process that has two good QPs and a bad one, and the idle `other`."""
    with Sandbox() as sandbox:
        sandbox.add_loopback()
        sandbox.add_loopback("other")
        yield sandbox, *hold_qps(sandbox, "loop", good=2, bad=1, name='a"b\\c\x1b[m')


def test_each_qp_has_its_owner_peer_traffic_and_failure(held):
    sandbox, program, numbers = held
    listed = {qp["qpn"]: qp for qp in stat(sandbox, "loop", "--qps")["qps"]}
    assert list(listed) == sorted(numbers)
    good, bad = listed[numbers[0]], listed[numbers[2]]
    assert good.items() >= {
        "type": "RC", "state": "RTS", "pid": program.pid, "uid": os.geteuid(),
        "command": 'a"b\\c?[m', "address": "127.0.0.1", "peer_address": "127.0.0.1",
        "peer_qpn": numbers[0], "priority": 3, "path_mtu": 1024, "send_psn": 1,
        "recovery": "go-back-n", "window_bytes": 1 << 20}.items()
    assert {name: count for name, count in good["counters"].items() if count} == {
        "tx_packets": 2, "rx_packets": 2, "tx_bytes": SEND_AND_ACK, "rx_bytes": SEND_AND_ACK}
    assert not {"failure", "round_trip_ns", "held_bytes"} & good.keys()
    assert (bad["state"], bad["failure"]) == ("ERR", "send_protection_error")


def test_qps_are_chosen_by_number_or_process(held):
    sandbox, program, numbers = held
    assert [qp["qpn"] for qp in stat(sandbox, "loop", "--qp", numbers[1])["qps"]] == [numbers[1]]
    assert len(stat(sandbox, "loop", "--pid", program.pid)["qps"]) == 3
    assert stat(sandbox, "loop", "--pid", os.getpid())["qps"] == []
    assert "no QP 0x000001" in sandbox.uroce("stat", "loop", "--qp", "1", status=1).stderr


def test_the_tables(held):
    sandbox, program, numbers = held
    bad = f"{numbers[2]:#08x}"
    assert [bad, "RC", "ERR", str(program.pid), 'a"b\\c?[m', "127.0.0.1", bad, "3", "0", "0", "0",
            "send_protection_error"] in rows(sandbox, "loop", "--qps")
    assert ["failure", "send_protection_error"] in rows(sandbox, "loop", "--qp", bad)
    traffic = ["4", str(2 * SEND_AND_ACK)]
    assert ["3", *traffic, *traffic, "0", "0", "0"] in rows(sandbox, "loop", "--priorities")
    assert ["qp_failures", "1"] in rows(sandbox, "loop")


def test_without_a_name_every_link_is_shown(held):
    sandbox, *_ = held
    assert [link["name"] for link in stat(sandbox)] == ["loop", "other"]
    assert [row[1] for row in rows(sandbox) if row[:1] == ["Link"]] == ["loop", "other"]


def test_prometheus_s_own_parser_reads_the_same_counters(held):
    sandbox, _, numbers = held
    text = sandbox.uroce("stat", "--prometheus", "--qps").stdout
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    assert {family.type for family in families} == {"counter", "gauge"}

    def find(name, **labels):
        [found] = [sample for family in families for sample in family.samples
                   if sample.name == name and sample.labels.items() >= labels.items()]
        return found

    for link in stat(sandbox):
        assert find("uroce_link_up", link=link["name"]).value == 1
        for name, count in link["counters"].items():
            if "_prio" not in name:
                assert find(f"uroce_{name}_total", link=link["name"]).value == count
    assert find("uroce_priority_tx_packets_total", link="loop", priority="3").value == 4
    assert find("uroce_objects", link="loop", kind="qps").value == 3
    assert find("uroce_qp_rx_bytes_total", qpn=str(numbers[0])).value == SEND_AND_ACK
    assert find("uroce_qp_info", failure="send_protection_error").labels["command"] == 'a"b\\c?[m'


def test_a_selective_qp_shows_its_window_round_trip_and_what_it_holds(sandbox):
    def metrics(end):
        text = sandbox.uroce("stat", end.link, "--prometheus", "--qps").stdout
        return {sample.name: sample for family in text_string_to_metric_families(text)
                for sample in family.samples}

    ends = receiver, sender = sandbox.add_cable(*SELECTIVE)
    sandbox.uroce("fault", receiver.link, "--delay", 1, "--delay-time", "2ms", "--drop", 0.05)
    with streaming(sandbox, ends):
        wait_until(lambda: only_qp(sandbox, receiver)["held_bytes"], "JSON shows a gap")
        wait_until(lambda: metrics(receiver)["uroce_qp_held_bytes"].value, "a metric does")
        qp = only_qp(sandbox, sender)
        text = dict(row for row in rows(sandbox, sender.link, "--qp", qp["qpn"]) if len(row) == 2)
        samples = metrics(sender)
    for shown in (qp, text):
        assert shown["recovery"] == "selective"
        assert int(shown["window_bytes"]) >= qp["path_mtu"] and int(shown["held_bytes"]) == 0
        assert 2e6 <= int(shown["round_trip_ns"]) < 10e9
    for name in ("uroce_link_info", "uroce_qp_info"):
        assert samples[name].labels["recovery"] == "selective"
    assert samples["uroce_qp_window_bytes"].value >= qp["path_mtu"]
    assert 0.002 <= samples["uroce_qp_round_trip_seconds"].value < 10


def test_an_unresponsive_link_does_not_hide_the_others(sandbox, cable):
    os.kill(sandbox.stat("left")["pid"], signal.SIGSTOP)
    lines = sandbox.uroce("stat", "--prometheus").stdout.splitlines()
    assert 'uroce_link_responsive{link="left"} 0' in lines
    assert 'uroce_link_responsive{link="right"} 1' in lines


def test_priorities_agree_with_a_capture_on_two_cores(sandbox):
    ends = sandbox.add_loopback("loop", *two_cores(), "--tos", "160")
    with capturing(sandbox, "loop") as path:
        pingpong(sandbox, ends, 5)
    sent = [packet.length for packet in packets_in(sandbox, path)]
    counted = [(priority["counters"]["tx_packets"], priority["counters"]["tx_bytes"])
               for priority in stat(sandbox, "loop", "--priorities")["priorities"]]
    assert counted == [(len(sent), sum(sent)) if index == 5 else (0, 0) for index in range(8)]


def test_more_qps_than_one_pause_of_the_dataplane_reads(sandbox, loopback):
    _, numbers = hold_qps(sandbox, "loop", good=600)
    listed = stat(sandbox, "loop", "--qps")["qps"]
    assert [(qp["qpn"], qp["counters"]["tx_packets"]) for qp in listed] == [
        (number, 2) for number in sorted(numbers)]


class Watch:
    def __init__(self, sandbox, *words):
        self.program = sandbox.spawn(sandbox.executable, "stat", "-w", "-i", "0.05", "--json",
                                     *words)
        self.wait_for(lambda line: True)

    @property
    def lines(self):
        return [json.loads(line) for line in self.program.output.split("\n")[:-1]]

    def wait_for(self, condition):
        self.program.wait_until(lambda: any(map(condition, self.lines)), "the watch sees it")
        return next(filter(condition, self.lines))


def test_the_rates_add_up_to_the_counters(sandbox, loopback):
    watch = Watch(sandbox, "loop", "--qps", "--priorities")
    hold_qps(sandbox, "loop", good=3)
    watch.wait_for(lambda line: len(line["qps"]) == 3 and line["rates"]["port_rcv_bytes"] == 0 and
                   all(qp["counters"]["rx_packets"] == 2 for qp in line["qps"]))
    os.kill(watch.program.pid, signal.SIGINT)
    watch.program.finish()
    for rate in (lambda line: line["rates"]["port_xmit_bytes"],
                 lambda line: line["priorities"][3]["rates"]["tx_bytes"],
                 lambda line: sum(qp["rates"]["tx_bytes"] for qp in line["qps"])):
        total = sum(rate(line) * line["interval_seconds"] for line in watch.lines)
        assert total == pytest.approx(3 * SEND_AND_ACK)


def test_a_watch_outlives_its_link(sandbox, loopback):
    pingpong(sandbox, loopback, 5)
    watch = Watch(sandbox, "loop")
    sandbox.kill_process(sandbox.stat("loop")["pid"])
    watch.wait_for(lambda line: line["state"] == "absent")
    sandbox.add_loopback()
    line = watch.wait_for(lambda line: line.get("restarted"))
    assert line["interval_seconds"] == line["uptime_seconds"]
    assert line["rates"]["port_xmit_packets"] == 0


def test_a_watch_prints_its_count_of_intervals(held):
    sandbox, _, numbers = held
    heading, *lines = rows(sandbox, "loop", "-w", "-i", "0.01", "-c", "3", "--qp", numbers[2])
    assert heading[:3] == ["TIME", "SOURCE", "TX-BIT/S"]
    assert [line[1:] for line in lines] == 3 * [
        ["loop", "0", "0", "0", "0"],
        [f"loop/{numbers[2]:#08x}", "0", "0", "0", "0", "(send_protection_error)"]]


def test_a_watch_names_what_else_moves(sandbox, loopback):
    watch = sandbox.spawn(sandbox.executable, "stat", "-w", "-i", "0.05", "--priorities")
    watch.wait_until(lambda: "loop" in watch.output, "the watch runs")
    hold_qps(sandbox, "loop", good=1, bad=1)
    watch.wait_until(lambda: "qp_failures=" in watch.output, "the failure shows")
    assert "loop/prio3" in watch.output and "loop/prio0" not in watch.output


@pytest.mark.parametrize("setting", ["", "trap '' PIPE;"])
def test_a_watch_ends_with_its_reader(held, setting):
    sandbox, *_ = held
    script = f'{setting} "$0" stat loop -w -i 0.01 | head -n 2'
    assert len(sandbox.call("sh", "-c", script, sandbox.executable).stdout.splitlines()) == 2


@pytest.mark.parametrize("line, cause", [
    ("--prometheus --json", "--json"), ("--prometheus -w", "--watch"), ("-c 3", "--watch"),
    ("-w -i 0", "from 0.01"), ("-w -i nan", "nan"), ("--qp 0x1000000", "0x1000000"),
    ("--pid x", "x is not")])
def test_a_wrong_flag_is_named(sandbox, line, cause):
    assert cause in sandbox.uroce("stat", *line.split(), status=2).stderr
