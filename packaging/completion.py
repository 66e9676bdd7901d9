"""Writes the completion for bash. Usage: completion.py BIN_FOLDER OUTPUT_FILE"""

import re
import shlex
import sys
from pathlib import Path

from help_text import Command, Entry, read_commands

TEMPLATE = Path(__file__).parent / "completion.sh"
# What completes each placeholder. Others get no suggestions.
KINDS = {"FILE": "file", "PATH": "file", "PLAN": "file", "STEM": "file", "DIR": "folder",
         "IFACE": "interface", "BDF": "pci", "COMMAND": "command"}


def value_kind(flag: Entry) -> str:
    """Empty for a flag that takes no value."""
    if flag.choices:
        return "one-of " + " ".join(flag.choices)
    if "--link" in flag.names:
        return "link"
    return KINDS.get(flag.placeholder, "other") if flag.placeholder else ""


def argument_kind(command: Command) -> str:
    usage = re.sub(r"\[--.*?\]", "", command.usages[0])
    placeholders = re.findall(r"[A-Z]+", usage)
    if "NAME" in placeholders and command.words[-1] != "add":
        return "link"
    return next((KINDS[word] for word in placeholders if word in KINDS), "")


def case_line(words: list[str], subcommands: list[str], flags: list[Entry], argument: str) -> str:
    values = " ".join(f"[{name}]={shlex.quote(value_kind(flag))}"
                      for flag in flags for name in flag.names)
    return (f"    {shlex.quote(' '.join(words))}) subcommands={shlex.quote(' '.join(subcommands))} "
            f"argument={shlex.quote(argument)} flags=({values}) ;;")


def case_lines(command: Command) -> list[str]:
    # Subcommands that share their parent's `--help` show only in its usage lines.
    shared = re.findall(rf"^{' '.join(command.words)} ([a-z]+)", "\n".join(command.usages), re.M)
    argument = argument_kind(command)
    return [case_line(command.words, command.subcommands + shared, command.flags,
                      "" if shared else argument),
            *(case_line([*command.words, name], [], command.flags, argument) for name in shared)]


def main(programs: str, output: str) -> None:
    commands = read_commands(Path(programs), ["uroce"])
    cases = "\n".join(line for command in commands for line in case_lines(command))
    Path(output).write_text(TEMPLATE.read_text().replace("    # @CASES@", cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
