"""`uroce doctor -- COMMAND` names the step at which a program left the way to a link."""

import re

import pytest

from support.system import free_tcp_port


def findings(sandbox, *words, status=1, env=None):
    """By topic, its verdict and what is said of it, remedy included."""
    said = sandbox.uroce("doctor", *words, status=status, env=env).stdout
    rows = re.findall(r"^(ok|advice|PROBLEM) +(\S+) +(.*(?:\n +remedy: .*)?)", said, re.MULTILINE)
    return {topic: f"{verdict} {text}" for verdict, topic, text in rows}


def problems(found):
    return [topic for topic, text in found.items() if text.startswith("PROBLEM")]


def test_a_program_that_uses_the_link(sandbox):
    pingpong = f"ibv_rc_pingpong -g 0 -n 5 -p {free_tcp_port()}"
    found = findings(sandbox, "--", "sh", "-c",
                     f"{pingpong} & until {pingpong} 127.0.0.1; do :; done; wait", status=0)
    assert "ibv_rc_pingpong" in found["provider"] and found["link"] == "ok opened uroce0"
    assert "libibverbs.so.1" in found["devices"]
    assert int(found["traffic"].split()[-1]) >= 10


@pytest.mark.parametrize("command, topic, remedy", [
    ("true", "devices", "choose its RDMA transport"),
    ("env -u LD_PRELOAD sh -c ibv_devices||:", "devices", "keep LD_PRELOAD"),
    ("env UROCE_LINKS=other ibv_devices", "devices", "keep the UROCE_ variables"),
    ("ibv_devices", "link", "give it uroce0"),
    ("ibv_devinfo", "traffic", "no RoCE packet moved"),
    ("no-such-program", "command", "127"),
])
def test_a_program_that_stops_short(sandbox, command, topic, remedy):
    found = findings(sandbox, "--", *command.split())
    assert problems(found) == [topic] and remedy in found[topic]


def test_a_static_program(sandbox):
    sandbox.call("cc", "-static", "-o", "static", "-x", "c", "-", input="int main() { return 0; }")
    found = findings(sandbox, "--", "./static")
    assert problems(found) == ["provider"] and "linked dynamically" in found["provider"]


def test_middleware_gets_its_own_remedy(sandbox):
    assert "UCX_TLS=rc_v" in findings(sandbox, "--", "ucx_info", "-d")["UCX"]


def test_the_command_s_words_are_its_own_and_no_journal_is_left(sandbox):
    (sandbox.folder / "tmp").mkdir()
    said = sandbox.uroce("doctor", "--lid", "--", "echo", "[a,b]", "--help", status=1,
                         env={"TMPDIR": "tmp"}).stdout
    assert said.startswith("[a,b] --help\n")
    assert not list((sandbox.folder / "tmp").iterdir())


@pytest.mark.parametrize("words, complaint", [("--lid", "needs COMMAND"),
                                              ("--netdev lo -- true", "excludes COMMAND")])
def test_flags_of_the_other_use_are_refused(sandbox, words, complaint):
    assert complaint in sandbox.uroce("doctor", *words.split(), status=2).stderr
