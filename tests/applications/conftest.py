"""Whole applications run from the installed uroce, as `nobody`, in a network namespace."""

import pytest

from support.installed import stranger
from support.sandbox import DEFAULT_LINK, End


@pytest.fixture
def user(prefix, isolated, packages):
    """Finds the programs of `packages`, a fixture that each file has."""
    with stranger() as sandbox:
        sandbox.prefix = [*isolated.prefix, *sandbox.prefix]
        sandbox.executable = prefix / "bin/uroce"
        sandbox.env.update(packages.env)
        yield sandbox


@pytest.fixture(params=["default", "cable"])
def ends(request, user):
    if request.param == "cable":
        return user.add_cable()
    user.uroce("env")  # keeps the link, and its counters, between programs
    return End(DEFAULT_LINK), End(DEFAULT_LINK)
