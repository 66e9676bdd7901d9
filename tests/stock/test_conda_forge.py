"""conda-forge's UCX, MPICH and Open MPI, each over the rdma-core that it brings along."""

import os
import re

import pytest

from support.debian import needs
from support.installed import output_of, slow
from support.mpi import assert_checked, bytes_between_two, stand_in_for_ssh
from support.newcomer import bring, settle_in
from support.sandbox import DEFAULT_LINK, LEFT, RIGHT, Sandbox
from support.system import is_listening

pytestmark = slow

# Ranks on one host would otherwise use shared memory.
MPIRUN = {
    "mpich": "mpiexec -genv MPIR_CVAR_NOLOCAL 1",
    "openmpi": "mpirun --mca btl self --mca pml ucx --mca pml_ucx_tls any "
               "--mca pml_ucx_devices any",
}
ON_ONE_HOST = {"mpich": [], "openmpi": ["--oversubscribe"]}
ACROSS_HOSTS = {
    "mpich": "-launcher rsh -launcher-exec {agent} -iface eth0 -genvlist UCX_TLS "
             "-hosts localhost:2,198.18.0.2:2",
    "openmpi": "--mca plm_rsh_agent {agent} -x UCX_TLS --host localhost:2,198.18.0.2:2",
}
TWO_RANKS_AT_EACH_END = ('link=left; [ ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} -lt 2 ] || link=right; '
                         'exec uroce run --link $link -- "$0"')


@pytest.fixture(scope="module")
def conda():
    """Gives a function that installs an MPI, with UCX and libfabric, and returns its prefix."""
    needs("micromamba")
    with Sandbox() as holder:
        holder.folder.chmod(0o755)

        def prefix_of(mpi):
            prefix = holder.folder / mpi
            if not prefix.exists():
                output_of("micromamba", "create", "--yes", "--prefix", prefix, "--always-copy",
                          "--override-channels", "--channel", "conda-forge", f"{mpi}>=5",
                          "ucx>=1.19")
            return prefix
        yield prefix_of


def with_conda(hosts, prefix):
    for number, host in enumerate(hosts):
        settle_in(host, f"host{number}")
        host.env.update(PATH=f"{prefix}/bin:{host.env['PATH']}", UCX_TLS="rc_v,self",
                        CONDA_PREFIX=str(prefix), HWLOC_COMPONENTS="-gl")
    return hosts


def compiled_check(host):
    """Without conda's compiler, the program gets a RUNPATH where it would have had an RPATH."""
    program, libraries = host.folder / "mpi_check", host.env["CONDA_PREFIX"] + "/lib"
    host.call("mpicc", "-O2", "-o", program, bring(host, "docs/examples/mpi_check.c"),
              f"-Wl,-rpath,{libraries}",
              env={"MPICH_CC": "cc", "OMPI_CC": "cc"})
    return program


@pytest.mark.parametrize("mpi, env", [
    ("mpich", {}), ("openmpi", {}),
    ("mpich", {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs"})])
def test_mpi_on_the_default_link(network, conda, mpi, env):
    host, = with_conda([network.host()], conda(mpi))
    host.uroce("env")
    assert_checked(host.start(*MPIRUN[mpi].split(), *ON_ONE_HOST[mpi], "-n", 4,
                              compiled_check(host), env=env).finish())
    assert host.counter(DEFAULT_LINK, "port_rcv_bytes") >= 4 * 3 * bytes_between_two


@pytest.mark.parametrize("mpi", MPIRUN)
def test_mpi_across_a_cable(network, conda, mpi):
    host, = with_conda([network.host()], conda(mpi))
    host.add_cable()
    assert_checked(host.spawn(*MPIRUN[mpi].split(), *ON_ONE_HOST[mpi], "-n", 4, "sh", "-c",
                              TWO_RANKS_AT_EACH_END, compiled_check(host)).finish())
    for end in (LEFT, RIGHT):
        assert host.counter(end.link, "port_rcv_bytes") >= 2 * 2 * bytes_between_two


@pytest.mark.parametrize("mpi", MPIRUN)
def test_mpi_across_two_hosts(network, conda, mpi):
    first, second = hosts = with_conda(network.pair(), conda(mpi))
    for host in hosts:
        host.share()
    across = ACROSS_HOSTS[mpi].format(agent=stand_in_for_ssh(first, second))
    assert_checked(first.spawn(*MPIRUN[mpi].split(), *across.split(), "-n", 4, "uroce", "run",
                               "--link", "roce", "--", compiled_check(first)).finish())
    for host in hosts:
        assert host.counter("roce", "port_rcv_bytes") >= 2 * 2 * bytes_between_two


def default_link(network):
    host = network.host()
    return [host], lambda: host.uroce("env"), [(host, DEFAULT_LINK)] * 2, "127.0.0.1"


def lid_link(network):
    host = network.host()
    return [host], lambda: host.uroce("env", "--lid"), [(host, "uroce0-lid")] * 2, "127.0.0.1"


def cable(network):
    host = network.host()
    return [host], host.add_cable, [(host, "left"), (host, "right")], "127.0.0.1"


def shared_interfaces(network):
    hosts = network.pair()
    return (hosts, lambda: [host.share() for host in hosts], [(host, "roce") for host in hosts],
            hosts[0].ipv4)


def owned_ports_behind_a_router(network):
    """The kernels have no route to the links' addresses, and meet over a second interface."""
    *hosts, _ = network.routed(interface=None)
    network.join(*hosts, "eth1", "eth1")
    for number, host in enumerate(hosts, 1):
        host.ip(f"address add 198.18.9.{number}/24 dev eth1")

    def add_links():
        for host in hosts:
            host.folder.chmod(0o755)
            host.runtime_dir.mkdir(0o755)
            nobody, host.prefix = host.prefix, host.prefix[:2]
            host.own("--gateway", host.gateways[0], "--group", "nogroup")
            host.prefix = nobody
    return hosts, add_links, [(host, "roce") for host in hosts], "198.18.9.1"


@pytest.mark.parametrize("layout", [default_link, lid_link, cable, shared_interfaces,
                                    owned_ports_behind_a_router])
def test_ucx_needs_only_the_choice_of_transport(network, conda, layout):
    hosts, add_links, ends, meet_at = layout(network)
    with_conda(hosts, conda("mpich"))
    add_links()
    (server_host, server_link), (client_host, client_link) = ends
    command = "ucx_perftest -p 13337 -t tag_bw -s 300000 -n 100 -w 1 -f".split()
    server = server_host.start(*command, options=["--link", server_link])
    server.wait_until(lambda: is_listening(13337, server.pid), "the server listens")
    output = client_host.start(*command, meet_at, options=["--link", client_link]).finish()
    assert re.search(r"^ +100 +\d+\.\d+", output, re.MULTILINE), output
    assert "ERROR" not in output + server.finish()
    assert server_host.counter(server_link, "port_rcv_bytes") >= 100 * 300_000


def test_ucx_keeps_its_connection_manager_and_its_own_rdma_core(network, conda):
    prefix = conda("mpich")
    host, = with_conda([network.host()], prefix)
    said = host.uroce("doctor", "--", "ucx_info", "-d", status=1).stdout
    assert "Connection manager: rdmacm" in said
    underneath = re.search(r"listed uroce0, with (\S+)$", said, re.MULTILINE)[1]
    assert os.path.samefile(underneath, prefix / "lib/libibverbs.so.1")
