"""A running link against a scripted peer that is slow, silent or wrong."""

import contextlib
import errno
import socket
import struct

import pytest

from support import iwarp
from support import iwarp_peer as wire
from support.installed import slow
from support.iwarp import counting
from support.puppet import MEMORY_BYTES, check_message, join
from support.system import wait_until

RDMAP, DDP, MPA = 0, 1, 2
HALF_OPEN_LIMIT = 128
# Together these are far more than TCP's buffers hold.
READS = 32


@pytest.fixture
def port(server):
    return server.listen()


@pytest.fixture
def dial(port):
    """Gives a function that makes a Peer, which has connected and said nothing."""
    with contextlib.ExitStack() as sockets:
        yield lambda: wire.Peer(
            sockets.enter_context(socket.create_connection(("127.0.0.1", port))))


@pytest.fixture
def peer(server, dial):
    made = dial()
    made.send(wire.greeting())
    server.accept()
    server.expect("ESTABLISHED")
    assert made.take_greeting() == (wire.CRC | wire.ENHANCED, b"")
    return made


def check_bystanders(puppet, link):
    pair = puppet(link), puppet(link)
    join(*pair)
    check_message(*pair)


def unread_bytes_at(port, peer_port):
    """In the link's socket."""
    with open("/proc/net/tcp") as table:
        for _, local, remote, _, queues, *_ in map(str.split, table):
            if local.endswith(f":{port:04X}") and remote.endswith(f":{peer_port:04X}"):
                return int(queues.split(":")[1], 16)


def send_singly(peer, port, data):
    """Each byte is sent only once the link has read the one before."""
    own_port = peer.socket.getsockname()[1]
    for byte in data:
        peer.send(bytes([byte]))
        wait_until(lambda: not unread_bytes_at(port, own_port), "the link has read the byte")


def test_the_peers_crc_is_that_of_rfc_3720():
    assert wire.crc32c(bytes(32)) == bytes.fromhex("aa36918a")


@pytest.mark.parametrize("revision", [pytest.param(1, marks=slow), 2])
def test_a_stream_may_come_a_byte_at_a_time(server, port, dial, revision):
    peer = dial()
    send_singly(peer, port, wire.greeting(revision=revision, data=b"hello"))
    assert server.accept(b"welcome").data == b"hello"
    assert peer.take_greeting()[1] == b"welcome"
    server.receive(3, offset=7)
    send_singly(peer, port, wire.write(server.key, server.address + 1, b"write")
                + wire.untagged(wire.SEND, b"odd")
                + wire.read_request(server.key, server.address, 11))
    assert server.completion().length == 3
    assert peer.take_message(wire.READ_RESPONSE) == b"\0write\0odd\0"


def damaged(fpdu):
    return fpdu[:20] + bytes([fpdu[20] ^ 1]) + fpdu[21:]


WORDS = b"must not be placed"
OFFENCES = {
    "crc": (lambda key, address: damaged(wire.write(key, address, WORDS)), (MPA, 0, 2)),
    "key": (lambda key, address: wire.write(key ^ 1, address, WORDS), (DDP, 1, 0)),
    "offset": (lambda key, address: wire.write(key, address + MEMORY_BYTES - len(WORDS) + 1, WORDS),
               (DDP, 1, 1)),
    "message_offset": (lambda *_: wire.untagged(wire.SEND, b"x", offset=1), (DDP, 2, 4)),
    "send_length": (lambda *_: wire.untagged(wire.SEND, WORDS), (DDP, 2, 5)),
    "fpdu_length": (lambda *_: wire.fpdu(b"\xc1\x40short"), (MPA, 0, 3)),
    "read_length": (lambda key, address: wire.read_request(key, address, MEMORY_BYTES + 1),
                    (RDMAP, 1, 1)),
}


@pytest.mark.parametrize("name", OFFENCES)
def test_an_offence_gets_its_terminate_and_places_nothing(link, server, peer, name):
    offence, report = OFFENCES[name]
    target = server.key, server.address
    before = server.fill()
    server.receive(len(WORDS) - 1)
    with counting(link) as risen:
        peer.send(offence(*target) + wire.write(*target, WORDS))
        assert peer.take_terminate() == report
    server.expect("DISCONNECTED")
    server.completion("LOC_LEN_ERR" if name == "send_length" else "WR_FLUSH_ERR")
    assert server.memory[:] == before
    assert (risen["tx_terminates"], risen["rx_crc_errors"]) == (1, name == "crc")


def test_a_stream_that_ends_within_an_fpdu_places_none_of_it(server, peer):
    peer.send(wire.write(server.key, server.address, WORDS)[:-1])
    peer.socket.close()
    server.expect("DISCONNECTED")
    assert server.memory[:len(WORDS)] == bytes(len(WORDS))


def test_a_reset_is_a_disconnection(server, peer):
    server.receive()
    peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.socket.close()
    server.expect("DISCONNECTED")
    server.completion("WR_FLUSH_ERR")


