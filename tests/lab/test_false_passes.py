"""Every key of the switch model is set wrong, on one port and on all. The sign-off plan must then
fail, blame just those ports and give the true cause, or else there is a reason why it need not."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from support.installed import slow
from support.lab import FAILED, PASSED, model_ports, port_name, run_plan, sign_off

SETTINGS = Path(__file__).parents[2] / "sim/switch/settings.cpp"


class Wrong(NamedTuple):
    keys: str
    cause: str  # a pattern, for "what is wrong; planned; measured"
    tests: str  # enough to find it


class Harmless(NamedTuple):
    keys: str
    why: str


NO_PFC = "PFC is off|never paused"
WRONG = [
    Wrong('rate = "40 Gb/s"', r"slower than planned; 100 Gb/s; (40\.0|39\.9) Gb/s", "go-back-n"),
    Wrong('rate = "90 Gb/s"', r"slower than planned; 100 Gb/s; (90\.0|89\.9) Gb/s", "go-back-n"),
    Wrong('rate = "200 Gb/s"', "faster than planned; 100 Gb/s; 200 Gb/s", "go-back-n"),
    Wrong("mtu = 1500", "MTU is too small; packets of 4140 bytes; at most 1500 bytes", "go-back-n"),
    Wrong("mtu = 4096", "MTU is too small; packets of 4140 bytes; at most 4096 bytes", "go-back-n"),
    Wrong('trust = "pcp"', "does not trust DSCP", "go-back-n"),
    Wrong("dscp-priority.26 = 4", "DSCP 26 is on the wrong priority: 4 and not 3", "ecn-curve"),
    Wrong("dscp-priority.26 = 0", "DSCP 26.* on the wrong priority", "ecn-curve"),
    Wrong("dscp-priority.48 = 0", "of CNPs, is on the wrong priority: 0 and not 6", "go-back-n"),
    Wrong("dscp-priority.48 = 5", "of CNPs, is on the wrong priority: 5 and not 6", "go-back-n"),
    Wrong("dscp-priority.48 = 3", "DSCP 48 is on the wrong priority: 3 and not 6", "go-back-n"),
    Wrong("dscp-priority.0 = 1", "lossy traffic, is on the wrong priority: 1 and", "go-back-n"),
    Wrong("dscp-priority.0 = 3", "DSCP 0 is on the wrong priority: 3 and not 0", "go-back-n"),
    Wrong("dscp-priority.0 = 6", "lossy traffic, is on the wrong priority: 6 and", "go-back-n"),
    Wrong("dscp-rewrite.26 = 0", "rewrites DSCP 26 to 0; DSCP 26; DSCP 0", "go-back-n"),
    Wrong("dscp-rewrite.48 = 0", "rewrites DSCP 48 to 0", "go-back-n"),
    Wrong("queues.strict = [0, 6]", "load starves lossless.* 10% of the link; 0", "go-back-n"),
    Wrong("queues.strict = [3]", "lossless traffic starves CNPs", "go-back-n"),
    Wrong("queues.weights.0 = 100", "lossy load starves lossless traffic", "go-back-n"),
    Wrong('queues.lossy-limit = "2 KB"', "the queue of DSCP 0 is too small", "go-back-n"),
    Wrong("pfc.enabled = false", NO_PFC, "pause-honoured"),
    Wrong("pfc.priorities = [4]", NO_PFC, "pause-honoured"),
    Wrong("pfc.priorities = [0, 3]", "PFC is on for the lossy priority", "lossy-ignores-pfc"),
    Wrong("pfc.send = false", "never paused .*PFC is off in that direction", "pause-honoured"),
    Wrong("pfc.obey = false", "while it paused priority 3: PFC is off in that", "pause-honoured"),
    Wrong('pfc.global = "obey"', "obeys 802.3x", "lossy-ignores-pfc"),
    Wrong('pfc.global = "on"', "802.3x|PFC is off", "pause-honoured lossy-ignores-pfc"),
    Wrong('pfc.headroom = "45 KB"', "too little headroom", "headroom"),
    Wrong('pfc.xoff = "50 KB"', "PFC threshold", "incast-pfc incast-dcqcn fairness"),
    Wrong("pfc.alpha = 0.002", "PFC threshold", "incast-pfc incast-dcqcn fairness"),
    Wrong('cable-delay = "10 us", pfc.headroom = "80 KB"', "too little headroom", "headroom"),
    Wrong("ecn.enabled = false", "ECN is off", "ecn-curve"),
    Wrong("ecn.priorities = [4]", "ECN is off", "ecn-curve"),
    Wrong('ecn.kmin = "83 KB"', r"; Kmin 150 KB; Kmin (7|8|9)\d\.\d KB$", "ecn-curve"),
    Wrong('ecn.kmin = "170 KB"', r"; Kmin 150 KB; Kmin 1[678]\d KB$", "ecn-curve"),
    Wrong('ecn.kmax = "1.25 MB"', r"; Kmax 1430 KB; Kmax 12\d\d KB$", "ecn-curve"),
    Wrong('ecn.kmax = "3 MB"', r"; Kmax 1430 KB; Kmax over 15\d\d KB$", "ecn-curve"),
    Wrong('ecn.pmax = "85%"', r"; Pmax 100%; Pmax 8\d\.\d%$", "ecn-curve"),
    Wrong("watchdog.enabled = false", "the watchdog is off", "watchdog"),
    Wrong('watchdog.detect = "400 ms"', r"fires later.*; detects after (39|40)\d ms$", "watchdog"),
    Wrong('watchdog.detect = "230 ms"', r"fires later.*; detects after 2[23]\d ms$", "watchdog"),
    Wrong('watchdog.detect = "170 ms"', r"fires sooner.*; detects after 1[67]\d ms$", "watchdog"),
    Wrong('watchdog.restore = "20 ms"', r"restores sooner.*; restores after [12]\d\.", "watchdog"),
    Wrong('watchdog.restore = "240 ms"', r"restores later.*; restores after 2[34]\d ", "watchdog"),
    Wrong('watchdog.restore = "1 min"', "restores too late", "watchdog incast-pfc"),
    Wrong('watchdog.poll = "10 ms"', "polls more often", "watchdog"),
    Wrong('watchdog.poll = "200 ms"', "polls less often", "watchdog"),
    Wrong('watchdog.poll = "1 s"', "polls less often", "watchdog"),
    Wrong('watchdog.action = "forward"', "the watchdog forwards", "watchdog incast-pfc"),
]
HARMLESS = [
    Harmless('cable-delay = "5 us"', "the plan states no length, and the headroom has grown too"),
    Harmless("queues.lossy-alpha = 1024", "lossy load takes the buffer, but still starves nobody"),
    Harmless("queues.weights.3 = 4", "a plan that states no shares asks only that none starves"),
    Harmless("queues.strict = []", "CNPs still get their turn, and the plan states no shares"),
    Harmless("pfc.quanta = 1000", "a short pause is renewed in time, and nothing is lost"),
    Harmless('pfc.xon-offset = "40 KB"', "it decides only how often pauses end"),
    Harmless('ecn.mark-at = "enqueue"', "the plan does not say where to mark; the report does"),
]
# These have no meaning on one port.
HARMLESS_ON_ALL = [
    Harmless('buffer = "16 MiB"', "the plan gives only an upper bound for the buffer"),
    Harmless('pfc = { xoff = "2 MB", xon = "1.9 MB" }', "the plan states no PFC thresholds"),
]
NO_SETTINGS = {"name", "port"}


def plan_with(keys, count, wrong, tests=None):
    """With `tests`, the plan has only those, and only the phases that have any of them."""
    ports = model_ports(count, keys, wrong)
    text = sign_off([""] * count, ('\n[model]\nbuffer = "32 MiB"', f"\n[model]\n{ports}"))
    if tests is None:
        return text
    lines = [line for line in text.splitlines()
             if "procedure =" not in line or line.split('"')[1] in tests.split()]
    head, *phases = "\n".join(lines).split("[[phase]]")
    return "[[phase]]".join([head, *(phase for phase in phases if "procedure =" in phase)])


def assert_caught(sandbox, fault, count, wrong, tests=None):
    results = run_plan(sandbox, plan_with(fault.keys, count, wrong, tests), status=FAILED)
    assert results.json["verdict"] == "fail"
    assert {found["port"] for found in results.faults()} == {port_name(index) for index in wrong}
    for found in results.faults():
        text = "{what}; {planned}; {measured}".format(**found)
        if len(wrong) == count:
            text = text.replace(" (unless the fault is at a port that it was tested with)", "")
        assert re.search(fault.cause, text) and "unless" not in text


def by_keys(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.keys)


def test_no_key_of_the_model_is_left_out():
    source = SETTINGS.read_text()
    known = [key for keys in re.findall(r"(?:allow_only|joined)\(\{(.*?)\}", source, re.S)
             for key in re.findall(r'"(.*?)"', keys)]
    tried = {word for case in WRONG + HARMLESS + HARMLESS_ON_ALL
             for word in re.findall(r"([a-z-]+)(?=\.| =)", case.keys)}
    assert "lossy-alpha" in known and set(known) - NO_SETTINGS <= tried


@by_keys(WRONG)
def test_one_wrong_port_is_named(sandbox, case):
    count = 3 + WRONG.index(case) % 2
    assert_caught(sandbox, case, count, [WRONG.index(case) // 2 % count], case.tests)


def test_a_phase_changes_a_port_of_the_model(sandbox):
    text = plan_with('watchdog.detect = "400 ms"', 3, [0, 1], "watchdog")
    mended = model_ports(3, 'watchdog.detect = "200 ms"', [0])
    text = text.replace("model.watchdog =", f"model.{mended}\nmodel.watchdog =")
    assert {found["port"] for found in run_plan(sandbox, text, status=FAILED).faults()} == {"b"}


PLACES = [(4, [0]), (4, [1]), (4, [2]), (4, [3]), (4, range(4)), (8, None), (8, range(8))]


@slow
@pytest.mark.parametrize("count, wrong", PLACES, ids=str)
@by_keys(WRONG)
def test_the_whole_plan_passes_no_wrong_switch(sandbox, case, count, wrong):
    assert_caught(sandbox, case, count, wrong or [WRONG.index(case) % count])


@slow
@pytest.mark.parametrize("count, wrong", [(4, [1]), (4, range(4)), (8, [6]), (8, range(8))],
                         ids=str)
@by_keys(HARMLESS)
def test_what_the_plan_does_not_state_is_no_fault(sandbox, case, count, wrong):
    run_plan(sandbox, plan_with(case.keys, count, wrong), status=PASSED)


@slow
@pytest.mark.parametrize("count", [4, 8])
@by_keys(HARMLESS_ON_ALL)
def test_what_the_plan_does_not_state_of_the_whole_switch_is_no_fault(sandbox, case, count):
    model = ('\n[model]\nbuffer = "32 MiB"\npfc = { priorities = [3, 4] }',
             f"\n[model]\n{case.keys}")
    run_plan(sandbox, sign_off([""] * count, model), status=PASSED)
