"""Every procedure, on right and wrong switches and with poor testers, in virtual time."""

import os
import re

import pytest

from support.lab import FAILED, INCONCLUSIVE, PASSED, PLANS, SIGN_OFF, edited, one_phase, run_plan

SEEDS = range(1, 1 + int(os.environ.get("UROCE_LAB_SEEDS", 1)))
PROCEDURES = {"preflight", "port-rate", "priorities", "queue-shares", "baseline", "pause-honoured",
              "lossy-ignores-pfc", "headroom", "watchdog", "victim-flow", "ecn-curve", "incast-pfc",
              "incast-dcqcn", "fairness", "go-back-n"}

# The tests that each wrong switch fails, and the cause that each must name.
CAUSES = {
    "cnps-on-lossy": {"priorities": "port b: DSCP 48, of CNPs, is on the wrong priority: 0 and"},
    "dscp-rewritten": {"preflight": "rewrites DSCP 26 to 0"},
    "ecn-off": dict.fromkeys(["ecn-curve", "incast-dcqcn", "fairness"], "ECN is off"),
    "ecn-thresholds": {"ecn-curve": r"measured: Kmin [34]\d\d KB, Kmax .* Pmax [12]\d\."},
    "ecn-too-late": dict.fromkeys(["incast-dcqcn", "fairness"], "ECN marks too little"),
    "global-pause": {"lossy-ignores-pfc": "obeys 802.3x"},
    "little-headroom": dict.fromkeys(["headroom", "incast-pfc"], "too little headroom"),
    "lossy-is-paused": {"lossy-ignores-pfc": "PFC is on for the lossy priority 0"},
    "lossy-is-strict": {"queue-shares": "port a: lossy load starves lossless traffic"},
    "no-buffer": {"go-back-n": r"lost \d+ frames besides"},
    "low-threshold": {"baseline": "port a: .* the PFC threshold is too low"},
    "pfc-off": dict.fromkeys(["pause-honoured", "headroom", "victim-flow", "incast-pfc"],
                             "PFC is off"),
    "pfc-one-way": dict.fromkeys(["pause-honoured", "headroom", "incast-pfc"], "never paused"),
    "shared-queue": {"preflight": "DSCP 0 is on the wrong priority: 3 and not 0"},
    "slow-link": {"port-rate": r"port c: .* slower .*100 Gb/s; measured: 25\.\d Gb/s\)$"},
    "small-mtu": {"preflight": "MTU is too small"},
    "tight-headroom": {"headroom": r"answered 1\d\d quanta late.*too little headroom"},
    "uneven-thresholds": {"incast-pfc": r"^port a: .*thresholds or weights differ[^;]*;[^;]*$"},
    "watchdog-hasty": {"watchdog": "fires sooner"},
    "watchdog-off": {"watchdog": "watchdog is off"},
    "wrong-priority": {"preflight": "wrong priority: 4 and not 3"},
}


def one_test(test, model="", expect="", flaws="{}"):
    """With named roles, so that it has one turn."""
    roles = "" if "receiver" in test else ', receiver = "c"'
    return one_phase(test + roles, ports=[f"flaws = {flaws}", "", ""], model=model, expect=expect)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("plan", sorted(PLANS.glob("*.toml")), ids=lambda path: path.stem)
def test_a_good_switch_passes(sandbox, plan, seed):
    results = run_plan(sandbox, plan, "--seed", seed)
    assert results.with_verdict("pass").keys() == results.tests.keys()
    if plan == SIGN_OFF:
        assert results.tests.keys() == PROCEDURES and results.json["not_covered"] == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CAUSES)
def test_a_wrong_switch_fails_and_the_cause_is_named(sandbox, name, seed):
    plan = PLANS / f"misconfigured/{name}.toml"
    failures = run_plan(sandbox, plan, "--seed", seed, status=FAILED).with_verdict("fail")
    assert failures.keys() == CAUSES[name].keys()
    for test, cause in CAUSES[name].items():
        assert re.search(cause, failures[test])


def test_every_wrong_switch_is_tested_and_every_procedure_meets_one():
    assert {path.stem for path in PLANS.glob("misconfigured/*")} == CAUSES.keys()
    assert {test for causes in CAUSES.values() for test in causes} == PROCEDURES


@pytest.mark.parametrize("plan", sorted(PLANS.glob("hardware/*")), ids=lambda path: path.stem)
def test_a_template_for_real_ports_can_be_rehearsed(sandbox, plan):
    assert run_plan(sandbox, plan, "--virtual").json["testbed"] == "virtual time"


