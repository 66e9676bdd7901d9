"""What tshark makes of the TCP stream between two links."""

import os
import re
import signal

from support import iwarp
from support.puppet import check_message, join
from support.wire import tshark

# In tshark's words.
MESSAGES = {"Write", "Read Request", "Read Response", "Send", "Send with Invalidate",
            "Atomic Request", "FetchAdd", "Atomic Response", "Terminate"}


def say_everything(server, client):
    check_message(client, server, 5003)
    check_message(server, client, 1)
    window, = server.numbers("window")
    server.completion()
    server.receive()
    for opcode, length, operand in (
            ("RDMA_WRITE", 70_001, 0), ("RDMA_READ", 70_002, 0), ("ATOMIC_FETCH_AND_ADD", 8, 1234),
            ("SEND_WITH_INV", 2, window)):
        client.post(opcode, length, 0, server.address, window, operand)
        client.completion()
    client.post("RDMA_READ", 1, 0, server.address, window)
    client.completion("REM_ACCESS_ERR")


def test_tshark_decodes_every_message(puppet, network):
    near, _ = hosts = [iwarp.add_link(host, "--netdev", "eth0") for host in network.pair()]
    path = near.folder / "stream.pcapng"
    capture = near.start_tshark(path, "-i", "eth0", "-f", "tcp")
    server, client = map(puppet, hosts)
    join(server, client, near.ipv4)
    say_everything(server, client)
    capture.wait_until(lambda: "FIN" in capture.output, "tshark has caught up")
    os.kill(capture.pid, signal.SIGINT)
    capture.finish()

    # Either port, which is random, could be one that tshark knows as another protocol's.
    text = tshark(near, path, "-O", "iwarp_mpa,iwarp_ddp_rdmap", "-otcp.try_heuristic_first:TRUE",
                  "-otcp.reassemble_out_of_order:TRUE")
    assert "Request frame header" in text and "Reply frame header" in text
    assert "Malformed" not in text and "Bad CRC32" not in text
    fpdus = sum(host.counter(iwarp.LINK, name) for host in hosts
                for name in ("port_xmit_packets", "tx_terminates"))
    assert text.count("Good CRC32") == fpdus
    assert set(re.findall(r"= OpCode: (.*) \(", text)) == MESSAGES
    assert "Add Data: 1234" in text and "Invalid STag" in text
