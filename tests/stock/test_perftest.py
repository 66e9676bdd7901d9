"""perftest, on loopback and across a cable, with few iterations: these are no benchmarks."""

import re

import pytest

OPERATIONS = ["write", "read", "send"]
ALL_SIZES = [2 ** power for power in range(1, 24)]


def start(shared_links, program, *options):
    sandbox, ends = shared_links
    # Reporting in cycles saves a calibration of the clock, which spins for 0.2 s at every size.
    in_cycles = ["-C"] if program.endswith("_lat") else []
    return sandbox.start_pair(ends, program, "-F", *in_cycles, *options)


def sizes_reported(server, client):
    output = client.finish(timeout=180)
    server.finish()
    return [int(size) for size in re.findall(r"^ *(\d+)\s+\d+\s+\d+\.\d+", output, re.MULTILINE)]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_bandwidth_at_all_sizes(shared_links, operation):
    assert sizes_reported(*start(shared_links, f"ib_{operation}_bw", "-a", "-n", "5")) == ALL_SIZES


def test_latency_at_all_sizes(shared_links):
    """Side by side, since these spend most of their time watching the clock."""
    pairs = [start(shared_links, f"ib_{name}_lat", "-a", "-n", "5") for name in OPERATIONS]
    for pair in pairs:
        assert sizes_reported(*pair) == ALL_SIZES


@pytest.mark.parametrize("line", [
    "ib_atomic_bw", "ib_atomic_bw -A CMP_AND_SWAP", "ib_atomic_lat",
    "ib_write_bw -c UC", "ib_send_bw -c UC", "ib_write_lat -c UC", "ib_send_lat -c UC",
    "ib_send_bw -c UD", "ib_send_lat -c UD",
    "ib_send_bw --use-srq", "ib_send_lat --use-srq",
    "ib_send_bw -e", "ib_read_bw -e", "ib_atomic_bw -e", "ib_send_lat -e", "ib_read_lat -e",
    "ib_write_bw -b", "ib_read_bw -b", "ib_send_bw -b", "ib_atomic_bw -b",
    "ib_write_bw -q 64", "ib_read_bw -q 64", "ib_send_bw -q 64", "ib_atomic_bw -q 64",
    "ib_write_bw -c XRC", "ib_send_bw -c XRC",
])
def test_options(shared_links, line):
    assert len(sizes_reported(*start(shared_links, *line.split(), "-n", "100"))) == 1
