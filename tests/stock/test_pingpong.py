"""libibverbs' example programs, on loopback and across a cable."""

import pytest

from support.sandbox import End

ITERATIONS = 200
TRANSPORTS = ["rc", "uc", "ud", "srq", "xsrq"]


def check_pingpong(sandbox, ends, transport, *arguments, **options):
    # A mismatch in the data is printed, but does not change the status.
    check = ["-c"] if transport != "xsrq" else []
    outputs = sandbox.run_pair(ends, f"ibv_{transport}_pingpong", "-n", ITERATIONS, *check,
                               *arguments, **options)
    for output in outputs:
        assert ("success" if transport == "xsrq" else f"{ITERATIONS} iters") in output
        assert "invalid data" not in output
    return outputs


@pytest.mark.parametrize("waiting", [[], ["-e"]], ids=["polling", "events"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_transports(shared_links, transport, waiting):
    sandbox, ends = shared_links
    before = sandbox.counter(ends[0].link, "port_rcv_packets")
    check_pingpong(sandbox, ends, transport, "-g", "0", *waiting)
    assert sandbox.counter(ends[0].link, "port_rcv_packets") >= before + ITERATIONS


@pytest.mark.parametrize("options", [
    "-s 1", "-s 65537 -m 256", "-s 1000000 -m 4096", "--new_send", "--ts", "--dm", "--odp",
    "--odp --iodp", "--odp --prefetch"])
def test_rc_options(shared_links, options):
    check_pingpong(*shared_links, "rc", "-g", "0", *options.split())


@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_ipv6(sandbox, cable, transport):
    for output in check_pingpong(sandbox, cable, transport, "-g", "1"):
        assert all(end.ipv6 in output for end in cable)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_lid_link_needs_no_gid(sandbox, transport):
    check_pingpong(sandbox, (End(None), End(None)), transport, options=["--lid"])
