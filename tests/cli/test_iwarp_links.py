"""What each subcommand makes of an iWARP link."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR, Sandbox
from support.system import free_tcp_port

AUTOMATIC = "uroce0-iwarp"
IWARP = ("--transport", "iwarp")
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def both():
    """A sandbox with the links `iw` and `roce`, for tests that leave them as they are."""
    with Sandbox() as made:
        made.add_loopback("iw", *IWARP)
        made.add_loopback("roce")
        yield made


@pytest.fixture(scope="module")
def connected():
    """A sandbox whose link `iw` has two connected QPs that stand still, and the server's port."""
    with Sandbox() as made:
        made.add_loopback("iw", *IWARP, "--crc", "off")
        port = free_tcp_port()
        rping = ("rping", "-a", "127.0.0.1", "-p", port, "-C", 100000)
        server = made.start(*rping, "-s")
        server.wait_until(lambda: made.stat("iw")["objects"]["cm_listeners"], "rping listens")
        client = made.start(*rping, "-c")
        client.wait_until(lambda: made.counter("iw", "rx_write_requests"), "rping has pinged")
        os.kill(client.pid, signal.SIGSTOP)
        yield made, port


def devices(sandbox, *options, env=None):
    listing = sandbox.uroce("run", *options, "--", "ibv_devices", env=env).stdout
    return re.findall(r"^ +(\S+)\s+[0-9a-f]{16}$", listing, re.M)


def rping_pair():
    """A shell command. The client is repeated until the server listens."""
    rping = f"rping -a 127.0.0.1 -p {free_tcp_port()} -C 2"
    return "sh", "-c", f"{rping} -s & until {rping} -c; do :; done; wait"


def test_the_automatic_link_starts_on_request_and_is_hidden_from_other_runs(sandbox):
    said = sandbox.uroce("env", *IWARP)
    assert f"export UROCE_LINKS='{AUTOMATIC}'" in said.stdout and AUTOMATIC in said.stderr
    assert "iWARP" in sandbox.uroce("run", *IWARP, "--", "ibv_devinfo").stdout
    assert devices(sandbox) == devices(sandbox, "--transport", "roce") == ["uroce0"]
    assert devices(sandbox, *IWARP) == devices(sandbox, "--link", AUTOMATIC) == [AUTOMATIC]
    assert "iWARP link" not in sandbox.uroce("doctor").stdout


def test_a_link_of_the_other_transport_does_not_stand_in(sandbox):
    sandbox.add_loopback("iw", *IWARP)
    assert devices(sandbox) == ["iw"]
    assert devices(sandbox, "--transport", "roce") == ["uroce0"]


@pytest.mark.parametrize("options, inherited, expected", [
    ("", None, ["iw", "roce"]),
    ("--transport iwarp", None, ["iw"]),
    ("--transport roce", None, ["roce"]),
    ("--transport iwarp --link iw", None, ["iw"]),
    ("--transport roce", "iw,roce", ["roce"]),
    ("--transport iwarp", "roce", ["iw"]),
])
def test_the_transport_chooses_among_links(both, options, inherited, expected):
    env = {"UROCE_LINKS": inherited} if inherited else None
    assert devices(both, *options.split(), env=env) == expected


@pytest.mark.parametrize("words, status, complaint", [
    ("run --transport iwarp --link roce -- true", 125, "link roce has the transport roce"),
    ("run --transport iwarp --lid -- true", 2, "--lid: it means nothing"),
    ("env --lid --transport iwarp", 2, "--lid: it means nothing"),
    ("run --transport tcp -- true", 2, "roce,iwarp"),
    ("run --transport iwarp --require-traffic -- true", 1, "no iWARP packet moved on iw;"),
    ("run --require-traffic -- true", 1, "no RDMA packet moved on iw,roce;"),
    ("stat iw --priorities", 1, "--priorities means nothing for link iw"),
    ("ping 127.0.0.1 --link iw", 2, "`uroce ping` is only for RoCE"),
    ("capture iw -w frames.pcapng", 1, "`uroce capture` is only for RoCE"),
    ("fault iw --drop 1", 1, "an iWARP link"),
    ("qualify --device iw --listen 127.0.0.1", 1, "`uroce qualify` is only for RoCE"),
    ("doctor --transport iwarp --pci 0000:3b:00.0", 2, "--pci: it means nothing"),
    ("bench --device iw --tests send_lat --mtu 1024", 1, "--mtu means nothing"),
    ("bench --device iw --tests send_lat --gid-index 0", 1, "--gid-index means nothing"),
    ("bench --device iw --tests send_lat --server-device roce", 1, "two of one transport"),
    ("bench --device iw --transport iwarp", 2, "excludes"),
])
def test_what_cannot_work_is_refused(both, words, status, complaint):
    assert complaint in both.uroce(*words.split(), status=status).stderr
    assert [path.name for path in both.folder.iterdir()] == ["run"]


