"""Management datagrams: ibstat, ibstatus, ibping and libibumad, on an installed uroce."""

import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.capture import capturing
from support.installed import stranger
from support.sandbox import DEFAULT_LINK, LEFT, RIGHT
from support.system import wait_until

LID_LINK = "uroce0-lid"
PYTHON = "/usr/bin/python3"


@pytest.fixture
def user(prefix):
    with stranger() as made:
        made.executable = prefix / "bin/uroce"
        made.env["PATH"] += ":/usr/sbin"
        yield made


@pytest.fixture
def program(user):
    return [PYTHON, shutil.copy(Path(__file__).with_name("umad_programs.py"), user.folder)]


def run(user, link, *command, **options):
    return user.uroce("run", "--link", link, "--", *command, **options)


def await_server(user, server, link):
    server.wait_until(lambda: user.links() and user.stat(link)["objects"]["mad_servers"],
                      "it serves")
    return server


def hold_lid_link(user):
    holder = user.start("sleep", "600", options=["--lid"])
    holder.wait_until(user.links, "the link runs")


def serve_pings(user):
    return await_server(user, user.start("ibping", "-S", options=["--lid"]), LID_LINK)


def fields(text):
    return dict(re.findall(r"^\s*([\w ]+):[ \t]+(.*?)\s*$", text, re.MULTILINE))


def counters(user, link, *names):
    return [user.counter(link, name) for name in names]


@pytest.mark.parametrize(("link", "lid"), [(DEFAULT_LINK, "0x0"), (LID_LINK, "0x1")])
def test_ibstat_and_ibstatus_agree_with_verbs(user, link, lid):
    verbs = fields(run(user, link, "ibv_devinfo", "-v").stdout)
    stat = fields(run(user, link, "ibstat").stdout)
    status = fields(run(user, link, "ibstatus").stdout)
    assert stat["CA type"] == "uroce"
    assert (stat["State"], status["state"], verbs["state"]) == (
        "Active", "4: ACTIVE", "PORT_ACTIVE (4)")
    assert stat["Link layer"] == status["link_layer"] == verbs["link_layer"]
    assert stat["Firmware version"] == verbs["fw_ver"]
    assert stat["Node GUID"] == "0x" + verbs["node_guid"].replace(":", "")
    for ours, theirs in (("Hardware version", "hw_ver"), ("Capability mask", "port_cap_flags"),
                         ("Base lid", "port_lid"), ("SM lid", "sm_lid"), ("LMC", "port_lmc")):
        assert int(stat[ours], 0) == int(verbs[theirs], 0), ours
    assert status["base lid"] == status["sm lid"] == lid


def test_ibping_is_answered_through_the_link(user):
    serve_pings(user)
    output = user.uroce("run", "--lid", "--require-traffic", "--",
                        "ibping", "-c", "3", "-L", "1").stdout
    assert output.count(f"Pong from {socket.gethostname()}") == 3
    assert "3 packets transmitted, 3 received" in output
    assert counters(user, LID_LINK, "rx_roce_packets", "mad_sent", "mad_received",
                    "cm_malformed") == [6, 6, 6, 0]


def test_tshark_decodes_a_ping(user):
    serve_pings(user)
    with capturing(user, LID_LINK) as path:
        run(user, LID_LINK, "ibping", "-f", "-c", "1", "-L", "1")
    rows = user.call("tshark", "-n", "-r", path, "-Y", "infiniband.mad && !_ws.malformed",
                     "-T", "fields", *(f"-einfiniband.{field}" for field in (
                         "bth.destqp", "deth.srcqp", "deth.q_key", "mad.mgmtclass", "mad.method",
                         "mad.transactionid"))).stdout.splitlines()
    ping, pong = ([int(field, 0) for field in row.split()] for row in dict.fromkeys(rows))
    assert ping[:5] == [1, 1, 0x80010000, 0x32, 0x01]
    assert pong == [*ping[:4], 0x81, ping[5]]


def test_a_flood_of_pings_loses_none(user):
    serve_pings(user)
    assert "2000 received" in run(user, LID_LINK, "ibping", "-f", "-c", "2000", "-L", "1").stdout
    assert counters(user, LID_LINK, "mad_timeouts", "mad_refused") == [0, 0]


def test_a_ping_is_lost_with_no_server_another_oui_or_another_lid(user):
    hold_lid_link(user)
    server = serve_pings(user)
    ping = ["ibping", "-f", "-c", "1"]
    assert " 0 received" in run(user, LID_LINK, *ping, "-t", "50", "-L", "2").stdout
    assert user.counter(LID_LINK, "mad_unknown_lid") > 0
    assert user.counter(LID_LINK, "rx_roce_packets") == 0
    assert " 0 received" in run(user, LID_LINK, *ping, "-o", "0x123456", "-L", "1").stdout
    server.kill()
    wait_until(lambda: user.stat(LID_LINK)["objects"]["mad_agents"] == 0, "the agents go")
    result = run(user, LID_LINK, *ping, "-e", "-L", "1")
    assert " 0 received" in result.stdout and "error status 0xc" in result.stderr
    assert user.counter(LID_LINK, "mad_unclaimed") == 2


