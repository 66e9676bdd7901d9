"""Takes one sample from one program."""

import json
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from builds import BUILD_DIR, UROCE
from processes import Unavailable, cpu_nanoseconds, is_listening, output_of, running
from testbed import ADDRESSES, Pair, Testbed

SHARED_FILE_BYTES = 1 << 24
QPERF_PORT = 19765
MPIRUN = "mpirun --allow-run-as-root --oversubscribe".split()
MPI_OVER_TCP = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo".split()
MPI_OVER_UCX = ("--mca pml ucx --mca btl self --mca pml_ucx_tls any "
                "--mca pml_ucx_devices any").split()


def built(name: str) -> str:
    path = BUILD_DIR / "bin" / name
    if not path.exists():
        raise Unavailable(f"{name} is not built")
    return str(path)


def await_listening(server: "subprocess.Popen[str]", port: int) -> None:
    while server.poll() is None and not is_listening(port, server.pid):
        time.sleep(0.01)


def perftest(links: Pair, program: str, figure: str, *options: str, shared: bool = False) -> float:
    """With `shared`, each end's buffer is a file on tmpfs, and otherwise it comes from malloc."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as cleanup:
        def command(link_name: str) -> list[str]:
            words = [*links.run_on(link_name), program, "-F", "-p", str(port), "--output", figure,
                     *options]
            if shared:
                file = cleanup.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
                file.truncate(SHARED_FILE_BYTES)
                words.append(f"--mmap={file.name}")
            return words

        server = cleanup.enter_context(running(*command(links.server)))
        await_listening(server, port)
        report = output_of(*command(links.client), links.address)
    return float(report.split()[-1])


def tcp(bed: Testbed, test: str, size: int, metric: str) -> float:
    """Kernel TCP on loopback, as `uroce bench` measures it."""
    stem = f"{bed.folder}/sample"
    output_of(UROCE, "bench", "--tests", test, "--sizes", str(size), "--latency-sizes", str(size),
              "--repeats", "1", "--seconds", str(bed.seconds), "--output", stem)
    [result] = json.loads(Path(f"{stem}.json").read_text())["results"]
    return float(result["metrics"][metric]["median"])


def qperf(hosts: list[tuple[str, ...]], test: str, size: int, seconds: int) -> float:
    """In bytes a second, or in nanoseconds."""
    server_host, client_host = hosts
    with running(*server_host, "qperf") as server:
        await_listening(server, QPERF_PORT)
        report = output_of(*client_host, "qperf", ADDRESSES[0].split("/")[0], "--unify_units",
                           "--time", str(seconds), "--msg_size", str(size), test)
    return float(report.split()[-2])


def tcp_on_veth(bed: Testbed, mtu: int, test: str, size: int) -> float:
    bed.set_veth_mtu(mtu)
    return qperf(bed.hosts, test, size, bed.seconds)


def mpi(bed: Testbed, links: Pair | None, pattern: str, size: int) -> float:
    """Two ranks over UCX on `links`, or with no links over Open MPI's own TCP."""
    program = (built("uroce-mpi-exchange"), pattern, str(size), str(bed.seconds))
    first, second = (shlex.join(("exec", "setsid", "--wait", *prefix, *program)) for prefix in (
        (links.run_on(links.server), links.run_on(links.client)) if links else ((), ())))
    # Debian 13's mpirun crashes on commands that are joined by a colon.
    by_rank = f'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then {first}; else {second}; fi'
    # Otherwise UCX would use shared memory too, and hwloc look for X displays.
    return float(output_of("env", "UCX_TLS=rc_v,self", "HWLOC_COMPONENTS=-gl", *MPIRUN,
                           *(MPI_OVER_UCX if links else MPI_OVER_TCP), "-n", "2",
                           "sh", "-c", by_rank))


def verbs_program(links: Pair, name: str, *arguments: str) -> float:
    """A program of build/bin that has both links for its devices, and prints one number."""
    return float(output_of(*links.uroce, "run", "--link", links.client, "--link", links.server,
                           "--", built(name), *arguments))


def microbenchmark(name: str) -> float:
    """In Gb/s."""
    report = output_of(built("uroce-microbenchmarks"), "--benchmark_format=json",
                       f"--benchmark_filter=^{name}", "--benchmark_min_time=0.1")
    [result] = json.loads(report)["benchmarks"]
    return float(result["bytes_per_second"]) * 8 / 1e9


def idle_percent(bed: Testbed) -> float:
    """Of the busier link on the cable."""
    pids = [json.loads(output_of(UROCE, "stat", name, "--json"))["pid"]
            for name in (bed.cable.server, bed.cable.client)]
    start = time.monotonic_ns()
    before = {pid: cpu_nanoseconds(pid) for pid in pids}
    time.sleep(bed.seconds)
    used = max(cpu_nanoseconds(pid) - before[pid] for pid in pids)
    return 100 * used / (time.monotonic_ns() - start)
