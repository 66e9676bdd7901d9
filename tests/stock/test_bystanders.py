"""The provider is in every process under `uroce run`, and must leave the others as they were."""

from pathlib import Path

import pytest

from support.debian import needs
from support.sandbox import Sandbox


@pytest.fixture(scope="module")
def built():
    with Sandbox() as sandbox:
        sandbox.call("cc", "-Wall", "-Werror", "-o", "bystanders",
                     Path(__file__).with_name("bystanders.c"))
        yield sandbox


@pytest.mark.parametrize("case", ["cancels", "globs", "changes_user", "errs", "asks_twice"])
def test_a_call_of_the_c_library(built, case):
    assert built.uroce("run", "--", "./bystanders", case).stderr == ""


def test_another_preloaded_library_before_and_after_ours(sandbox):
    needs("fakeroot")
    run, owner = [sandbox.executable, "run", "--"], "touch file; chown 7 file; stat -c %u file"
    sandbox.uroce("env")
    for command in ([*run, "fakeroot"], ["fakeroot", *run]):
        assert sandbox.call(*command, "sh", "-c", owner).stdout == "7\n"
