"""Commands and programs beside links that SIGSTOP has suspended."""

import contextlib
import json
import socket
import time

import pytest

from support.sandbox import LEFT, RIGHT, Sandbox
from support.system import is_alive

SUSPENDED = ["full", "left", "s1", "s2", "s3"]
# Three seconds are promised, and this leaves room for a busy machine. A wait for each link in turn
# would take longer.
PATIENCE_SECONDS = 10


def fill_backlog(sandbox, link):
    """A connection stays in the backlog after its client has closed it."""
    with contextlib.suppress(BlockingIOError):
        for _ in range(100_000):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.setblocking(False)
                client.connect(str(sandbox.runtime_dir / f"{link}.link"))
        pytest.fail("the backlog has no end")


@pytest.fixture(scope="module")
def scene():
    """A sandbox with the suspended links and one that is `well`, and the suspended ones' pids."""
    with Sandbox() as sandbox:
        sandbox.plug(LEFT)
        for name in ("full", "s1", "s2", "s3", "well"):
            sandbox.add_loopback(name)
        pids = {name: sandbox.suspend(name) for name in SUSPENDED}
        try:
            fill_backlog(sandbox, "full")
            yield sandbox, pids
        finally:
            for pid in pids.values():
                sandbox.kill_process(pid)


def answers(sandbox, *lines):
    """Runs the commands side by side, and returns each one's status and output."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    programs = [sandbox.spawn(sandbox.executable, *line.split()) for line in lines]
    return [(program.wait(deadline - time.monotonic()), program.output) for program in programs]


@pytest.mark.parametrize("link", ["s1", "full"])
def test_commands_that_name_one_say_that_it_does_not_answer(scene, link):
    statuses = {"stat {}": 1, "stat {} --json": 1, "stat {} --prometheus": 1, "stat {} --qps": 1,
                "stat {} --watch": 1, "run --link {} -- true": 125, "env --link {}": 1,
                "fault {}": 1, "fault {} --drop 1": 1, "capture {} -w frames": 1,
                "ping 127.0.0.1 --link {}": 2, "bench --device {} --tests write_bw": 1}
    results = answers(scene[0], *(line.format(link) for line in statuses))
    for (line, expected), (status, output) in zip(statuses.items(), results):
        assert status == expected and f"link {link} does not answer" in output, (line, output)


def test_commands_that_list_links_tell_them_apart(scene):
    sandbox, pids = scene
    show, stat, text, metrics, watch, doctor, unknown = (output for _, output in answers(
        sandbox, "link show --json", "stat --json", "stat", "stat --prometheus",
        "stat --watch -c 1 -i 0.01", "doctor", "stat nonesuch"))
    for links in (json.loads(show), json.loads(stat)):
        assert {link["name"]: link["pid"] for link in links
                if link["state"] == "unresponsive"} == pids
        assert links[-1]["state"] == "up"
    for name in SUSPENDED:
        assert f"Link {name} is unresponsive" in text
        assert f'uroce_link_responsive{{link="{name}"}} 0' in metrics
        assert f"link {name} does not answer" in doctor
    assert "Link well (loopback) is up" in text and "well" in watch and "well" in unknown


def test_run_env_and_ping_use_the_link_that_answers(scene):
    (_, devices), (_, exports), (status, ping) = answers(
        scene[0], "run -- ibv_devices", "env", "ping 127.0.0.1 -c 1 -W 5")
    assert "leaving out link s1" in devices and "    well" in devices and "    s1" not in devices
    assert "UROCE_LINKS='well'" in exports
    assert status == 0 and "on link well" in ping


def test_programs_that_find_links_themselves_use_the_one_that_answers(scene):
    sandbox = scene[0]

    def start(*command):
        return sandbox.start("env", "-u", "UROCE_LINKS", *command, options=["--link", "well"])

    lister = start("ibv_devices")
    server = start("rping", "-s", "-C", "3")
    server.wait_until(lambda: sandbox.stat("well")["objects"]["cm_listeners"], "rping listens")
    client = start("rping", "-c", "-a", "127.0.0.1", "-C", "3", "-v")
    assert "rdma-ping-2" in client.finish(PATIENCE_SECONDS)
    assert "    well" in lister.finish() and "    s1" not in lister.output
    assert lister.output.count("does not answer") == len(SUSPENDED)


def test_a_link_can_be_added_to_the_cable_of_one(scene):
    sandbox = scene[0]
    [(status, _)] = answers(
        sandbox, f"link add right --cable {sandbox.folder}/cable --address {RIGHT.ipv4}/24")
    assert status == 0 and sandbox.stat("right")["state"] == "down"
    sandbox.uroce("link", "del", "right")


def test_no_loopback_link_stands_in_for_the_only_link(sandbox, loopback):
    sandbox.suspend("loop")
    [(status, output)] = answers(sandbox, "run -- true")
    assert status == 125 and "link loop does not answer" in output


def test_one_with_a_full_backlog_can_be_deleted(sandbox, loopback):
    pid = sandbox.suspend("loop")
    try:
        fill_backlog(sandbox, "loop")
        assert answers(sandbox, "link del loop") == [(0, "")] and not is_alive(pid)
    finally:
        if is_alive(pid):
            sandbox.kill_process(pid)
