"""`uroce link` and `uroce stat`."""

import json
import os
import pty
import signal
import socket
from pathlib import Path

from support.sandbox import LEFT, RIGHT
from support.system import is_alive, status_of, wait_until


def stop_process(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: status_of(pid)["State"].startswith("T"), "the process stops")


def test_no_links(sandbox):
    assert sandbox.links() == []
    assert "uroce link add" in sandbox.uroce("link", "show").stderr


def test_add_show_and_del(sandbox):
    sandbox.plug(LEFT, "--mtu", "1500")
    [link] = sandbox.links()
    expected = {"name": "left", "state": "down", "port": f"cable {sandbox.folder}/cable",
                "addresses": ["198.18.0.1/24", "fd00:198:18::1/64"], "mtu": 1500,
                "path_mtu": 1024, "cores": []}
    assert {key: link[key] for key in expected} == expected
    assert "PORT_DOWN" in sandbox.uroce("run", "--", "ibv_devinfo").stdout

    _, row = sandbox.uroce("link", "show").stdout.splitlines()
    assert row.split() == ["left", "down", str(link["pid"]), "1500", "1024", "-",
                           *link["port"].split(), ",".join(link["addresses"])]

    sandbox.uroce("link", "del", "left")
    assert not is_alive(link["pid"])
    assert sandbox.links() == []


def test_both_ends_are_up_once_the_second_is_added(sandbox):
    sandbox.plug(LEFT)
    sandbox.add_end(RIGHT, "--cable", "./cable")
    assert [link["state"] for link in sandbox.links()] == ["up", "up"]


def test_a_link_keeps_nothing_of_its_starter(sandbox):
    with open(sandbox.folder / "inherited", "w") as inherited:
        sandbox.uroce("link", "add", "loop", pass_fds=[inherited.fileno()])
    pid = sandbox.stat("loop")["pid"]
    files = {fd.name: os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    assert inherited.name not in files.values()
    assert (files["0"], files["2"]) == ("/dev/null", str(sandbox.runtime_dir / "loop.log"))
    assert os.getpgid(pid) == pid
    assert os.readlink(f"/proc/{pid}/cwd") == "/"


def test_foreground(sandbox):
    link = sandbox.spawn(sandbox.executable, "link", "add", "loop", "--foreground")
    link.wait_until(sandbox.links, "the link runs")
    assert sandbox.stat("loop")["pid"] == link.pid
    os.kill(link.pid, signal.SIGTERM)
    assert "loop" in link.finish()
    assert not (sandbox.runtime_dir / "loop.link").exists()


def test_a_killed_link_needs_no_clean_up(sandbox, loopback):
    sandbox.kill_process(sandbox.stat("loop")["pid"])
    assert (sandbox.runtime_dir / "loop.link").exists()
    assert sandbox.links() == []
    assert "uroce0" in sandbox.uroce("run", "--", "ibv_devices").stdout
    sandbox.add_loopback()
    assert sandbox.stat("loop")["state"] == "up"


def test_a_stopped_link_is_shown_and_can_be_deleted(sandbox, loopback):
    sandbox.add_loopback("other")
    pid = sandbox.stat("loop")["pid"]
    stop_process(pid)
    stopped, other = sandbox.links()
    assert (stopped["state"], stopped["pid"], other["state"]) == ("unresponsive", pid, "up")
    assert "uroce link del loop" in stopped["error"]
    sandbox.uroce("link", "del", "loop")
    assert not is_alive(pid)


def test_a_link_with_a_full_backlog_does_not_hang_show(sandbox):
    sandbox.runtime_dir.mkdir()
    path = str(sandbox.runtime_dir / "full.link")
    with (socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link,
          socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as waiting):
        link.bind(path)
        link.listen(0)
        waiting.connect(path)
        assert [link["state"] for link in sandbox.links()] == ["unresponsive"]


def test_stat_counts_what_crossed_the_cable(sandbox, cable):
    sandbox.run_pair(cable, "ibv_rc_pingpong", "-g", "0", "-n", "100", "-s", "4096", "-m", "1024")
    for end in cable:
        counters = sandbox.stat(end.link)["counters"]
        for direction in ("xmit", "rcv"):
            assert counters[f"port_{direction}_packets"] >= 100 * 4
            assert counters[f"port_{direction}_bytes"] >= 100 * 4096
        assert counters["bytes_mapped"] + counters["bytes_copied"] >= 2 * 100 * 4096
        assert counters["rx_icrc_encapsulated"] == 0


def test_stat_shows_a_client_in_text_as_in_json(sandbox, loopback):
    server, _ = sandbox.start_pair(loopback, "ibv_rc_pingpong", "-g", "0", "-s", "100", "-e",
                                   "-n", "10000000")
    server.wait_until(lambda: sandbox.counter("loop", "port_xmit_packets"), "traffic flows")
    stop_process(server.pid)
    report = json.loads(sandbox.uroce("stat", "loop", "--json").stdout)
    text = sandbox.uroce("stat", "loop").stdout
    [client] = [client for client in report["clients"] if client["pid"] == server.pid]
    [region] = client["regions"]
    assert (client["qps"], region["length"], region["mapped_bytes"]) == (1, 100, 0)
    assert region["copy_reason"] != ""
    for expected in (f"Client {server.pid}", hex(region["address"]), region["copy_reason"],
                     *report["counters"], *report["objects"]):
        assert expected in text


def test_a_link_leaves_its_terminal_but_not_its_session(sandbox):
    shell, terminal = pty.fork()
    if shell == 0:
        os.execvpe("sh", ["sh", "-c", '"$0" link add a; read line', sandbox.executable],
                   sandbox.env)
    wait_until(sandbox.links, "the link runs")
    pid = sandbox.links()[0]["pid"]
    assert os.getsid(pid) == shell and os.getpgid(pid) != os.getpgid(shell)
    controlling_terminal = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[1].split()[4]
    assert controlling_terminal == "0"
    os.close(terminal)  # which hangs it up
    os.waitpid(shell, 0)
    sandbox.wait_for_state("a", "up")
