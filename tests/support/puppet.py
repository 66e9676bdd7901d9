"""Drives puppet.c, a librdmacm program, a call at a time. The test shares its registered memory."""

import mmap
import os
import shutil
import socket
from collections import namedtuple
from unittest import mock

from pyverbs import enums

from support.system import PATIENCE_SECONDS

MEMORY_BYTES = 1 << 20

Event = namedtuple("Event", "status device responder_resources initiator_depth data")
Completion = namedtuple("Completion", "status opcode length flags immediate")


class Puppet:
    """Its calls concern the id that was made last, or that had the last event."""

    def __init__(self, executable, sandbox, *run_options):
        self.sandbox = sandbox
        self.address = self.key = None
        copy = sandbox.folder / executable.name
        if not copy.exists():
            shutil.copy(executable, copy)
        path = sandbox.folder / f"memory-{len(sandbox.programs)}"
        with open(path, "w+b") as file:
            file.truncate(MEMORY_BYTES)
            self.memory = mmap.mmap(file.fileno(), MEMORY_BYTES)
        path.chmod(0o666)
        ours, theirs = socket.socketpair()
        with ours, theirs, mock.patch.dict(sandbox.popen_options, stdin=theirs):
            self.program = sandbox.start(copy, path, options=run_options)
            ours.settimeout(PATIENCE_SECONDS)
            self.strings = ours.makefile("rw")

    def ask(self, *words):
        """Returns the results as words, or raises the call's errno."""
        print(*words, file=self.strings, flush=True)
        answer = self.strings.readline()
        assert answer, f"the puppet has ended:\n{self.program.output}"
        error, *results = answer.split()
        if int(error):
            raise OSError(int(error), os.strerror(int(error)))
        return results

    def numbers(self, *words):
        return [int(word) for word in self.ask(*words)]

    def exit(self):
        """It destroys nothing first."""
        self.strings.close()
        self.program.finish()

    def expect(self, name, status=0):
        seen, seen_status, device, inbound, outbound, data = self.ask("event")
        assert (seen, int(seen_status)) == (f"RDMA_CM_EVENT_{name}", status)
        return Event(status, device, int(inbound), int(outbound), bytes.fromhex(data[1:]))

    def listen(self, address="127.0.0.1", port=0):
        return self.numbers("listen", address, port)[0]

    def make_qp(self):
        self.address, self.key = self.numbers("qp")

    def connect(self, port, address="127.0.0.1", data=b"", depths=(4, 4)):
        """`depths` are responder_resources and initiator_depth."""
        self.ask("resolve_address", address, port)
        self.expect("ADDR_RESOLVED")
        self.ask("resolve_route")
        self.expect("ROUTE_RESOLVED")
        self.make_qp()
        self.ask("connect", *depths, data.hex())

    def accept(self, data=b"", depths=(4, 4)):
        """Waits for a request, and returns it."""
        request = self.expect("CONNECT_REQUEST")
        self.make_qp()
        self.ask("accept", *depths, data.hex())
        return request

    def receive(self, length=MEMORY_BYTES, offset=0):
        self.ask("receive", offset, length)

    def post(self, opcode, length, offset=0, target=0, key=0, operand=0, swap=0):
        """`operand` is an atomic's, or immediate data, or the key to invalidate."""
        self.ask("send", offset, length, int(getattr(enums, f"IBV_WR_{opcode}")), target, key,
                 operand, swap)

    def completion(self, status="SUCCESS"):
        done = Completion(*self.numbers("completion"))
        assert done.status == getattr(enums, f"IBV_WC_{status}"), done
        return done

    def fill(self, length=MEMORY_BYTES):
        """Returns the random bytes that it has put at the start of the memory."""
        self.memory[:length] = os.urandom(length)
        return self.memory[:length]


def join(server, client, address="127.0.0.1", port=None):
    """Connects two puppets. Without a port, the server starts to listen."""
    client.connect(port or server.listen(address), address)
    request = server.accept()
    client.expect("ESTABLISHED")
    server.expect("ESTABLISHED")
    return request


def check_message(sender, receiver, length=100_001):
    sent = sender.fill(length)
    receiver.receive()
    sender.post("SEND", length)
    sender.completion()
    assert receiver.completion().length == length and receiver.memory[:length] == sent
