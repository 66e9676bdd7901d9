"""Stock programs that connect through librdmacm, on the default link and across a cable."""

import json
import os
import re
from pathlib import Path

import pytest

from support.sandbox import DEFAULT_ENDS, DEFAULT_LINK, Sandbox
from support.system import free_tcp_port, is_listening, wait_until

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
GROUP = "239.198.18.1"


class Stage:
    """Runs a server at one end, and its client at the other."""

    def __init__(self, sandbox, ends):
        self.sandbox = sandbox
        self.server, self.client = ends

    def listeners(self):
        """On the server's link. The default link exists only while something runs on it."""
        result = self.sandbox.uroce("stat", self.server.link or DEFAULT_LINK, "--json", status=None)
        return json.loads(result.stdout)["objects"]["cm_listeners"] if result.returncode == 0 else 0

    def start(self, end, *command):
        return self.sandbox.start(*command, options=end.run_options)

    def serve(self, *command):
        wait_until(lambda: self.listeners() == 0, "the last server has gone")
        server = self.start(self.server, *command)
        server.wait_until(lambda: self.listeners() > 0, "the server listens")
        return server

    def run(self, server_command, client_command):
        """Returns both outputs, once both programs have succeeded."""
        server = self.serve(*server_command.split())
        client_output = self.start(self.client, *client_command.split()).finish()
        return server.finish(), client_output


@pytest.fixture(scope="module", params=["default", "cable"])
def links(request):
    with Sandbox() as sandbox:
        yield sandbox, sandbox.add_cable() if request.param == "cable" else DEFAULT_ENDS


@pytest.fixture
def stage(links):
    stage = Stage(*links)
    yield stage
    for program in stage.sandbox.programs:
        program.kill()


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_rping(stage, family):
    address = getattr(stage.server, family)
    options = f"-a {address} -V -v -C 10 -S 5000"
    for output in stage.run(f"rping -s {options}", f"rping -c {options}"):
        assert "rdma-ping-9:" in output


def test_rping_with_its_own_qp(stage):
    options = f"-a {stage.server.ipv4} -q -V -v -C 3"
    assert "rdma-ping-2:" in stage.run(f"rping -s {options}", f"rping -c {options}")[1]


@pytest.mark.parametrize("options", ["-c 20", "-m -t 104 -a 12"])
def test_ucmatose(stage, options):
    for output in stage.run(f"ucmatose {options}", f"ucmatose {options} -s {stage.server.ipv4}"):
        assert "data transfers complete" in output and "return status 0" in output


@pytest.mark.parametrize("family, wildcard", [("ipv4", "0.0.0.0"), ("ipv6", "::")])
def test_udaddy(stage, family, wildcard):
    address = getattr(stage.server, family)
    for output in stage.run(f"udaddy -c 3 -b {wildcard}", f"udaddy -c 3 -s {address}"):
        assert "data transfers complete" in output and "return status 0" in output


def test_mckey(stage):
    receiver = stage.start(stage.server, "stdbuf", "-oL", "mckey", "-m", GROUP,
                           "-b", stage.server.ipv4)
    receiver.wait_until(lambda: "joined" in receiver.output, "the receiver has joined")
    stage.start(stage.client, "mckey", "-m", GROUP, "-s").finish()
    assert "data transfers complete" in receiver.finish()


def test_rdma_server_and_client(stage):
    for output in stage.run("rdma_server", f"rdma_client -s {stage.server.ipv4}"):
        assert "end 0" in output


def test_xrc_server_and_client(stage):
    for output in stage.run("rdma_xserver -c x", f"rdma_xclient -c x -s {stage.server.ipv4}"):
        assert "end 0" in output


@pytest.mark.parametrize("mode", ["blocking", "nonblocking"])
def test_rstream(stage, mode):
    options = f"-T verify -T {mode} -S 70000 -C 5 -I 4"
    for output in stage.run(f"rstream {options}", f"rstream {options} -s {stage.server.ipv4}"):
        assert re.search(r"^custom +68k +5 +4 ", output, re.MULTILINE), output


def test_rcopy(stage):
    original, copy = stage.sandbox.folder / "original", stage.sandbox.folder / "copy"
    original.write_bytes(os.urandom(3_000_001))
    stage.serve("rcopy")
    stage.start(stage.client, "rcopy", original, f"{stage.server.ipv4}:{copy}").finish()
    assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize("line", [
    "ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_atomic_bw", "ib_write_lat", "ib_read_lat",
    "ib_send_lat", "ib_write_bw -q 8", "ib_send_lat -c UD",
])
def test_perftest(stage, line):
    command = f"{line} -R -F -n 100"
    _, output = stage.run(command, f"{command} {stage.server.ipv4}")
    assert re.search(r"^ *\d+\s+\d+\s+\d+\.\d+", output, re.MULTILINE), output


def check_qperf(stage):
    port = free_tcp_port()
    server = stage.start(stage.server, "qperf", "-lp", port)
    server.wait_until(lambda: is_listening(port, server.pid), "qperf listens")
    output = stage.start(stage.client, "qperf", "-lp", port, "-cm1", "-t", "1", stage.server.ipv4,
                         "rc_bw", "rc_rdma_read_lat", "quit").finish()
    assert re.search(r"bw += +\d.*latency += +\d", output, re.DOTALL), output


def test_qperf(sandbox):
    check_qperf(Stage(sandbox, DEFAULT_ENDS))


def test_qperf_across_a_cable(isolated):
    """qperf has one address for its TCP socket and for RDMA, so the kernel needs it too."""
    stage = Stage(isolated, isolated.add_cable())
    isolated.call("ip", "address", "add", stage.server.ipv4, "dev", "lo")
    check_qperf(stage)
    assert isolated.counter(stage.client.link, "port_xmit_bytes") > 65536


@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_fio(stage, verb):
    """fio allows no RNR retry, so its server must have a receive for every message."""
    job = "fio --name=job --ioengine=rdma --port=8765 --bs=64k --size=4m"
    _, output = stage.run(
        f"{job} --rw=read --iodepth=64",
        f"{job} --rw=write --iodepth=4 --verb={verb} --hostname={stage.server.ipv4}")
    assert "err= 0" in output and "io=4096KiB" in output


def test_the_examples(stage):
    folder = stage.sandbox.folder
    for name in ("server", "client"):
        stage.sandbox.call("cc", "-Wall", "-Wextra", "-Werror", EXAMPLES / f"{name}.c",
                           "-o", folder / name, "-lrdmacm", "-libverbs")
    server = stage.serve(folder / "server")
    stage.start(stage.client, folder / "client", stage.server.ipv4, "hello, RDMA").finish()
    assert "the client wrote: hello, RDMA\nRDMA_CM_EVENT_DISCONNECTED" in server.finish()


def test_no_listener_is_a_rejection(stage):
    client = stage.start(stage.client, "rping", "-c", "-a", stage.server.ipv4, "-p", "1", "-C", "1")
    assert client.wait() != 0
    assert "RDMA_CM_EVENT_REJECTED, error 8" in client.output


def test_no_host_is_an_error(stage):
    client = stage.start(stage.client, "rping", "-c", "-a", "198.18.0.99", "-C", "1")
    assert client.wait() != 0
    assert "RDMA_CM_EVENT_ADDR_ERROR" in client.output
