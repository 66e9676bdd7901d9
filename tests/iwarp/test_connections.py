"""What librdmacm's calls and the verbs do on one iWARP link."""

import errno
import os
import re
import socket
import struct

import pytest
from pyverbs import enums

from support import iwarp
from support.puppet import MEMORY_BYTES, check_message, join
from support.system import free_tcp_port


@pytest.fixture
def client(puppet, link):
    return puppet(link)


@pytest.fixture
def joined(server, client):
    join(server, client)


@pytest.fixture(params=["client", "server"])
def either_first(request, server, client, joined):
    return (client, server) if request.param == "client" else (server, client)


def refusal_of(call, *arguments):
    with pytest.raises(OSError) as raised:
        call(*arguments)
    return raised.value.errno


def test_the_device_says_that_it_is_iwarp(link):
    output = link.uroce("run", "--", "ibv_devinfo").stdout
    assert re.search(r"transport:\s+iWARP.*PORT_ACTIVE.*link_layer:\s+Ethernet", output, re.DOTALL)


@pytest.mark.parametrize("length", [0, 1, 255])
def test_private_data_goes_both_ways_at_its_own_length(server, client, length):
    question, answer = os.urandom(length), os.urandom(length)
    client.connect(server.listen(), data=question)
    assert server.accept(answer).data == question
    assert client.expect("ESTABLISHED").data == answer


@pytest.mark.parametrize("length", [0, 255])
def test_a_rejection_carries_private_data(server, client, length):
    reason = os.urandom(length)
    client.connect(server.listen())
    server.expect("CONNECT_REQUEST")
    server.ask("reject", 0, 0, reason.hex())
    rejection = client.expect("REJECTED", -errno.ECONNRESET)
    assert rejection.data == reason
    assert rejection.responder_resources == rejection.initiator_depth == 0


def test_no_listener_is_a_refusal(client):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        client.connect(holder.getsockname()[1])
        client.expect("REJECTED", -errno.ECONNREFUSED)


def test_a_server_that_dies_before_it_answers_has_rejected(server, client):
    client.connect(server.listen())
    server.expect("CONNECT_REQUEST")
    server.program.kill()
    client.expect("REJECTED", -errno.ECONNRESET)


def test_a_port_that_tcp_has_is_in_use(server):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert refusal_of(server.listen, "127.0.0.1", port) == errno.EADDRINUSE
    assert server.listen("127.0.0.1", port) == port
    assert refusal_of(socket.create_server, ("127.0.0.1", port)) == errno.EADDRINUSE


# Two ids share a port, so neither may listen.
FAILED_LISTEN = """
import ctypes, errno, socket, struct
cm, port = ctypes.CDLL("librdmacm.so.1", use_errno=True), {port}
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
for each in (ctypes.c_void_p(), ctypes.c_void_p()):
    assert cm.rdma_create_id(None, ctypes.byref(each), None, 0x106) == 0
    assert cm.rdma_set_option(each, 0, 1, struct.pack("i", 1), 4) == 0
    assert cm.rdma_bind_addr(each, address) == 0
assert cm.rdma_listen(each, 1) != 0 and ctypes.get_errno() == errno.EADDRINUSE
assert socket.socket().connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED
"""


def test_a_listen_that_fails_leaves_no_tcp_listener(link):
    link.start("/usr/bin/python3", "-c", FAILED_LISTEN.format(port=free_tcp_port())).finish()


def test_a_qp_that_has_stopped_cannot_connect(server, client):
    client.ask("resolve_address", "127.0.0.1", server.listen())
    client.expect("ADDR_RESOLVED")
    client.ask("resolve_route")
    client.expect("ROUTE_RESOLVED")
    client.make_qp()
    refusal_of(client.ask, "disconnect")  # which stops the QP first
    assert refusal_of(client.ask, "connect", 1, 1, "") == errno.EINVAL


def test_a_server_can_restart_on_its_port_at_once(puppet, link, server, client):
    port = server.listen()
    join(server, client, port=port)
    server.exit()
    client.expect("DISCONNECTED")
    iwarp.wait_until_none(link, "cm_listeners")
    successor = puppet(link)
    join(successor, client, port=successor.listen("127.0.0.1", port))
    check_message(client, successor)


