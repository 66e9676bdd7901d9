"""Writes a man page for each command. Usage: man_pages.py BIN_FOLDER VERSION OUTPUT_FOLDER"""

import os
import re
import shutil
import sys
import time
from pathlib import Path

from help_text import Block, Command, Entry, read_commands

SECTIONS = {"Positionals:": "ARGUMENTS", "Options:": "OPTIONS", "Subcommands:": "COMMANDS"}
# Sections that `--help` has no room for, in files named after their pages.
ADDITIONS = Path(__file__).parent / "man"


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + re.sub(r"`(.*?)`", r"\\fB\1\\fR", text)


def sentence(text: str) -> str:
    return text if text.endswith((".", ":")) else text + "."


def page_name(words: list[str]) -> str:
    return "-".join(words)


def entry_lines(entry: Entry) -> list[str]:
    term = ", ".join(rf"\fB{escaped(name)}\fR" for name in entry.names)
    if entry.is_flag and entry.placeholder:
        term += rf" \fI{escaped(entry.placeholder)}\fR"
    remarks = {"The choices are": ", ".join(entry.choices), "The default is": entry.default,
               "It needs": ", ".join(entry.needs), "Not with": ", ".join(entry.excludes)}
    sentences = [entry.description, *(f"{lead} {rest}" for lead, rest in remarks.items() if rest)]
    return [".TP", term, *(escaped(sentence(text)) for text in sentences if text)]


def list_lines(blocks: list[Block]) -> list[str]:
    lines = []
    for block in blocks:
        # A heading that is not one of CLI11's introduces a group of options.
        section = f".SH {SECTIONS.get(block.text, 'OPTIONS')}"
        if section not in lines:
            lines.append(section)
        if block.text and block.text not in SECTIONS:
            lines += [".PP", escaped(block.text)]
        for entry in block.entries:
            lines += entry_lines(entry)
    return lines


def page(command: Command, version: str) -> str:
    name = page_name(command.words)
    made = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    lines = [f'.TH {name.upper()} 1 {time.strftime("%F", made)} "uroce {version}" "uroce manual"',
             ".nh", ".ad l",
             ".SH NAME", rf"{name} \- {escaped(command.summary)}",
             ".SH SYNOPSIS", "\n.br\n".join(escaped(usage) for usage in command.usages),
             ".SH DESCRIPTION", escaped(sentence(command.summary))]
    for block in command.blocks:
        if not block.entries:
            lines += [".PP", escaped(block.text)]
    lines += list_lines([block for block in command.blocks if block.entries])
    if (addition := ADDITIONS / f"{name}.roff").exists():
        lines += addition.read_text().splitlines()

    related = [page_name([*command.words, below]) for below in command.subcommands]
    if name != "uroce":
        related.insert(0, "uroce")
    lines += [".SH SEE ALSO", ",\n".join(f".BR {escaped(other)} (1)" for other in related), ".PP",
              r"The full manual is in \fIshare/doc/uroce\fR below the prefix, such as \fI/usr\fR."]
    return "\n".join(lines) + "\n"


def main(programs: str, version: str, output: str) -> None:
    commands = read_commands(Path(programs), ["uroce"]) + read_commands(Path(programs), ["uroced"])
    shutil.rmtree(output, ignore_errors=True)
    os.makedirs(output)
    for command in commands:
        Path(output, f"{page_name(command.words)}.1").write_text(page(command, version))


if __name__ == "__main__":
    main(*sys.argv[1:])
