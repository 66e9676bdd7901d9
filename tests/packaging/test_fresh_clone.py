"""The last commit, built and installed as the manual says, and then deleted."""

import tempfile
from pathlib import Path

import pytest

from support.installed import (
    SOURCE_DIR, check_installation, install_into, output_of, slow, stranger)


@slow
def test_what_a_clone_installs_outlives_it():
    if not (SOURCE_DIR / ".git").exists():
        pytest.skip("this is not a git checkout")
    with stranger() as user:
        with tempfile.TemporaryDirectory(prefix="clone-") as clone:
            output_of("git", "clone", "--quiet", SOURCE_DIR, clone)
            output_of("./dev", "build", cwd=clone)
            prefix = install_into(user.folder / "prefix", Path(clone, "build"))
        check_installation(user, prefix)
