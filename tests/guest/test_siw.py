"""An iWARP link outside against the kernel's siw in a guest, each as the server and the client."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from guest import sides
from guest.machine import SIW_NEEDS, boot
from guest.network import OUTSIDE, bring_up_eth0, open_network
from guest.streams import FROM_LINK, capture
from support.iwarp import counting

MODULES = [Path(path) for path in os.environ.get("UROCE_SIW_MODULES", "").split(":") if path]
ROLES = ["uroce_serves", "siw_serves"]
DELAY_MS = 10

pytestmark = pytest.mark.skipif(
    not MODULES, reason="UROCE_SIW_MODULES names no siw.ko; see docs/interoperation.md")


def delay(guest, milliseconds):
    """siw has races with a peer that answers before its own call to TCP has returned."""
    for interface in ("eth0", "lo"):
        guest.run("tc", "qdisc", "replace", "dev", interface, "root", "netem",
                  "delay", f"{milliseconds}ms", "limit", 10000)


@pytest.fixture(scope="module")
def network():
    with open_network() as made:
        yield made


@pytest.fixture(scope="module", params=MODULES or [None], ids=lambda path: path and path.stem)
def siw(request, network):
    # After an oops the guest's programs could not even be killed, so it had better end.
    with boot(["virtio_net", "sch_netem", *SIW_NEEDS, str(request.param.resolve())],
              network.plug("virtio-net-pci"), "oops=panic", prefix=network.sandbox.prefix) as guest:
        bring_up_eth0(guest)
        delay(guest, DELAY_MS)
        # An earlier guest had this address, on another NIC.
        network.ip("neighbour flush all")
        yield sides.Siw(guest)


@pytest.fixture(scope="module", params=["crc_on", "crc_off"])
def uroce(request, network, siw):
    network.change_to_iwarp(request.param.removeprefix("crc_"))
    return sides.UroceOutside(network)


@pytest.fixture(params=ROLES)
def way(request, uroce, siw):
    """The server and the client."""
    return (uroce, siw) if request.param == "uroce_serves" else (siw, uroce)


@pytest.fixture(scope="module")
def siw_wants_crc(network, uroce, siw):
    """Its wish is built in, and shows in its requests. As a server it follows the client's."""
    with capture(network.sandbox) as streams:
        sides.rping(uroce, siw, "ipv4", size=64, count=1)
    [(flag,)] = streams.values("iwarp_mpa.req", "iwarp_mpa.crc_flag")
    return bool(flag)


@pytest.fixture
def decoded(network, uroce, siw_wants_crc):
    """Gives a context in which tshark must decode every FPDU that the link counts as sent."""
    @contextmanager
    def decoding(_server, client, terminates=0):
        uses_crc = uroce.stat()["crc"] == "on" or (siw_wants_crc and client is not uroce)
        with capture(network.sandbox) as streams, counting(network.sandbox, OUTSIDE.link) as risen:
            yield streams
        verdicts = streams.verdicts_on_link()
        print(verdicts)
        assert risen["tx_terminates"] + risen["rx_terminates"] == terminates
        assert verdicts["fpdus"] == risen["port_xmit_packets"] + risen["tx_terminates"] > 0
        assert verdicts["good_crcs"] == (verdicts["fpdus"] if uses_crc else 0)
        assert verdicts["bad_crcs"] == verdicts["malformed"] == risen["rx_crc_errors"] == 0
    return decoding


@pytest.fixture(scope="module")
def stories(network, siw):
    """The program, at a path that is the same in the guest."""
    program = network.sandbox.folder / "stories"
    network.sandbox.call("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program,
                         Path(__file__).with_name("stories.c"), "-lrdmacm", "-libverbs")
    shutil.copy(program, siw.machine.folder / "jobs")
    siw.run("install", "-D", "/jobs/stories", program)
    return program


def tell(stories, server, client, story):
    """Returns what the server and the client saw."""
    words = [server.address("ipv4"), next(sides.PORTS), story]
    outputs = sides.converse(server, [stories, "server", *words],
                             lambda program: "listening" in program.output,
                             client, [stories, "client", *words])
    assert all(output.endswith("all bytes are right\n") for output in outputs)
    return outputs


def test_every_operation_at_odd_sizes(way, decoded, stories):
    with decoded(*way):
        at_server, at_client = tell(stories, *way, "bytes")
    assert at_client.count("completion: success") == 3 * at_server.count("completion: success") > 0
    assert "completion: success, 300003 bytes" in at_server


