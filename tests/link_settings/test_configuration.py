"""uroce link add --config."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR, Sandbox

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "config").glob("*.toml"))
PLAIN = 'address = ["198.18.0.1/24", "fd00:198:18::1/64"]\nmtu = 1500\ncores = [2, 3]\n'


@pytest.fixture(scope="module")
def flags_from(install):
    """Gives the flags that a file becomes, from a stand-in for uroced that prints them."""
    with Sandbox() as made:
        stand_in = install(made, "prefix") / "bin/uroced"
        stand_in.write_text('#!/bin/sh\nshift 2; flags="$*"; echo "${flags%% --origin *}"\n')

        def translate(content, *flags):
            (made.folder / "link.toml").write_bytes(content.encode())
            return made.uroce("link", "add", "a", "--config", "link.toml", "--foreground",
                              *flags).stdout.strip()
        yield translate


def complaint(sandbox, content, *flags):
    path = sandbox.folder / "link.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sandbox.uroce("link", "add", "a", "--config", path.name, *flags, status=1).stderr


def test_every_flag_has_a_documented_key(sandbox, flags_from):
    usage = sandbox.uroce("link", "add", "--help").stdout
    flags = set(re.findall(r"^  --([\w-]+)", usage, re.M)) - {"config", "background"}
    manual = (ROOT / "docs/configuration.md").read_text()
    lines = dict(re.findall(r"^\| `([\w-]+)` \| `(.*?)` \|", manual, re.M))
    assert set(lines) == flags
    flags.remove("foreground")
    for flag in flags:
        assert flags_from(f"{flag} = {lines[flag]}").startswith(f"--{flag} ")


def documented_rows():
    """The cells of each row in the manual's tables of settings."""
    manual = (ROOT / "docs/configuration.md").read_text()
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]]
            for line in manual.splitlines() if line.startswith("| `")]


def test_documented_examples_are_those_of_the_messages(sandbox):
    for key, example, *_ in documented_rows():
        assert f"`{key} = {example}`" in complaint(sandbox, f"{key} = 0.5")


def verdict_on(*flags):
    return subprocess.run([BUILD_DIR / "bin/uroced", "--check", "--name", "a", *flags],
                          capture_output=True, text=True).stderr


def test_iwarp_takes_only_the_documented_settings():
    manual = (ROOT / "docs/configuration.md").read_text()
    taken = re.findall(r"`(\w+)`", re.search("An iWARP link takes only [^.]*", manual)[0])
    for key in {row[0] for row in documented_rows()} - {"transport", "foreground"}:
        said = verdict_on("--transport", "iwarp", f"--{key}", "1")
        assert (f"--{key} means nothing for an iWARP link" in said) == (key not in taken), key
    assert "--lid means nothing" in verdict_on("--transport", "iwarp", "--lid")


@pytest.mark.parametrize("content, flags, message", [
    ('pfc = [3]\ntransport = "iwarp"', "", "link.toml:1: key pfc: --pfc means nothing for an iW"),
    ("mtu = 1500", "--transport iwarp", "link.toml:1: key mtu: --mtu means nothing for an iWARP"),
    ('transport = "iwarp"', "--cable c", "--cable means nothing for an iWARP link"),
    ('crc = "off"', "", "link.toml:1: key crc: --crc means nothing for a RoCE link"),
    ('crc = "off"\ntransport = "iwrap"', "", "link.toml:2: key transport: --transport iwrap is"),
    ('transport = "iwarp"\ncrc = "no"', "", "link.toml:2: key crc: --crc no is neither on nor off"),
], ids=range(6))
def test_a_setting_of_the_other_transport_is_blamed(sandbox, content, flags, message):
    assert complaint(sandbox, content, *flags.split()).startswith(f"uroce: {message}")


