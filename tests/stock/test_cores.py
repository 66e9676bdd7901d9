"""Stock programs on links that have two dataplane cores."""

import os

import pytest

from support.sandbox import Sandbox


@pytest.fixture(scope="module", params=["loopback", "cable"])
def two_cores(request):
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        pytest.skip("this process may use only one core")
    options = ["--cores", f"{allowed[0]},{allowed[1]}"]
    with Sandbox() as made:
        is_cable = request.param == "cable"
        yield made, made.add_cable(*options) if is_cable else made.add_loopback("loop", *options)


@pytest.mark.parametrize("line", [
    "ibv_srq_pingpong -g 0 -c -n 500",  # 16 QPs on one CQ and one SRQ
    "ibv_srq_pingpong -g 0 -c -n 500 -e",
    "ib_write_bw -F -q 8 -n 200",
    "ib_read_bw -F -q 8 -n 200",
    "ib_send_bw -F -q 8 -n 200 --use-srq",
    "ib_send_bw -F -q 8 -n 200 -c XRC",
    "ib_atomic_bw -F -q 8 -n 200",
    "ib_write_bw -F -q 4 -n 200 -b",
])
def test_qps_on_both_cores(two_cores, line):
    sandbox, ends = two_cores
    before = sandbox.stat(ends[0].link)["counters"]
    for output in sandbox.run_pair(ends, *line.split()):
        assert "invalid data" not in output
    after = sandbox.stat(ends[0].link)["counters"]
    handed_over, received = (after[name] - before[name]
                             for name in ("rx_handed_over", "port_rcv_packets"))
    assert 0 < handed_over < received
    assert after["out_of_sequence"] == 0
