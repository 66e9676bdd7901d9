"""uroce qualify, between two links. Nothing here asserts on speed."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from support.page import MARKUP, Report
from support.recovery import SELECTIVE
from support.system import PATIENCE_SECONDS, free_tcp_port

CHECKS = ["rc", "atomics", "atomic_write", "uc", "ud", "cm"]
FIRST_PSN = 0xffffe0  # of checked_exchange


def listen(sandbox, device="left", address="127.0.0.1"):
    """Returns the listener, and the words of a client for it."""
    port = free_tcp_port()
    listener = sandbox.spawn(sandbox.executable, "qualify", "--listen", address, "--port", port,
                             "--device", device, "--output", "listener")
    listener.wait_until(lambda: "Waiting" in listener.output, "it listens")
    return listener, ["qualify", "--server", address, "--port", port, "--output", "client"]


def findings_in(sandbox, stem="client"):
    return json.loads((sandbox.folder / f"{stem}.json").read_text())


def qualify(sandbox, *options, status):
    """Across the cable. Returns the client's findings."""
    listener, words = listen(sandbox)
    sandbox.uroce(*words, "--device", "right", "--repeats", 1, *options, status=status)
    assert listener.wait() == status
    return findings_in(sandbox)


def verdicts(findings, step):
    return [findings["steps"][step][way]["verdict"] for way in ("from_client", "from_listener")]


def replace_exchange(sandbox, install, script):
    """In a copy of uroce. The script finds the real program at "$0.real"."""
    program = install(sandbox, "prefix") / "lib/uroce/checked_exchange"
    program.rename(f"{program}.real")
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_two_hosts_without_root(network, install):
    there, here = network.pair()
    for host in (there, here):
        host.become_nobody(install)
        host.share()
    listener, words = listen(there, "roce", there.ipv4)
    steps = [*CHECKS, "read_lat"]
    output = here.uroce(*words, "--device", "roce", "--only", ",".join(steps),
                        "--repeats", 1).stdout
    for text in (output, listener.finish(), Report(here.folder / "client.html").text):
        assert "PASSED: 14 passed, 0 failed, 10 skipped" in text

    findings = findings_in(here)
    assert findings["steps"] == findings_in(there, "listener")["steps"]
    assert [verdicts(findings, step) for step in steps] == [["passed"] * 2] * len(steps)
    for role, host in (("client", here), ("listener", there)):
        end = findings[role]
        assert (end["facts"]["link port"], end["facts"]["ethernet mtu"]) == ("netdev eth0", "1500")
        assert end["facts"]["kernel"] == os.uname().release
        assert str(host.runtime_dir) in end["doctor"]
        assert end["counters_before"]["rx_atomic_requests"] == "0"
        assert int(end["counters_after"]["rx_atomic_requests"]) == host.counter(
            "roce", "rx_atomic_requests") > 0
    assert [run["client"]["gid"] for run in findings["benchmarks"]] == [
        f"::ffff:{host.ipv4}" for host in (here, there)]
    (here.folder / "run.json").write_text(json.dumps(findings["benchmarks"][1]))
    assert "read_lat" in here.uroce("bench", "compare", "run.json").stdout


def test_selective_links_pass_on_a_lossy_path_and_the_report_names_their_recovery(sandbox):
    for end in sandbox.add_cable(*SELECTIVE):
        sandbox.uroce("fault", end.link, "--drop", 0.01)
    findings = qualify(sandbox, "--only", "rc,atomics,atomic_write", status=0)
    for role in ("client", "listener"):
        assert findings[role]["facts"]["link recovery"] == "selective"
        assert int(findings[role]["counters_after"]["selective_held_packets"]) > 0


def test_a_check_fails_in_one_direction_and_the_others_go_on(sandbox, cable):
    sandbox.uroce("fault", "left", "--drop", 1, "--psn", FIRST_PSN, "--times", 0)
    findings = qualify(sandbox, "--only", "rc,cm", status=1)
    assert verdicts(findings, "rc") == ["FAILED", "passed"]
    assert verdicts(findings, "cm") == ["passed", "passed"]
    assert not findings["passed"] and int(findings["listener"]["counters_after"]["fault_dropped"])
    page = Report(sandbox.folder / "client.html").text
    assert "NOT PASSED: 3 passed, 1 failed" in page and "fault_dropped" in page
    assert "requester's outputfailed: opcode 2 of 0 bytes: transport retry counter exceeded" in (
        page.replace("\n", ""))


def test_what_hangs_is_stopped(sandbox, cable):
    sandbox.uroce("fault", "left", "--drop", 1)
    findings = qualify(sandbox, "--only", "ud,write_lat", "--timeout", 1, status=1)
    assert "hung, and was stopped" in findings["steps"]["ud"]["from_client"]["reason"]
    assert verdicts(findings, "write_lat") == ["FAILED", "FAILED"]


