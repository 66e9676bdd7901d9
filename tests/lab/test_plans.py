"""Bad plans and bad command lines are refused before anything is done."""

import pytest

from support.lab import PLANS, REFUSED, SIGN_OFF, edited

# It would show that the run had begun.
TELLTALE = ('name = "storms"', 'name = "storms"\nconfigure = ["touch", "began"]')


def assert_refused(sandbox, text, at, complaint):
    (sandbox.folder / "plan.toml").write_text(text)
    result = sandbox.uroce("lab", "run", "plan.toml", status=REFUSED)
    line = text[:text.index(at)].count("\n") + 1
    assert result.stderr.startswith(f"uroce: plan.toml:{line}: ")
    assert complaint in result.stderr
    assert "Phase" not in result.stdout
    assert not [*sandbox.folder.glob("began"), *sandbox.folder.glob("*results*")]


@pytest.mark.parametrize("old, new, complaint", [
    ("path-mtu = 4096", "path-mut = 4096", "the nearest valid key is path-mtu"),
    ("path-mtu = 4096", "path-mtu = 1500", '"2048" or "4096"'),
    ('rate = "100 Gb/s"', "rate = 100 Gb/s", "this is not TOML"),
    ('rate = "100 Gb/s"', 'rate = "100 GB/s"', "give a rate"),
    ("dscp = 26, priority = 3", "dscp = 26, priority = 8", "from 0 to 7"),
    ("dscp = 26, priority = 3", "dscp = 64, priority = 3", "from 0 to 63"),
    ('ecn = { kmin = "150 KB"', 'ecn = { kmin = "2 MB"', "kmin (2 MB) is above kmax"),
    ("pfc = { priorities", "pfc = { prioritys", "the nearest valid key is priorities"),
    ('"pause-honoured"', '"pause-honored"', "the nearest is pause-honoured"),
    ('{ procedure = "headroom" }', '{ procedur = "headroom" }', "nearest valid key is procedure"),
    ('"baseline" }', '"baseline", rounds = 3 }', "unknown key rounds"),
    ('"baseline" }', '"baseline", load = "120%" }', "load cannot be"),
    ('"baseline" }', '"baseline", receiver = "d" }', "there is no port d"),
    ('"baseline" }', '"baseline", senders = ["a", "b"] }', "needs a receiver and 1 other port"),
    ('"baseline" }', '"baseline", senders = "c", receiver = "c" }', "cannot be a sender too"),
    ('"incast-pfc" }', '"incast-pfc", senders = ["a"] }', "at least 2 other ports"),
    ('"incast-pfc" }', '"incast-pfc", load = "40%" }', "do not congest"),
    ('"victim-flow" }', '"victim-flow", load = "50%" }', "from 0.1% to 33.3%"),
    ('"incast-pfc" }', '"headroom", name = "late" }', "needs the switch's watchdog off"),
    ('"incast-pfc" }', '"victim-flow", name = "late" }', "needs the switch's watchdog off"),
    ('"victim-flow" }', '"watchdog", name = "early" }', "needs the switch's watchdog on"),
    ('"victim-flow" }', '"baseline", load = 0.5 }', "has a test called baseline already"),
    ('name = "b"', 'address = "198.18.0.300/24"\nname = "b"', "give an address such as"),
    ('name = "b"', 'rank = 1\nname = "b"', "rank is for a port with a cable"),
    ('[[port]]\nname = "b"', '[[ port ]]\nname = "a"', "have the same name"),
    ('[[port]]\nname = "b"', '[[ port ]]\nname = "b"\ncable = "x"', "mix virtual and real"),
    ('name = "b"', 'rate = "fast"\nname = "b"', "give a rate"),
    ('name = "b"', 'expect.kmin = 5\nname = "b"', "unknown key kmin"),
    ("lossless = { dscp = 26, priority = 3 }", "lossless = []", "at least one class"),
    ("{ dscp = 26, priority = 3 }", "[{ dscp = 26, priority = 3 }, { dscp = 26, priority = 4 }]",
     "DSCP 26 is listed twice"),
    ("{ dscp = 26, priority = 3 }", "[{ dscp = 26, priority = 3 }, { dscp = 50, priority = 6 }]",
     "a priority of its own"),
    ("headroom-quanta = 400", 'shares = { 0 = "60%", 3 = "60%" }', "add up to 120%"),
    ("headroom-quanta = 400", 'shares = { 3 = "60%" }', "two priorities or more"),
    ("headroom-quanta = 400", 'shares = { 0 = "60%", 8 = "10%" }', "unknown key 8"),
    ("headroom-quanta = 400", 'shares = { 0 = "60%", 6 = "first" }', 'is "strict", or such as'),
    ('name = "production"', 'counters = "ssh switch"\nname = "production"', "and its arguments"),
])
def test_a_mistake_is_refused_with_its_line(sandbox, old, new, complaint):
    assert_refused(sandbox, edited(SIGN_OFF, TELLTALE, (old, new)), new, complaint)


def test_a_procedure_needs_its_expectations(sandbox):
    text = edited(SIGN_OFF, TELLTALE, ("\nwatchdog = {", "\n# watchdog = {"))
    assert_refused(sandbox, text, 'procedure = "watchdog"', "under [expect]")


@pytest.mark.parametrize("device, complaint", [
    ('cable = "nobody"', "nothing is at the other end of nobody"),
    ('netdev = "uroce-absent0"', "there is no interface uroce-absent0"),
    ('pci = "not-an-address"', "not-an-address"),
    ('cable = "far", rank = 2', "needs `mpirun -n 3`; it has 1")])
def test_a_missing_port_is_refused_with_its_line(sandbox, device, complaint):
    text = f"""rate = "100 Mb/s"
        port = [
            {{ name = "a", address = "198.18.0.1/24", {device} }},
            {{ name = "b", cable = "other" }},
        ]
        [[phase]]
        {TELLTALE[1]}
        test = [{{ procedure = "baseline" }}]
    """
    assert_refused(sandbox, text, device, complaint)


@pytest.mark.parametrize("words, complaint", [
    ([], "run or calibrate"),
    (["run"], "give one PLAN"),
    (["run", "absent.toml"], "cannot read absent.toml: No such file"),
    (["run", "."], "cannot read .: Is a directory"),
    (["run", SIGN_OFF, "--phase", "storm"], "no phase storm; it has storms, production"),
    (["run", SIGN_OFF, "--seed", "x"], "--seed takes a whole number"),
    (["run", SIGN_OFF, "--output", "absent/results"], "cannot write absent/results.json"),
    (["calibrate", SIGN_OFF, "--pair", "a,z"], "no port z"),
    (["calibrate", PLANS / "hardware/one-server.toml"], "as in --pair a,b")])
def test_a_bad_command_line_is_refused(sandbox, words, complaint):
    assert complaint in sandbox.uroce("lab", *words, status=REFUSED).stderr


def test_check_lists_the_tests_and_opens_no_port(sandbox):
    output = sandbox.uroce("lab", "run", "--check", PLANS / "hardware/three-servers.toml").stdout
    assert "lossless incast-pfc incast-pfc each each" in " ".join(output.split())
    text = edited(SIGN_OFF, ('"incast-pfc" }', '"incast-pfc", receiver = "a" }'))
    (sandbox.folder / "plan.toml").write_text(text)
    output = sandbox.uroce("lab", "run", "--check", "plan.toml").stdout
    assert "production incast-pfc incast-pfc a b,c" in " ".join(output.split())
