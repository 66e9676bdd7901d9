"""`uroce capture` in the background, and what tshark makes of its file."""

import contextlib
import os
import signal
from types import SimpleNamespace

import pytest

FIELDS = {
    "time": "frame.time_epoch", "length": "frame.len", "kept": "frame.cap_len",
    "direction": "frame.packet_flags_direction", "core": "frame.interface_queue",
    "lost_before": "frame.drop_count", "checksum": "ip.checksum.status", "ecn": "ip.dsfield.ecn",
    "ecn6": "ipv6.tclass.ecn", "opcode": "infiniband.bth.opcode", "qp": "infiniband.bth.destqp",
    "psn": "infiniband.bth.psn"}
INBOUND, OUTBOUND = 1, 2
ACKNOWLEDGE = 17


def start_capture(sandbox, link, *options):
    capture = sandbox.spawn(sandbox.executable, "capture", link, *options)
    capture.wait_until(lambda: "Capturing" in capture.output, "the capture runs")
    return capture


@contextlib.contextmanager
def capturing(sandbox, link, *options):
    """Gives the path of a file that is whole once the block has ended."""
    path = sandbox.folder / f"{link}.pcapng"
    capture = start_capture(sandbox, link, "-w", path, *options)
    yield path
    os.kill(capture.pid, signal.SIGINT)
    assert ", 0 dropped" in capture.finish()


def packets_in(sandbox, path):
    """The RoCE packets, with FIELDS as whole numbers or None. Times are in nanoseconds."""
    rows = sandbox.call("tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE",
                        "-Y", "infiniband", "-T", "fields", "-E", "occurrence=f",
                        *(f"-e{field}" for field in FIELDS.values())).stdout
    return [SimpleNamespace(**{name: int(text.replace(".", ""), 0) if text else None
                               for name, text in zip(FIELDS, row.split("\t"))})
            for row in rows.splitlines()]


def requests(packets):
    return [packet for packet in packets if packet.opcode < ACKNOWLEDGE]


def pingpong(sandbox, ends, messages, gid=0):
    """Each message is four packets, and goes each way."""
    for output in sandbox.run_pair(ends, "ibv_rc_pingpong", "-g", gid, "-c", "-n", messages):
        assert "invalid data" not in output


def two_cores():
    """Options for a link."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        pytest.skip("this process may use only one core")
    return ["--cores", f"{allowed[0]},{allowed[1]}"]