def test_read_depths_are_agreed(server, client):
    client.connect(server.listen(), depths=(3, 5))
    request = server.accept(depths=(5, 2))
    assert (request.responder_resources, request.initiator_depth) == (5, 3)
    for side in (server, client):
        side.expect("ESTABLISHED")
    assert server.numbers("query") == [enums.IBV_QPS_RTS, 5, 2]
    assert client.numbers("query") == [enums.IBV_QPS_RTS, 2, 5]

    # READs beyond the depth wait at their requester, since the responder would refuse them.
    part = MEMORY_BYTES // 32
    wanted = client.fill()
    for offset in range(0, MEMORY_BYTES, part):
        server.post("RDMA_READ", part, offset, client.address + offset, client.key)
    for _ in range(32):
        server.completion()
    assert server.memory[:] == wanted


def test_either_side_may_send_first(either_first):
    check_message(*either_first)


def test_disconnecting_flushes_both_sides(either_first):
    for side in either_first:
        side.receive()
    either_first[0].ask("disconnect")
    for side in either_first:
        side.expect("DISCONNECTED")
        side.completion("WR_FLUSH_ERR")
        side.post("SEND", 1)
        side.completion("WR_FLUSH_ERR")
    either_first[1].ask("disconnect")


def test_a_killed_program_is_a_disconnection(either_first):
    victim, survivor = either_first
    survivor.receive()
    victim.program.kill()
    survivor.expect("DISCONNECTED")
    survivor.completion("WR_FLUSH_ERR")


@pytest.mark.parametrize("leave", [lambda side: side.ask("disconnect"), lambda side: side.exit()],
                         ids=["disconnect", "exit"])
def test_a_message_that_completed_arrives_though_its_sender_has_left(either_first, leave):
    sender, receiver = either_first
    sent = sender.fill()
    receiver.receive()
    sender.post("SEND", MEMORY_BYTES)
    sender.completion()
    leave(sender)
    assert receiver.completion().length == MEMORY_BYTES and receiver.memory[:] == sent
    receiver.expect("DISCONNECTED")


def test_write_with_immediate_data(server, client, joined):
    sent = client.fill(70_001)
    server.receive(0)
    client.post("RDMA_WRITE_WITH_IMM", len(sent), 0, server.address + 3, server.key, 0x01020304)
    client.completion()
    assert server.completion()[1:] == (enums.IBV_WC_RECV_RDMA_WITH_IMM, len(sent),
                                       enums.IBV_WC_WITH_IMM, 0x01020304)
    assert server.memory[:len(sent) + 4] == bytes(3) + sent + bytes(1)


@pytest.mark.parametrize("opcode, operand, after", [
    ("ATOMIC_FETCH_AND_ADD", 2**32, 2**32 + 40), ("ATOMIC_CMP_AND_SWP", 40, 7),
    ("ATOMIC_CMP_AND_SWP", 41, 40)])
def test_atomics(server, client, joined, opcode, operand, after):
    server.memory[8:16] = struct.pack("Q", 40)
    client.post(opcode, 8, 0, server.address + 8, server.key, operand, swap=7)
    client.completion()
    assert struct.unpack("QQ", client.memory[:8] + server.memory[8:16]) == (40, after)


def test_a_send_can_invalidate_a_window(server, client, joined):
    key, = server.numbers("window")
    server.completion()
    client.post("RDMA_READ", 8, 0, server.address, key)
    client.completion()
    server.receive()
    client.post("SEND_WITH_INV", 5, operand=key)
    client.completion()
    assert server.completion()[2:] == (5, enums.IBV_WC_WITH_INV, key)
    client.post("RDMA_READ", 8, 0, server.address, key)
    client.completion("REM_ACCESS_ERR")
    for side in (server, client):
        side.expect("DISCONNECTED")


def test_what_iwarp_lacks_is_explained(server, client, joined):
    for kind, name in ((enums.IBV_QPT_UD, "UD"), (enums.IBV_QPT_UC, "UC"),
                       (enums.IBV_QPT_XRC_SEND, "XRC")):
        assert refusal_of(client.ask, "other_qp", int(kind)) == errno.EOPNOTSUPP
        assert f"iWARP has only RC QPs; for {name}" in client.program.output
    assert refusal_of(client.ask, "address_handle") == errno.EOPNOTSUPP
    assert "is an iWARP device" in client.program.output
    assert refusal_of(client.post, "SEND_WITH_IMM", 1) == errno.EINVAL
    assert "only its WRITEs can carry immediate data" in client.program.output
    check_message(client, server)
