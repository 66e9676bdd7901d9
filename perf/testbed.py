"""The links that ./dev bench measures, and single samples from them."""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Iterator, Sequence

BUILD_DIR = Path(os.environ.get("UROCE_BUILD_DIR", Path(__file__).parents[1] / "build"))
UROCE = str(BUILD_DIR / "bin/uroce")
ADDRESSES = ("198.18.0.1/24", "198.18.0.2/24")
PATIENCE_SECONDS = 300
MAPPED_FILE_BYTES = 1 << 24

Pair = tuple[str, str]  # the names of the server's link and the client's


class BenchError(Exception):
    pass


class Unavailable(Exception):
    """This machine or build cannot take the measure, for the reason given."""


def output_of(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def is_listening(port: int) -> bool:
    sockets = (line.split() for table in Path("/proc/net").glob("tcp*")
               for line in table.read_text().splitlines())
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A" for fields in sockets)


def cpu_nanoseconds(pid: int) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


@contextmanager
def link(name: str, *options: str, prefix: Sequence[str] = ()) -> Iterator[str]:
    output_of(*prefix, UROCE, "link", "add", name, *options)
    try:
        yield name
    finally:
        subprocess.call([UROCE, "link", "del", name])


@contextmanager
def network_namespace() -> Iterator[int]:
    """Gives the process that holds it, which ends when our end of its input closes."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Unavailable("making a network namespace needs root")
        yield holder.pid


class Testbed:
    """Links start when they are first used."""

    def __init__(self, folder: str, cleanup: ExitStack, seconds: int) -> None:
        self.folder = folder
        self.cleanup = cleanup
        self.seconds = seconds

    @cached_property
    def cable(self) -> Pair:
        server, client = (
            self.cleanup.enter_context(
                link(name, "--cable", f"{self.folder}/cable", "--address", address))
            for name, address in zip(("server", "client"), ADDRESSES))
        return server, client

    @cached_property
    def veth(self) -> Pair:
        """Two --netdev links, each in a network namespace of its own."""
        names = ("veth-server", "veth-client")
        pids = [str(self.cleanup.enter_context(network_namespace())) for _ in names]
        inside = [("nsenter", "--net", "--target", pid) for pid in pids]
        output_of(*inside[0], "ip", "link", "add", "wire", "type", "veth",
                  "peer", "name", "wire", "netns", pids[1])
        for prefix, address in zip(inside, ADDRESSES):
            output_of(*prefix, "ip", "address", "add", address, "dev", "wire")
            output_of(*prefix, "ip", "link", "set", "wire", "mtu", "4200", "up")
        for prefix, name in zip(inside, names):
            self.cleanup.enter_context(link(name, "--netdev", "wire", prefix=prefix))
        return names

    def bench(self, test: str, size: int, metric: str, *options: str, links: Pair | None = None,
              prefix: Sequence[str] = ()) -> float:
        """One sample from `uroce bench`. The baselines need no links."""
        devices = ("--server-device", links[0], "--device", links[1]) if links else ()
        stem = f"{self.folder}/sample"
        output_of(*prefix, UROCE, "bench", *devices, "--tests", test, "--sizes", str(size),
                  "--latency-sizes", str(size), "--qps", "1", "--repeats", "1",
                  "--seconds", str(self.seconds), "--output", stem, *options)
        [result] = json.loads(Path(f"{stem}.json").read_text())["results"]
        return float(result["metrics"][metric]["median"])

    def mapped_perftest(self, test: str, size: int) -> float:
        """In Gb/s, with each end's buffer in a file on tmpfs, which the NIC maps."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with ExitStack() as cleanup:
            def command(link_name: str) -> list[str]:
                file = cleanup.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
                file.truncate(MAPPED_FILE_BYTES)
                return [UROCE, "run", "--link", link_name, "--", f"ib_{test}", "-F",
                        "-p", str(port), "-s", str(size), "-D", str(self.seconds), "-f", "0",
                        "--report_gbits", "--output", "bandwidth", f"--mmap={file.name}"]

            server = cleanup.enter_context(
                subprocess.Popen(command(self.cable[0]), stdout=subprocess.DEVNULL))
            cleanup.callback(server.kill)
            while server.poll() is None and not is_listening(port):
                time.sleep(0.01)
            output = output_of(*command(self.cable[1]), "127.0.0.1")
        return float(output.split()[-1])

    def pinned_latency(self, test: str, size: int) -> float:
        """On a loopback link that has one core, with the programs on another."""
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Unavailable("it needs two cores")
        # Only for this sample, since a pinned link never stops polling.
        with link("pinned", "--cores", str(cores[-1])) as name:
            return self.bench(test, size, "mean_us", links=(name, name),
                              prefix=("taskset", "--cpu-list", str(cores[0])))

    def program(self, name: str, *arguments: str) -> float:
        """Runs a program of build/bin whose output is one number."""
        path = BUILD_DIR / "bin" / name
        if not path.exists():
            raise Unavailable(f"{name} is not built")
        return float(output_of(str(path), *arguments))

    def verbs_program(self, name: str, *arguments: str) -> float:
        """As `program`, with both ends of the cable for its devices."""
        server, client = self.cable
        return float(output_of(UROCE, "run", "--link", client, "--link", server, "--",
                               str(BUILD_DIR / "bin" / name), *arguments))

    def microbenchmark(self, name: str) -> float:
        """In Gb/s."""
        report = output_of(str(BUILD_DIR / "bin/uroce-microbenchmarks"), "--benchmark_format=json",
                           f"--benchmark_filter=^{name}", "--benchmark_min_time=0.1")
        [result] = json.loads(report)["benchmarks"]
        return float(result["bytes_per_second"]) * 8 / 1e9

    @contextmanager
    def losing(self, fraction: float) -> Iterator[None]:
        """In both directions of the cable."""
        for name in self.cable:
            output_of(UROCE, "fault", name, "--drop", str(fraction))
        try:
            yield
        finally:
            for name in self.cable:
                output_of(UROCE, "fault", name, "--clear")

    def idle_percent(self) -> float:
        """Of the busier link on the cable."""
        pids = [json.loads(output_of(UROCE, "stat", name, "--json"))["pid"] for name in self.cable]
        start = time.monotonic_ns()
        before = {pid: cpu_nanoseconds(pid) for pid in pids}
        time.sleep(self.seconds)
        used = max(cpu_nanoseconds(pid) - before[pid] for pid in pids)
        return 100 * used / (time.monotonic_ns() - start)


@contextmanager
def open_testbed(seconds: int) -> Iterator[Testbed]:
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="uroce-bench-"))
        os.environ["UROCE_RUNTIME_DIR"] = folder
        yield Testbed(folder, cleanup, seconds)
