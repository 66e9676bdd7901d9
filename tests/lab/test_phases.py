"""Runs of one phase at a time add up, and none of them hides what another has found."""

import json
import shutil
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support.lab import FAILED, INCONCLUSIVE, PASSED, REFUSED, Page, Results, run_plan

# Written by uroce 0.2.0.
STORED = Path(__file__).parent / "stored"
WRONG = (STORED / "plan.toml").read_text()
GOOD = WRONG.replace('model.pfc.headroom = "45 KB"', "")
REHEARSAL = "Stored (rehearsal on the switch model): "


def run_phases(sandbox, plan, *names, status=PASSED):
    return run_plan(sandbox, plan, *(f"--phase={name}" for name in names), status=status)


def assert_headline(sandbox, words):
    """In all three files."""
    verdict = words.partition(",")[0]
    assert Page(sandbox.folder / "results.html").headline == REHEARSAL + words
    assert Results(sandbox).json["verdict"] == verdict
    junit = ElementTree.parse(sandbox.folder / "results.xml").getroot()
    found = {element.tag for element in junit.iter()}
    assert verdict == ("fail" if "failure" in found else
                       "inconclusive" if "error" in found else "pass")


def store_real_run(sandbox, stem):
    stored = json.loads((STORED / "plan-results.json").read_text()) | {"testbed": "real ports"}
    files = {sandbox.folder / f"{stem}.json": json.dumps(stored),
             sandbox.folder / f"{stem}.html": "real", sandbox.folder / f"{stem}.xml": "real"}
    for path, text in files.items():
        path.write_text(text)
    return lambda: all(path.read_text() == text for path, text in files.items())


def test_the_headline_waits_for_every_phase(sandbox):
    run_phases(sandbox, GOOD, "third")
    assert_headline(sandbox, "inconclusive, with phases first, second still to run")
    run_phases(sandbox, GOOD, "first")
    assert_headline(sandbox, "inconclusive, with phase second still to run")
    results = run_phases(sandbox, "# A comment changes nothing.\n" + GOOD, "second")
    assert_headline(sandbox, "pass")
    assert [phase["name"] for phase in results.json["phases"]] == ["first", "second", "third"]


def test_a_failure_stays_until_its_phase_has_passed(sandbox):
    run_phases(sandbox, WRONG, "first", status=FAILED)
    run_phases(sandbox, WRONG, "second", "third")
    assert_headline(sandbox, "fail")
    run_phases(sandbox, GOOD, "second")
    assert_headline(sandbox, "fail, with phase first still to run")
    run_phases(sandbox, GOOD, "first")
    assert_headline(sandbox, "pass")


def test_a_failure_stays_if_its_test_could_not_run_again(sandbox):
    run_plan(sandbox, WRONG, status=FAILED)
    results = run_phases(sandbox, WRONG.replace("counters =", 'configure = ["false"]\ncounters ='),
                         "first", status=INCONCLUSIVE)
    assert_headline(sandbox, "fail")
    assert results["headroom"]["reason"].startswith("in an earlier run, port a: ")


def test_a_pass_does_not_outlive_a_change_to_the_plan(sandbox):
    run_plan(sandbox, GOOD)
    run_phases(sandbox, "expect.headroom-quanta = 9000\n" + GOOD, "second")
    assert_headline(sandbox, "inconclusive, with phases first, third still to run")


def test_an_earlier_phase_is_kept_whole(sandbox):
    def first_phase(results):
        page = (sandbox.folder / "results.html").read_text()
        return results.json["phases"][0], page[page.index("Phase: first"):page.index("Phase: sec")]
    plan = GOOD.replace('{ procedure = "headroom" }', '{ procedure = "ecn-curve" }').replace(
        "port = [", 'expect.ecn = { kmin = "150 KB", kmax = "1.43 MB", pmax = 1 }\nport = [')
    before = first_phase(run_plan(sandbox, plan))
    assert first_phase(run_phases(sandbox, plan, "third")) == before


def test_a_phase_that_is_not_chosen_runs_no_command(sandbox):
    run_phases(sandbox, GOOD.replace('["echo", "all quiet"]', '["touch", "began"]'), "second")
    assert not (sandbox.folder / "began").exists()


def test_stored_results_open_whole(sandbox):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    stored = json.loads((STORED / "plan-results.json").read_text())
    shutil.copyfile(STORED / "plan-results.json", sandbox.folder / "results.json")
    first, _, third = run_phases(sandbox, WRONG, "second").json["phases"]
    assert holds([first, third], stored["phases"])
    # They had one port in each role, so the failure stands and the pass does not.
    assert_headline(sandbox, "fail, with phases first, third still to run")
    assert "too little headroom" in Page(sandbox.folder / "results.html").tables[0][1][1]


def test_a_stored_calibration_opens_whole(sandbox):
    for name in ("cables.toml", "cables-ports.json"):
        shutil.copyfile(STORED / name, sandbox.folder / name)
    run = sandbox.spawn(sandbox.executable, "lab", "calibrate", "cables.toml", "--pair", "b,c")
    assert run.wait() in (PASSED, INCONCLUSIVE)
    stored, now = (json.loads((folder / "cables-ports.json").read_text())["measurements"]
                   for folder in (STORED, sandbox.folder))
    assert now[:2] == stored and len(now) == 4


def test_a_rehearsal_leaves_a_real_runs_files(sandbox):
    (sandbox.folder / "plan.toml").write_text(GOOD)
    are_intact = store_real_run(sandbox, "plan-results")
    assert "Wrote plan-rehearsal.json" in sandbox.uroce("lab", "run", "plan.toml").stdout
    refusal = sandbox.uroce("lab", "run", "plan.toml", "--output", "plan-results", status=REFUSED)
    assert "plan-results.json is of a real run" in refusal.stderr and are_intact()


def test_a_rehearsal_leaves_a_real_run_that_has_ended_meanwhile(sandbox):
    store_real_run(sandbox, "real")
    plan = GOOD.replace('["echo", "all quiet"]', '["cp", "real.json", "results.json"]')
    assert run_plan(sandbox, plan).json["testbed"] == "real ports"
    assert (sandbox.folder / "results-rehearsal.json").exists()


@pytest.mark.parametrize("text", ["{", '{"format_version": 2}'])
def test_results_that_cannot_be_read_are_not_lost(sandbox, text):
    (sandbox.folder / "plan.toml").write_text(GOOD)
    (sandbox.folder / "results.json").write_text(text)
    refusal = sandbox.uroce("lab", "run", "plan.toml", "--phase", "first", "--output", "results",
                            status=REFUSED)
    assert "results.json is not a results file" in refusal.stderr
    assert (sandbox.folder / "results.json").read_text() == text
