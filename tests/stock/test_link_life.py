"""A link under stock programs that die, beside a peer that dies, and with nothing to do."""

import os
import time
from pathlib import Path

import pytest

from support.system import is_alive, threads_of, wait_until

ENDLESS_WRITES = ["ib_write_bw", "-F", "-D", "120"]
RESTARTS = int(os.environ.get("UROCE_TEST_RESTARTS", "2"))


def holdings(sandbox, link):
    """The objects of a link, and how many pieces of shared memory it maps."""
    report = sandbox.stat(link)
    return report["objects"], Path(f"/proc/{report['pid']}/maps").read_text().count("/memfd:")


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def wait_for_traffic(sandbox, link, program):
    enough = sandbox.counter(link, "port_rcv_packets") + 1000
    program.wait_until(lambda: sandbox.counter(link, "port_rcv_packets") > enough, "traffic flows")


def check_it_works(sandbox, ends):
    for output in sandbox.run_pair(ends, "ibv_rc_pingpong", "-g", "0", "-c", "-n", "100"):
        assert "100 iters" in output and "invalid data" not in output


def test_killed_clients_are_cleaned_up_while_others_are_served(sandbox, ends):
    link = ends[0].link
    pid = sandbox.stat(link)["pid"]
    unused, descriptors = holdings(sandbox, link), descriptor_count(pid)

    victims = sandbox.start_pair(ends, *ENDLESS_WRITES)
    wait_for_traffic(sandbox, link, victims[1])
    bystanders = sandbox.start_pair(ends, "ibv_rc_pingpong", "-g", "0", "-e", "-n", "10000000")
    assert holdings(sandbox, link) != unused

    for victim in victims:
        victim.kill()
    wait_until(lambda: {client["pid"] for client in sandbox.stat(link)["clients"]}
               <= {program.pid for program in bystanders}, "the link forgets the victims")
    for _ in range(3):
        wait_for_traffic(sandbox, link, bystanders[1])
    check_it_works(sandbox, ends)

    assert all(bystander.running for bystander in bystanders)
    for bystander in bystanders:
        bystander.kill()
    wait_until(lambda: holdings(sandbox, link) == unused and descriptor_count(pid) <= descriptors,
               "the link has freed everything")


@pytest.mark.parametrize("doomed", [0, 1], ids=["first_end", "second_end"])
def test_a_cables_end_may_be_killed_and_restarted(sandbox, cable, doomed):
    victim, survivor = cable[doomed], cable[1 - doomed]
    survivor_pid = sandbox.stat(survivor.link)["pid"]
    for _ in range(RESTARTS):
        server, client = sandbox.start_pair((victim, survivor), *ENDLESS_WRITES)
        wait_for_traffic(sandbox, victim.link, client)
        sandbox.kill_process(sandbox.stat(victim.link)["pid"])
        assert client.wait() != 0
        assert "Completion with error" in client.output
        server.kill()
        sandbox.wait_for_state(survivor.link, "down")

        sandbox.plug(victim)
        for end in cable:
            sandbox.wait_for_state(end.link, "up")
        check_it_works(sandbox, cable)
    assert is_alive(survivor_pid)


def test_an_idle_link_sleeps(sandbox, ends):
    check_it_works(sandbox, ends)
    pids = [link["pid"] for link in sandbox.links()]

    def threads():
        return [thread for pid in pids for thread in threads_of(pid)]

    def wakeups():
        return sum(int(thread["voluntary_ctxt_switches"]) for thread in threads())

    def sleeps_through_a_while():
        """A thread that polls is never asleep, and one that naps keeps waking."""
        before = wakeups()
        time.sleep(0.2)
        return all(thread["State"][0] == "S" for thread in threads()) and wakeups() - before < 50

    wait_until(sleeps_through_a_while, "the links sleep")


def test_cores_pins_a_thread_that_polls(sandbox):
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        pytest.skip("pinning cannot be seen on one core")
    core = allowed[-1]
    ends = sandbox.add_loopback("pinned", "--cores", core)
    [link] = sandbox.links()
    assert link["cores"] == [core]
    wait_until(lambda: any(thread["Cpus_allowed_list"] == str(core) and thread["State"][0] == "R"
                           for thread in threads_of(link["pid"])), "a pinned thread polls")
    check_it_works(sandbox, ends)