def test_what_one_device_lacks_is_skipped(sandbox, cable, install):
    shim = sandbox.folder / "shim.so"
    source = Path(__file__).with_name("without_atomics.c")
    sandbox.call("cc", "-shared", "-fPIC", "-o", shim, source)
    replace_exchange(sandbox, install, f"""[ "$2" = left ] && LD_PRELOAD={shim}:$LD_PRELOAD
                                           exec "$0.real" "$@" """)
    findings = qualify(sandbox, "--only", "rc,atomics", status=0)
    assert verdicts(findings, "rc") == ["passed", "passed"]
    assert [(outcome["verdict"], outcome["reason"]) for outcome in
            findings["steps"]["atomics"].values()] == [("skipped", "left has no atomics")] * 2
    assert not qualify(sandbox, "--only", "atomics", status=1)["passed"]


def test_a_status_of_zero_is_not_enough(sandbox, cable, install):
    replace_exchange(sandbox, install, f""""$0.real" "$@" >/dev/null; echo '{MARKUP}'""")
    assert verdicts(qualify(sandbox, "--only", "ud", status=1), "ud") == ["FAILED", "FAILED"]
    page = Report(sandbox.folder / "listener.html")
    assert MARKUP in page.text and "script" not in page.tags


def test_the_report_is_written_when_the_other_end_dies(sandbox, cable):
    listener, words = listen(sandbox)
    client = sandbox.spawn(sandbox.executable, *words, "--device", "right", "--only", "ud,write_bw")
    listener.wait_until(lambda: "Measuring" in listener.output, "the checks are over")
    client.kill()
    assert listener.wait() == 1
    findings = findings_in(sandbox, "listener")
    assert "hung up" in findings["cut_short_by"]
    assert verdicts(findings, "ud") + verdicts(findings, "write_bw") == [
        "passed", "passed", "not run", "not run"]


def test_a_peer_chooses_no_command(sandbox, cable):
    listener, words = listen(sandbox)
    with socket.create_connection(("127.0.0.1", words[words.index("--port") + 1]),
                                  PATIENCE_SECONDS) as peer, peer.makefile() as lines:
        def say(**message):
            peer.sendall(json.dumps(message).encode() + b"\n")

        def ask(**request):
            say(**request)
            return json.loads(lines.readline())

        def lead(**result):
            say(request="take_result")
            say(**result)

        assert ask(request="hello", protocol="uroce-qualify 1", steps="cm", repeats=1,
                   timeout=1) == {}
        assert "no such check" in ask(request="start_check", check="/bin/sh", mtu=1024)["error"]
        assert "out of range" in ask(request="start_check", check="rc", mtu="-h")["error"]
        assert "no check" in ask(request="finish_check", seconds=0)["error"]
        lead(gid="::ffff:198.18.0.2 -d", host=MARKUP)
        for _ in ("doctor", "counters", "cm"):
            lead()
        while json.loads(lines.readline()).get("request") != "start_check":
            continue
        say(port=1)
        listener.wait_until(lambda: "FAILED" in listener.output, "it has had its turn")
    assert listener.wait() == 1
    page = Report(sandbox.folder / "listener.html")
    assert "198.18.0.2 -d is not an IP address" in page.text
    assert MARKUP in page.text and "script" not in page.tags


def test_a_client_of_the_benchmark_is_turned_away(sandbox, cable):
    listener, words = listen(sandbox)
    said = sandbox.uroce("bench", *words[1:], "--device", "right", status=1).stderr
    assert "the listener runs `uroce qualify`" in said and listener.wait() == 1


@pytest.mark.parametrize("missing, package",
                         [("rping", "rdmacm-utils"), ("ib_send_lat", "perftest")])
def test_a_missing_program_is_named_before_anything_starts(sandbox, missing, package):
    perftest = [f"ib_{verb}_{kind}" for verb in ("write", "read", "send") for kind in ("bw", "lat")]
    for program in {*perftest, "rping", "stdbuf", "ibv_devinfo"} - {missing}:
        (sandbox.folder / program).symlink_to(shutil.which(program))
    said = sandbox.uroce("qualify", "--listen", "127.0.0.1", "--device", "uroce0", status=1,
                         env={"PATH": str(sandbox.folder)}).stderr
    assert f"{missing} is not installed; it is in the package {package}" in said
    assert sandbox.links() == []


@pytest.mark.parametrize("line, status, cause", [
    ("--device a", 2, "--listen or --server"),
    ("--server 127.0.0.1", 2, "--device"),
    ("--device a --server 127.0.0.1 --only tcp_bw", 2, "atomic_write"),
    ("--device a --listen 127.0.0.1 --timeout 5", 2, "excludes"),
    ("--device a --listen 127.0.0.1 --output missing/run", 1, "cannot write missing/run.json"),
    ("--device nonesuch --listen 127.0.0.1", 1, "cannot open device nonesuch"),
])
def test_mistakes(sandbox, line, status, cause):
    assert cause in sandbox.uroce("qualify", *line.split(), status=status).stderr
