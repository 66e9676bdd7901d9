"""The lab through `uroce switch`, on kernel interfaces, and as MPI ranks in network namespaces."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.lab import (
    FAILED, INCONCLUSIVE, PASSED, PLANS, REFUSED, Results, edited, run_plan, start_switch)
from support.system import is_alive, status_of, wait_until

PLAN = PLANS / "real-time/plan.toml"
TESTS = {"preflight", "baseline", "pause-honoured", "incast-pfc", "incast-dcqcn", "go-back-n"}
ON_RANKS = [(f'name = "{name}"', f'name = "{name}"\nrank = {n}') for n, name in enumerate("abc")]


def only(*tests):
    """The example plan, with other tests."""
    return PLAN.read_text().partition("test = [")[0] + f"test = [{', '.join(tests)}]\n"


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
    lines = [line.strip(" ,") for line in PLAN.read_text().splitlines()
             if any(f'"{name}"' in line for name in causes)]
    failures = run_plan(sandbox, only(*lines), status=FAILED).with_verdict("fail")
    assert failures.keys() == causes.keys()
    assert all(cause in failures[name] for name, cause in causes.items())


def test_cables_are_calibrated_back_to_back(sandbox):
    (sandbox.folder / "plan.toml").write_text(PLAN.read_text())
    output = sandbox.uroce("lab", "calibrate", "plan.toml", "--pair", "a,c").stdout
    assert re.search(r"^a +c +0\.\d+ +yes .*\nc +a +0\.\d+ +yes ", output, re.M)


def test_one_machine_loads_no_mpi(sandbox):
    loaded = sandbox.uroce("lab", "run", "--check", PLAN, env={"LD_DEBUG": "files"}).stderr
    assert "librte_eal" in loaded and "libmpi" not in loaded


NETDEV_PLAN = """
    rate = "20 Mb/s"
    calibration = "ports.json"
    traffic.path-mtu = 1024
    tester = { least-load = "30%", patience = "500 ms" }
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


class Lab:
    """Three servers on a management network, with a cable from each to a switch."""

    def __init__(self, network):
        hub = network.host()
        hub.ip("link add bridge0 up type bridge")
        self.servers = [network.host() for _ in range(3)]
        for number, server in enumerate(self.servers, 1):
            network.join(server, hub, f"to{number}")
            hub.ip(f"link set to{number} master bridge0")
            server.take_addresses(9, number)
        self.first = self.servers[0]
        self.switch = start_switch(self.first)
        # It stands in for ssh. MPI tells machines apart by their names.
        self.shell = self.first.folder / "shell"
        cases = "".join(f"{server.ipv4}) pid={server.pid};; " for server in self.servers)
        self.shell.write_text(
            f'#!/bin/sh\ncase $1 in {cases}*) exit 1;; esac; shift\n'
            'exec nsenter --net=/proc/$pid/ns/net unshare --uts sh -c "hostname server$pid; $*"\n')
        self.shell.chmod(0o755)

    def start(self, plan):
        for old, new in ON_RANKS:
            plan = plan.replace(old, new)
        (self.first.folder / "plan.toml").write_text(plan)
        settings = {"plm_rsh_agent": self.shell, "plm_rsh_no_tree_spawn": 1, "pml": "ob1",
                    "btl": "tcp,self", "btl_tcp_if_include": "eth0", "oob_tcp_if_include": "eth0",
                    "rtc": "^hwloc"}
        return self.first.spawn(
            "mpirun", "--allow-run-as-root", "--bind-to", "none",
            *(word for setting in settings.items() for word in ("--mca", *setting)),
            "--host", ",".join(server.ipv4 for server in self.servers),
            self.first.executable, "lab", "run", "plan.toml", "--output", "results",
            env={"HWLOC_COMPONENTS": "-gl", "TMPDIR": str(self.first.folder)})

    def processes(self, server):
        """By name, those in a server's network namespace."""
        wanted = os.readlink(f"/proc/{server.pid}/ns/net")
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(process / "ns/net") == wanted:
                    found[status_of(process.name).get("Name")] = int(process.name)
            except OSError:
                continue
        return found

    def frames_from(self, port, counter):
        def reports():
            return re.findall(r"^\{.*\}\n", self.switch.output, re.M)
        seen = len(reports())
        os.kill(self.switch.pid, signal.SIGUSR1)
        self.switch.wait_until(lambda: len(reports()) > seen, "the switch reports")
        priorities = json.loads(reports()[-1])["ports"][port]["priorities"]
        return sum(priority.get(counter, 0) for priority in priorities)


@pytest.fixture
def lab(network):
    made = Lab(network)
    yield made
    for server in made.servers:
        for name, pid in made.processes(server).items():
            if name in ("uroce-lab", "orted"):
                server.kill_process(pid)


def test_three_ranks_in_three_namespaces(lab):
    run = lab.start(edited(PLAN, ('name = "real time"', 'name = "real time"\ncounters = ["date"]')))
    run.wait_until(lambda: "preflight" in run.output, "the run begins")
    assert len({lab.processes(server)["uroce-lab"] for server in lab.servers}) == 3
    assert run.finish(timeout=300).count("6 passed, 0 failed") == 1
    results = Results(lab.first)
    assert [port["rank"] for port in results.json["ports"]] == [0, 1, 2]
    assert len(results.json["phases"][0]["commands"]) == 2


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_traffic_and_storms_stop_with_any_rank(lab, fate):
    run = lab.start(only('{ procedure = "pause-honoured", duration = "5 min" }'))
    run.wait_until(lambda: "pause-honoured" in run.output, "the test begins")

    def counts():
        return lab.frames_from(0, "rx_frames"), lab.frames_from(2, "rx_pause")

    def changes():
        before = counts()
        time.sleep(0.5)  # a storm renews its pause twelve times in this
        return [after != earlier for after, earlier in zip(counts(), before)]

    wait_until(lambda: all(changes()), "a sends and c storms")
    sender, bystander, stormer = (lab.processes(server)["uroce-lab"] for server in lab.servers)
    os.kill(bystander, fate)
    wait_until(lambda: not any(changes()), "the traffic and the storm stop")
    if fate == signal.SIGSTOP:
        assert is_alive(sender) and is_alive(stormer)
    else:
        assert run.wait() != PASSED
