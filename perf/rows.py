"""What ./dev bench measures, and the bars. To add a row, define a Measure and list it in ROWS."""

import itertools
import operator
from dataclasses import dataclass, replace
from typing import Callable, Iterator

import samples
from processes import output_of, two_spinners
from testbed import Pair, Testbed, faults

BULK_BYTES = 65536
LATENCY_BYTES = 2
MEBIBYTE = 1 << 20
GIBIBYTE = str(1 << 30)
POST_LISTS = ("--post_list", "32", "--cq-mod", "32", "--tx-depth", "2048")
SMALL_MTU = ("--mtu", "1024")
# It asks for 208 KiB, which is all that net.core.rmem_max allows on most hosts.
UNTUNED_BUFFERS = ("--rx-ring", "128", "--tx-ring", "128")

Links = Callable[[Testbed], Pair]


@dataclass(frozen=True)
class Measure:
    """Rows that share a measure share its samples. `take` may raise Unavailable."""
    name: str
    unit: str
    take: Callable[[Testbed], float]


@dataclass(frozen=True)
class Row:
    """A measure, as a multiple of its baseline if it has one, and the bar for that figure."""
    measure: Measure
    baseline: Measure | None = None
    at_least: float | None = None
    at_most: float | None = None


def cable(bed: Testbed) -> Pair:
    return bed.cable


def stream(name: str, program: str, *options: str, size: int = BULK_BYTES, links: Links = cable,
           shared: bool = False) -> Measure:
    """The bandwidth of long messages, or the rate of short ones."""
    unit, figure = ("Gb/s", "bandwidth") if size == BULK_BYTES else ("M/s", "message_rate")
    return Measure(name, unit, lambda bed: samples.perftest(
        links(bed), program, figure, "--size", str(size), "--duration", str(bed.seconds),
        "--margin", "0", "--report_gbits", *options, shared=shared))


def mean_latency(links: Pair, program: str, *options: str, shared: bool = False) -> float:
    return samples.perftest(links, program, "latency", "--size", str(LATENCY_BYTES),
                            "--iters", "20000", *options, shared=shared)


def latency(name: str, program: str, *options: str, links: Links = cable) -> Measure:
    return Measure(name, "us", lambda bed: mean_latency(links(bed), program, *options))


def pinned_read_latency(bed: Testbed) -> float:
    with bed.pinned() as links:
        return mean_latency(links, "ib_read_lat")


def against_release(measure: Callable[[Links], Measure], at_least: float | None = None,
                    at_most: float | None = None) -> Row:
    released = measure(lambda bed: bed.release)
    return Row(measure(cable), replace(released, name=f"the release's {released.name}"),
               at_least, at_most)


def beside_spinners(measure: Measure) -> Measure:
    def take(bed: Testbed) -> float:
        with two_spinners():
            return measure.take(bed)
    return Measure(f"{measure.name}, busy machine", measure.unit, take)


def mpi(name: str, unit: str, pattern: str, size: int, at_least: float | None = None,
        at_most: float | None = None) -> Row:
    return Row(Measure(f"MPI {name}", unit, lambda bed: samples.mpi(bed, bed.cable, pattern, size)),
               Measure(f"MPI {name} over TCP", unit,
                       lambda bed: samples.mpi(bed, None, pattern, size)), at_least, at_most)


def writer(name: str, *arguments: str) -> Measure:
    return Measure(name, "Gb/s",
                   lambda bed: samples.verbs_program(bed.cable, "uroce-writer", *arguments))


def cost_at_scale(deed: str, few: int, many: int) -> Row:
    def among(count: int) -> Measure:
        return Measure(f"{deed}, each of {count:,}", "us", lambda bed: samples.verbs_program(
            bed.cable, "uroce-costs", deed, str(count)))
    return Row(among(many), among(few), at_most=1.5)


def part(name: str, microbenchmark: str) -> Measure:
    return Measure(name, "Gb/s", lambda bed: samples.microbenchmark(microbenchmark))


def on_veth(measure: Callable[[Links], Measure], mtu: int, who: str) -> Measure:
    """`who` is root, a user, or a user on a host with the kernel's default socket buffers."""
    options = UNTUNED_BUFFERS if who == "untuned" else ()

    def take(bed: Testbed) -> float:
        with bed.veth(mtu, who == "root", *options) as links:
            return measure(lambda _: links).take(bed)
    plain = measure(cable)
    return Measure(f"veth {mtu} {plain.name}, {who}", plain.unit, take)