@pytest.mark.parametrize("port", ["loopback", "cable", "netdev", "pci", "vdev"])
def test_documented_ports_are_those_that_take_the_setting(port):
    chosen = [] if port == "loopback" else [f"--{port}", "absent"]
    for key, _, *more in documented_rows():
        if len(more) == 1 or key in ("foreground", "transport", "crc"):
            continue
        said = verdict_on(*chosen, f"--{key}", "1")
        refused = " only with " in said or "follows its interface" in said
        assert refused == (more[0] != "all" and port not in more[0].split(", ")), key


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_say_what_another_parser_reads(flags_from, example):
    expected = []
    for key, value in tomllib.loads(example.read_text()).items():
        values = value if isinstance(value, list) else [value]
        if key == "cores":
            values = [",".join(map(str, values))]
        expected += [f"--{key} {each}" for each in values if key != "foreground"]
    assert flags_from(example.read_text()) == " ".join(expected)


def test_examples_start_links(sandbox):
    sandbox.uroce("link", "add", "loop", "--config", ROOT / "config/loopback.toml")
    cable = ("--config", ROOT / "config/cable.toml", "--cable", "cable")
    sandbox.uroce("link", "add", "left", *cable)
    sandbox.uroce("link", "add", "right", *cable, "--address", "198.18.0.2/24")
    left, loop, right = sandbox.links()
    assert (loop["path_mtu"], loop["addresses"][0]) == (1024, "198.18.0.1/24")
    assert left["addresses"] == ["198.18.0.1/24", "fd00:198:18::1/64"]
    assert (right["addresses"], right["state"]) == (["198.18.0.2/24"], "up")


@pytest.mark.parametrize("content", [
    PLAIN,
    PLAIN.replace("\n", "\r\n"),
    "\ufeff" + PLAIN,
    "\ufeff# caf\u00e9\r\n\r\n" + PLAIN.rstrip(),
    PLAIN.replace(" ", ""),
    PLAIN.replace(" ", "\u00a0").replace("\n", "\r"),
    PLAIN.replace(" ", " \t ").replace("\n", "  \n\n\t"),
    PLAIN.replace('"', "'").replace("1500", '"1500"').replace("[2, 3]", '"2,3"'),
])
def test_spellings_read_the_same(flags_from, content):
    assert flags_from(content) == (
        "--address 198.18.0.1/24 --address fd00:198:18::1/64 --mtu 1500 --cores 2,3")


def test_flags_override_keys(flags_from):
    assert flags_from(PLAIN, "--address", "198.18.0.7/24", "--cores", "1") == (
        "--address 198.18.0.7/24 --cores 1 --mtu 1500")
    assert flags_from('pci = "x"\ndevargs = "y"\nmtu = 1500', "--vdev", "z") == (
        "--vdev z --mtu 1500")


def test_a_relative_cable_is_beside_the_file_and_foreground_is_a_key(sandbox):
    (sandbox.folder / "etc").mkdir()
    (sandbox.folder / "etc/a.toml").write_text(
        'cable = "wire"\naddress = "198.18.0.1/24"\nforeground = true')
    link = sandbox.spawn(sandbox.executable, "link", "add", "a", "--config", "etc/a.toml")
    link.wait_until(sandbox.links, "the link runs")
    sandbox.uroce("link", "add", "b", "--config", "etc/a.toml", "--background")
    first, second = sandbox.links()
    assert first["pid"] == link.pid
    assert first["port"] == second["port"] == f"cable {sandbox.folder}/etc/wire"


