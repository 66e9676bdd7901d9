"""Measures uroce against its bars in one run: across a cable, unless a row says otherwise."""

import argparse
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass, field

from processes import BenchError, Unavailable
from recovery_rows import RECOVERY_ROWS
from rows import ROWS, Measure, Row
from testbed import Testbed, open_testbed

ALL_ROWS = ROWS + RECOVERY_ROWS
HOLDS, MISSED, SKIPPED, FAILED = "holds", "MISSED", "skipped", "FAILED"


@dataclass
class Samples:
    values: list[float] = field(default_factory=list)
    verdict: str = ""  # SKIPPED or FAILED, if the measure could not be taken
    reason: str = ""

    def take(self, measure: Measure, bed: Testbed) -> str:
        try:
            self.values.append(measure.take(bed))
            return f"{self.values[-1]:.2f} {measure.unit}"
        except Unavailable as reason:
            self.verdict, self.reason = SKIPPED, str(reason)
            return f"skipped, since {reason}"
        except (BenchError, subprocess.TimeoutExpired) as error:
            self.verdict, self.reason = FAILED, "see above"
            return str(error)


def collect(bed: Testbed, rows: list[Row], repeats: int) -> dict[Measure, Samples]:
    """Interleaves the repeats, so that a slow spell of the machine falls on every measure."""
    samples = {measure: Samples() for row in rows
               for measure in (row.baseline, row.measure) if measure}
    for repeat in range(1, repeats + 1):
        for measure, taken in samples.items():
            if not taken.verdict:
                print(f"[{repeat}/{repeats}] {measure.name}: {taken.take(measure, bed)}",
                      file=sys.stderr)
    return samples


def judge(row: Row, samples: dict[Measure, Samples]) -> list[str]:
    """Returns a line of the report, which ends in its verdict."""
    unit = f"x {row.baseline.name}" if row.baseline else row.measure.unit
    bar = (f"at least {row.at_least:g}" if row.at_least is not None else
           f"at most {row.at_most:g}" if row.at_most is not None else "")
    parts = [samples[measure] for measure in (row.measure, row.baseline) if measure]
    if lacking := [part.verdict for part in parts if part.verdict]:
        return [row.measure.name, "-", unit, bar, FAILED if FAILED in lacking else SKIPPED]
    figure = statistics.median(parts[0].values)
    if row.baseline:
        figure /= statistics.median(parts[1].values)
    missed = (row.at_least is not None and figure < row.at_least
              or row.at_most is not None and figure > row.at_most)
    return [row.measure.name, f"{figure:.3f}", unit, bar, bar and (MISSED if missed else HOLDS)]


def summarise(measure: Measure, taken: Samples) -> list[str]:
    if taken.verdict:
        return [measure.name, "-", measure.unit, f"{taken.verdict}: {taken.reason}"]
    return [measure.name, f"{statistics.median(taken.values):.2f}", measure.unit,
            f"{min(taken.values):.2f} to {max(taken.values):.2f}"]


def print_table(lines: list[list[str]]) -> None:
    """The second column holds the numbers."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    print()
    for line in lines:
        print("  ".join((str.rjust if index == 1 else str.ljust)(cell, widths[index])
                        for index, cell in enumerate(line)).rstrip())


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    names = "; ".join(dict.fromkeys(row.measure.name for row in ALL_ROWS))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__,
                                     epilog=f"The rows: {names}.")
    parser.add_argument("--repeats", type=positive, default=5, help="of each measure (default: 5)")
    parser.add_argument("--seconds", type=positive, default=1,
                        help="that a timed sample lasts (default: 1)")
    parser.add_argument("--only", action="append", metavar="TEXT",
                        help="take only the rows whose names hold TEXT (repeatable)")
    parser.add_argument("--skip", action="append", default=[], metavar="TEXT",
                        help="leave out the rows whose names hold TEXT (repeatable)")
    options = parser.parse_args()

    def matches(row: Row, texts: list[str]) -> bool:
        return any(text.lower() in row.measure.name.lower() for text in texts)

    rows = [row for row in ALL_ROWS
            if matches(row, options.only or [""]) and not matches(row, options.skip)]
    if not rows:
        parser.error(f"no row is chosen; the rows are: {names}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the links are deleted
    with open_testbed(options.seconds) as bed:
        samples = collect(bed, rows, options.repeats)

    print_table([["Measure", "Median", "", "Range"], *map(summarise, samples, samples.values())])
    lines = [judge(row, samples) for row in rows]
    print_table([["Row", "Figure", "", "Bar", ""], *lines])
    verdicts = {line[-1] for line in lines}
    return 2 if FAILED in verdicts else 1 if MISSED in verdicts else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