@pytest.mark.parametrize("dscp", [0, 48])
def test_another_class_on_a_spare_lossless_priority_fails_the_preflight(sandbox, dscp):
    plan = one_test('procedure = "lossy-ignores-pfc"',
                    model=f"pfc.priorities = [3, 4], dscp-priority = {{ {dscp} = 4 }}")
    reason = run_plan(sandbox, plan, status=FAILED)["preflight"]["reason"]
    assert f"DSCP {dscp} is on the wrong priority: 4 and not" in reason


def test_a_seed_repeats_its_run(sandbox):
    plan = one_test('procedure = "incast-dcqcn"')
    first, again, other = (run_plan(sandbox, plan, "--seed", seed).tests for seed in (7, 7, 8))
    assert first == again != other


def test_the_headroom_that_is_found_follows_the_switch(sandbox):
    def found(kilobytes):
        plan = one_test('procedure = "headroom"', model=f'pfc.headroom = "{kilobytes} KB"')
        return run_plan(sandbox, plan).figure("headroom", "largest safe lateness in bytes")["value"]
    assert found(300) - found(100) == pytest.approx(200_000, abs=10_000)


@pytest.mark.parametrize("mark_at, words",
                         [("enqueue", "as they enter"), ("dequeue", "as they leave")])
def test_the_ecn_intervals_hold_the_true_curve(sandbox, mark_at, words):
    curve = 'kmin = "60 KB", kmax = "300 KB", pmax = "25%"'
    results = run_plan(sandbox, one_test('procedure = "ecn-curve"', expect=f"ecn = {{ {curve} }}",
                                         model=f'ecn = {{ {curve}, mark-at = "{mark_at}" }}'))
    assert words in results["ecn-curve"]["reason"]
    for name, truth in (("Kmin", 60), ("Kmax", 300), ("Pmax", 25)):
        low, high = results.figure("ecn-curve", name)["interval"]
        # A depth is known only to within a frame.
        assert low - 1.1 <= truth <= high + 1.1 and high - low < truth / 4


@pytest.mark.parametrize("name, curve", [
    ("Kmin", 'kmin = "100 KB", kmax = "300 KB", pmax = "25%"'),
    ("Kmax", 'kmin = "60 KB", kmax = "260 KB", pmax = "25%"'),
    ("Kmax", 'kmin = "60 KB", kmax = "400 KB", pmax = "25%"'),
    ("Pmax", 'kmin = "60 KB", kmax = "300 KB", pmax = "35%"')])
def test_one_wrong_ecn_value_is_named(sandbox, name, curve):
    plan = one_test('procedure = "ecn-curve"', model=f"ecn = {{ {curve} }}",
                    expect='ecn = { kmin = "60 KB", kmax = "300 KB", pmax = "25%" }')
    assert f"another {name} than" in run_plan(sandbox, plan, status=FAILED)["ecn-curve"]["reason"]


@pytest.mark.parametrize("curve, status", [
    ('kmin = "200 KB", kmax = "200 KB"', PASSED),
    ('kmin = "150 KB", kmax = "150 KB"', FAILED),
    ('kmin = "5 KB", kmax = "200 KB", pmax = "1%"', FAILED)])
def test_an_ecn_step_is_told_from_a_ramp(sandbox, curve, status):
    plan = one_test('procedure = "ecn-curve"', model=f"ecn = {{ {curve} }}",
                    expect='ecn = { kmin = "200 KB", kmax = "200 KB", pmax = 1 }')
    run_plan(sandbox, plan, status=status)


@pytest.mark.parametrize("action, words", [("drop", "dropped"), ("forward", "forwarded")])
def test_a_watchdog_that_was_left_on_is_named(sandbox, action, words):
    plan = one_test('procedure = "pause-honoured", duration = "30 ms", load = "1%"',
                    model=f'watchdog = {{ detect = "20 ms", poll = "1 ms", action = "{action}" }}')
    reason = run_plan(sandbox, plan, status=FAILED)["pause-honoured"]["reason"]
    assert f"port c: the switch {words} a paused queue: a watchdog is on" in reason


