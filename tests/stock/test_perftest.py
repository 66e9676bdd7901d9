"""perftest, on loopback and across a cable, with few iterations: these are no benchmarks."""

import re

import pytest

ALL_SIZES = [2 ** power for power in range(1, 24)]


def sizes_reported(shared_links, program, *options):
    sandbox, ends = shared_links
    _, output = sandbox.run_pair(ends, program, "-F", *options)
    return [int(size) for size in re.findall(r"^ *(\d+)\s+\d+\s+\d+\.\d+", output, re.MULTILINE)]


@pytest.mark.parametrize("kind", ["bw", "lat"])
@pytest.mark.parametrize("operation", ["write", "read", "send"])
def test_all_sizes(shared_links, operation, kind):
    assert sizes_reported(shared_links, f"ib_{operation}_{kind}", "-a", "-n", "5") == ALL_SIZES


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
    assert len(sizes_reported(shared_links, *line.split(), "-n", "100")) == 1