@pytest.mark.parametrize("line, advice", [
    ('adress = "198.18.0.1/24"', "nearest valid key is address"),
    ('addresses = []', "nearest valid key is address"),
    ("MTU = 1500", "nearest valid key is mtu"),
    ("rx_ring = 512", "nearest valid key is rx-ring"),
    ("core = 1", "nearest valid key is cores"),
    ("address = 198.18.0.1/24", 'address = ["198.18.0.1/24"]'),
    ("mtu: 1500", "mtu = 4200"),
    ("mtu = 1500.5", "mtu = 4200"),
    ("mtu = [1500]", "mtu = 4200"),
    ("cores = [1, true]", "cores = [2, 3]"),
    ('cable = ""', "cable = "),
    ('foreground = "yes"', "foreground = true"),
    ("[link]", "no sections"),
    ('name = "a"', "uroce link add NAME"),
    ("mtu = 100", "key mtu"),
    ('recovery = "sack"', "give go-back-n or selective"),
    ("cores = [4000]", "key cores"),
    ('address = ["198.18.0.1/24", "198.18.0.300/24"]', "198.18.0.300"),
])
def test_a_mistake_gets_file_line_and_key(sandbox, line, advice):
    for mode in ("--background", "--foreground"):
        message = complaint(sandbox, f"# one\r\n\r\n{line}\r\n", mode)
        assert message.startswith("uroce: link.toml:3: ") and advice in message
    assert sandbox.links() == []


@pytest.mark.parametrize("content, place", [
    ('address = [\n"198.18.0.1/24",\n"198.18.0.1/240",\n]', "link.toml:3: "),
    ('cable = "a"\nvdev = "b"', "link.toml:2: a link has one port"),
    ('netdev = "nonesuch"\nmtu = 1500', "link.toml:2: key mtu"),
    ('netdev = "nonesuch"\ndriver = "fast"', "link.toml:2: key driver"),
    ("mtu = 1500\nmtu = 4200", "link.toml:2: "),
    ('address = "198.18.0.1/24"\nvdev = "net_nonesuch"', "link.toml:2: key vdev"),
    ('address = "198.18.0.1/24"\ncable = "missing/c"', "link.toml:2: key cable"),
    ("mtu = 1500".encode("utf-16"), "link.toml:1: the file is in UTF-16"),
    (b"#" * (2 << 20), "link.toml is over the limit"),
    ("\n", "link.toml is empty"),
], ids=range(10))
def test_mistakes_of_a_whole_file(sandbox, content, place):
    assert place in complaint(sandbox, content)


@pytest.mark.parametrize("mode", ["--background", "--foreground"])
@pytest.mark.parametrize("content, place", [
    ('mtu = 1500\ncable = "missing/c"\naddress = "198.18.0.1/24"', "2: key cable: "),
    ('tos = 4\nnetdev = "nonesuch"', "2: key netdev: there is no interface"),
    ('address = "198.18.0.1/24"\npci = "fffe:ff:1f.7"', "2: key pci: there is no PCI device"),
    ('mtu = 1500\nvdev = "net_null0"', "2: key vdev: a link on a cable or a device needs"),
    ('cable = "c"\naddress = "198.18.0.1/24"\ngateway = [\n"198.18.0.2",\n"198.18.0.3"]',
     "5: key gateway: a link has one --gateway"),
], ids=["cable", "netdev", "pci", "no address", "second value"])
def test_the_key_to_blame_is_named_however_late_it_fails(sandbox, content, place, mode):
    assert f"uroce: link.toml:{place}" in complaint(sandbox, content, mode)


def test_the_recovery_is_chosen_by_key_or_flag(sandbox):
    (sandbox.folder / "link.toml").write_text('recovery = "selective"')
    for words in ("default", "flag --recovery selective", "key --config link.toml",
                  "overridden --config link.toml --recovery go-back-n"):
        sandbox.uroce("link", "add", *words.split())
    assert {link["name"]: link["recovery"] for link in sandbox.links()} == {
        "default": "go-back-n", "flag": "selective", "key": "selective", "overridden": "go-back-n"}
    message = sandbox.uroce("link", "add", "a", "--recovery", "sack", status=1).stderr
    assert "sack is not a kind of recovery; give go-back-n or selective" in message


def test_a_bad_flag_is_not_blamed_on_the_file(sandbox):
    assert "link.toml" not in complaint(sandbox, "mtu = 1500", "--mtu", "100")


def test_a_missing_file(sandbox):
    message = sandbox.uroce("link", "add", "a", "--config", "no.toml", status=1).stderr
    assert "no.toml: No such file" in message
