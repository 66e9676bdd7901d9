"""uroce ping."""

import re
import signal

import pytest

from support.sandbox import LEFT, RIGHT, Sandbox

QUICKLY = ("--interval", "0.001")
PATIENTLY = ("--timeout", "30")


@pytest.fixture(scope="module")
def cabled():
    with Sandbox() as made:
        made.add_cable()
        yield made


@pytest.mark.parametrize("peer, source", [(RIGHT.ipv4, LEFT.ipv4), (RIGHT.ipv6, LEFT.ipv6)])
def test_probes_cross_the_cable(cabled, peer, source):
    before = cabled.counter("right", "port_rcv_packets")
    output = cabled.uroce("ping", peer, "-c", "3", *QUICKLY, *PATIENTLY).stdout
    assert f"from {source} on link left" in output
    answers = re.findall(rf"answer from {peer}: seq=(\d) time=([\d.]+) ms", output)
    assert [sequence for sequence, _ in answers] == ["1", "2", "3"]
    assert "3 probes sent, 3 answered, 0% loss" in output
    times = sorted((time for _, time in answers), key=float)
    assert re.search(rf"= {times[0]}/[\d.]+/{times[-1]}/", output)
    assert cabled.counter("right", "port_rcv_packets") >= before + 3
    assert cabled.stat("right")["objects"]["cm_ids"] == 0


def test_a_named_link_is_used(cabled):
    output = cabled.uroce("ping", RIGHT.ipv4, "--link", "right", "-qc1", *PATIENTLY).stdout
    assert "on link right" in output and "1 answered" in output and "seq=" not in output


def test_a_routed_peer_is_not_probed_from_a_link_local_address(sandbox):
    sandbox.uroce("link", "add", "a", "--cable", "cable", "--address", "fe80::1/64",
                  "--address", f"{LEFT.ipv6}/64")
    output = sandbox.uroce("ping", "fd00:198:18:1::2", "-c1", "-W", "0.05", status=1).stdout
    assert f"from {LEFT.ipv6} on link a" in output


def test_nobody_there(cabled):
    output = cabled.uroce("ping", "198.18.0.9", "-c2", "-W", "0.1", *QUICKLY, status=1).stdout
    assert "ARP" in output and "2 probes sent, 0 answered, 100% loss" in output
    assert "rtt" not in output


def test_a_peer_that_falls_silent_and_an_interrupt(sandbox, cable):
    peer = sandbox.stat("right")["pid"]
    ping = sandbox.spawn(sandbox.executable, "ping", RIGHT.ipv4, "-c0", "-i", "0.02", "-W", "0.3")
    ping.wait_until(lambda: "answer from 198" in ping.output, "the peer answers")
    sandbox.call("sh", "-c", f"kill -STOP {peer}")
    ping.wait_until(lambda: "no answer from its connection" in ping.output, "a probe is lost")
    sandbox.kill_process(peer)
    ping.wait_until(lambda: "our port is down" in ping.output, "the port is down")
    ping.process.send_signal(signal.SIGINT)
    output = ping.finish()
    answered, lost = (len(re.findall(f"^{word} from", output, re.M))
                      for word in ("answer", "nothing"))
    assert f"{answered + lost} probes sent, {answered} answered" in output


def test_with_no_link_it_reaches_only_this_machine(sandbox):
    assert "on link uroce0" in sandbox.uroce("ping", "127.0.0.1", "-c1", *PATIENTLY).stdout
    assert "a RoCE link with a port" in sandbox.uroce("ping", "198.18.0.2", status=2).stderr


@pytest.mark.parametrize("line, cause", [
    ("198.18.0.256", "not an IP address"),
    ("0.0.0.0", "unicast"),
    ("ff02::1", "unicast"),
    ("198.18.0.2 --link lft", "no link named lft"),
    ("198.18.0.2 -i 0", "--interval"),
    ("198.18.0.2 -W nan", "--timeout"),
    ("198.18.0.2 -c -1", "--count"),
])
def test_mistakes(cabled, line, cause):
    assert cause in cabled.uroce("ping", *line.split(), status=2).stderr
