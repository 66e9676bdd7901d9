"""`uroce capture`, as tshark and scapy read it."""

import os
import pty
import re
import signal
import time

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from support.capture import (
    ACKNOWLEDGE, INBOUND, OUTBOUND, capturing, packets_in, pingpong, requests, start_capture,
    two_cores)
from support.sandbox import LEFT
from support.system import wait_until


def totals_of(capture):
    return tuple(map(int, re.search(r"(\d+) frames captured, (\d+) drop", capture.output).groups()))


def flood(sandbox, ends):
    """Many times what a buffer of 1 MiB holds."""
    sandbox.run_pair(ends, "ib_write_bw", "-F", "-n", "100")


@pytest.fixture
def stalled(sandbox, loopback):
    """A capture into a FIFO that nobody reads, and that FIFO's reading end."""
    fifo = sandbox.folder / "fifo"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        yield start_capture(sandbox, "loop", "-w", fifo, "--buffer", "1"), reader


def test_both_directions_are_whole_and_timed(sandbox, cable):
    began = time.time_ns()
    with capturing(sandbox, LEFT.link) as path:
        pingpong(sandbox, cable, 5)
    ended = time.time_ns()

    packets = packets_in(sandbox, path)
    for direction in (INBOUND, OUTBOUND):
        assert len({p.psn for p in requests(packets) if p.direction == direction}) == 20
    assert requests(packets)[0].direction == INBOUND  # the client begins
    times = [began, *(packet.time for packet in packets), ended]
    assert times == sorted(times) and any(packet.time % 1000 for packet in packets)

    frames = [frame for frame in rdpcap(str(path)) if BTH in frame]
    assert len(frames) == len(packets)
    for frame in frames:
        icrc, frame[BTH].icrc = frame[BTH].icrc, None
        assert Ether(bytes(frame))[BTH].icrc == icrc
    assert f"Name = {LEFT.link}" in sandbox.call("capinfos", path).stdout


@pytest.mark.parametrize("port", ["loopback", "cable"])
def test_a_packet_for_the_link_itself_is_there_once(sandbox, port, request):
    end = request.getfixturevalue(port)[0]
    with capturing(sandbox, end.link) as path:
        pingpong(sandbox, (end, end), 5)
    packets = packets_in(sandbox, path)
    assert len(requests(packets)) == 40 + sandbox.counter(end.link, "retransmitted_packets")
    assert {packet.direction for packet in packets} == {INBOUND}


def test_a_multicast_that_the_link_hears_itself_is_there_once(sandbox, cable):
    with capturing(sandbox, LEFT.link) as path:
        sandbox.start("mckey", "-m", "239.198.18.1", "-b", LEFT.ipv4, "-s", "-C", "5",
                      options=LEFT.run_options).finish()
    assert [packet.direction for packet in packets_in(sandbox, path)] == [OUTBOUND] * 5


def test_two_cores_make_one_stream_with_answers_after_requests(sandbox):
    ends = sandbox.add_cable(*two_cores())
    with capturing(sandbox, LEFT.link, "--snaplen", "70") as path:
        sandbox.run_pair(ends, "ib_write_bw", "-F", "-q", "4", "-n", "50")
    packets = packets_in(sandbox, path)
    assert {packet.core for packet in packets} == {0, 1}
    assert len({(packet.qp, packet.psn) for packet in requests(packets)}) == 4 * 50 * 16
    seen = set()
    for packet in packets:
        assert packet.opcode != ACKNOWLEDGE or packet.psn in seen
        seen.add(packet.psn)


def test_tshark_shows_packets_while_the_capture_runs(sandbox, loopback):
    pipeline = sandbox.spawn("sh", "-c", '"$0" capture loop | tshark -nl -r -', sandbox.executable)
    pipeline.wait_until(lambda: "Capturing" in pipeline.output, "the capture runs")
    sandbox.run_pair(loopback, "ibv_ud_pingpong", "-g", "0", "-n", "1", "-s", "64")
    pipeline.wait_until(lambda: pipeline.output.count("UD Send Only") == 2, "tshark shows both")
    sandbox.uroce("link", "del", "loop")
    assert "2 frames captured, 0 dropped; the link has gone" in pipeline.finish()


