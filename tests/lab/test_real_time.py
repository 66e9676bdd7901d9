"""The lab through `uroce switch`, and on kernel interfaces."""

import json
import re
from pathlib import Path

import pytest

from support.lab import (
    FAILED, INCONCLUSIVE, PASSED, REAL_TIME, REFUSED, real_time_with, run_plan, start_switch)

TESTS = {"preflight", "baseline", "pause-honoured", "incast-pfc", "incast-dcqcn", "go-back-n"}


def test_a_good_switch_passes_as_in_virtual_time(sandbox):
    start_switch(sandbox)
    results = run_plan(sandbox, Path("plan.toml"))
    assert results.json["testbed"] == "cables"
    assert results.with_verdict("pass").keys() == TESTS


@pytest.mark.parametrize("flags, causes", [
    (["--pfc", "off", "--set", 'queues.lossy-limit="100 KB"'],
     {"pause-honoured": "PFC is off", "incast-pfc": "never paused"}),
    (["--ecn", "off"], {"incast-dcqcn": "ECN is off"}),
    (["--set", 'port=[{}, {}, {rate="20 Mb/s", queues.lossy-limit="5 KB"}]', "--pfc", "off"],
     {"baseline": "frames were lost", "go-back-n": "frames besides"}),
], ids=["pfc off", "ecn off", "slow link"])
def test_a_wrong_switch_fails_as_in_virtual_time(sandbox, flags, causes):
    start_switch(sandbox, *flags)
    lines = [line.strip(" ,") for line in REAL_TIME.read_text().splitlines()
             if any(f'"{name}"' in line for name in causes)]
    failures = run_plan(sandbox, real_time_with(*lines), status=FAILED).with_verdict("fail")
    assert failures.keys() == causes.keys()
    assert all(cause in failures[name] for name, cause in causes.items())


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
    test = [{ procedure = "pause-honoured", duration = "200 ms" }, { procedure = "go-back-n" }]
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
    assert results.with_verdict("pass").keys() == {"preflight", "go-back-n"}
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
