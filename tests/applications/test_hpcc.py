"""The HPC Challenge, which checks its own results, on four ranks of Open MPI over UCX."""

import re

import pytest

from support.installed import slow
from support.unpacked import unpacked

pytestmark = slow
ORDER = 400  # of HPL's matrix, from which hpcc takes all its other sizes
MPIRUN = ("mpirun --oversubscribe --mca btl self --mca pml ucx --mca pml_ucx_tls any "
          "--mca pml_ucx_devices any -n 4").split()
# Debian 13's mpirun crashes on commands that are joined by a colon.
TWO_RANKS_AT_EACH_END = ('link=$1; [ $OMPI_COMM_WORLD_RANK -lt 2 ] || link=$2; '
                         'exec "$0" run --link $link -- hpcc')


@pytest.fixture(scope="module")
def packages():
    with unpacked("hpcc") as made:
        yield made


def test_hpcc_finds_its_results_right(user, ends, packages):
    example = (packages.root / "usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (user.folder / "hpccinf.txt").write_text(example.replace("\n1000 ", f"\n{ORDER} "))
    # Otherwise UCX would use TCP and shared memory too, and hwloc look for X displays.
    user.env.update(UCX_TLS="rc_v,self", HWLOC_COMPONENTS="-gl", TMPDIR=str(user.folder))
    user.env["LD_LIBRARY_PATH"] += f":{packages.libraries}/blas"  # installing would link to it
    user.spawn(*MPIRUN, "sh", "-c", TWO_RANKS_AT_EACH_END, user.executable,
               *(end.link for end in ends)).finish(timeout=400)

    report = (user.folder / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(\S+)$", report, re.MULTILINE))
    expected = {"Success": "1", "CommWorldProcs": "4", "HPL_N": str(ORDER), "PTRANS_residual": "0",
                # hpcc itself lets one update in a hundred go wrong.
                "MPIRandomAccess_Errors": "0", "MPIRandomAccess_LCG_Errors": "0"}
    assert {name: summary[name] for name in expected} == expected
    assert float(summary["MPIFFT_maxErr"]) < 1e-12
    assert re.search(r"^\|\|Ax-b\|\|.* PASSED$", report, re.MULTILINE) and "FAILED" not in report
    for end in ends:
        # Its test of bandwidth alone sends many messages of 2 MB between each pair of ranks.
        assert user.counter(end.link, "port_rcv_bytes") >= 4 * 2_000_000
