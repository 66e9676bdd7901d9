"""Stock programs whose link is killed or stopped under them."""

import os
import signal

import pytest

from support.system import is_alive, wait_until

FOR_EVER = "1000000000"


def wait_for_traffic(sandbox, link, program):
    program.wait_until(lambda: sandbox.counter(link, "port_rcv_packets") > 1000, "traffic flows")


def start_rping(sandbox, ends):
    options = ["-a", ends[0].ipv4]
    server = sandbox.start("rping", "-s", *options, options=ends[0].run_options)
    server.wait_until(lambda: sandbox.stat(ends[0].link)["objects"]["cm_listeners"], "it listens")
    client = sandbox.start("rping", "-c", *options, options=ends[1].run_options)
    wait_for_traffic(sandbox, ends[0].link, client)
    return server, client


@pytest.mark.parametrize("command", [
    f"ibv_rc_pingpong -g 0 -n {FOR_EVER}",
    f"ibv_rc_pingpong -g 0 -n {FOR_EVER} -e",
    f"ibv_srq_pingpong -g 0 -n {FOR_EVER}",
    "ib_send_bw -F -n 5000000",
    "ib_send_bw -F -n 5000000 -e",
    "ib_read_lat -F -n 5000000 -s 65536",
    "ib_write_bw -F -n 5000000"])
def test_programs_fail_when_their_link_is_killed(sandbox, loopback, command):
    programs = sandbox.start_pair(loopback, *command.split())
    wait_for_traffic(sandbox, loopback[0].link, programs[1])
    sandbox.kill_process(sandbox.stat(loopback[0].link)["pid"])
    for program in programs:
        assert program.wait() > 0


def test_rping_ends_when_its_link_is_killed(sandbox, loopback):
    programs = start_rping(sandbox, loopback)
    sandbox.kill_process(sandbox.stat(loopback[0].link)["pid"])
    for program in programs:
        assert program.wait() >= 0


def test_sigterm_disconnects_the_peer(sandbox, cable):
    server, _ = start_rping(sandbox, cable)
    os.kill(sandbox.stat(cable[1].link)["pid"], signal.SIGTERM)
    server.wait()
    assert "DISCONNECT EVENT" in server.output


def test_a_silent_peer_does_not_keep_a_link_from_stopping(sandbox, cable):
    start_rping(sandbox, cable)
    silent, stopping = (sandbox.stat(end.link)["pid"] for end in cable)
    os.kill(silent, signal.SIGSTOP)
    try:
        os.kill(stopping, signal.SIGTERM)
        wait_until(lambda: not is_alive(stopping), "the link ends")
    finally:
        os.kill(silent, signal.SIGCONT)


def test_a_restart_replaces_what_a_killed_link_left(sandbox):
    def files():
        return {path for path in sandbox.runtime_dir.rglob("*") if not path.is_dir()}

    sandbox.add_loopback("loop")
    sandbox.uroce("link", "del", "loop")
    after_a_clean_stop = files()
    sandbox.add_loopback("loop")
    sandbox.kill_process(sandbox.stat("loop")["pid"])
    assert files() > after_a_clean_stop and sandbox.links() == []

    ends = sandbox.add_loopback("loop")
    sandbox.run_pair(ends, "ibv_rc_pingpong", "-g", "0", "-n", "10")
    sandbox.uroce("link", "del", "loop")
    assert files() == after_a_clean_stop