def tcp_on_veth(name: str, unit: str, mtu: int, test: str, size: int, scale: float) -> Measure:
    return Measure(f"veth {mtu} {name}", unit,
                   lambda bed: scale * samples.tcp_on_veth(bed, mtu, test, size))


def bulk(operation: str, *options: str) -> Callable[[Links], Measure]:
    return lambda links: stream(operation, f"ib_{operation.lower()}_bw", *options, links=links)


def veth_rows() -> Iterator[Row]:
    for mtu, bar in ((1500, 0.5), (9000, 0.7)):
        for who, operation in itertools.product(("root", "user", "untuned"), ("WRITE", "READ")):
            yield Row(on_veth(bulk(operation), mtu, who), VETH_TCP[mtu], at_least=bar)
    for who in ("root", "user"):
        yield Row(on_veth(lambda links: stream("WRITE 64 B", "ib_write_bw", *POST_LISTS, size=64,
                                               links=links), 1500, who), VETH_TCP_RATE, at_least=1)
        yield Row(on_veth(lambda links: latency("ib_send_lat", "ib_send_lat", links=links), 1500,
                          who), VETH_TCP_LATENCY)


def iwarp_rows() -> Iterator[Row]:
    def on_iwarp(measure: Callable[[Links], Measure], mtu: int = 1500) -> Measure:
        def take(bed: Testbed) -> float:
            with bed.iwarp(mtu) as links:
                return measure(lambda _: links).take(bed)
        plain = measure(cable)
        return Measure(f"iWARP {mtu} {plain.name}", plain.unit, take)

    def with_cubic(measure: Measure) -> Measure:
        def take(bed: Testbed) -> float:
            with bed.cubic():
                return measure.take(bed)
        return Measure(f"{measure.name}, CUBIC", measure.unit, take)

    for mtu, tcp in VETH_TCP.items():
        cubic = with_cubic(tcp)
        for operation in ("WRITE", "READ"):
            measure = on_iwarp(bulk(operation, "-R"), mtu)
            yield Row(measure, tcp, at_least=0.7)
            yield Row(with_cubic(measure), cubic, at_least=0.7)
    yield Row(on_iwarp(lambda links: stream("WRITE 64 B", "ib_write_bw", "-R", *POST_LISTS, size=64,
                                            links=links)), VETH_TCP_RATE)
    yield Row(on_iwarp(lambda links: latency("ib_send_lat", "ib_send_lat", "-R", links=links)),
              VETH_TCP_LATENCY)


def on_vhost(measure: Callable[[Links], Measure], released: bool = False) -> Measure:
    def take(bed: Testbed) -> float:
        with (bed.vhost(bed.released_uroce) if released else bed.vhost()) as links:
            return measure(lambda _: links).take(bed)
    plain = measure(cable)
    whose = "the release's " if released else ""
    return Measure(f"{whose}vhost {plain.name}", plain.unit, take)


def one_core(direction: str, path_mtu: int, bar: float) -> Iterator[Row]:
    """The ratio is taken within each sample, where the two alternate many times a second."""
    def rates() -> list[float]:
        lines = output_of(samples.built("uroce-one-core"), str(path_mtu)).split()
        return [float(line) for line in lines[direction == "receiving"::2]]
    name = f"one core {direction} {path_mtu} B"
    yield Row(Measure(name, "Gb/s", lambda bed: rates()[0]))
    yield Row(Measure(f"{name}, against bare", "x copy and CRC",
                      lambda bed: float(operator.truediv(*rates()))), at_least=bar)


def ethernet_device_rows() -> Iterator[Row]:
    def write(links: Links) -> Measure:
        return stream("shared WRITE 64 KiB", "ib_write_bw", links=links, shared=True)

    def send_latency(links: Links) -> Measure:
        return Measure("shared ib_send_lat", "us",
                       lambda bed: mean_latency(links(bed), "ib_send_lat", shared=True))

    bandwidth, delay = on_vhost(write), on_vhost(send_latency)
    yield Row(bandwidth, on_vhost(write, released=True), at_least=1.3)
    yield Row(bandwidth, TCP)
    yield Row(delay, TCP_LATENCY, at_most=1)
    yield Row(delay, on_vhost(send_latency, released=True))
    for direction in ("sending", "receiving"):
        yield from one_core(direction, 4096, bar=0.8)
        yield from one_core(direction, 1024, bar=0.6)


def write_with_loss(bed: Testbed) -> float:
    with faults(bed.cable, "--drop", "0.001"):
        return WRITE.take(bed)


