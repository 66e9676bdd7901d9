"""Fixtures. `loopback`, `cable` and `ends` give a pair of Ends: the server's and the client's."""

import os
import shutil

import pytest

pytest.register_assert_rewrite("support")

from support.installed import install_into  # noqa: E402
from support.network import Network  # noqa: E402
from support.sandbox import BUILD_DIR, Sandbox  # noqa: E402

NOBODY = 65534


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


@pytest.fixture
def loopback(sandbox):
    return sandbox.add_loopback()


@pytest.fixture
def cable(sandbox):
    return sandbox.add_cable()


@pytest.fixture(params=["loopback", "cable"])
def ends(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module", params=["loopback", "cable"])
def shared_links(request):
    """A sandbox and its ends, for all the tests of a file that leave the links as they are."""
    with Sandbox() as made:
        yield made, made.add_loopback() if request.param == "loopback" else made.add_cable()


@pytest.fixture(scope="session")
def install():
    """Gives a function that copies uroce into a folder of a sandbox, which then uses the copy."""
    def copy_into(sandbox, name):
        prefix = sandbox.folder / name
        shutil.copytree(BUILD_DIR / "lib/uroce", prefix / "lib/uroce", symlinks=True)
        (prefix / "bin").mkdir()
        for program in ("uroce", "uroced"):
            shutil.copy(BUILD_DIR / "bin" / program, prefix / "bin")
        sandbox.executable = prefix / "bin/uroce"
        return prefix
    return copy_into


@pytest.fixture(scope="session")
def prefix():
    """An installed uroce that any user can read."""
    with Sandbox() as holder:
        holder.folder.chmod(0o755)
        yield install_into(holder.folder / "prefix")


@pytest.fixture
def unprivileged(install):
    """A sandbox whose commands are not root's. It has a copy of uroce that its user can read."""
    as_root = os.geteuid() == 0
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if as_root else {}
    with Sandbox(**identity) as made:
        install(made, "prefix")
        made.env.update(HOME="/nonexistent", PATH="/usr/bin:/bin")
        made.env.pop("XDG_RUNTIME_DIR", None)
        if as_root:
            for path in (made.folder, *made.folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        yield made


@pytest.fixture
def network():
    with Network() as made:
        yield made


@pytest.fixture
def isolated(network):
    """A sandbox whose commands run in a network namespace of its own, with only `lo`."""
    return network.host()
