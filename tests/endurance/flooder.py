"""flooder.py KIND MAC ADDRESS: sends frames of one kind on eth0, from ever new strangers."""

import itertools
import random
import socket
import struct
import sys
import time
import zlib

MOST_FRAMES, MOST_SECONDS = 20_000_000, 120
OWN_MAC = bytes.fromhex("02000000f10d")
LISTENERS_PORT, CLOSED_PORT = 7000, 7001


def stranger(number):
    """An address of 198.19.0.0/16, where nobody answers."""
    return bytes([198, 19]) + struct.pack("!H", number & 0xffff)


def roce(source, destination, transport):
    size = 20 + 8 + len(transport) + 4

    def headers(tos, ttl, checksum, udp_checksum):
        return (struct.pack("!BBHHHBBH4s4s", 0x45, tos, size, 0, 0x4000, ttl, 17, checksum, source,
                            destination) + struct.pack("!4H", 50000, 4791, size - 20, udp_checksum))
    checksum = -sum(struct.unpack("!10H", headers(0, 64, 0, 0)[:20])) % 0xffff
    masked = headers(0xff, 0xff, 0xffff, 0xffff) + transport[:4] + b"\xff" + transport[5:]
    icrc = struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))
    return b"\x08\x00" + headers(0, 64, checksum, 0) + transport + icrc


def request(number, destination, port):
    source = stranger(number)
    mapped = b"\0" * 10 + b"\xff\xff"
    mad = bytearray(256)
    struct.pack_into("!4B4xQH", mad, 0, 1, 7, 2, 3, number, 0x10)
    struct.pack_into("!I4xQ", mad, 24, number + 1, 0x0106 << 16 | port)
    struct.pack_into("!I", mad, 56, (number & 0xffffff) << 8)
    struct.pack_into("!HB", mad, 72, 0xffff, 3 << 4)
    struct.pack_into("!16s16s", mad, 80, mapped + source, mapped + destination)
    struct.pack_into("!BBH12x4s12x4s", mad, 164, 0, 0x40, 1234, source, destination)
    to_qp1 = struct.pack("!BBHIIII", 0x64, 0, 0xffff, 1, 0, 0x80010000, 1)
    return roce(source, destination, to_qp1 + mad)


def arp(number, destination):
    return b"\x08\x06" + struct.pack("!HHBBH6s4s6x4s", 1, 0x800, 6, 4, 1 + number % 2, OWN_MAC,
                                     stranger(number), destination)


def garbage(number, destination):
    transport = bytearray(random.randbytes(12 + 4 * random.randrange(64)))
    transport[:4] = struct.pack("!BBH", random.randrange(12), 0, 0xffff)
    frame = bytearray(roce(stranger(number), destination, bytes(transport)))
    if number % 2:
        frame[random.randrange(len(frame))] ^= 1
    return frame


def main(kind, mac, address):
    make = {"requests": lambda *where: request(*where, CLOSED_PORT),
            "requests-to-a-listener": lambda *where: request(*where, LISTENERS_PORT),
            "arp": arp, "garbage": garbage}[kind]
    ethernet = bytes.fromhex(mac.replace(":", "")) + OWN_MAC
    destination = socket.inet_aton(address)
    deadline = time.monotonic() + MOST_SECONDS
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        for number in itertools.takewhile(lambda _: time.monotonic() < deadline,
                                          range(MOST_FRAMES)):
            wire.send(ethernet + make(number, destination))


if __name__ == "__main__":
    main(*sys.argv[1:])