@pytest.mark.parametrize("family, size", [("ipv4", 27), ("ipv6", 1429), ("ipv4", 65535)])
def test_rping(way, decoded, family, size):
    with decoded(*way):
        sides.rping(*way, family, size)


def run_pair(way, command, client_options, port):
    server, client = way
    return sides.meet_by_cm(server, command, client,
                            f"{command} {client_options} {server.address('ipv4')}", port)


def test_ucmatose(way, decoded):
    port = next(sides.PORTS)
    with decoded(*way):
        for output in run_pair(way, f"ucmatose -p {port} -c 4 -C 5 -S 1001", "-s", port):
            assert "data transfers complete" in output and "return status 0" in output


def test_rdma_server_and_client(way, decoded):
    server, client = way
    port = next(sides.PORTS)
    options = f"-s {server.address('ipv4')} -p {port}"
    with decoded(*way):
        for output in sides.meet_by_cm(server, f"rdma_server {options}",
                                       client, f"rdma_client {options}", port):
            assert "end 0" in output


def test_rstream(way, decoded):
    port = next(sides.PORTS)
    command = f"rstream -p {port} -T verify -T blocking -S 70001 -C 3 -I 2"
    with decoded(*way):
        for output in run_pair(way, command, "-s", port):
            assert re.search(r"^custom +68k +3 +2 ", output, re.MULTILINE)


@pytest.mark.parametrize("line", ["ib_write_bw -s 65537 -q 2", "ib_read_bw -s 200003",
                                  "ib_send_bw -s 70001", "ib_write_bw -s 4099 -b",
                                  "ib_send_lat -s 1"])
def test_perftest(way, decoded, line):
    port = next(sides.PORTS)
    with decoded(*way):
        _, output = run_pair(way, f"{line} -R -F -p {port} -n 10", "", port)
    assert re.search(rf"^ *{line.split()[2]}\s+[12]0\s+\d+\.\d+", output, re.MULTILINE)


@pytest.mark.parametrize("story", ["client_disconnects", "server_disconnects", "reject"])
def test_programs_see_what_they_would_between_two_siws(way, siw, stories, story):
    assert tell(stories, *way, story) == tell(stories, siw, siw, story)


def test_no_listener(way, uroce, stories):
    server, client = way
    seen = client.start(stories, "client", server.address("ipv4"), next(sides.PORTS), "").finish()
    # siw's rdma_connect waits for TCP's handshake, and a link's does not.
    assert ("REJECTED status -111" if client is uroce else "connect: Connection refused") in seen


# The layer, type and code that RFC 5040 and RFC 5041 give to each.
CAUSES = {"write_bad_key": (1, 1, 0), "write_beyond": (1, 1, 1), "read_bad_key": (0, 1, 0),
          "read_beyond": (0, 1, 1), "send_no_receive": (1, 2, 2), "send_too_long": (1, 2, 5)}
CAUSE_FIELDS = [f"iwarp_rdma.term_{name}" for name in (
    "layer", "etype_rdma", "etype_ddp", "errcode_rdma", "errcode_ddp_tagged",
    "errcode_ddp_untagged")]


@pytest.mark.parametrize("story", CAUSES)
def test_siw_hears_the_link_s_terminate(uroce, siw, decoded, stories, story):
    earlier = len(siw.machine.console)
    with decoded(uroce, siw, terminates=1) as streams:
        tell(stories, uroce, siw, story)
    assert streams.values(f"{FROM_LINK} && iwarp_rdma.terminate", *CAUSE_FIELDS) == [CAUSES[story]]
    layer, kind, code = CAUSES[story]
    # On a little-endian machine, siw takes the layer for the type and the type for the layer.
    assert f"TERMINATE. layer {kind}, type {layer}, code {code}" in siw.machine.console[earlier:]


@pytest.mark.parametrize("story", CAUSES)
def test_the_link_hears_siw_s_terminate(uroce, siw, decoded, stories, story):
    with decoded(siw, uroce, terminates=1):
        _, at_client = tell(stories, siw, uroce, story)
    told = "catastrophic error" if story.startswith("send") else "access (violation|error)"
    assert re.search(told, at_client)


def test_a_link_that_answers_at_once_steers_around_siw_s_faults(way, siw, stories):
    """Each fault needs some luck with the timing, or with where TCP ends its segments."""
    delay(siw.machine, 0)
    try:
        for _ in range(10):
            sides.rping(*way, "ipv4", size=64, count=1)
            tell(stories, *way, "bytes")
    finally:
        delay(siw.machine, DELAY_MS)
