"""The example of docs/memory.md gives memory that the link maps."""

import re
import textwrap
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples/mapped_memory.c"


def test_the_page_quotes_the_example():
    [quoted] = re.findall(r"```c\n(.*?)```", (DOCS / "memory.md").read_text(), re.DOTALL)
    assert textwrap.indent(quoted, "    ") in EXAMPLE.read_text()


def test_the_example_is_mapped(sandbox):
    executable = sandbox.folder / "mapped_memory"
    sandbox.call("cc", "-Wall", "-Wextra", "-Werror", EXAMPLE, "-o", executable, "-libverbs")
    end, _ = sandbox.add_loopback()
    program = sandbox.start(executable, options=end.run_options)
    program.wait_until(lambda: "registered" in program.output, "the buffer is registered")
    [client] = sandbox.stat(end.link)["clients"]
    [region] = client["regions"]
    assert region["mapped_bytes"] == region["length"] == 1 << 20
