"""Measures stock perftest across a cable against kernel TCP on loopback, in one run."""

import argparse
import statistics
import subprocess
import sys
from dataclasses import dataclass
from typing import Callable

from testbed import BenchError, Testbed, open_testbed

BULK_BYTES = 65536
SMALL_BYTES = 64
LATENCY_BYTES = 2


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    take: Callable[[Testbed], float]


@dataclass(frozen=True)
class Comparison:
    """A measure, as a multiple of its baseline if it has one, and the bar for that figure."""
    measure: Measure
    baseline: Measure | None = None
    at_least: float | None = None
    at_most: float | None = None


def bandwidth(name: str, program: str) -> Measure:
    return Measure(f"{name}, 64 KiB", "Gb/s", lambda bed: bed.gigabits(program, BULK_BYTES))


def latency(program: str) -> Measure:
    return Measure(f"{program}, mean", "us", lambda bed: bed.microseconds(program, LATENCY_BYTES))


TCP_BANDWIDTH = Measure("TCP, 64 KiB", "Gb/s",
                        lambda bed: bed.qperf("tcp_bw", BULK_BYTES, "bw") * 8 / 1e9)
TCP_LATENCY = Measure("tcp_lat, mean", "us",
                      lambda bed: bed.qperf("tcp_lat", LATENCY_BYTES, "latency") / 1e3)
TCP_RATE = Measure("TCP, 64 B", "M/s",
                   lambda bed: bed.qperf("tcp_bw", SMALL_BYTES, "msg_rate") / 1e6)

COMPARISONS = [
    Comparison(bandwidth("WRITE", "ib_write_bw"), TCP_BANDWIDTH, at_least=1),
    Comparison(bandwidth("READ", "ib_read_bw"), TCP_BANDWIDTH),
    Comparison(bandwidth("SEND", "ib_send_bw"), TCP_BANDWIDTH),
    Comparison(Measure("WRITE, 64 B", "M/s",
                       lambda bed: bed.million_messages("ib_write_bw", SMALL_BYTES)), TCP_RATE),
    Comparison(latency("ib_send_lat"), TCP_LATENCY, at_most=1),
    Comparison(latency("ib_write_lat"), at_most=100),
    Comparison(Measure("Idle link", "% of a core", Testbed.idle_percent), at_most=2),
]

Samples = dict[Measure, list[float]]


def collect(bed: Testbed, comparisons: list[Comparison], repeats: int) -> Samples:
    """Interleaves the repeats, so that a slow spell of the machine falls on every measure."""
    samples: Samples = {measure: [] for comparison in comparisons
                        for measure in (comparison.baseline, comparison.measure) if measure}
    for repeat in range(1, repeats + 1):
        for measure, values in samples.items():
            values.append(measure.take(bed))
            print(f"[{repeat}/{repeats}] {measure.name}: {values[-1]:.2f} {measure.unit}",
                  file=sys.stderr)
    return samples


def judge(comparison: Comparison, samples: Samples) -> tuple[str, bool]:
    """Returns a line of the report, and whether the bar, if there is one, holds."""
    figure = statistics.median(samples[comparison.measure])
    unit = comparison.measure.unit
    if comparison.baseline:
        figure /= statistics.median(samples[comparison.baseline])
        unit = f"x {comparison.baseline.name}"
    line = f"{comparison.measure.name:<20}{figure:8.2f} {unit:<18}"
    if comparison.at_least is not None:
        bar, holds = f"at least {comparison.at_least:g}", figure >= comparison.at_least
    elif comparison.at_most is not None:
        bar, holds = f"at most {comparison.at_most:g}", figure <= comparison.at_most
    else:
        return line.rstrip(), True
    return f"{line}{bar:<14}{'holds' if holds else 'MISSED'}", holds


def report(comparisons: list[Comparison], samples: Samples) -> bool:
    print(f"\n{'Measure':<20}{'Median':>8} {'':<18}Range")
    for measure, values in samples.items():
        print(f"{measure.name:<20}{statistics.median(values):8.2f} {measure.unit:<18}"
              f"{min(values):.2f} to {max(values):.2f}")
    print(f"\n{'Comparison':<47}Bar")
    lines, verdicts = zip(*(judge(comparison, samples) for comparison in comparisons))
    print(*lines, sep="\n")
    return all(verdicts)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--repeats", type=positive, default=5, help="of each measure (default: 5)")
    parser.add_argument("--seconds", type=positive, default=2,
                        help="that each sample lasts (default: 2)")
    parser.add_argument("--only", default="", metavar="TEXT",
                        help="take only the measures whose names hold TEXT, and their baselines")
    options = parser.parse_args()
    comparisons = [each for each in COMPARISONS
                   if options.only.lower() in each.measure.name.lower()]
    if not comparisons:
        parser.error("--only matches none of: "
                     + "; ".join(each.measure.name for each in COMPARISONS))
    try:
        with open_testbed(options.seconds) as bed:
            samples = collect(bed, comparisons, options.repeats)
    except (BenchError, subprocess.TimeoutExpired) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    return 0 if report(comparisons, samples) else 1


if __name__ == "__main__":
    sys.exit(main())
