"""Small programs on the stock libibumad, for test_management.py. The first argument names one."""

import ctypes
import errno
import fcntl
import ipaddress
import os
import select
import socket
import struct
import sys

umad = ctypes.CDLL("libibumad.so.3", use_errno=True)

HEADER_BYTES, MAD_BYTES = 64, 256
GRH_AT = 32
VENDOR_CLASS, CM_CLASS, SUBNET_CLASS = 0x09, 0x07, 0x81
GET, SEND, RESPONSE = 0x01, 0x03, 0x80
PATIENCE_MS = 20000
REGISTER_AGENT = 0xC01C1B01


def open_node():
    node = umad.umad_open_port(None, 0)
    assert node >= 0, os.strerror(-node)
    return node


def register(node, management_class=VENDOR_CLASS, methods=0):
    agent = umad.umad_register(node, management_class, 1, 0, struct.pack("QQ", methods, 0))
    return agent if agent >= 0 else errno.errorcode[ctypes.get_errno()]


def request(transaction, method=GET, gid=None, text=b"", management_class=VENDOR_CLASS):
    mad = struct.pack(">BBBB4xQ8x", 1, management_class, 1, method, transaction) + text
    record = ctypes.create_string_buffer(bytes(HEADER_BYTES) + mad, 8192)
    umad.umad_set_addr(record, 1, 1, 0, 0)
    if gid:
        address = ipaddress.IPv6Address(gid)
        own_index = 0 if address.ipv4_mapped else 1
        record[GRH_AT:GRH_AT + 20] = bytes([1, own_index, 64, 0]) + address.packed
    return record


def send(node, agent, record, timeout_ms=0, retries=0, length=MAD_BYTES):
    select.select([], [node], [])
    assert umad.umad_send(node, agent, record, length, timeout_ms, retries) == 0


def receive(node):
    record = ctypes.create_string_buffer(HEADER_BYTES + MAD_BYTES)
    assert umad.umad_recv(node, record, ctypes.byref(ctypes.c_int(MAD_BYTES)), PATIENCE_MS) >= 0
    return record


def outcome(record):
    return errno.errorcode.get(umad.umad_status(record), "answered")


def transaction_of(record):
    return struct.unpack_from(">I", record, HEADER_BYTES + 12)[0]


def answer_once():
    """It ends straight after its answer."""
    node = open_node()
    agent = register(node, methods=1 << GET)
    record = receive(node)
    print(record[GRH_AT + 18:GRH_AT + 20].hex())
    record[HEADER_BYTES + 3] = GET | RESPONSE
    record[HEADER_BYTES + 24:HEADER_BYTES + 28] = b"pong"
    send(node, agent, record)


def ask(gid, timeout_ms=PATIENCE_MS, retries=0):
    node = open_node()
    send(node, register(node), request(5, gid=gid), int(timeout_ms), int(retries))
    record = receive(node)
    print(outcome(record), transaction_of(record), record[HEADER_BYTES + 24:HEADER_BYTES + 28])


def misbehave():
    node = open_node()
    print(register(node, CM_CLASS), register(node, SUBNET_CLASS))
    agent = register(node, methods=1 << GET)
    print(register(node, methods=1 << GET), umad.umad_unregister(node, agent + 1))
    for record, length in ((request(1, management_class=CM_CLASS), MAD_BYTES), (request(2), 8),
                           (request(3), 257), (request(4), 8000)):
        send(node, agent, record, length=length)
        print(outcome(receive(node)))
    os.write(node, b"")
    print(outcome(receive(node)))
    send(node, agent, request(5))
    print(transaction_of(receive(node)))


def control_other_files():
    """The ioctls are the kernel's business on anything but a node, and a copy of one is one."""
    stranger, _ = socket.socketpair(type=socket.SOCK_SEQPACKET)
    try:
        fcntl.ioctl(stranger, REGISTER_AGENT, bytearray(28))
    except OSError as error:
        print(errno.errorcode[error.errno])
    node = open_node()
    copy = os.dup(node)
    os.close(node)
    print(register(copy))


def read_late(count):
    """Sends itself more than a socket holds, a few at a time, and only then reads."""
    reader, writer = open_node(), open_node()
    register(reader, methods=1 << SEND)
    agent = register(writer)
    for number in range(int(count)):
        send(writer, agent, request(number, SEND))
        if number % 100 == 99:
            send(writer, agent, request(number), PATIENCE_MS)
            receive(writer)
    print([transaction_of(receive(reader)) for _ in range(int(count))] == list(range(int(count))))


def write_and_leave():
    """Closes with a record unread, while the link, which is suspended, has yet to read its own."""
    node = open_node()
    agent = register(node)
    send(node, agent, request(1), PATIENCE_MS)
    umad.umad_poll(node, PATIENCE_MS)
    print("ready", flush=True)
    open("go").close()
    for number in range(3):
        send(node, agent, request(number, SEND))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
