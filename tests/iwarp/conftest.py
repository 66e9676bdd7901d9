"""Fixtures: `link` is a sandbox with a loopback link, and `puppet` starts a Puppet in a sandbox."""

import functools

import pytest

from support import iwarp
from support.installed import SOURCE_DIR
from support.puppet import Puppet
from support.sandbox import Sandbox
from support.system import wait_until


@pytest.fixture(scope="session")
def puppet():
    with Sandbox() as holder:
        holder.call("cc", "-Wall", "-Wextra", "-Werror", SOURCE_DIR / "tests/support/puppet.c",
                    "-o", "puppet", "-lrdmacm", "-libverbs")
        yield functools.partial(Puppet, holder.folder / "puppet")


@pytest.fixture(scope="module")
def shared_link():
    with Sandbox() as made:
        yield iwarp.add_link(made)


@pytest.fixture
def link(shared_link):
    """Once a test's programs have gone, the link must be left with no object and no descriptor."""
    pid = shared_link.stat(iwarp.LINK)["pid"]
    before = iwarp.descriptors_of(pid)
    yield shared_link
    for program in shared_link.programs:
        program.kill()
    iwarp.wait_until_unused(shared_link)
    wait_until(lambda: iwarp.descriptors_of(pid) <= before, "the link has closed its descriptors")


@pytest.fixture
def server(puppet, link):
    return puppet(link)
