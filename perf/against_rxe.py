"""Measures uroce and the kernel's rxe in one QEMU guest, each across a veth pair of its own."""

import argparse
import sys

from in_guest import (
    CLIENT, PORTS, RXE_MODULES, SERVER, UROCE, Guest, GuestError, Measure, compare, messages_in,
    parse_options)

STACKS = ["rxe", "uroce"]
HEADER_ROOM_BYTES = 104
MEASURES = [Measure("WRITE, 64 KiB", "Mb/s", 65536, "ib_write_bw -Q 16"),
            Measure("WRITE, 64 B", "k/s", 64, "ib_write_bw -l 32 -Q 32")]


def address_of(stack: str, end: int) -> str:
    return f"198.18.{STACKS.index(stack)}.{end}"


def set_up(guest: Guest, options: argparse.Namespace) -> str:
    # rxe works only in the first network namespace, so both ends of a pair have local addresses.
    guest.shell("echo 1 >/proc/sys/net/ipv4/conf/all/accept_local")
    mtu = options.path_mtu + HEADER_ROOM_BYTES
    for stack in STACKS:
        guest.shell(f"ip link add name {stack}{SERVER} mtu {mtu} type veth "
                    f"peer name {stack}{CLIENT} mtu {mtu}")
        for end in (SERVER, CLIENT):
            guest.shell(f"ip link set {stack}{end} up; "
                        f"ip address add {address_of(stack, end)}/24 dev {stack}{end}")
    for end in (SERVER, CLIENT):
        guest.shell(f"rdma link add rxe{end} type rxe netdev rxe{end}")
        guest.shell(f"{UROCE} link add uroce{end} --netdev uroce{end}")
    return f"path MTU {options.path_mtu}"


def bytes_across(guest: Guest, stack: str) -> int:
    return int(guest.run("cat", f"/sys/class/net/{stack}{SERVER}/statistics/rx_bytes"))


def take(guest: Guest, stack: str, measure: Measure, options: argparse.Namespace) -> float:
    port = next(PORTS)

    def command(end: int) -> list[str]:
        program = (f"{measure.command} -d rxe{end} -x 1" if stack == "rxe" else
                   f"{measure.command} -x 0")
        prefix = [] if stack == "rxe" else [UROCE, "run", "--link", f"uroce{end}", "--"]
        return [*prefix, *f"{program} -F -I 0 -p {port} -m {options.path_mtu} -s {measure.size} "
                          f"-D {options.seconds} -f 0".split()]

    before = bytes_across(guest, stack)
    server = guest.spawn(*command(SERVER))
    server.wait_until(lambda: guest.is_listening(port), "the server listens")
    output = guest.run(*command(CLIENT), "127.0.0.1")
    server.finish()
    messages = messages_in(output, measure)
    if bytes_across(guest, stack) - before < messages * measure.size:
        raise GuestError(f"{stack}'s messages did not cross its veth pair")
    return measure.rate(messages / int(options.seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path-mtu", type=int, default=4096, choices=[1024, 2048, 4096],
                        help="(default: 4096)")
    return compare(parse_options(parser), RXE_MODULES, STACKS, MEASURES, set_up, take)


if __name__ == "__main__":
    sys.exit(main())
