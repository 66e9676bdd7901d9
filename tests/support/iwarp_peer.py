"""An iWARP peer on a plain TCP socket, written from the RFCs. It shares no code with uroce."""

import socket
import struct
from collections import namedtuple

from support.system import PATIENCE_SECONDS

REQUEST, REPLY = b"MPA ID Req Frame", b"MPA ID Rep Frame"
MARKERS, CRC, REJECT, ENHANCED = 0x80, 0x40, 0x20, 0x10
WRITE, READ_REQUEST, READ_RESPONSE, SEND, TERMINATE = 0, 1, 2, 3, 7
TAGGED, LAST, DDP_VERSION, RDMAP_VERSION = 0x80, 0x40, 0x01, 0x40
QUEUES = {SEND: 0, READ_REQUEST: 1}

Segment = namedtuple("Segment", "opcode last offset payload")


def crc_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


CRC_TABLE = [crc_of_byte(value) for value in range(256)]


def crc32c(data):
    """As it is sent."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def greeting(key=REQUEST, flags=CRC, revision=2, reads=64, data=b""):
    if revision == 2:
        flags, data = flags | ENHANCED, struct.pack("!HH", reads, reads) + data
    return key + struct.pack("!BBH", flags, revision, len(data)) + data


def fpdu(segment):
    framed = struct.pack("!H", len(segment)) + segment
    framed += bytes(-len(framed) % 4)
    return framed + crc32c(framed)


def write(key, address, payload):
    return fpdu(struct.pack("!BBIQ", TAGGED | LAST | DDP_VERSION, RDMAP_VERSION | WRITE, key,
                            address) + payload)


def untagged(opcode, payload, number=1, offset=0):
    return fpdu(struct.pack("!BBIIII", LAST | DDP_VERSION, RDMAP_VERSION | opcode, 0,
                            QUEUES[opcode], number, offset) + payload)


def read_request(key, address, length, number=1):
    """The response's offsets start at 0."""
    return untagged(READ_REQUEST, struct.pack("!IQIIQ", 1, 0, length, key, address), number)


class Peer:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall

    def take(self, count):
        taken = b""
        while len(taken) < count:
            part = self.socket.recv(count - len(taken))
            assert part, "the link has closed the connection"
            taken += part
        return taken

    def take_greeting(self, key=REPLY):
        """Returns its flags and the program's private data."""
        assert self.take(len(key)) == key
        flags, _, length = struct.unpack("!BBH", self.take(4))
        return flags, self.take(length)[4 if flags & ENHANCED else 0:]

    def take_segment(self, check_crc=True):
        framed = self.take(2)
        length, = struct.unpack("!H", framed)
        framed += self.take(length + -(2 + length) % 4)
        crc = self.take(4)
        assert not check_crc or crc == crc32c(framed)
        segment = framed[2:2 + length]
        layout = "!BB4xQ" if segment[0] & TAGGED else "!BB12xI"
        ddp, rdmap, offset = struct.unpack_from(layout, segment)
        return Segment(rdmap & 0x0F, bool(ddp & LAST), offset, segment[struct.calcsize(layout):])

    def take_message(self, opcode, check_crc=True):
        message = bytearray()
        while True:
            segment = self.take_segment(check_crc)
            assert (segment.opcode, segment.offset) == (opcode, len(message))
            message += segment.payload
            if segment.last:
                return message

    def take_terminate(self):
        """Returns its layer, type and code, once the link has closed its end."""
        report = self.take_message(TERMINATE)
        assert self.socket.recv(1) == b""
        return report[0] >> 4, report[0] & 0x0F, report[1]

    def is_dropped(self):
        """Waits for the link to close the connection or to send something."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True
