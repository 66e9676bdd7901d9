"""The rows that judge recovery from loss, on cables and on paths. Each name opens with "recovery"
and a group: cable, long, reordering or bottleneck."""

from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

import flows
from paths import Hosts, NetworkPath, hosts_across, links_on
from rows import POST_LISTS, Links, Measure, Row, cable, latency, stream
from testbed import SELECTIVE, Pair, Testbed, faults

LONG = NetworkPath(round_trip_ms=30, mbps=500, loss=0.005)
# Its queue holds more than perftest ever posts, so nothing is lost.
REORDERING = NetworkPath(round_trip_ms=10, mbps=500, queue_bdps=32, late=0.05, late_ms=1)
BOTTLENECK = NetworkPath(round_trip_ms=10, mbps=200)
CABLE_REORDERINGS = {"swapped": ("--reorder", "0.05"),
                     "delayed": ("--delay", "0.01", "--delay-time", "100us")}
OPERATIONS = ("WRITE", "READ", "SEND")
LEAST_PATH_SECONDS = 8


@dataclass(frozen=True)
class Recovery:
    name: str
    link_options: tuple[str, ...]
    cable: Links

    @contextmanager
    def across(self, path: NetworkPath) -> Iterator[tuple[Hosts, Pair]]:
        with hosts_across(path) as hosts, links_on(hosts, *self.link_options) as links:
            yield hosts, links


SELECTIVE_REPEAT = Recovery("selective", SELECTIVE, lambda bed: bed.selective_cable)
GO_BACK_N = Recovery("go-back-N", (), cable)


def path_seconds(bed: Testbed) -> int:
    return max(bed.seconds, LEAST_PATH_SECONDS)


def from_one_run(run: Callable[[Testbed], Sequence[float]],
                 *names_and_units: tuple[str, str]) -> list[Measure]:
    """A measure for each figure that `run` gives. It runs when a measure has none left to take."""
    untaken: list[deque[float]] = [deque() for _ in names_and_units]

    def measure(name: str, unit: str, own: deque[float]) -> Measure:
        def take(bed: Testbed) -> float:
            if not own:
                for figures, figure in zip(untaken, run(bed)):
                    figures.append(figure)
            return own.popleft()
        return Measure(name, unit, take)
    return [measure(name, unit, own) for (name, unit), own in zip(names_and_units, untaken)]


def lossless_and_lossy(operation: str, recovery: Recovery) -> tuple[Measure, Measure]:
    lossless = stream(f"recovery cable {operation}, {recovery.name}", f"ib_{operation.lower()}_bw",
                      links=recovery.cable)

    def take(bed: Testbed) -> float:
        with faults(recovery.cable(bed), "--drop", "0.01"):
            return lossless.take(bed)
    return lossless, Measure(f"{lossless.name}, 1% loss", lossless.unit, take)


def side_by_side(selective: Measure, go_back_n: Measure) -> Measure:
    """The ratio within each sample, since a machine's speed can drift by more than they differ."""
    def take(bed: Testbed) -> float:
        first, second, third, last = (measure.take(bed)
                                      for measure in (selective, go_back_n, go_back_n, selective))
        return (first + last) / (second + third)
    return Measure(f"{selective.name}, side by side", "x go-back-N", take)


def cable_rows() -> Iterator[Row]:
    def send_latency(recovery: Recovery) -> Measure:
        return latency(f"recovery cable ib_send_lat, {recovery.name}", "ib_send_lat",
                       links=recovery.cable)

    def short_writes(recovery: Recovery) -> Measure:
        return stream(f"recovery cable 64 B WRITE, {recovery.name}", "ib_write_bw", *POST_LISTS,
                      size=64, links=recovery.cable)

    for operation in OPERATIONS:
        selective, lossy_selective = lossless_and_lossy(operation, SELECTIVE_REPEAT)
        go_back_n, lossy_go_back_n = lossless_and_lossy(operation, GO_BACK_N)
        yield Row(side_by_side(selective, go_back_n), at_least=0.95)
        yield Row(lossy_selective, selective, at_least=0.7)
        yield Row(lossy_go_back_n, go_back_n)
    for measure in (send_latency, short_writes):
        yield Row(measure(SELECTIVE_REPEAT), measure(GO_BACK_N))


def long_rows() -> Iterator[Row]:
    def tcp(bed: Testbed) -> float:
        with hosts_across(LONG) as hosts:
            return flows.tcp_mbps(hosts, "bbr", path_seconds(bed))

    def rdma(operation: str, recovery: Recovery) -> Measure:
        def take(bed: Testbed) -> float:
            with recovery.across(LONG) as (_, links):
                return flows.rdma_mbps(links, operation, path_seconds(bed))
        return Measure(f"recovery long {operation}, {recovery.name}", "Mb/s", take)

    bbr = Measure("recovery long TCP, bbr", "Mb/s", tcp)
    for operation in OPERATIONS:
        yield Row(rdma(operation, SELECTIVE_REPEAT), bbr, at_least=0.5)
    yield Row(rdma("WRITE", GO_BACK_N), bbr)


def reordering_rows(recovery: Recovery) -> Iterator[Row]:
    def on_cable(fault: Sequence[str]) -> Callable[[Testbed], float]:
        def take(bed: Testbed) -> float:
            with faults(recovery.cable(bed), *fault):
                return flows.percent_sent_twice(recovery.cable(bed), "WRITE", bed.seconds)
        return take

    def on_path(bed: Testbed) -> float:
        with recovery.across(REORDERING) as (_, links):
            return flows.percent_sent_twice(links, "WRITE", path_seconds(bed))

    takes = {how: on_cable(fault) for how, fault in CABLE_REORDERINGS.items()} | {"path": on_path}
    for how, take in takes.items():
        yield Row(Measure(f"recovery reordering {how}, {recovery.name}", "% sent twice", take),
                  at_most=2)


def eight_qp_rows(recovery: Recovery) -> Iterator[Row]:
    def run(bed: Testbed) -> Sequence[float]:
        with recovery.across(BOTTLENECK) as (_, links):
            jain, repeats, mbps = flows.among_qps(links, 8, path_seconds(bed))
        return jain, repeats, mbps / BOTTLENECK.mbps

    name = f"recovery bottleneck 8 QPs, {recovery.name}"
    fairness, repeats, share = from_one_run(
        run, (f"{name}: fairness", "Jain's index"), (f"{name}: repeats", "% sent twice"),
        (f"{name}: their share", "of the link"))
    yield Row(fairness, at_least=0.9)
    yield Row(repeats, at_most=5)
    yield Row(share)


def beside_tcp_rows(recovery: Recovery, congestion_control: str) -> Iterator[Row]:
    def run(bed: Testbed) -> Sequence[float]:
        with recovery.across(BOTTLENECK) as (hosts, links):
            rates = flows.tcp_beside_qp(hosts, links, congestion_control, path_seconds(bed))
        return [mbps / BOTTLENECK.mbps for mbps in rates]

    name = f"recovery bottleneck {congestion_control}, {recovery.name}"
    tcp, qp = from_one_run(run, (f"{name}: TCP's share", "of the link"),
                           (f"{name}: the QP's share", "of the link"))
    yield Row(tcp, at_least=0.25)
    yield Row(qp)


RECOVERY_ROWS = [
    *cable_rows(),
    *long_rows(),
    *reordering_rows(SELECTIVE_REPEAT),
    *eight_qp_rows(SELECTIVE_REPEAT),
    *beside_tcp_rows(SELECTIVE_REPEAT, "cubic"),
    *beside_tcp_rows(SELECTIVE_REPEAT, "bbr"),
]
