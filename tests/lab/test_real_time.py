"""The lab through `uroce switch`, and on kernel interfaces."""

import json
import re
from pathlib import Path

import pytest

from support.installed import slow
from support.lab import (
    FAILED, INCONCLUSIVE, PASSED, REAL_TIME, REFUSED, model_ports, port_name, real_time_with,
    run_plan, start_switch)

EXPECTATIONS = """[expect]
ecn = { kmin = "90 KB", kmax = "200 KB", pmax = "50%" }
watchdog = { detect = "200 ms", poll = "100 ms", restore = "200 ms" }
"""
TESTS = {
    "pause-honoured": 'duration = "500 ms"',
    "lossy-ignores-pfc": 'duration = "200 ms"',
    "incast-dcqcn": 'duration = "1 s"',
    "ecn-curve": 'tolerance = "15%"',
    "watchdog": 'tolerance = "10%"',
    "go-back-n": "psn = 20",
}


def run_through_switch(sandbox, test, keys, wrong, status):
    """The example's three ports, of which those in `wrong` have the switch's `keys`."""
    has_watchdog = test == "watchdog"
    start_switch(sandbox, *["--set", "watchdog.enabled = true"] * has_watchdog,
                 "--set", model_ports(3, keys, wrong))
    plan = real_time_with(f'{{ procedure = "{test}", {TESTS[test]} }}')
    if has_watchdog:
        plan += 'features = ["pfc", "watchdog"]'
    return run_plan(sandbox, plan.replace("[expect]\n", EXPECTATIONS), status=status)


@slow
def test_a_good_switch_passes_as_in_virtual_time(sandbox):
    start_switch(sandbox)
    results = run_plan(sandbox, Path("plan.toml"))
    assert results.json["testbed"] == "cables"
    assert len(results.with_verdict("pass")) == 9


@slow
@pytest.mark.parametrize("test", ["ecn-curve", "watchdog"])
def test_a_good_switch_is_measured_as_planned(sandbox, test):
    assert run_through_switch(sandbox, test, "", [], PASSED)[test]["verdict"] == "pass"


@pytest.mark.parametrize("keys, port, test, cause", [
    ('rate = "40 Mb/s"', 0, "go-back-n", r"slower than planned; 100 Mb/s; [34]\d\.\d Mb/s"),
    ("dscp-priority.48 = 0", 1, "go-back-n", "of CNPs, is on the wrong priority: 0 and not 6"),
    ("pfc.send = false", 2, "pause-honoured", "never paused c"),
    *(pytest.param(*case, marks=slow) for case in [
        ("ecn.enabled = false", 0, "incast-dcqcn", "ECN is off"),
        ("mtu = 1000", 1, "go-back-n", "MTU is too small.*at most 1000 bytes"),
        ('trust = "pcp"', 2, "go-back-n", "does not trust DSCP"),
        ("dscp-priority.26 = 4", 0, "go-back-n", "DSCP 26.* on the wrong priority"),
        ("dscp-rewrite.26 = 0", 1, "go-back-n", "rewrites DSCP 26 to 0"),
        ("queues.strict = [0, 6]", 2, "go-back-n", "lossy load starves lossless"),
        ("queues.weights.0 = 100", 0, "go-back-n", "lossy load starves lossless"),
        ("pfc.obey = false", 1, "pause-honoured", "while it paused priority 3: PFC is off"),
        ("pfc.priorities = [0, 3]", 2, "lossy-ignores-pfc", "PFC is on for the lossy priority"),
        ('ecn.kmin = "40 KB"', 0, "ecn-curve", r"another Kmin .*; Kmin [345]\d\.\d KB"),
        ('watchdog.detect = "400 ms"', 1, "watchdog", r"fires later.*; detects after [34]\d\d ms"),
        ('watchdog.restore = "20 ms"', 2, "watchdog", "restores sooner"),
        ('watchdog.action = "forward"', 0, "watchdog", "the watchdog forwards")])])
def test_one_wrong_port_is_named_as_in_virtual_time(sandbox, keys, port, test, cause):
    faults = run_through_switch(sandbox, test, keys, [port], FAILED).faults()
    for fault in faults:
        assert re.match(f"{port_name(port)}: .*{cause}",
                        "{port}: {what}; {planned}; {measured}".format(**fault))


def test_cables_are_calibrated_back_to_back(sandbox):
    (sandbox.folder / "plan.toml").write_text(REAL_TIME.read_text())
    output = sandbox.uroce("lab", "calibrate", "plan.toml", "--pair", "a,c").stdout
    assert re.search(r"^a +c +0\.\d+ +yes .*\nc +a +0\.\d+ +yes ", output, re.M)


def test_one_machine_loads_no_mpi(sandbox):
    loaded = sandbox.uroce("lab", "run", "--check", REAL_TIME, env={"LD_DEBUG": "files"}).stderr
    assert "librte_eal" in loaded and "libmpi" not in loaded


NETDEV_PLAN = """
    rate = "50 Mb/s"
    calibration = "ports.json"
    traffic.path-mtu = 1024
    tester = { least-load = "10%", patience = "500 ms" }
    port = [{ name = "a", netdev = "eth0", address = "198.18.0.1/24" },
            { name = "b", netdev = "eth1", address = "198.18.0.2/24" }]
    [[phase]]
    name = "only"
    test = [{ procedure = "pause-honoured", duration = "200 ms", receiver = "b" },
            { procedure = "go-back-n", receiver = "b" }]
"""


def test_calibration_decides_whom_to_blame(isolated):
    """A Linux bridge neither obeys pause frames nor passes them on."""
    def calibrate(status):
        isolated.uroce("lab", "calibrate", "plan.toml", "--pair", "a,b", status=status)
        return json.loads((isolated.folder / "ports.json").read_text())["measurements"]

    def join(*lines):
        isolated.call("ip", "-force", "-batch", "-", input="\n".join(lines))
        for name in ("eth0", "eth1"):
            isolated.ip(f"link set dev {name} up")
        for name in ("eth0", "eth1"):
            isolated.wait_for_carrier(name)

    def through_bridge():
        join("link add bridge0 up type bridge", *(
            f"link add name {name} type veth peer name to-{name}\n"
            f"link set dev to-{name} master bridge0 up" for name in ("eth0", "eth1")))

    through_bridge()
    results = run_plan(isolated, NETDEV_PLAN, status=INCONCLUSIVE)
    assert results.with_verdict("pass").keys() == {"preflight", "port-rate", "go-back-n"}
    assert re.search("PFC is off.*not been calibrated", results["pause-honoured"]["reason"])

    # As if the ports themselves swallowed the pauses.
    assert not any(measured["pauses_arrive"] for measured in calibrate(INCONCLUSIVE))
    results = run_plan(isolated, NETDEV_PLAN, status=INCONCLUSIVE)
    assert "cannot see pause frames" in results["pause-honoured"]["reason"]

    join("link del eth0", "link del eth1", "link del bridge0",
         "link add eth0 type veth peer name eth1")
    assert [measured["pauses_arrive"] for measured in calibrate(PASSED)] == [True, True]
    isolated.ip("link del eth0")
    through_bridge()
    assert run_plan(isolated, NETDEV_PLAN, status=FAILED).with_verdict("fail").keys() == {
        "pause-honoured"}

    (isolated.folder / "ports.json").write_text("{")
    complaint = isolated.uroce("lab", "run", "plan.toml", status=REFUSED).stderr
    assert "plan.toml:3: ports.json is not a calibration file" in complaint
