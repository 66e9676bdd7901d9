"""Every port in every role, on fabrics of several sizes, rates and lossless priorities."""

import re
import resource

import pytest

from support.installed import slow
from support.lab import FAILED, Page, model_ports, one_phase, run_plan, sign_off

BASELINE = 'procedure = "baseline", duration = "1 ms"'
HEADROOM = 'procedure = "headroom"'
PAUSE = 'procedure = "pause-honoured", duration = "2 ms"'
SHARES = 'procedure = "queue-shares"'
TWO_CLASSES = "lossless = [{ dscp = 26, priority = 3 }, { dscp = 34, priority = 4 }]"
SLOW_PORT = 'rate = "25 Gb/s"'


def grid_of(sandbox):
    """Each procedure's cells, with spaces between."""
    grid = next(table for table in Page(sandbox.folder / "results.html").tables
                if table[0][:2] == ["Phase", "Procedure"])
    return {row[1]: " ".join(row[2:]) for row in grid[1:]}


def blamed(results):
    return [fault["port"] for fault in results.faults()]


def test_the_report_opens_with_the_fault_and_the_grid(sandbox):
    model = model_ports(4, 'pfc.headroom = "45 KB"', [2])
    results = run_plan(sandbox, one_phase(HEADROOM, ports=4, model=model), status=FAILED)
    faults, grid = Page(sandbox.folder / "results.html").tables[:2]
    (port, what, planned, measured, test), = faults[1:]
    assert (port, planned, test) == ("c", "at least 400 quanta", "headroom")
    assert re.fullmatch(r"1\d\d quanta", measured)
    assert "too little headroom" in what and results["headroom"]["reason"].startswith("port c: ")
    assert grid[0] == ["Phase", "Procedure", *"abcd"]
    assert grid_of(sandbox)["headroom"] == "ok ok FAIL ok"


def test_named_roles_leave_gaps_which_are_reported(sandbox):
    results = run_plan(sandbox, one_phase(BASELINE + ', receiver = "b"', expect='ecn = { '
                                          'kmin = "1 KB", kmax = "2 KB", pmax = 1 }'))
    assert grid_of(sandbox)["baseline"] == "in out -"
    gaps = " ".join(results.json["not_covered"])
    assert ("baseline: port c not tested; port a not tested as egress; port b not tested as "
            "ingress") in gaps
    assert "states expect.ecn" in gaps and gaps in " ".join(
        Page(sandbox.folder / "results.html").text.split())


def test_a_port_that_would_mislead_is_left_out_and_the_rest_are_tested(sandbox):
    model = model_ports(4, 'rate = "40 Gb/s"', [1])
    results = run_plan(sandbox, one_phase(HEADROOM, ports=4, model=model), status=FAILED)
    assert results.with_verdict("fail").keys() == {"port-rate"}
    assert "port b was left out" in results.with_verdict("inconclusive")["headroom"]
    assert grid_of(sandbox)["headroom"] == "ok - ok ok"


@pytest.mark.parametrize("keys", ["mtu = 1500", 'rate = "40 Gb/s"', "dscp-priority.48 = 0"])
@pytest.mark.parametrize("count, wrong", [(5, [0, 1]), (5, [0, 2]), (4, [0, 2])])
def test_the_neighbour_of_two_wrong_ports_is_not_blamed(sandbox, keys, count, wrong):
    plan = one_phase(BASELINE, ports=count, model=model_ports(count, keys, wrong))
    assert blamed(run_plan(sandbox, plan, status=FAILED)) == ["abc"[index] for index in wrong]


def test_a_guess_is_called_one(sandbox):
    plan = one_phase(BASELINE, ports=2, model=model_ports(2, "mtu = 1500", [1]))
    assert "unless the fault is at a port that" in run_plan(sandbox, plan, status=FAILED)[
        "preflight"]["reason"]


def test_what_is_stated_and_not_measured_is_reported(sandbox):
    plan = one_phase(BASELINE + ", lossless = { dscp = 26, priority = 3 }", HEADROOM,
                     ports=["vlan = 5"] * 3, traffic=TWO_CLASSES,
                     expect='shares = { 3 = "50%", 5 = "50%" }')
    plan += f'[[phase]]\nname = "more"\nexpect.headroom-quanta = 9\ntest = [{{ {BASELINE} }}]'
    gaps = "\n".join(run_plan(sandbox, plan).json["not_covered"])
    for gap in ("In phase only, baseline: DSCP 34 not tested", "Priority 5 has a share, but no",
                "In phase more, the plan states expect.headroom-quanta", "VLAN tags carry"):
        assert gap in gaps


def test_long_cables_starve_nobody(sandbox):
    run_plan(sandbox, one_phase(SHARES, traffic="path-mtu = 256", model='cable-delay = "20 us"'))


def test_groups_run_at_once(sandbox):
    def seconds(ports):
        return run_plan(sandbox, one_phase(BASELINE, ports=ports, features="[]"))[
            "baseline"]["seconds"]
    assert seconds(16) == pytest.approx(seconds(2), rel=0.2)


def test_groups_do_not_lend_each_other_headroom(sandbox):
    results = run_plan(sandbox, one_phase(HEADROOM, ports=8, features='["pfc"]'))
    # A port alone has 632 quanta, and a frame is 65.
    assert all(abs(turn["figures"][0]["value"] - 632) < 65 for turn in results["headroom"]["turns"])