def test_a_running_command_does_not_gain_the_automatic_link(sandbox):
    script = f"{BUILD_DIR}/bin/uroce run --transport iwarp -- ibv_devices >&2 && ibv_devices"
    ran = sandbox.uroce("run", "--", "sh", "-c", script)
    assert AUTOMATIC in ran.stderr and "uroce0" in ran.stdout and AUTOMATIC not in ran.stdout


def test_traffic_is_seen(both):
    both.uroce("run", *IWARP, "--require-traffic", "--", *rping_pair())
    said = both.uroce("doctor", *IWARP, "--", *rping_pair()).stdout
    assert re.search(r"^ok +traffic +iWARP packets that moved on iw, .*: [1-9]", said, re.M)


def test_ping_passes_over_an_iwarp_link(both):
    assert "on link roce" in both.uroce("ping", "127.0.0.1", "-c", 1).stdout


def test_links_are_shown_with_their_transport(both):
    table = both.uroce("link", "show").stdout
    _, iwarp, roce = (re.split("  +", row) for row in table.splitlines())
    assert iwarp[4:7] == ["-", "-", "iWARP on loopback"] and roce[4:7] == ["4096", "-", "loopback"]
    assert [(link["transport"], link.get("crc")) for link in both.links()] == [
        ("iwarp", "on"), ("roce", None)]
    report = both.uroce("stat", "--priorities").stdout
    assert report.startswith("Link iw (iWARP on loopback) is up\n\nLink roce (loopback) is up\n")


def test_a_link_on_an_interface_says_what_it_is_and_guides_the_doctor(network):
    host, _ = network.pair()
    assert host.share(*IWARP) == "roce: iWARP on netdev eth0, CRC on\n"
    host.ip("link set eth0 down")
    host.wait_for_state("roce", "down")
    said = host.uroce("doctor").stdout
    assert "link roce (iWARP on netdev eth0) is down" in said and "--transport roce" in said
    assert "CAP_NET_RAW" not in said
    assert "CAP_NET_RAW" in host.uroce("doctor", "--transport", "roce").stdout


def test_qps_have_their_connections_and_nothing_of_roce(connected):
    sandbox, port = connected
    qps = json.loads(sandbox.uroce("stat", "iw", "--qps", "--json").stdout)["qps"]
    server, client = sorted(qps, key=lambda qp: qp["port"] != port)
    assert (server["peer_port"], client["peer_port"]) == (client["port"], port)
    assert set(server) == {"qpn", "type", "state", "pid", "uid", "command", "address", "port",
                           "peer_address", "peer_port", "crc", "initiator_depth",
                           "responder_resources", "counters"}
    assert set(server["counters"]) == {"tx_packets", "tx_bytes", "rx_packets", "rx_bytes",
                                       "out_of_buffer"}

    table = sandbox.uroce("stat", "iw", "--pid", client["pid"]).stdout.splitlines()
    row = dict(zip(table[-2].split(), table[-1].split()))
    assert [row[name] for name in ("PEER", "PEER-PORT", "PORT", "CRC", "ORD", "IRD")] == [
        "127.0.0.1", str(port), str(client["port"]), "off", "1", "1"]
    assert not {"PEER-QP", "PRIORITY", "RESENT"} & set(row)
    in_full = sandbox.uroce("stat", "iw", "--qp", server["qpn"]).stdout
    assert set(re.findall(r"^  (\w+)", in_full, re.M)) == {*server, *server["counters"]} - {
        "counters"}


def test_rates_and_metrics(connected):
    sandbox, port = connected
    lines = sandbox.uroce("stat", "--qps", "--priorities", "-w", "-c", 1, "-i", 0.01).stdout
    assert [line.split()[1][:5] for line in lines.splitlines()[1:]] == ["iw", "iw/0x", "iw/0x"]
    metrics = sandbox.uroce("stat", "--qps", "--prometheus").stdout
    assert 'recovery="tcp",transport="iwarp"} 1' in metrics
    assert f'peer_port="{port}",crc="off"}} 1' in metrics
    assert not re.search("priority|cnp|window_bytes|rate_limit|retransmitted", metrics)


def test_the_manual_has_exactly_the_link_s_counters(both):
    section = (DOCS / "counters.md").read_text().partition("## On an iWARP link")[2]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(both.stat("iw")["counters"])


@pytest.mark.parametrize("command, explanation", [
    ("ibv_devinfo", "the program had not loaded it"),
    ("rping -c -a 127.0.0.1 -p {port}", "-R for perftest"),
])
def test_the_doctor_explains_a_program_that_cannot_use_iwarp(both, command, explanation):
    words = command.format(port=free_tcp_port()).split()
    said = both.uroce("doctor", *IWARP, "--", *words, status=1).stdout
    assert explanation in said and "--transport roce" in said


def test_the_doctor_reports_a_peer_that_does_not_speak_mpa(connected):
    sandbox, port = connected
    sandbox.call("bash", "-c", f"printf %040d 0 >/dev/tcp/127.0.0.1/{port}")
    sandbox.programs[0].wait_until(lambda: sandbox.counter("iw", "cm_malformed"), "it is counted")
    assert "did not open with a usable MPA frame: 1" in sandbox.uroce("doctor").stdout
