"""What ./dev bench measures, and the bars. To add a row, define a Measure and list it in ROWS."""

from dataclasses import dataclass
from typing import Callable

from testbed import Testbed

BULK_BYTES = 65536
SMALL_BYTES = 64
LATENCY_BYTES = 2
GIBIBYTE = str(1 << 30)
RATE = "million_messages_per_second"
POST_LISTS = ("--post-list", "32", "--cq-moderation", "32")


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


def bandwidth(name: str, test: str) -> Measure:
    return Measure(name, "Gb/s", lambda bed: bed.bench(test, BULK_BYTES, "gbps", links=bed.cable))


def mapped_bandwidth(name: str, test: str) -> Measure:
    return Measure(f"mapped {name}", "Gb/s", lambda bed: bed.mapped_perftest(test, BULK_BYTES))


def write_rate(depth: int) -> Measure:
    return Measure(f"WRITE 64 B, {depth} deep", "M/s",
                   lambda bed: bed.bench("write_bw", SMALL_BYTES, RATE, *POST_LISTS,
                                         "--tx-depth", str(depth), links=bed.cable))


def latency(test: str) -> Measure:
    return Measure(f"ib_{test}", "us",
                   lambda bed: bed.bench(test, LATENCY_BYTES, "mean_us", links=bed.cable))


def writer(name: str, *arguments: str) -> Measure:
    return Measure(name, "Gb/s", lambda bed: bed.verbs_program("uroce-writer", *arguments))


def cost_at_scale(deed: str, few: int, many: int) -> Row:
    def among(count: int) -> Measure:
        return Measure(f"{deed}, each of {count:,}", "us",
                       lambda bed: bed.verbs_program("uroce-costs", deed, str(count)))
    return Row(among(many), among(few), at_most=1.5)


def part(name: str, microbenchmark: str) -> Measure:
    return Measure(name, "Gb/s", lambda bed: bed.microbenchmark(microbenchmark))


def write_with_loss(bed: Testbed) -> float:
    with bed.losing(0.001):
        return WRITE.take(bed)


TCP = Measure("TCP 64 KiB", "Gb/s", lambda bed: bed.bench("tcp_bw", BULK_BYTES, "gbps"))
TCP_RATE = Measure("TCP 64 B", "M/s", lambda bed: bed.bench("tcp_bw", SMALL_BYTES, RATE))
TCP_LATENCY = Measure("tcp_lat", "us", lambda bed: bed.bench("tcp_lat", LATENCY_BYTES, "mean_us"))
TCP_ROUND_TRIP = Measure("TCP round trip", "us", lambda bed: 2 * TCP_LATENCY.take(bed))
CEILING = Measure("ceiling", "Gb/s", lambda bed: bed.program("uroce-ceiling"))
BARE_CRC = part("ISA-L's CRC", "isal_bare_crc/4096")

WRITE = bandwidth("WRITE 64 KiB", "write_bw")
READ = bandwidth("READ 64 KiB", "read_bw")
SEND = bandwidth("SEND 64 KiB", "send_bw")
MAPPED = [mapped_bandwidth("WRITE 64 KiB", "write_bw"), mapped_bandwidth("READ 64 KiB", "read_bw"),
          mapped_bandwidth("SEND 64 KiB", "send_bw")]
SEND_LATENCY = latency("send_lat")
PINNED_READ_LATENCY = Measure("ib_read_lat, pinned", "us",
                              lambda bed: bed.pinned_latency("read_lat", LATENCY_BYTES))
VETH_WRITE = Measure("veth WRITE 64 KiB", "Gb/s",
                     lambda bed: bed.bench("write_bw", BULK_BYTES, "gbps", links=bed.veth))
VETH_LATENCY = Measure("veth ib_send_lat", "us",
                       lambda bed: bed.bench("send_lat", LATENCY_BYTES, "mean_us", links=bed.veth))

ROWS = [
    # The least that is acceptable
    Row(WRITE, TCP, at_least=1),
    Row(SEND_LATENCY, TCP_LATENCY, at_most=1),
    Row(latency("write_lat"), at_most=100),
    Row(Measure("idle link", "% of a core", Testbed.idle_percent), at_most=2),
    # The aims
    *(Row(measure, TCP, at_least=1.5) for measure in (WRITE, READ, SEND, *MAPPED)),
    *(Row(measure, CEILING, at_least=0.85) for measure in MAPPED),
    Row(write_rate(2048), TCP_RATE, at_least=10),
    Row(SEND_LATENCY, TCP_LATENCY, at_most=0.75),
    Row(PINNED_READ_LATENCY, TCP_ROUND_TRIP, at_most=0.1),
    Row(writer("shared pool", "--pool", GIBIBYTE, "--shared"),
        writer("private pool", "--pool", GIBIBYTE), at_least=0.9),
    Row(part("engine sending", "engine/send/65536"), BARE_CRC, at_least=1),
    Row(part("engine receiving", "engine/receive/65536"), BARE_CRC, at_least=0.7),
    Row(writer("10,000 active QPs", "--size", "4096", "--qps", "10000"),
        writer("16 active QPs", "--size", "4096", "--qps", "16"), at_least=0.7),
    Row(writer("beside 10,000 idle QPs", "--size", "4096", "--idle-qps", "10000"),
        writer("one QP alone", "--size", "4096"), at_least=0.95),
    Row(Measure("WRITE, 0.1% loss", "Gb/s", write_with_loss), WRITE, at_least=0.7),
    cost_at_scale("register", 150, 1500),
    cost_at_scale("register-memfds", 1000, 6000),
    cost_at_scale("destroy", 1000, 10000),
    # For the record
    Row(write_rate(128), TCP_RATE),
    Row(VETH_WRITE, TCP),
    Row(VETH_LATENCY, TCP_LATENCY),
]
