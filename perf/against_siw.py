"""Measures an iWARP link, the kernel's siw and plain TCP in one QEMU guest, across a veth pair."""

import argparse
import re
import sys
from pathlib import Path

from in_guest import (
    CLIENT, PORTS, SERVER, SIW_NEEDS, UROCE, Guest, GuestError, Measure, compare, messages_in,
    parse_options)

STACKS = ["siw", "uroce", "TCP"]
MEASURES = [Measure("WRITE, 64 KiB", "Mb/s", 65536, "ib_write_bw -Q 16 -I 0"),
            Measure("READ, 64 KiB", "Mb/s", 65536, "ib_read_bw -Q 16 -o 16")]
SERVER_ADDRESS = f"198.18.0.{SERVER}"
QPERF_PORT = 19765
CRC_FLAG, LONG_FPDUS_FLAG = 0x40, 0x08
PRINT_MPA_FLAGS = """
import socket, sys
peer, _ = socket.create_server(("", int(sys.argv[1]))).accept()
print(peer.recv(17, socket.MSG_WAITALL)[16])
"""


def at(end: int) -> list[str]:
    return ["ip", "netns", "exec", f"end{end}"]


def is_listening(guest: Guest, port: int) -> bool:
    return guest.is_listening(port, at(SERVER))


def flags_of_siw(guest: Guest) -> int:
    """siw's wishes are built in, and show in the MPA request that it sends."""
    port = next(PORTS)
    listener = guest.spawn(*at(SERVER), "python3", "-c", PRINT_MPA_FLAGS, port)
    listener.wait_until(lambda: is_listening(guest, port), "the server listens")
    guest.spawn(*at(CLIENT), "rping", "-c", "-C", 1, "-a", SERVER_ADDRESS, "-p", port).wait()
    return int(listener.finish())


def set_up(guest: Guest, options: argparse.Namespace) -> str:
    # A wildcard listens on both siws, each tied to its interface's index, so those must differ.
    guest.shell(f"""
        mkdir /run
        ip netns add end{SERVER}
        ip netns add end{CLIENT}
        ip link add name eth0 index 11 netns end{SERVER} type veth \\
            peer name eth0 index 12 netns end{CLIENT}""")
    for end in (SERVER, CLIENT):
        guest.run(*at(end), "sh", "-ec", f"""
            ip link set eth0 mtu {options.mtu} up
            ip address add 198.18.0.{end}/24 dev eth0
            rdma link add siw{end} type siw netdev eth0
            {UROCE} link add uroce{end} --transport iwarp --netdev eth0 --crc on""")
    guest.spawn(*at(SERVER), "qperf").wait_until(lambda: is_listening(guest, QPERF_PORT),
                                                 "qperf listens")
    flags = flags_of_siw(guest)
    if not flags & CRC_FLAG:
        raise GuestError(f"{options.module} asks for no CRCs; build it with mpa_crc_required set")
    gso = "with" if flags & LONG_FPDUS_FLAG else "without"
    return f"MTU {options.mtu}, with CRCs, siw {gso} GSO"


def bytes_across(guest: Guest) -> int:
    counters = (f"/sys/class/net/eth0/statistics/{way}_bytes" for way in ("rx", "tx"))
    return sum(map(int, guest.run(*at(SERVER), "cat", *counters).split()))


def take_tcp(guest: Guest, measure: Measure, seconds: int) -> float:
    output = guest.run(*at(CLIENT), "qperf", SERVER_ADDRESS, "--unify_units", "--precision", 6,
                       "--msg_size", measure.size, "--time", seconds, "tcp_bw")
    row = re.search(r"bw += +([\d.]+) bytes/sec", output.replace(",", ""))
    if not row:
        raise GuestError(f"qperf gave no result:\n{output}")
    return measure.rate(float(row[1]) / measure.size)


def take(guest: Guest, stack: str, measure: Measure, options: argparse.Namespace) -> float:
    if stack == "TCP":
        return take_tcp(guest, measure, options.seconds)
    port = next(PORTS)

    def command(end: int) -> list[str]:
        prefix = [] if stack == "siw" else [UROCE, "run", "--link", f"uroce{end}", "--"]
        return [*at(end), *prefix, *f"{measure.command} -d {stack}{end} -R -F -p {port} "
                                    f"-s {measure.size} -D {options.seconds} -f 0".split()]

    before = bytes_across(guest)
    server = guest.spawn(*command(SERVER))
    server.wait_until(lambda: is_listening(guest, port), "the server listens")
    messages = messages_in(guest.run(*command(CLIENT), SERVER_ADDRESS), measure)
    server.finish()
    if bytes_across(guest) - before < messages * measure.size:
        raise GuestError(f"{stack}'s messages did not cross the veth pair")
    return measure.rate(messages / int(options.seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", type=Path, help="a siw.ko that asks for CRCs")
    parser.add_argument("--mtu", type=int, default=1500, choices=[1500, 9000],
                        help="(default: 1500)")
    options = parse_options(parser)
    if not options.module.is_file():
        parser.error(f"there is no file {options.module}")
    modules = [*SIW_NEEDS, str(options.module.resolve())]
    return compare(options, modules, STACKS, MEASURES, set_up, take)


if __name__ == "__main__":
    sys.exit(main())
