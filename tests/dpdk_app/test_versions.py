"""Programs, links and cable ends from different releases."""

import contextlib
import re
import socket
import struct
import threading

import pytest

from support.system import PATIENCE_SECONDS, wait_until

OTHER_VERSION = struct.pack("=I", 999)
BOTH_INTERFACES = r"is uroce [\d.]+ with interface version \d+, but .* interface version 999"
BOTH_CABLES = r"has cable version 999, but this end has cable version \d+"


def packet_socket():
    made = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    made.settimeout(PATIENCE_SECONDS)
    return made


def listener_at(path):
    listener = packet_socket()
    listener.bind(str(path))
    listener.listen()
    return listener


@pytest.fixture
def other(sandbox, loopback):
    """A second name for a real link, through which every caller seems of another version."""
    def relay():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as caller, packet_socket() as link:
                    link.connect(str(sandbox.runtime_dir / f"{loopback[0].link}.link"))
                    while request := caller.recv(4096):
                        link.send(OTHER_VERSION + request[len(OTHER_VERSION):])
                        caller.send(link.recv(4096))

    path = sandbox.runtime_dir / "other.link"
    with listener_at(path) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield "other"
        path.unlink()
        listener.shutdown(socket.SHUT_RDWR)


def test_the_command_names_both_versions(sandbox, other):
    assert re.search(BOTH_INTERFACES, sandbox.uroce("stat", other, status=1).stderr)


def test_the_provider_names_both_versions(sandbox, loopback, other):
    result = sandbox.uroce("run", *loopback[0].run_options, "--",
                           "env", f"UROCE_LINKS={other}", "ibv_devices")
    assert re.search(BOTH_INTERFACES, result.stderr) and other not in result.stdout


def test_a_cables_second_end_refuses_and_tells_the_first(sandbox):
    with listener_at(sandbox.folder / "cable") as listener:
        adding = sandbox.spawn(sandbox.executable, "link", "add", "second", "--cable", "cable",
                               "--address", "198.18.0.2/24")
        with listener.accept()[0] as second:
            second.send(OTHER_VERSION)
            [its_version] = struct.unpack("=I", second.recv(16))
    assert adding.wait() == 1
    assert re.search(BOTH_CABLES, adding.output)[0].endswith(f" {its_version}")


def test_a_cables_first_end_logs_the_refusal(sandbox):
    sandbox.uroce("link", "add", "first", "--cable", "cable", "--address", "198.18.0.1/24")
    with packet_socket() as second:
        second.connect(str(sandbox.folder / "cable"))
        second.recv(16)
        second.send(OTHER_VERSION)
    log = sandbox.runtime_dir / "first.log"
    wait_until(lambda: re.search(BOTH_CABLES, log.read_text()), "the link says why")
    sandbox.wait_for_state("first", "down")
