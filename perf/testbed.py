"""Two links on a cable, and single samples from perftest and qperf."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

BUILD_DIR = Path(os.environ.get("UROCE_BUILD_DIR", Path(__file__).parents[1] / "build"))
UROCE = str(BUILD_DIR / "bin/uroce")
LINKS = {"server": "198.18.0.1/24", "client": "198.18.0.2/24"}
PATIENCE_SECONDS = 60
MARGIN_SECONDS = 1  # that perftest leaves unmeasured at each end of a run
POST_LIST = 32


class BenchError(Exception):
    pass


def output_of(command: list[str], seconds: int = 0) -> str:
    result = subprocess.run(command, capture_output=True, text=True,
                            timeout=seconds + PATIENCE_SECONDS)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def free_port() -> int:
    with socket.create_server(("", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: list[str], port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """Keeps a server running, from when it listens on its TCP port."""
    listener = re.compile(f":{port:04X} [0:]+ 0A ")
    deadline = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            while not any(listener.search(table.read_text())
                          for table in Path("/proc/net").glob("tcp*")):
                if server.poll() is not None or time.monotonic() > deadline:
                    server.kill()
                    complaint = server.communicate()[1].decode(errors="replace")
                    raise BenchError(f"{' '.join(command)} did not listen:\n{complaint}")
                time.sleep(0.01)
            yield server
        finally:
            server.kill()


def cpu_nanoseconds(pid: int) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


class Testbed:
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds

    def perftest(self, program: str, size: int, *options: str) -> list[float]:
        """Returns the client's row of results."""
        port = free_port()
        duration = self.seconds + 2 * MARGIN_SECONDS
        # perftest counts TSC cycles, and calibrates them against the wall clock. Without -F it
        # gives up when /proc/cpuinfo names another frequency.
        command = [program, "-F", "-p", str(port), "-s", str(size), "-D", str(duration),
                   "-f", str(MARGIN_SECONDS), *options]
        with serving([UROCE, "run", "--link", "server", "--", *command], port) as server:
            output = output_of([UROCE, "run", "--link", "client", "--", *command, "127.0.0.1"],
                               duration)
            server.wait(PATIENCE_SECONDS)
        row = re.search(rf"^ *{size}\s[\d.\s]+$", output, re.MULTILINE)
        if not row or float(row[0].split()[1]) == 0:
            raise BenchError(f"{program} gave no result:\n{output}")
        return [float(cell) for cell in row[0].split()]

    def gigabits(self, program: str, size: int) -> float:
        _size, _iterations, _peak, average, _rate = self.perftest(program, size, "--report_gbits")
        return average

    def million_messages(self, program: str, size: int) -> float:
        *_, rate = self.perftest(program, size, "-l", str(POST_LIST), "-Q", str(POST_LIST))
        return rate

    def microseconds(self, program: str, size: int) -> float:
        """One way, as qperf's latency is."""
        _size, _iterations, mean, *_ = self.perftest(program, size)
        return mean

    def qperf(self, test: str, size: int, figure: str) -> float:
        """In bytes, nanoseconds and messages, and per second."""
        port = free_port()
        with serving(["qperf", "-lp", str(port)], port):
            output = output_of(["qperf", "127.0.0.1", "-lp", str(port), "-t", str(self.seconds),
                                "-m", str(size), "-uu", "-v", "-e", "6", test], self.seconds)
        found = re.search(rf"^\s*{figure}\s*=\s*([\d.]+)", output, re.MULTILINE)
        if not found:
            raise BenchError(f"qperf {test} gave no {figure}:\n{output}")
        return float(found[1])

    def idle_percent(self) -> float:
        """Of the busier link."""
        pids = [link["pid"] for link in json.loads(output_of([UROCE, "link", "show", "--json"]))]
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
        for name, address in LINKS.items():
            output_of([UROCE, "link", "add", name, "--cable", f"{folder}/cable",
                       "--address", address])
            cleanup.callback(subprocess.call, [UROCE, "link", "del", name])
        yield Testbed(seconds)
