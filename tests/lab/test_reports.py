"""A plan's commands, and the three reports, as parsers that we did not write read them."""

import json
import os
import signal
import xml.etree.ElementTree as ElementTree

import pytest

from support.lab import (
    CUT_SHORT, FAILED, INCONCLUSIVE, PLANS, SIGN_OFF, Page, Results, run_plan)
from support.system import is_alive, wait_until

MARKUP = """<script>alert("&amp;")</script> ]]> '$(touch run)' {0} é"""


def plan_with(name="only", **keys):
    lines = "\n".join(f"{key.replace('_', '-')} = {json.dumps(value)}"
                      for key, value in keys.items())
    return f"""
        name = {json.dumps(name)}
        rate = "100 Gb/s"
        port = [{{ name = {json.dumps(name)} }}, {{ name = "b" }}]
        [[phase]]
        name = {json.dumps(name)}
        {lines}
        test = [{{ procedure = "baseline", name = {json.dumps(name)}, duration = "1 ms" }}]
    """


def commands_of(results):
    return results.json["phases"][0]["commands"]


def test_the_report_has_its_plots_and_loads_nothing(sandbox):
    results = run_plan(sandbox, SIGN_OFF)
    assert results.with_verdict("pass").keys() == results.tests.keys()
    assert results.json["format_version"] == 1
    page = Page(sandbox.folder / "results.html")
    for title in ("Rate of each flow", "Pauses from the switch", "ECN curve", "planned",
                  "Latency distribution", *results.with_verdict("pass").values()):
        assert title in page.text
    assert "svg" in page.tags and not page.attributes & {"src", "href"}
    for series in results["incast-pfc"]["plots"][0]["series"]:
        assert series["y"][-1] == pytest.approx(50, rel=0.2)


def test_junit_tells_the_three_verdicts_apart(sandbox):
    for plan, elements in (("small-mtu", ["failure", *["error"] * 4]),
                           ("ecn-thresholds", [*[None] * 4, "failure"])):
        results = run_plan(sandbox, PLANS / f"misconfigured/{plan}.toml", status=FAILED)
        (suite,) = ElementTree.parse(sandbox.folder / "results.xml").getroot()
        assert int(suite.get("failures")) == 1
        assert int(suite.get("errors")) == elements.count("error")
        for case, element in zip(suite.iter("testcase"), elements, strict=True):
            assert [child.tag for child in case if child.tag != "system-out"] == (
                [element] if element else [])
            if element:
                assert case.find(element).get("message") == results[case.get("name")]["reason"]


def test_text_stays_text(sandbox):
    odd_bytes = r"\033[2J\377\000\357\277\277"
    results = run_plan(sandbox, plan_with(MARKUP, counters=["printf", "%s" + odd_bytes, MARKUP]))
    assert commands_of(results)[0]["output"].startswith(MARKUP + "\x1b[2J\ufffd")
    assert not (sandbox.folder / "run").is_file()

    page = Page(sandbox.folder / "results.html")
    assert "script" not in page.tags and f"{MARKUP} to b" in page.text
    (suite,) = ElementTree.parse(sandbox.folder / "results.xml").getroot()
    assert suite.get("name") == suite.findall("testcase")[-1].get("name") == MARKUP
    assert MARKUP + "?[2J" in suite.find("system-out").text


def test_commands_run_around_the_tests_in_the_plans_folder(sandbox):
    folder = sandbox.folder / "plans"
    folder.mkdir()
    (folder / "plan.toml").write_text(plan_with(
        configure=["sh", "-c", "echo $UROCE_LAB_PHASE > state"],
        counters=["sh", "-c", "cat state; echo read >> state"]))
    commands = commands_of(run_plan(sandbox, folder / "plan.toml"))
    assert [(command["purpose"], command["output"]) for command in commands] == [
        ("configure", ""), ("counters before", "only\n"), ("counters after", "only\nread\n")]
    assert (folder / "state").exists()


@pytest.mark.parametrize("command, timeout, reason", [
    (["sh", "-c", "exit 7"], "1 min", "ended with status 7"),
    (["./absent"], "1 min", "could not be started: No such file"),
    (["sleep", "50"], "50 ms", "took more than 50 ms")])
def test_a_switch_that_was_not_configured_is_not_judged(sandbox, command, timeout, reason):
    plan = plan_with(configure=command, command_timeout=timeout)
    tests = run_plan(sandbox, plan, status=INCONCLUSIVE).tests
    assert "only" in tests
    assert all(test["verdict"] == "inconclusive" and reason in test["reason"]
               for test in tests.values())


def test_long_output_is_cut_and_failing_counters_change_no_verdict(sandbox):
    plan = plan_with(counters=["sh", "-c", "yes | head -c 3000000; exit 1"])
    command = commands_of(run_plan(sandbox, plan))[0]
    assert command["failure"] == "it ended with status 1"
    assert command["output"].endswith("[cut at 1 MiB]\n") and len(command["output"]) < 1.1e6


def test_an_interrupted_run_ends_its_command_and_still_reports(sandbox):
    (sandbox.folder / "plan.toml").write_text(
        plan_with(counters=["sh", "-c", "sleep 50 & echo $! > new; mv new pid; wait"]))
    run = sandbox.spawn(sandbox.executable, "lab", "run", "plan.toml", "--output", "results")
    pid = sandbox.folder / "pid"
    run.wait_until(pid.exists, "the command runs")
    os.kill(run.pid, signal.SIGINT)
    assert run.wait() == CUT_SHORT
    wait_until(lambda: not is_alive(int(pid.read_text())), "the command's child ends")
    results = Results(sandbox)
    assert results["preflight"]["verdict"] == "pass"
    assert results["only"]["reason"] == "not run: the run was interrupted"