TCP = Measure("TCP 64 KiB", "Gb/s", lambda bed: samples.tcp(bed, "tcp_bw", BULK_BYTES, "gbps"))
TCP_LATENCY = Measure("tcp_lat", "us",
                      lambda bed: samples.tcp(bed, "tcp_lat", LATENCY_BYTES, "mean_us"))
VETH_TCP = {mtu: tcp_on_veth("TCP", "Gb/s", mtu, "tcp_bw", BULK_BYTES, 8e-9)
            for mtu in (1500, 9000)}
VETH_TCP_RATE = tcp_on_veth("TCP 64 B", "M/s", 1500, "tcp_bw", 64, 1e-6 / 64)
VETH_TCP_LATENCY = tcp_on_veth("tcp_lat", "us", 1500, "tcp_lat", LATENCY_BYTES, 1e-3)
BUSY_TCP_LATENCY = beside_spinners(TCP_LATENCY)
CEILING = Measure("ceiling", "Gb/s", lambda bed: float(output_of(samples.built("uroce-ceiling"))))
BARE_CRC = part("ISA-L's CRC", "isal_bare_crc/4096")

WRITE = stream("WRITE 64 KiB", "ib_write_bw")
SMALL_MTU_WRITE = stream("WRITE, MTU 1024", "ib_write_bw", *SMALL_MTU)
SHARED_WRITE = against_release(
    lambda links: stream("shared WRITE 64 KiB", "ib_write_bw", links=links, shared=True),
    at_least=1.2)
SEND_LATENCY = against_release(lambda links: latency("ib_send_lat", "ib_send_lat", links=links),
                               at_most=0.7)

ROWS = [
    # Long messages
    Row(WRITE, TCP, at_least=1.6),
    Row(stream("READ 64 KiB", "ib_read_bw"), TCP, at_least=1.6),
    Row(stream("SEND 64 KiB", "ib_send_bw"), TCP, at_least=1.6),
    Row(SMALL_MTU_WRITE, TCP, at_least=1),
    Row(stream("guest's WRITE, MTU 1024", "ib_write_bw", *SMALL_MTU, links=lambda bed: bed.guest),
        SMALL_MTU_WRITE, at_least=0.75),
    SHARED_WRITE,
    Row(SHARED_WRITE.measure, CEILING),
    Row(Measure("WRITE, 0.1% loss", "Gb/s", write_with_loss), WRITE, at_least=0.7),
    # Short messages
    against_release(lambda links: stream("shared WRITE 64 B", "ib_write_bw", *POST_LISTS, size=64,
                                         links=links, shared=True), at_least=1.5),
    against_release(lambda links: stream("SEND 200 B", "ib_send_bw", size=200, links=links),
                    at_least=1.3),
    # Latency
    SEND_LATENCY,
    Row(SEND_LATENCY.measure, TCP_LATENCY, at_most=1),
    Row(beside_spinners(SEND_LATENCY.measure), BUSY_TCP_LATENCY, at_most=4),
    Row(beside_spinners(latency("ib_send_lat -e", "ib_send_lat", "--events")), BUSY_TCP_LATENCY,
        at_most=4),
    Row(latency("ib_write_lat", "ib_write_lat"), at_most=100),
    Row(Measure("ib_read_lat, pinned", "us", pinned_read_latency), TCP_LATENCY),
    # Open MPI
    mpi("1 MiB ping-pong", "Gb/s", "ping-pong", MEBIBYTE, at_least=1.3),
    mpi("1 MiB stream", "Gb/s", "stream", MEBIBYTE, at_least=1.3),
    mpi("8 B latency", "us", "latency", 8, at_most=0.9),
    # Many objects and much memory
    Row(writer("10,000 active QPs", "--size", "4096", "--qps", "10000"),
        writer("16 active QPs", "--size", "4096", "--qps", "16"), at_least=0.7),
    Row(writer("beside 10,000 idle QPs", "--size", "4096", "--idle-qps", "10000"),
        writer("one QP alone", "--size", "4096"), at_least=0.95),
    Row(writer("1 GiB pool", "--pool", GIBIBYTE), WRITE),
    cost_at_scale("register", 150, 1500),
    cost_at_scale("register-memfds", 1000, 6000),
    cost_at_scale("destroy", 1000, 10000),
    # Between two hosts
    *veth_rows(),
    *iwarp_rows(),
    # Through DPDK's Ethernet devices
    *ethernet_device_rows(),
    # The rest
    Row(Measure("idle link", "% of a core", samples.idle_percent), at_most=2),
    Row(part("engine sending", "engine/send/65536"), BARE_CRC),
    Row(part("engine receiving", "engine/receive/65536"), BARE_CRC),
]