def test_a_second_server_is_refused(user):
    serve_pings(user)
    assert "already serves" in run(user, LID_LINK, "ibping", "-S", status=255).stderr


@pytest.mark.parametrize("has_served", [False, True])
def test_a_server_ends_when_its_link_dies(user, has_served):
    server = serve_pings(user)
    if has_served:
        run(user, LID_LINK, "ibping", "-f", "-c", "1", "-L", "1")
    user.kill_process(user.stat(LID_LINK)["pid"])
    server.wait()


def test_a_ping_by_lid_on_roce_is_explained(user):
    user.add_loopback("roce")
    assert " 0 received" in run(user, "roce", "ibping", "-f", "-c", "1", "-L", "1").stdout
    assert "uroce run --lid" in (user.runtime_dir / "roce.log").read_text()


def test_subnet_management_is_refused(user):
    result = user.uroce("run", "--lid", "--", "smpquery", "nodeinfo", "1", status=255)
    assert "no subnet management" in result.stderr


@pytest.mark.parametrize("gid", [f"::ffff:{LEFT.ipv4}", LEFT.ipv6])
def test_a_request_crosses_a_cable_by_gid(user, program, gid):
    user.add_cable()
    server = await_server(user, user.start(*program, "answer_once", options=LEFT.run_options),
                          LEFT.link)
    assert run(user, RIGHT.link, *program, "ask", gid).stdout == "answered 5 b'pong'\n"
    assert server.finish() == "0002\n"
    assert [user.counter(end.link, "rx_roce_packets") for end in (LEFT, RIGHT)] == [1, 1]


def test_a_lost_request_is_repeated_and_times_out(user, program):
    user.add_loopback("roce")
    user.uroce("fault", "roce", "--drop", "1")
    output = run(user, "roce", *program, "ask", "::ffff:127.0.0.1", "20", "2").stdout
    assert output.startswith("ETIMEDOUT 5 ")
    assert counters(user, "roce", "mad_sent", "mad_retransmits", "mad_timeouts") == [3, 2, 1]


def test_bad_input_is_refused_and_the_node_works_on(user, program):
    hold_lid_link(user)
    result = run(user, LID_LINK, *program, "misbehave")
    assert result.stdout.splitlines() == ["EPERM EPROTONOSUPPORT", "EINVAL -1", "EPERM", "EINVAL",
                                          "EMSGSIZE", "EMSGSIZE", "EINVAL", "5"]
    assert "belongs to the link's connection manager" in result.stderr
    assert "the link has no RMPP" in (user.runtime_dir / f"{LID_LINK}.log").read_text()
    assert counters(user, LID_LINK, "mad_refused", "rx_roce_packets") == [5, 1]


def test_only_a_node_s_ioctls_are_taken(user, program):
    hold_lid_link(user)
    assert run(user, LID_LINK, *program, "control_other_files").stdout.split() == ["ENOTTY", "0"]


def test_a_slow_reader_gets_everything_in_order(user, program):
    hold_lid_link(user)
    assert run(user, LID_LINK, *program, "read_late", "3000").stdout == "True\n"


def test_what_a_program_wrote_before_it_ended_is_sent(user, program):
    hold_lid_link(user)
    user.call("mkfifo", "go")
    writer = user.start(*program, "write_and_leave", options=["--lid"])
    writer.wait_until(lambda: "ready" in writer.output, "it has a record unread")
    link = user.suspend(LID_LINK)
    user.call("sh", "-c", ": > go")
    writer.finish()
    os.kill(link, signal.SIGCONT)
    wait_until(lambda: user.stat(LID_LINK)["objects"]["mad_agents"] == 0, "the agent goes")
    assert user.counter(LID_LINK, "mad_sent") == 4


def test_each_link_has_a_number_of_its_own_and_a_dead_one_s_is_taken_over(user):
    def numbered():
        folder = user.runtime_dir / "sys/class/infiniband_mad"
        return [path.read_text().strip() for path in sorted(folder.glob("umad*/ibdev"))]

    for name in "abc":
        user.add_loopback(name)
    assert numbered() == ["c", "b", "a"]
    user.uroce("link", "del", "a")
    for name in "bc":
        user.kill_process(user.stat(name)["pid"])
    user.add_loopback("c")
    assert numbered() == ["b", "c"]
    user.add_loopback("d")
    assert numbered() == ["d", "c"]
