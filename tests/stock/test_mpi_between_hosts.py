"""The manual's recipe for Open MPI across two hosts, with no privilege on either."""

import re
import shlex

from support.installed import NOBODY, SOURCE_DIR
from support.mpi import assert_checked, bytes_between_two, stand_in_for_ssh
from support.newcomer import bring, settle_in


def recipe():
    manual = (SOURCE_DIR / "docs/applications.md").read_text().replace("\\\n", "")
    line, = re.findall(r"^mpirun --host .*$", manual, re.MULTILINE)
    return shlex.split(line)


def test_open_mpi_across_two_hosts(network):
    first, second = hosts = network.pair()
    for number, host in enumerate(hosts):
        settle_in(host, f"host{number}")
        assert "driver udp" in host.uroce("link", "add", "roce0", "--netdev", "eth0").stdout
    assert first.call("id", "-u").stdout == f"{NOBODY}\n"
    first.call("mpicc", "-O2", "-o", "mpi_check", bring(first, "docs/examples/mpi_check.c"))

    mpirun, *arguments = recipe()
    agent = stand_in_for_ssh(first, second)
    assert_checked(first.spawn(mpirun, "--mca", "plm_rsh_agent", agent, *arguments).finish())
    for host in hosts:
        assert host.counter("roce0", "port_rcv_bytes") >= 2 * 2 * bytes_between_two
