"""Stock programs on iWARP links, all run by `nobody`: on loopback, and between two hosts."""

import os
import re

import pytest

from support import iwarp
from support.installed import NOBODY, slow
from support.iwarp import LINK, counting
from support.mpi import assert_checked, bytes_between_two, stand_in_for_ssh
from support.network import Network
from support.newcomer import bring
from support.system import is_listening, status_of

OVER_LIBFABRIC = ["--mca", "btl", "self", "--mca", "pml", "cm", "--mca", "mtl", "ofi",
                  "--mca", "mtl_ofi_provider_include", "verbs;ofi_rxm"]
MEETING_PORT = 19765


def cases(*usual, rest):
    return [*usual, *(pytest.param(case, marks=slow) for case in rest)]


class Stage:
    """Runs a server on one host, and its client on the other."""

    def __init__(self, server, client):
        self.server, self.client = server, client

    def run(self, server_command, client_command, tcp_port=None):
        """Returns both outputs, once both have succeeded and the links have closed every socket.

        A server that is met by plain TCP first listens on `tcp_port`.
        """
        with counting(self.server) as self.risen:
            server = self.server.start(*server_command.split())
            server.wait_until(lambda: is_listening(tcp_port, server.pid) if tcp_port
                              else iwarp.objects(self.server)["cm_listeners"], "the server listens")
            client_output = self.client.start(*client_command.split()).finish()
            outputs = server.finish(), client_output
            for host in {self.server, self.client}:
                iwarp.wait_until_unused(host)
        assert self.risen["cm_connections_established"] > 0
        return outputs

    @property
    def bytes_moved(self):
        return max(self.risen["port_rcv_bytes"], self.risen["port_xmit_bytes"])


@pytest.fixture(scope="module", params=[iwarp.on_loopback, iwarp.on_veth])
def hosts(request, install):
    with Network() as network:
        made = request.param(network, install)
        assert status_of(made[0].stat(LINK)["pid"])["Uid"].split() == [str(NOBODY)] * 4
        yield made


@pytest.fixture
def stage(hosts):
    yield Stage(*hosts)
    for host in hosts:
        for program in host.programs:
            program.kill()


@pytest.mark.parametrize("options", ["", "-q"])
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_rping(stage, family, options):
    options += f" -a {getattr(stage.server, family)} -V -v -C 10 -S 65001"
    for output in stage.run(f"rping -s {options}", f"rping -c {options}"):
        assert "rdma-ping-9:" in output and "mismatch" not in output
    assert stage.bytes_moved >= 10 * 65001


@pytest.mark.parametrize("options", cases("-c 20", rest=["-m -t 104", "-c 200 -C 3 -S 9001"]))
def test_ucmatose(stage, options):
    for output in stage.run(f"ucmatose {options}", f"ucmatose {options} -s {stage.server.ipv4}"):
        assert "data transfers complete" in output and "return status 0" in output


@pytest.mark.parametrize("family, wildcard", [("ipv4", "0.0.0.0"), ("ipv6", "::"), ("ipv4", "::")])
def test_rdma_server_and_client(stage, family, wildcard):
    address = getattr(stage.server, family)
    for output in stage.run(f"rdma_server -s {wildcard}", f"rdma_client -s {address}"):
        assert "end 0" in output


@pytest.mark.parametrize("mode", cases("blocking", rest=["nonblocking"]))
def test_rstream(stage, mode):
    options = f"-T verify -T {mode} -S 70000 -C 5 -I 4"
    for output in stage.run(f"rstream {options}", f"rstream {options} -s {stage.server.ipv4}"):
        assert re.search(r"^custom +68k +5 +4 ", output, re.MULTILINE), output
    assert stage.bytes_moved >= 20 * 70000


@pytest.mark.parametrize("line", cases(
    "ib_write_bw -q 2", "ib_send_bw --use-srq -q 2",
    rest=["ib_write_bw -q 8", "ib_write_bw -b", "ib_write_bw -s 1 -l 10", "ib_write_bw -s 4000001",
          "ib_read_bw", "ib_read_bw -q 8 -b", "ib_read_bw -e", "ib_read_bw -o 1", "ib_send_bw",
          "ib_send_bw -b -q 4", "ib_atomic_bw", "ib_atomic_bw -A CMP_AND_SWAP -q 4",
          "ib_write_lat", "ib_write_lat -s 100001", "ib_read_lat", "ib_read_lat -e",
          "ib_send_lat", "ib_send_lat -e", "ib_send_lat --use-srq", "ib_atomic_lat"]))
