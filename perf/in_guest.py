"""What the comparisons with the kernel's RDMA stacks share: their options, repeats and report."""

import argparse
import itertools
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.guest.machine import (  # noqa: E402
    BUILD_DIR, RXE_MODULES, SIW_NEEDS, Guest, GuestError, boot, why_no_guest)

__all__ = ["RXE_MODULES", "SIW_NEEDS", "Guest", "GuestError"]

UROCE = str(BUILD_DIR / "bin/uroce")
SERVER, CLIENT = 1, 2
PORTS = itertools.count(20000)


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    size: int
    command: str

    def rate(self, messages_per_second: float) -> float:
        return messages_per_second * (self.size * 8e-6 if self.unit == "Mb/s" else 1e-3)


Samples = dict[tuple[Measure, str], list[float]]


def messages_in(output: str, measure: Measure) -> int:
    """Under emulation perftest may fail to measure the clock, and its own rates are then 0."""
    row = re.search(rf"^ *{measure.size}\s+([1-9]\d*)\s", output, re.MULTILINE)
    if not row:
        raise GuestError(f"{measure.command} gave no result:\n{output}")
    return int(row[1])


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--repeats", type=int, default=5, help="of each measure (default: 5)")
    parser.add_argument("--seconds", type=int, default=2, help="of each sample (default: 2)")
    parser.add_argument("--cpus", type=int, default=2, help="of the guest (default: 2)")
    options = parser.parse_args()
    if min(options.repeats, options.seconds, options.cpus) < 1:
        parser.error("--repeats, --seconds and --cpus must be at least 1")
    return options


def report(samples: Samples, measures: Sequence[Measure], stacks: Sequence[str]) -> bool:
    """Returns whether uroce is ahead of the first stack in every measure."""
    print(f"{'Median (range)':<22}{''.join(f'{stack:<30}' for stack in stacks)}uroce / {stacks[0]}")
    ratios = []
    for measure in measures:
        ratios.append(statistics.median(samples[measure, "uroce"])
                      / statistics.median(samples[measure, stacks[0]]))
        cells = [f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"
                 for values in (samples[measure, stack] for stack in stacks)]
        print(f"{f'{measure.name}, {measure.unit}':<22}{''.join(f'{cell:<30}' for cell in cells)}"
              f"{ratios[-1]:.2f} {'ahead' if ratios[-1] > 1 else 'BEHIND'}")
    return min(ratios) > 1


def compare(options: argparse.Namespace, modules: Sequence[str], stacks: Sequence[str],
            measures: Sequence[Measure], set_up: Callable[[Guest, argparse.Namespace], str],
            take: Callable[[Guest, str, Measure, argparse.Namespace], float]) -> int:
    """`set_up` returns the conditions, for the heading. The result is the exit status."""
    samples: Samples = {(measure, stack): [] for measure in measures for stack in stacks}
    try:
        if reason := why_no_guest():
            raise GuestError(reason)
        with boot(["veth", *modules], kernel_options="oops=panic", cpus=options.cpus) as guest:
            print(f"Linux {guest.run('uname', '-r').strip()} on {options.cpus} CPUs under "
                  f"{guest.accelerator}, {set_up(guest, options)}", flush=True)
            for repeat in range(1, options.repeats + 1):
                for (measure, stack), values in samples.items():
                    values.append(take(guest, stack, measure, options))
                    print(f"[{repeat}/{options.repeats}] {measure.name} on {stack}: "
                          f"{values[-1]:.1f} {measure.unit}", file=sys.stderr)
    except GuestError as error:
        print(f"{Path(sys.argv[0]).stem}: {error}", file=sys.stderr)
        return 2
    return 0 if report(samples, measures, stacks) else 1