@pytest.mark.parametrize("plan, reason", [
    (one_test('procedure = "ecn-curve"', model='pfc.xoff = "200 KB"',
              expect='ecn = { kmin = "150 KB", kmax = "1.43 MB", pmax = 1 }'), "more senders"),
    (one_test('procedure = "ecn-curve", rounds = 50',
              model='ecn = { kmin = "5 KB", kmax = "200 KB", pmax = "1%" }',
              expect='ecn = { kmin = "5 KB", kmax = "200 KB", pmax = "1%" }'), "tell: Kmin is"),
    (one_test('procedure = "incast-pfc", duration = "100 us"'), "longer duration"),
    (one_test('procedure = "headroom"', model='pfc.headroom = "60 KB"',
              expect="headroom-quanta = 420"), "adds up to"),
    (one_test('procedure = "incast-dcqcn", duration = "100 us"').replace("100 Gb/s", "10 Gb/s"),
     "longer duration"),
    (one_test('procedure = "headroom"', model='pfc = { xoff = "200 KB", headroom = "2 MB" }',
              expect='buffer = "500 KB", headroom-quanta = 100_000'), "raise expect.buffer"),
    (one_test('procedure = "fairness", flows = 64, duration = "3 ms"'), "DCQCN had not settled"),
], ids=["paused below Kmax", "few rounds", "short incast", "too near to tell", "short DCQCN",
        "buffer understated", "many flows"])
def test_what_cannot_be_told_is_inconclusive(sandbox, plan, reason):
    (found,) = run_plan(sandbox, plan, status=INCONCLUSIVE).with_verdict("inconclusive").values()
    assert reason in found


STORMS = {"pause-honoured", "lossy-ignores-pfc", "headroom", "victim-flow", "ecn-curve", "watchdog"}
BLIND = {"preflight", "port-rate", "priorities", "queue-shares", "lossy-ignores-pfc", "go-back-n"}


@pytest.mark.parametrize("port, flaws, spoiled, reason", [
    ("c", 'swallows-pauses = "sent"', STORMS, "port c cannot send pause frames"),
    ("a", 'swallows-pauses = "received"', PROCEDURES - BLIND, "port a cannot see pause frames"),
    ("c", 'drops = "1%"', PROCEDURES, "port c receives only"),
    ("c", 'misses = "1%"', PROCEDURES, "port c receives only"),
    ("a", 'top-rate = "60 Gb/s"',
     {"port-rate", "priorities", "queue-shares", "baseline", "pause-honoured", "victim-flow",
      "incast-pfc", "incast-dcqcn", "fairness"}, "port a sends only 60.0 Gb/s"),
])
def test_a_poor_tester_is_inconclusive(sandbox, port, flaws, spoiled, reason):
    plan = edited(SIGN_OFF, (f'name = "{port}"', f'name = "{port}"\nflaws = {{ {flaws} }}'))
    # The reasons are the point here, so the tests are short.
    plan = re.sub(r'duration = "\d+ ms"', 'duration = "5 ms"', plan)
    results = run_plan(sandbox, plan, status=INCONCLUSIVE)
    doubts = results.with_verdict("inconclusive")
    assert doubts.keys() == spoiled
    assert all(reason in text for text in doubts.values())
    assert not results.with_verdict("fail")


def test_a_sender_that_drops_what_comes_back_is_inconclusive(sandbox):
    plan = one_test('procedure = "baseline"', flaws='{ drops = "1%" }')
    reason = run_plan(sandbox, plan, status=INCONCLUSIVE)["baseline"]["reason"]
    assert "the tester's port a receives only" in reason


def test_drops_too_rare_for_calibration_are_caught_by_the_ports_count(sandbox):
    plan = one_test('procedure = "baseline", senders = "b", receiver = "a", duration = "100 ms"',
                    flaws="{ misses = 0.00003 }")
    reason = run_plan(sandbox, plan, status=INCONCLUSIVE)["baseline"]["reason"]
    assert reason == "the tester's port a dropped frames itself"


@pytest.mark.parametrize("flaws, status, row", [
    ("{}", PASSED, r"a +b +100 +yes +\d+ +0\.\d+ "),
    ('{ swallows-pauses = "received" }', INCONCLUSIVE, r"a +b +100 +no +- "),
    ('{ top-rate = "40 Gb/s" }', INCONCLUSIVE, r"a +c +40\.0 +yes ")])
def test_calibration_finds_what_a_port_can_do(sandbox, flaws, status, row):
    (sandbox.folder / "plan.toml").write_text(one_test('procedure = "baseline"', flaws=flaws))
    output = sandbox.uroce("lab", "calibrate", "plan.toml", status=status).stdout
    assert re.search("^" + row, output, re.M)
    assert re.search(r"^b +c +100 +yes", output, re.M)


def test_a_long_cable_provokes_no_early_retry(sandbox):
    plan = one_test('procedure = "go-back-n"', model='cable-delay = "1 ms"')
    assert run_plan(sandbox, plan)["go-back-n"]["verdict"] == "pass"
