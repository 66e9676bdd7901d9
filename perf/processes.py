"""Runs the benchmark's commands, each in a session of its own, as from separate terminals."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

PATIENCE_SECONDS = 300


class BenchError(Exception):
    pass


class Unavailable(Exception):
    """This machine or build cannot take the measure, for the reason given."""


@contextmanager
def running(*command: str) -> Iterator["subprocess.Popen[str]"]:
    """No terminal signals another session, so the command is asked to stop when we leave."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def output_of(*command: str) -> str:
    with running(*command) as process:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    if process.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed:\n{output}{errors}")
    return output


@contextmanager
def two_spinners() -> Iterator[None]:
    """Programs that never give up a core."""
    spin = ("timeout", str(PATIENCE_SECONDS), "sh", "-c", "while :; do :; done")
    with running(*spin), running(*spin):
        yield


@contextmanager
def network_namespace() -> Iterator[int]:
    """Gives the process that holds it, which ends when our end of its input closes."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Unavailable("making a network namespace needs root")
        yield holder.pid


def is_listening(port: int, pid: int) -> bool:
    """In the network namespace of that process."""
    sockets = (line.split() for table in Path(f"/proc/{pid}/net").glob("tcp*")
               for line in table.read_text().splitlines())
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A" for fields in sockets)


def cpu_nanoseconds(pid: int) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