def test_a_curve_beyond_two_senders_thresholds_is_given_more(sandbox):
    curve = 'ecn = { kmin = "100 KB", kmax = "200 KB", pmax = 1 }'
    plan = one_phase('procedure = "ecn-curve"', ports=4, expect=curve,
                     model=curve + ', pfc.xoff = "90 KB"')
    assert {len(turn["senders"]) for turn in run_plan(sandbox, plan)["ecn-curve"]["turns"]} == {3}


def test_an_incast_ends_with_every_port_at_once(sandbox):
    plan = one_phase('procedure = "incast-pfc", duration = "2 ms"', ports=5, features='["pfc"]')
    turns = run_plan(sandbox, plan)["incast-pfc"]["turns"]
    assert [len(turn["senders"]) for turn in turns] == [2, 2, 2, 2, 2, 4]


@pytest.mark.parametrize("keys, cause", [
    ("pfc.priorities = [3]", "on priority 4, "),
    ("dscp-priority.34 = 3", "DSCP 34 is on the wrong priority: 3 and not 4"),
    ("queues.strict = [4, 6]", "priority 4 is strict, or far outweighs 3"),
    ("queues.weights = { 0 = 50, 3 = 50 }", "priority 0 is strict, or far outweighs 4")])
def test_each_lossless_priority_is_tested(sandbox, keys, cause):
    plan = one_phase(PAUSE, traffic=TWO_CLASSES, model=model_ports(3, keys, [1]))
    faults = run_plan(sandbox, plan, status=FAILED).faults()
    assert all(fault["port"] == "b" and cause in fault["what"] for fault in faults)


@pytest.mark.parametrize("queues, planned, measured", [
    ("weights = { 0 = 1, 3 = 3 }", "80% of the link", "75%"),
    ("weights = { 0 = 1, 3 = 6 }", "80% of the link", "85.7%"),
    ("weights = { 0 = 1, 3 = 4, 6 = 9 }, strict = []", "100% of the link", "90%")])
def test_stated_shares_are_measured(sandbox, queues, planned, measured):
    model = "queues.weights.3 = 4, " + model_ports(3, f"queues = {{ {queues} }}", [0])
    plan = one_phase(SHARES, model=model, expect='shares = { 0 = "20%", 3 = "80%", 6 = "strict" }')
    (fault,) = run_plan(sandbox, plan, status=FAILED).faults()
    assert (fault["port"], fault["planned"]) == ("a", planned)
    assert float(fault["measured"][:-1]) == pytest.approx(float(measured[:-1]), abs=0.5)


def test_a_switch_with_a_map_of_its_own_is_judged_by_its_queues(sandbox):
    def plan(cnp):
        others = ", ".join(f"{dscp} = 0" for dscp in range(64) if dscp not in (26, 48))
        return one_phase(BASELINE, model=f"dscp-priority = {{ {others}, 48 = {cnp} }}")
    assert "only queues were told apart" in " ".join(run_plan(sandbox, plan(6)).json["not_covered"])
    assert "shares a queue with DSCP 0" in run_plan(sandbox, plan(0), status=FAILED)[
        "priorities"]["reason"]


def test_a_port_is_held_to_its_own_rate(sandbox):
    plan = one_phase(BASELINE, ports=[SLOW_PORT, "", ""], model='rate = "100 Gb/s"')
    (fault,) = run_plan(sandbox, plan, status=FAILED).faults()
    assert (fault["port"], fault["planned"]) == ("a", "25.0 Gb/s") and "faster" in fault["what"]


def test_an_uplink_that_cannot_be_filled_is_not_called_tested(sandbox):
    results = run_plan(sandbox, one_phase(BASELINE, ports=[SLOW_PORT, SLOW_PORT, ""]))
    assert grid_of(sandbox)["port-rate"] == grid_of(sandbox)["queue-shares"] == "ok ok in"
    assert "cannot fill its 100 Gb/s" in " ".join(results.json["not_covered"])


def test_a_test_may_have_the_name_of_a_check(sandbox):
    results = run_plan(sandbox, one_phase(BASELINE + ', name = "port-rate"', ports=2))
    assert results["port-rate (automatic)"]["procedure"] == "port-rate"


@slow
@pytest.mark.parametrize("seed", range(1, 101))
@pytest.mark.parametrize("count", [4, 8])
def test_a_good_switch_passes_with_any_seed(sandbox, count, seed):
    assert run_plan(sandbox, sign_off([""] * count), "--seed", seed).json["not_covered"] == []


@slow
@pytest.mark.parametrize("ports", [["", SLOW_PORT, "", 'rate = "40 Gb/s"'], [SLOW_PORT] * 5 + [""]])
def test_a_good_switch_of_mixed_rates_and_two_priorities_passes(sandbox, ports):
    plan = sign_off(ports, ("lossless = { dscp = 26, priority = 3 }", TWO_CLASSES))
    assert run_plan(sandbox, plan).json["verdict"] == "pass"


@slow
def test_32_ports_are_rehearsed_in_2_gib(sandbox):
    (sandbox.folder / "plan.toml").write_text(sign_off([""] * 32))
    sandbox.spawn(sandbox.executable, "lab", "run", "plan.toml").finish(timeout=900)
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 2 << 20
