"""uroce-path does to frames what its flags say. Nothing here depends on how fast it runs."""

import contextlib
import json
import subprocess
import sys

import pytest

from support.sandbox import BUILD_DIR

PORT = 5000
COUNT = 200
FRAME_BYTES = 1000
ECT, CE = 2, 3
# Each datagram holds its number and when it was sent. An empty one marks the end, and is sent
# often enough that one gets through.
SEND = f"""
import socket, sys, time
port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
port.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, {ECT})
peer = sys.argv[1], {PORT}
for number in range({COUNT}):
    port.sendto(f"{{number}} {{time.monotonic()}}".ljust({FRAME_BYTES} - 42).encode(), peer)
time.sleep(0.1)
for _ in range(30):
    port.sendto(b"", peer)
"""
RECEIVE = f"""
import json, socket, time
SO_RCVBUFFORCE = 33
port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 22)
port.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
port.bind(("", {PORT}))
port.settimeout(20)
print("bound", flush=True)
while (message := port.recvmsg(2000, 100))[0]:
    number, sent = message[0].split()
    print(json.dumps([int(number), time.monotonic() - float(sent), message[1][0][2][0]]))
"""


@contextlib.contextmanager
def path_between(hosts, flags):
    command = [BUILD_DIR / "bin/uroce-path", "--interface", "eth0", *flags.split(),
               *(f"/proc/{host.pid}/ns/net" for host in hosts)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as forwarder:
        assert forwarder.stdout.readline() == b"ready\n"
        for number, host in enumerate(hosts, 1):
            host.ip(f"link set eth0 address 02:00:00:00:00:0{number} up")
            host.take_addresses(0, number)
        yield
    assert forwarder.returncode == 0


@pytest.fixture
def send_across(network):
    """Gives the numbers, seconds under way and ECN bits of the datagrams that arrive."""
    def send(flags):
        sender, receiver = hosts = network.host(), network.host()
        with path_between(hosts, flags):
            # Waiting for ARP would pass for the path's delay.
            sender.ip(f"neighbour add {receiver.ipv4} lladdr 02:00:00:00:00:02 dev eth0")
            listener = receiver.spawn(sys.executable, "-c", RECEIVE)
            listener.wait_until(lambda: "bound" in listener.output, "the receiver is bound")
            sender.call(sys.executable, "-c", SEND, receiver.ipv4)
            return zip(*map(json.loads, listener.finish().splitlines()[1:]))
    return send


def test_it_delays_every_frame_and_some_for_longer(send_across):
    numbers, seconds, _ = send_across("--delay-ms 40 --late 0.2 --late-ms 20")
    assert min(seconds) >= 0.04
    assert sorted(numbers) == list(range(COUNT)) != list(numbers)


def test_it_loses_frames_at_random(send_across):
    numbers, _, _ = send_across("--loss 0.3")
    assert 0.5 * COUNT < len(numbers) < 0.9 * COUNT
    assert list(numbers) == sorted(numbers)


def test_its_queue_marks_and_then_overflows(send_across):
    numbers, seconds, ecn = send_across("--mbps 0.4 --queue-bytes 20500 --mark-bytes 10000")
    assert numbers[:19] == tuple(range(19)) and len(numbers) < COUNT / 2
    assert seconds[0] >= FRAME_BYTES * 8 / 0.4e6
    assert ecn[0] == ECT and CE in ecn
