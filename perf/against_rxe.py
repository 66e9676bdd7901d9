"""Measures uroce and the kernel's rxe in one QEMU guest, each across a veth pair of its own."""

import argparse
import itertools
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.guest.machine import (  # noqa: E402
    BUILD_DIR, RXE_MODULES, Guest, GuestError, boot, why_no_guest)

UROCE = str(BUILD_DIR / "bin/uroce")
STACKS = ["rxe", "uroce"]
SERVER, CLIENT = 1, 2
PORTS = itertools.count(20000)
HEADER_ROOM_BYTES = 104


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    size: int
    options: str


MEASURES = [Measure("WRITE, 64 KiB", "Mb/s", 65536, "-Q 16"),
            Measure("WRITE, 64 B", "k/s", 64, "-l 32 -Q 32")]


def address_of(stack: str, end: int) -> str:
    return f"198.18.{STACKS.index(stack)}.{end}"


def set_up(guest: Guest, path_mtu: int) -> None:
    # rxe works only in the first network namespace, so both ends of a pair have local addresses.
    guest.shell("echo 1 >/proc/sys/net/ipv4/conf/all/accept_local")
    mtu = path_mtu + HEADER_ROOM_BYTES
    for stack in STACKS:
        guest.shell(f"ip link add name {stack}{SERVER} mtu {mtu} type veth "
                    f"peer name {stack}{CLIENT} mtu {mtu}")
        for end in (SERVER, CLIENT):
            guest.shell(f"ip link set {stack}{end} up; "
                        f"ip address add {address_of(stack, end)}/24 dev {stack}{end}")
    for end in (SERVER, CLIENT):
        guest.shell(f"rdma link add rxe{end} type rxe netdev rxe{end}")
        guest.shell(f"{UROCE} link add uroce{end} --netdev uroce{end}")


def bytes_across(guest: Guest, stack: str) -> int:
    return int(guest.run("cat", f"/sys/class/net/{stack}{SERVER}/statistics/rx_bytes"))


def take(guest: Guest, stack: str, measure: Measure, options: argparse.Namespace) -> float:
    port = next(PORTS)

    def command(end: int) -> list[str]:
        device = (["ib_write_bw", "-d", f"rxe{end}", "-x", "1"] if stack == "rxe" else
                  [UROCE, "run", "--link", f"uroce{end}", "--", "ib_write_bw", "-x", "0"])
        return [*device, *f"-F -I 0 -p {port} -m {options.path_mtu} -s {measure.size} "
                          f"-D {options.seconds} -f 0 {measure.options}".split()]

    before = bytes_across(guest, stack)
    server = guest.spawn(*command(SERVER))
    server.wait_until(lambda: guest.is_listening(port), "the server listens")
    output = guest.run(*command(CLIENT), "127.0.0.1")
    server.finish()
    row = re.search(rf"^ *{measure.size}\s+([1-9]\d*)\s", output, re.MULTILINE)
    if not row:
        raise GuestError(f"ib_write_bw gave no result on {stack}:\n{output}")
    if bytes_across(guest, stack) - before < int(row[1]) * measure.size:
        raise GuestError(f"{stack}'s messages did not cross its veth pair")
    # Under emulation perftest may fail to measure the clock, and its own rates are then 0.
    messages_per_second = int(row[1]) / int(options.seconds)
    return messages_per_second * (measure.size * 8e-6 if measure.unit == "Mb/s" else 1e-3)


def report(samples: dict[tuple[Measure, str], list[float]]) -> bool:
    """Returns whether uroce is ahead in every measure."""
    print(f"{'Median (range)':<22}{''.join(f'{stack:<30}' for stack in STACKS)}uroce / rxe")
    ratios = []
    for measure in MEASURES:
        rxe, uroce = (samples[measure, stack] for stack in STACKS)
        ratios.append(statistics.median(uroce) / statistics.median(rxe))
        cells = [f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"
                 for values in (rxe, uroce)]
        print(f"{f'{measure.name}, {measure.unit}':<22}{cells[0]:<30}{cells[1]:<30}"
              f"{ratios[-1]:.2f} {'ahead' if ratios[-1] > 1 else 'BEHIND'}")
    return min(ratios) > 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="of each measure (default: 5)")
    parser.add_argument("--seconds", type=int, default=2, help="of each sample (default: 2)")
    parser.add_argument("--cpus", type=int, default=2, help="of the guest (default: 2)")
    parser.add_argument("--path-mtu", type=int, default=4096, choices=[1024, 2048, 4096],
                        help="(default: 4096)")
    options = parser.parse_args()
    if min(options.repeats, options.seconds, options.cpus) < 1:
        parser.error("--repeats, --seconds and --cpus must be at least 1")
    samples: dict[tuple[Measure, str], list[float]] = {
        (measure, stack): [] for measure in MEASURES for stack in STACKS}
    try:
        if reason := why_no_guest():
            raise GuestError(reason)
        with boot(["veth", *RXE_MODULES], cpus=options.cpus) as guest:
            print(f"Linux {guest.run('uname', '-r').strip()} on {options.cpus} CPUs under "
                  f"{guest.accelerator}, path MTU {options.path_mtu}", flush=True)
            set_up(guest, options.path_mtu)
            for repeat in range(1, options.repeats + 1):
                for (measure, stack), values in samples.items():
                    values.append(take(guest, stack, measure, options))
                    print(f"[{repeat}/{options.repeats}] {measure.name} on {stack}: "
                          f"{values[-1]:.1f} {measure.unit}", file=sys.stderr)
    except GuestError as error:
        print(f"against_rxe: {error}", file=sys.stderr)
        return 2
    return 0 if report(samples) else 1


if __name__ == "__main__":
    sys.exit(main())
