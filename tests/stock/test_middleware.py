"""libfabric, UCX and Open MPI, on the default link and across a cable.

Each could fall back on TCP or shared memory, so every test checks the links' counters too.
"""

import contextlib
import os
import re
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from support.mpi import assert_checked, bytes_between_two
from support.sandbox import DEFAULT_ENDS, DEFAULT_LINK, Sandbox
from support.system import free_tcp_port, is_listening

MPI_PATHS = {
    "ucx": "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
    "libfabric": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs;ofi_rxm",
}
# Debian 13's mpirun crashes on commands that are joined by a colon.
TWO_RANKS_AT_EACH_END = ('link=left; [ $OMPI_COMM_WORLD_RANK -lt 2 ] || link=right; '
                         'exec "$0" run --link $link -- "$1"')


def name_of(end):
    return end.link or DEFAULT_LINK


@pytest.fixture(scope="module", params=["default", "cable"])
def links(request):
    with Sandbox() as sandbox:
        # Otherwise UCX would use TCP and shared memory too, and hwloc look for X displays.
        sandbox.env.update(UCX_TLS="rc_v,self", HWLOC_COMPONENTS="-gl")
        if request.param == "cable":
            yield sandbox, sandbox.add_cable()
        else:
            sandbox.env["FI_VERBS_IFACE"] = DEFAULT_LINK  # 127.0.0.1, of the link's addresses
            sandbox.uroce("env")  # keeps the link, and its counters, between programs
            yield sandbox, DEFAULT_ENDS


@contextlib.contextmanager
def counting(sandbox, end):
    """Gives a Counter, which afterwards holds how far the link's counters have risen."""
    risen = Counter()
    before = sandbox.stat(name_of(end))["counters"]
    yield risen
    risen.update(sandbox.stat(name_of(end))["counters"])
    risen.subtract(before)


@pytest.mark.parametrize("endpoint, size", [("msg", 64), ("msg", 1 << 20), ("rdm", 64),
                                            ("rdm", 1 << 20), ("dgram", 1024)])
def test_fi_pingpong(links, endpoint, size):
    sandbox, (server_end, client_end) = links
    command = f"fi_pingpong -p verbs -e {endpoint} -c -I 10 -S {size}".split()
    port = free_tcp_port()
    with counting(sandbox, server_end) as risen:
        server = sandbox.start(*command, "-B", port, options=server_end.run_options)
        server.wait_until(lambda: is_listening(port), "the server listens")
        client = sandbox.start(*command, "-P", port, "127.0.0.1", options=client_end.run_options)
        for output in (client.finish(), server.finish()):
            assert re.search(r"^\w+ +10 +=10 ", output, re.MULTILINE), output
    assert min(risen["port_rcv_bytes"], risen["port_xmit_bytes"]) >= 10 * size


def test_libfabric_keeps_the_port_of_a_server_on_127_0_0_1(sandbox):
    """fabtests' servers ask so by default."""
    sandbox.call("cc", "-o", "source", Path(__file__).with_name("fabric_source.c"),
                 "-lfabric")
    assert sandbox.uroce("run", "--", "./source").stdout == "127.0.0.1:9228\n"


@contextlib.contextmanager
def reading_a_terminal(sandbox):
    """Without one, a ucx_perftest that was built with MPI takes itself for a rank of a job."""
    keyboard, terminal = os.openpty()
    with open(keyboard), open(terminal), mock.patch.dict(sandbox.popen_options, stdin=terminal):
        yield


def run_ucx_perftest(links, options, size, env=None):
    """Returns how far the server's counters rose."""
    sandbox, ends = links
    with counting(sandbox, ends[0]) as risen, reading_a_terminal(sandbox):
        _, output = sandbox.run_pair(ends, "ucx_perftest", *options.split(), "-s", size,
                                     "-n", 100, "-w", 1, "-f", env=env)
    assert re.search(r"^ +100 +\d+\.\d+", output, re.MULTILINE), output
    assert max(risen["port_rcv_bytes"], risen["port_xmit_bytes"]) >= 100 * size
    return risen


@pytest.mark.parametrize("options, size, counter", [
    ("-t tag_bw", 300_000, "rx_roce_packets"),
    ("-t tag_lat -E sleep", 1000, "rx_roce_packets"),
    ("-t ucp_put_bw", 20_000, "rx_write_requests"),
    ("-t ucp_get", 20_000, "rx_read_requests"),
])
def test_ucx_over_rc(links, options, size, counter):
    assert run_ucx_perftest(links, options, size)[counter] >= 100


@pytest.mark.parametrize("options, size", [("-t tag_bw", 30_000), ("-t tag_lat -E sleep", 1000)])
def test_ucx_over_ud(links, options, size):
    risen = run_ucx_perftest(links, options, size, {"UCX_TLS": "ud_v"})
    assert risen["rx_write_requests"] == risen["rx_read_requests"] == 0


# The server takes the device's name from the client, so both must be on one link.
@pytest.mark.parametrize("links", ["default"], indirect=True)
@pytest.mark.parametrize("transport", ["rc_verbs", "ud_verbs"])
def test_ucx_transport_alone(links, transport):
    run_ucx_perftest(links, f"-d {DEFAULT_LINK}:1 -x {transport} -t am_lat -D bcopy", 1000)


def compiled(sandbox, source):
    program = sandbox.folder / source.stem
    sandbox.call("mpicc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, source)
    return program


def mpirun_over(path):
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self",
            *MPI_PATHS[path].split()]


@pytest.fixture(scope="module")
def mpi_check():
    with Sandbox() as sandbox:
        yield compiled(sandbox, Path(__file__).parents[2] / "docs/examples/mpi_check.c")


@pytest.mark.parametrize("links", ["default"], indirect=True)
@pytest.mark.parametrize("path, monitor", [("ucx", "memhooks"), ("libfabric", "memhooks"),
                                           ("libfabric", "userfaultfd")])
def test_registration_caches_go_on_hearing_of_unmapping(links, path, monitor):
    sandbox, ends = links
    program = compiled(sandbox, Path(__file__).parent / "mpi_unmapping.c")
    with counting(sandbox, ends[0]) as risen:
        output = sandbox.start(*mpirun_over(path), "-x", f"FI_MR_CACHE_MONITOR={monitor}",
                               "-n", 2, program).finish()
    assert output.count("40 rounds are right") == 2 and "WARN" not in output, output
    assert risen["rx_read_requests"] + risen["rx_write_requests"] >= 80


@pytest.mark.parametrize("path", MPI_PATHS)
def test_open_mpi(links, mpi_check, path):
    sandbox, ends = links
    mpirun = mpirun_over(path)
    on_cable = ends[0] != ends[1]
    with counting(sandbox, ends[0]) as first, counting(sandbox, ends[1]) as second:
        if on_cable:
            output = sandbox.spawn(*mpirun, "-n", 4, "sh", "-c", TWO_RANKS_AT_EACH_END,
                                   sandbox.executable, mpi_check).finish()
        else:
            output = sandbox.start(*mpirun, "-n", 4, mpi_check).finish()
    assert_checked(output)
    ranks, peers_beyond_port = (2, 2) if on_cable else (4, 3)
    for risen in (first, second):
        assert risen["port_rcv_bytes"] >= ranks * peers_beyond_port * bytes_between_two
        # Ranks that share a cabled link bypass its port, but not the NIC.
        assert risen["bytes_mapped"] + risen["bytes_copied"] >= 2 * ranks * 3 * bytes_between_two