def test_count_and_snap_length_need_no_privilege(unprivileged):
    ends = unprivileged.add_loopback()
    path = unprivileged.folder / "frames.pcapng"
    capture = start_capture(unprivileged, "loop", "-w", path, "-c", "3", "-s", "61")
    pingpong(unprivileged, ends, 5)
    assert "3 frames captured, 0 dropped; the count was reached" in capture.finish()
    assert [(p.kept, p.length) for p in packets_in(unprivileged, path)] == [(61, 1082)] * 3
    assert path.stat().st_mode & 0o077 == 0


def test_an_idle_capture_ends_on_time_with_a_sound_file(sandbox, loopback):
    result = sandbox.uroce("capture", "loop", "--duration", "0.1", "-w", "idle.pcapng")
    assert "0 frames captured, 0 dropped; the time is up" in result.stderr
    assert packets_in(sandbox, "idle.pcapng") == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_with_nothing_lost(sandbox, loopback, number):
    capture = start_capture(sandbox, "loop", "-w", "frames.pcapng")
    pingpong(sandbox, loopback, 5)
    os.kill(capture.pid, number)
    capture.finish()
    assert totals_of(capture) == (sandbox.counter("loop", "port_rcv_packets"), 0)


def test_a_slow_reader_costs_only_counted_frames(sandbox, loopback):
    path = sandbox.folder / "frames.pcapng"
    capture = start_capture(sandbox, "loop", "-w", path, "--buffer", "1")
    os.kill(capture.pid, signal.SIGSTOP)
    flood(sandbox, loopback)
    os.kill(capture.pid, signal.SIGCONT)
    wait_until(lambda: path.stat().st_size > 1_000_000, "it has caught up")
    pingpong(sandbox, loopback, 5)  # round the end of the ring
    os.kill(capture.pid, signal.SIGINT)
    capture.finish()

    captured, dropped = totals_of(capture)
    counters = sandbox.stat("loop")["counters"]
    assert dropped == counters["capture_dropped"] > 0
    assert captured == counters["capture_frames"] == counters["port_rcv_packets"] - dropped
    packets = packets_in(sandbox, path)
    assert len(packets) == captured
    assert sum(packet.lost_before or 0 for packet in packets) == dropped


def test_a_reader_that_leaves_ends_an_idle_capture(stalled):
    capture, reader = stalled
    reader.close()
    assert "the reader has gone" in capture.finish()


def test_a_stuck_reader_holds_up_neither_the_link_nor_a_signal(sandbox, loopback, stalled):
    capture, _ = stalled
    flood(sandbox, loopback)
    os.kill(capture.pid, signal.SIGINT)
    assert capture.wait() == 1
    assert "cut short" in capture.output


def test_killed_captures_leave_nothing_behind(sandbox, loopback):
    captures = [start_capture(sandbox, "loop", "-w", "/dev/null", "-B", "1") for _ in range(8)]
    assert "the limit" in sandbox.uroce("capture", "loop", "-w", "/dev/null", status=1).stderr
    for capture in captures:
        capture.kill()
    with open(f"/proc/{sandbox.stat('loop')['pid']}/maps") as maps:
        wait_until(lambda: maps.seek(0) or "uroce-capture" not in maps.read(), "rings are freed")
    pingpong(sandbox, loopback, 5)
    assert sandbox.counter("loop", "capture_frames") == 0
    start_capture(sandbox, "loop", "-w", "/dev/null")


def test_a_terminal_is_refused(sandbox, loopback):
    master, terminal = pty.openpty()
    with open(master), open(terminal):
        result = sandbox.uroce("capture", "loop", "-w", os.ttyname(terminal), status=1)
    assert "is a terminal" in result.stderr


@pytest.mark.parametrize("words, status, message", [
    ("absent -w file", 1, "no link named absent"),
    ("loop -w missing/file", 1, "missing/file: No such file"),
    ("loop -w /dev/full", 1, "No space left"),
    ("loop --snaplen 0", 2, "from 1 to 262144"),
    ("loop --buffer 5000", 2, "from 1 to 1024"),
    ("loop --duration nan", 2, "--duration"),
])
def test_mistakes_are_named(sandbox, loopback, words, status, message):
    assert message in sandbox.uroce("capture", *words.split(), status=status).stderr
    assert not (sandbox.folder / "file").exists()
