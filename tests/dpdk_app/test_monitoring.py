"""DPDK telemetry, the counter files, and the log of failed QPs."""

import json
import os
import re
import shutil
import stat
import sys

from support.capture import pingpong
from support.held_qps import hold_qps
from support.sandbox import BUILD_DIR
from support.system import wait_until

# Where it is not installed, ./dev keeps a copy.
CLIENT = shutil.which("dpdk-telemetry.py") or BUILD_DIR / "dpdk/usr/bin/dpdk-telemetry.py"


def ask(sandbox, link, *commands):
    """Through DPDK's own client."""
    output = sandbox.call(sys.executable, CLIENT, "-f", link, input="\n".join(commands),
                          env={"RUNTIME_DIRECTORY": str(sandbox.runtime_dir)}).stdout
    return [json.loads(line)[command.split(",")[0]]
            for command, line in zip(commands, output.splitlines(), strict=True)]


def test_telemetry_has_each_link_s_own_counters(sandbox, loopback):
    sandbox.add_loopback("other")
    pingpong(sandbox, loopback, 5)
    assert sandbox.counter("loop", "rx_roce_packets") > 0
    for name in ("loop", "other"):
        report = sandbox.stat(name)
        assert ask(sandbox, name, "/uroce/counters", "/uroce/link") == [
            report["counters"], {"name": name, "state": "up", **report["objects"]}]


def test_telemetry_lists_and_describes_qps(sandbox, loopback):
    numbers = sorted(hold_qps(sandbox, "loop", good=513, bad=1)[1])
    assert ask(sandbox, "loop", "/uroce/qps", f"/uroce/qps,{numbers[511] + 1}") == [
        numbers[:512], numbers[512:]]
    listed = json.loads(sandbox.uroce("stat", "loop", "--qps", "--json").stdout)["qps"]
    for qp in (listed[0], next(qp for qp in listed if "failure" in qp)):
        qp.update(qp.pop("counters"))
        assert ask(sandbox, "loop", f"/uroce/qp,{qp['qpn']}", f"/uroce/qp,{qp['qpn']:#x}") == [
            qp, qp]
    mistakes = ["/uroce/qp", "/uroce/qp,1", "/uroce/qp,4294967295", "/uroce/qp,7x", "/uroce/qps,-1"]
    assert ask(sandbox, "loop", *mistakes) == [None] * len(mistakes)


def test_telemetry_is_private_and_needs_no_clean_up(sandbox, loopback):
    folder = sandbox.runtime_dir / "dpdk/loop"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    sandbox.kill_process(sandbox.stat("loop")["pid"])
    assert (folder / "dpdk_telemetry.v2").exists()
    sandbox.add_loopback()
    assert ask(sandbox, "loop", "/info")[0]["pid"] == sandbox.stat("loop")["pid"]
    sandbox.uroce("link", "del", "loop")
    assert not folder.exists()


def test_telemetry_allows_the_longest_name(sandbox):
    name = "n" * 63
    sandbox.add_loopback(name)
    assert (sandbox.runtime_dir / "dpdk" / name / "dpdk_telemetry.v2").is_socket()


def test_a_link_runs_without_telemetry_if_it_must(sandbox):
    sandbox.runtime_dir.mkdir()
    (sandbox.runtime_dir / "dpdk").touch()
    pingpong(sandbox, sandbox.add_loopback(), 1)
    assert "DPDK telemetry is off" in (sandbox.runtime_dir / "loop.log").read_text()


def port_folder(sandbox, link):
    return sandbox.runtime_dir / "sys/class/infiniband" / link / "ports/1"


def read_folder(folder):
    return {path.name: int(path.read_text()) for path in folder.iterdir()}


def test_the_files_hold_the_counters(sandbox, cable):
    port = port_folder(sandbox, "left")
    pingpong(sandbox, cable, 5)
    counters = sandbox.stat("left")["counters"]
    wait_until(lambda: read_folder(port / "hw_counters") == {**counters, "lifespan": 250},
               "hw_counters is fresh")
    wait_until(lambda: read_folder(port / "counters") == {
        "port_xmit_data": counters["port_xmit_bytes"] // 4,
        "port_rcv_data": counters["port_rcv_bytes"] // 4,
        "port_xmit_packets": counters["port_xmit_packets"],
        "port_rcv_packets": counters["port_rcv_packets"]}, "counters is fresh")


def test_frames_alone_refresh_a_file_that_is_held_open(sandbox, cable):
    """The left link has no client, is asked nothing, and its control thread sees no ARP."""
    with open(port_folder(sandbox, "left") / "hw_counters/port_rcv_packets") as file:
        def received():
            return int(os.pread(file.fileno(), 32, 0))

        # The first rounds may ride on a refresh that the link's start left due.
        for host in (7, 8, 9):
            before = received()
            sandbox.uroce("ping", f"198.18.0.{host}", "-I", "right", "-c", "1", "-W", "0.05",
                          status=1)
            wait_until(lambda: received() > before, "the file follows the ARP request")


def test_the_log_says_why_qps_fail_and_sums_up_a_flood(sandbox, loopback):
    log = sandbox.runtime_dir / "loop.log"
    program, numbers = hold_qps(sandbox, "loop", bad=200)
    wait_until(lambda: "one by one" in log.read_text(), "the period ends")
    assert (f"RC QP {numbers[0]:#08x} of process {program.pid} (holder), to QP {numbers[0]:#08x} "
            "at 127.0.0.1, failed with send_protection_error: a request's lkey") in log.read_text()

    _, [later] = hold_qps(sandbox, "loop", bad=1)
    wait_until(lambda: f"RC QP {later:#08x}" in log.read_text(), "a new period logs again")
    sandbox.uroce("link", "del", "loop")
    text = log.read_text()
    summed = [int(count) for count in re.findall(r"(\d+) with send_protection_error", text)]
    assert text.count(" failed with ") <= 10 * (len(summed) + 1)
    assert text.count(" failed with ") + sum(summed) == 201


def test_the_log_tells_a_program_s_death_from_a_wrong_key(sandbox, loopback):
    log = sandbox.runtime_dir / "loop.log"

    def kill_in_mid_stream():
        """Returns the pid if the NIC missed the memory before it heard of the death."""
        sent = sandbox.counter("loop", "rx_write_requests")
        server, client = sandbox.start_pair(loopback, "ib_write_bw", "-F", "-D", 30)
        client.wait_until(lambda: sandbox.counter("loop", "rx_write_requests") > sent, "it writes")
        client.kill()
        server.kill()
        wait_until(lambda: sandbox.stat("loop")["objects"]["clients"] == 0, "both are forgotten")
        failed = re.search(r"process (\d+) .* failed with (send_protection_error|memory_fault)",
                           log.read_text())
        return failed and failed[1]
    dead = wait_until(kill_in_mid_stream, "a QP fails as its program dies")
    wait_until(lambda: f"process {dead} (ib_write_bw) ended in the middle of" in log.read_text(),
               "the log explains it")

    holder, _ = hold_qps(sandbox, "loop", bad=1)
    holder.kill()
    sandbox.uroce("link", "del", "loop")
    assert "(holder) ended" not in log.read_text()
