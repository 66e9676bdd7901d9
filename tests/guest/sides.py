"""The RDMA devices that talk in these tests, and the programs that they run."""

import functools
import itertools
import json
import re

import pytest

from guest.machine import BUILD_DIR, PATIENCE_SECONDS
from guest.network import GUEST_KERNEL, IS_FULL, OUTSIDE
from support.system import is_listening

UROCE = BUILD_DIR / "bin/uroce"
PORTS = itertools.count(20000)
UDADDY_PORT = 7174

only_in_full = pytest.mark.skipif(not IS_FULL, reason="only `./dev interop` runs it")


def cases(full, short):
    """`./dev interop` runs the full list, and `./dev test` the short one."""
    return full if IS_FULL else short


class Side:
    """`end` holds the device's addresses. Programs meet by TCP at `kernel_address`."""

    def __init__(self, machine, end, kernel_address):
        self.machine = machine
        self.end = end
        self.kernel_address = kernel_address

    def run(self, *command):
        return self.machine.run(*command)

    def start(self, *command):
        return self.machine.spawn(*command)

    def listens_by_tcp(self, _server, port):
        return self.machine.is_listening(port)

    def address(self, family):
        return getattr(self.end, family)

    @functools.cached_property
    def gids(self):
        listing = self.start("ibv_devinfo", "-v").finish()
        return {gid: index for index, gid in
                re.findall(r"GID\[ *(\d+)\]:\s+(?:::ffff:)?(\S+), RoCE v2", listing)}

    def gid_index(self, family):
        return self.gids[self.address(family)]


class Uroce(Side):
    def start(self, *command):
        return self.machine.spawn(UROCE, "run", *self.end.run_options, "--", *command)

    def stat(self):
        return json.loads(self.run(UROCE, "stat", self.end.link, "--json"))

    def counters(self):
        return self.stat()["counters"]

    def listens_by_cm(self, _port):
        return self.stat()["objects"]["cm_listeners"] > 0


class UroceOutside(Uroce):
    def __init__(self, network):
        super().__init__(network.sandbox, OUTSIDE, OUTSIDE.ipv4)

    def run(self, *command):
        return self.machine.call(*command).stdout

    def listens_by_tcp(self, server, port):
        return is_listening(port, server.pid)


class Rxe(Side):
    def __init__(self, guest):
        super().__init__(guest, GUEST_KERNEL, GUEST_KERNEL.ipv4)
        guest.run("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "eth0")

    def counters(self):
        return json.loads(self.run("rdma", "-j", "statistic", "show", "link", "rxe0/1"))[0]

    def listens_by_cm(self, port):
        return re.search(f"LISTEN .*:{port} ", self.run("rdma", "resource", "show", "cm_id"))


class Siw(Side):
    def __init__(self, guest):
        super().__init__(guest, GUEST_KERNEL, GUEST_KERNEL.ipv4)
        guest.run("rdma", "link", "add", "siw0", "type", "siw", "netdev", "eth0")

    def listens_by_cm(self, port):
        return self.machine.is_listening(port)


def converse(server, server_command, is_ready, client, client_command):
    """Returns both outputs, once both programs have succeeded."""
    programs = [server.start(*server_command)]
    try:
        programs[0].wait_until(lambda: is_ready(programs[0]), "the server listens")
        programs.append(client.start(*client_command))
        return [program.finish(PATIENCE_SECONDS) for program in reversed(programs)][::-1]
    finally:
        for role, program in zip(("server", "client"), programs):
            program.kill()
            print(f"--- {role}\n{program.output[-2000:]}")


def meet_by_tcp(server, client, family, command):
    """`command` has {gid} and {port} in it. The client adds the server's address."""
    port = next(PORTS)

    def words(side):
        return [str(word).format(gid=side.gid_index(family), port=port) for word in command]
    return converse(server, words(server), lambda program: server.listens_by_tcp(program, port),
                    client, [*words(client), server.kernel_address])


def meet_by_cm(server, server_line, client, client_line, port):
    return converse(server, server_line.split(), lambda _: server.listens_by_cm(port),
                    client, client_line.split())


def checked_exchange(server, client, family, transport):
    command = [BUILD_DIR / "lib/uroce/checked_exchange", "-x", "{gid}", transport, "{port}"]
    for output in meet_by_tcp(server, client, family, command):
        assert "bytes are right" in output


def pingpong(server, client, family, transport, size, iterations=50):
    line = f"ibv_{transport}_pingpong -g {{gid}} -p {{port}} -s {size} -n {iterations} -e -c"
    for output in meet_by_tcp(server, client, family, line.split()):
        assert f"{iterations} iters" in output
        assert server.address(family) in output and client.address(family) in output
        assert "invalid data" not in output  # which does not change the status


def watch_pingpong(server, client, watch):
    """Calls `watch` with the client's program, and then ends both programs."""
    port = next(PORTS)

    def words(side):
        return f"ibv_rc_pingpong -g {side.gid_index('ipv4')} -p {port} -s 8 -n 1000000 -e".split()
    programs = [server.start(*words(server))]
    try:
        programs[0].wait_until(lambda: server.listens_by_tcp(programs[0], port), "it listens")
        programs.append(client.start(*words(client), server.kernel_address))
        watch(programs[1])
    finally:
        for program in programs:
            program.kill()


def perftest(server, client, family, line, iterations=20):
    line += f" -F -x {{gid}} -p {{port}} -n {iterations}"
    _, output = meet_by_tcp(server, client, family, line.split())
    assert re.search(rf"^ *\d+\s+{iterations}\s+\d+\.\d+", output, re.MULTILINE)


def rping(server, client, family, size, count=10):
    port = next(PORTS)
    options = f"-a {server.address(family)} -p {port} -V -v -C {count} -S {size}"
    for output in meet_by_cm(server, f"rping -s {options}", client, f"rping -c {options}", port):
        assert f"rdma-ping-{count - 1}:" in output
        assert "data mismatch" not in output


def udaddy(server, client, family):
    address = server.address(family)
    for output in meet_by_cm(server, f"udaddy -b {address} -S 1001", client,
                             f"udaddy -s {address} -S 1001", UDADDY_PORT):
        assert "data transfers complete" in output and "return status 0" in output
