"""Two hosts with a long, lossy or narrow path between them, which uroce-path makes."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Iterator

from builds import UROCE
from processes import BenchError, network_namespace, output_of
from samples import built
from testbed import ADDRESSES, Pair, await_up, link

INTERFACE = "wire"
SUBNET = "198.18.0.0/24"
# The least, first and most bytes of a socket. Loss on a long path needs many windows of buffer.
TCP_BUFFERS = f"4096 131072 {64 << 20}"

Hosts = list[tuple[str, ...]]  # what enters the server's network namespace, and the client's


@dataclass(frozen=True)
class NetworkPath:
    """It is alike in both directions, and its MTU is 1500."""
    round_trip_ms: float
    mbps: float
    queue_bdps: float = 1  # the drop-tail queue, in bandwidth-delay products
    mark_bdps: float | None = None  # ECN marks above a queue of this length
    loss: float = 0
    late: float = 0  # the fraction of frames that take `late_ms` longer
    late_ms: float = 0
    seed: int = 1

    def flags(self) -> list[str]:
        bdp_bytes = self.mbps * 1e6 / 8 * self.round_trip_ms / 1e3
        values = {"delay-ms": self.round_trip_ms / 2, "mbps": self.mbps,
                  "queue-bytes": self.queue_bdps * bdp_bytes, "loss": self.loss,
                  "late": self.late, "late-ms": self.late_ms, "seed": self.seed}
        if self.mark_bdps is not None:
            values["mark-bytes"] = self.mark_bdps * bdp_bytes
        return [f"--{flag}={value}" for flag, value in values.items()]


@contextmanager
def forwarder(path: NetworkPath, pids: list[int]) -> Iterator[None]:
    """Between the namespaces of those processes. It ends when our end of its input closes."""
    with subprocess.Popen([built("uroce-path"), "--interface", INTERFACE, *path.flags(),
                           *(f"/proc/{pid}/ns/net" for pid in pids)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, start_new_session=True) as process:
        if not (process.stdout and process.stdout.readline()):
            raise BenchError("uroce-path did not start")
        yield


def frames_lost_by_tap(host: tuple[str, ...]) -> int:
    [tap] = json.loads(output_of(*host, "ip", "-json", "-statistics", "link", "show", INTERFACE))
    return int(tap["stats64"]["tx"]["dropped"])


@contextmanager
def hosts_across(path: NetworkPath) -> Iterator[Hosts]:
    """They are new each time, so that TCP remembers nothing of an earlier sample."""
    with ExitStack() as cleanup:
        pids = [cleanup.enter_context(network_namespace()) for _ in ADDRESSES]
        cleanup.enter_context(forwarder(path, pids))
        hosts: Hosts = [("nsenter", "--net", "--target", str(pid)) for pid in pids]
        for host, address in zip(hosts, ADDRESSES):
            output_of(*host, "ip", "address", "add", address, "dev", INTERFACE)
            output_of(*host, "ip", "link", "set", INTERFACE, "up")
        yield hosts
        if lost := sum(map(frames_lost_by_tap, hosts)):
            raise BenchError(f"uroce-path fell behind, and its taps lost {lost} frames")


def tune_tcp(hosts: Hosts, congestion_control: str) -> None:
    for host in hosts:
        # A route can name any algorithm, but a namespace's default only those that users may pick.
        output_of(*host, "ip", "route", "replace", SUBNET, "dev", INTERFACE,
                  "congctl", congestion_control)
        for setting in ("tcp_rmem", "tcp_wmem"):
            output_of(*host, "sh", "-c", f"echo {TCP_BUFFERS} >/proc/sys/net/ipv4/{setting}")


@contextmanager
def links_on(hosts: Hosts, *options: str) -> Iterator[Pair]:
    with ExitStack() as links:
        names = [links.enter_context(link(name, "--netdev", INTERFACE, *options,
                                          uroce=(*host, UROCE)))
                 for name, host in zip(("path-server", "path-client"), hosts)]
        await_up(names, (UROCE,))
        yield Pair(names[0], names[1])