def test_perftest(stage, line):
    command = f"{line} -R -F -n 100"
    _, output = stage.run(command, f"{command} {stage.server.ipv4}")
    assert "Transport type : IW" in output
    size, count = re.findall(r"^ *(\d+)\s+(\d+)\s+\d+\.\d+", output, re.MULTILINE)[-1]
    assert stage.bytes_moved >= int(size) * int(count) > 0


@pytest.mark.parametrize("tests", cases("rc_bw", rest=[
    "rc_bi_bw rc_lat", "rc_rdma_read_bw rc_rdma_read_lat",
    "rc_rdma_write_bw rc_rdma_write_lat rc_rdma_write_poll_lat",
    "rc_compare_swap_mr rc_fetch_add_mr ver_rc_compare_swap ver_rc_fetch_add"]))
def test_qperf(stage, tests):
    qperf = f"qperf -lp {MEETING_PORT}"
    _, output = stage.run(qperf, f"{qperf} -cm1 -t 1 {stage.server.ipv4} {tests} quit",
                          MEETING_PORT)
    assert re.findall(r"^(\w+):\n +\w+ += +[1-9]", output, re.MULTILINE) == tests.split(), output


@pytest.mark.parametrize("options", cases("-e msg -S 100001", rest=[
    "-e msg -S 1", "-e msg -S 1048576", "-e rdm -S 1", "-e rdm -S 100001", "-e rdm -S 1048576"]))
def test_fi_pingpong(stage, options):
    command = f"fi_pingpong -p verbs -c -I 10 {options}"
    for output in stage.run(f"{command} -B {MEETING_PORT}",
                            f"{command} -P {MEETING_PORT} {stage.server.ipv4}", MEETING_PORT):
        assert re.search(r"^\w+ +10 +=10 ", output, re.MULTILINE), output
    assert stage.bytes_moved >= 10 * int(options.split()[-1])


@slow
def test_rcopy(stage):
    original, copy = stage.client.folder / "original", stage.server.folder / "copy"
    original.write_bytes(os.urandom(3_000_001))
    server = stage.server.start("rcopy")
    server.wait_until(lambda: iwarp.objects(stage.server)["cm_listeners"], "rcopy listens")
    stage.client.start("rcopy", original, f"{stage.server.ipv4}:{copy}").finish()
    assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize("command", cases("ibv_rc_pingpong -g 0", rest=["ib_write_bw -F"]))
def test_a_program_that_does_not_use_librdmacm_is_told_to(stage, command):
    server = stage.server.start(*command.split(), "-p", MEETING_PORT)
    server.wait_until(lambda: is_listening(MEETING_PORT, server.pid), "the server listens")
    client = stage.client.start(*command.split(), "-p", MEETING_PORT, stage.server.ipv4)
    assert server.wait() != 0 and client.wait() != 0
    assert "only librdmacm can connect" in server.output and "-R for perftest" in server.output


def compile_mpi_check(host):
    host.env["HWLOC_COMPONENTS"] = "-gl"  # or it would look for X displays
    host.call("mpicc", "-O2", "-o", "mpi_check", bring(host, "docs/examples/mpi_check.c"))


@slow
def test_open_mpi_on_loopback(network, install):
    host, _ = iwarp.on_loopback(network, install)
    compile_mpi_check(host)
    assert_checked(host.start("mpirun", "--oversubscribe", *OVER_LIBFABRIC, "-n", 4,
                              "./mpi_check").finish())
    assert host.counter(LINK, "port_rcv_bytes") >= 4 * 3 * bytes_between_two


def test_open_mpi_across_two_hosts(network, install):
    first, second = hosts = iwarp.on_veth(network, install)
    compile_mpi_check(first)
    assert_checked(first.spawn(
        "mpirun", "--mca", "plm_rsh_agent", stand_in_for_ssh(first, second), *OVER_LIBFABRIC,
        "--host", f"localhost:2,{second.ipv4}:2",
        "uroce", "run", "--link", LINK, "--", "./mpi_check").finish())
    for host in hosts:
        assert host.counter(LINK, "port_rcv_bytes") >= 2 * 3 * bytes_between_two
