"""The man pages as man shows them, and completion as bash calls it, against `--help`."""

import os
import re
import subprocess

import pytest

from support.installed import install_into
from support.sandbox import BUILD_DIR

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
COMPLETE = f"""
source {BASH_COMPLETION}; source "$1"; shift
compopt() {{ :; }}  # which works only under readline
COMP_LINE=$1 COMP_POINT=${{#1}}; shift
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_uroce
printf '%s\\n' "${{COMPREPLY[@]}}"
"""


def helps(words=()):
    """Each command's words, with the flags and subcommands that its `--help` lists."""
    text = subprocess.check_output([BUILD_DIR / "bin/uroce", *words, "--help"], text=True)
    flags = ",".join(re.findall(r"^  (-\S+)", text, re.M)).split(",")
    subcommands = re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.M)
    yield ["uroce", *words], flags, subcommands
    for name in subcommands:
        yield from helps([*words, name])


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install_into(tmp_path_factory.mktemp("prefix"))


@pytest.fixture
def complete(prefix, sandbox):
    def suggestions(line):
        words = re.findall(r"[=:]|[^\s=:]+", line) + ([""] if line.endswith(" ") else [])
        result = sandbox.call("bash", "-c", COMPLETE, "bash",
                              prefix / "share/bash-completion/completions/uroce", line, *words,
                              env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})
        assert result.stderr == ""
        return set(result.stdout.split("\n")) - {""}
    return suggestions


def shown(page):
    result = subprocess.run(["man", "--warnings=w", "-E", "ascii", "-l", page], check=True,
                            capture_output=True, text=True, env={**os.environ, "MANWIDTH": "80"})
    assert result.stderr == ""
    return " ".join(result.stdout.split())


def test_every_flag_and_subcommand_is_in_a_page_and_completes(prefix, complete):
    commands = list(helps())
    assert len(commands) > 10
    for words, flags, subcommands in commands:
        page = shown(prefix / f"share/man/man1/{'-'.join(words)}.1")
        assert {*flags, *subcommands} <= set(re.findall(r"[\w-]+", page)), words
        assert complete(" ".join(words) + " -") == set(flags)
        if subcommands:
            assert complete(" ".join(words) + " ") == set(subcommands)


@pytest.mark.parametrize("page, text", [
    ("uroce-ping", "-c, --count N Probes; 0 means until Ctrl-C. The default is 4."),
    ("uroce-link-add", "names the same PATH. Not with --netdev, --pci, --vdev."),
    ("uroce-switch", "--set KEY=VALUE Any other key, in TOML, as in --set 'pfc.xoff=\"100 KB\"'."),
    ("uroce-lab", "uroce lab calibrate PLAN"),
    ("uroced", "--ready-fd"),
])
def test_pages_read_well(prefix, page, text):
    assert text in shown(prefix / f"share/man/man1/{page}.1")


def test_values_complete(sandbox, complete):
    sandbox.add_loopback("left")
    (sandbox.folder / "my plan.toml").touch()
    for line, expected in {
        "uroce stat ": {"left"},
        "uroce link del l": {"left"},
        "uroce link add l": set(),
        "uroce run --link ": {"left"},
        "uroce run --link=l": {"left"},
        "uroce lab ": {"run", "calibrate"},
        "uroce lab run --seed 3 my": {"my plan.toml"},
        "uroce link add x --config my": {"my plan.toml"},
        "uroce link add x --mtu ": set(),
        "uroce link add x --netdev lo": {"lo"},
        "uroce bench --tests write_l": {"write_lat"},
        "uroce run --link left -- rpin": {"rping"},
        "uroce run --link=left rpin": {"rping"},
        "uroce run --lid -- uroce lin": {"link"},
    }.items():
        assert complete(line) == expected, line