def test_a_request_whose_sender_has_left_cannot_be_accepted(server, dial):
    peer = dial()
    peer.send(wire.greeting())
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.is_dropped()
    with pytest.raises(ConnectionAbortedError):
        server.accept()
    assert server.program.output == ""


@pytest.mark.parametrize("garbage", [
    b"GET /\r\n", wire.greeting(wire.REPLY), wire.greeting(revision=3),
    wire.greeting(data=bytes(509))], ids=["http", "reply", "revision", "length"])
def test_garbage_for_a_request_never_reaches_the_program(puppet, link, server, port, dial, garbage):
    with counting(link) as risen:
        peer = dial()
        peer.send(garbage)
        assert peer.is_dropped()
    assert risen["cm_malformed"] == 1
    join(server, puppet(link), port=port)


@pytest.mark.parametrize("request_", [wire.greeting(flags=wire.MARKERS),
                                      wire.greeting(data=bytes(256))], ids=["markers", "data"])
def test_a_request_that_cannot_be_met_is_rejected(dial, request_):
    peer = dial()
    peer.send(request_)
    assert peer.take_greeting()[0] & wire.REJECT
    assert peer.is_dropped()


@pytest.mark.parametrize("answer, event, error", [
    (b"SSH-2.0-other\r\n", "CONNECT_ERROR", errno.EINVAL),
    (wire.REPLY, "REJECTED", errno.ECONNRESET)], ids=["garbage", "cut_short"])
def test_garbage_for_a_reply_fails_the_connection(puppet, link, answer, event, error):
    client = puppet(link)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.connect(listener.getsockname()[1], data=b"hello")
        with listener.accept()[0] as accepted:
            peer = wire.Peer(accepted)
            assert peer.take_greeting(wire.REQUEST)[1] == b"hello"
            peer.send(answer)
    client.expect(event, -error)


def test_a_peer_that_resets_is_asked_once_more_in_peer_to_peer_mode(puppet, link):
    client = puppet(link)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.connect(listener.getsockname()[1])
        for mode in (0, 0x80):
            with listener.accept()[0] as accepted:
                assert wire.Peer(accepted).take(24)[20] & 0x80 == mode
                accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.expect("REJECTED", -errno.ECONNRESET)


def test_a_silent_peer_that_may_be_siw_gets_the_empty_write_again(puppet, link):
    client = puppet(link)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.connect(listener.getsockname()[1])
        with listener.accept()[0] as accepted:
            peer = wire.Peer(accepted)
            flags, _ = peer.take_greeting(wire.REQUEST)
            peer.send(wire.greeting(wire.REPLY, flags))
            assert [peer.take_message(wire.WRITE) for _ in range(3)] == [b""] * 3


def ask_for_too_much(link, server, peer):
    """Returns once the link has taken the requests, and TCP holds up their responses."""
    wanted = link.counter(iwarp.LINK, "rx_read_requests") + READS
    with counting(link) as risen:
        peer.send(b"".join(wire.read_request(server.key, server.address, MEMORY_BYTES, number)
                           for number in range(1, READS + 1)))
        wait_until(lambda: link.counter(iwarp.LINK, "rx_read_requests") == wanted,
                   "the link has the requests")
    assert risen["port_xmit_bytes"] < READS * MEMORY_BYTES


def test_a_peer_that_does_not_read_holds_up_nobody_and_loses_nothing(puppet, link, server, peer):
    wanted = server.fill()
    ask_for_too_much(link, server, peer)
    check_bystanders(puppet, link)
    for number in range(READS):
        # Python would need too long for every CRC.
        assert peer.take_message(wire.READ_RESPONSE, check_crc=number == READS // 2) == wanted


def test_a_program_can_leave_a_peer_that_does_not_read(link, server, peer):
    ask_for_too_much(link, server, peer)
    server.post("SEND", 1)
    server.ask("disconnect")
    server.expect("DISCONNECTED")
    server.completion("WR_FLUSH_ERR")
    server.exit()


def test_silent_connections_are_bounded_and_hold_up_nobody(puppet, link, server, port, dial):
    crowd = [dial() for _ in range(500)]
    for stranger in crowd[::2]:
        with contextlib.suppress(ConnectionError):
            stranger.send(wire.REQUEST[:5])
    assert iwarp.objects(link)["cm_connections"] <= HALF_OPEN_LIMIT
    client = puppet(link)
    join(server, client, port=port)
    check_message(client, server)
    assert iwarp.objects(link)["cm_connections"] <= HALF_OPEN_LIMIT + 2
    assert all(stranger.is_dropped() for stranger in crowd[:-HALF_OPEN_LIMIT])


@slow
def test_silence_is_given_up_on(puppet, link, dial):
    """This waits for the link's own timeouts, at both ends of a connection."""
    stranger, client = dial(), puppet(link)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.connect(listener.getsockname()[1])
        assert stranger.is_dropped()
        client.expect("UNREACHABLE", -errno.ETIMEDOUT)
