"""A minimal Debian in a folder, as debootstrap makes it."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from support.installed import NOBODY, after_mounts, can_mount, output_of, stranger
from support.sandbox import BUILD_DIR

ROOT_ENV = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def bootstrapped(release):
    """Fetched once, and kept in the build."""
    base, unfinished = BUILD_DIR / f"debian-{release}", BUILD_DIR / f"debian-{release}.new"
    if not base.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        output_of("unshare", "--mount", "debootstrap", "--variant=minbase", release, unfinished)
        unfinished.rename(base)
    return base


def configure_as_an_installer_would(root, release):
    shutil.copy("/etc/hosts", root / "etc/hosts")
    sources = root / "etc/apt/sources.list"
    main = sources.read_text()
    mirror = main.split()[1]
    sources.write_text(f"{main}deb {mirror}-security {release}-security main\n")


@contextlib.contextmanager
def bare_debian(release):
    """Gives a root to spoil. It is deleted afterwards, so mount in it only under `unshare`."""
    needs("debootstrap")
    if not can_mount():
        pytest.skip("entering another Debian needs root")
    with tempfile.TemporaryDirectory(prefix="uroce-debian-") as folder:
        root = Path(folder, "root")
        output_of("cp", "-a", bootstrapped(release), root)
        configure_as_an_installer_would(root, release)
        yield root


def entering(root, *mounts):
    return [*after_mounts(("-t", "proc", "none", root / "proc"),
                          ("-t", "sysfs", "-o", "ro", "none", root / "sys"), *mounts),
            shutil.which("chroot")]


def as_root(root, *command):
    return output_of(*entering(root), root, *command, env=ROOT_ENV)


def apt_install(root, *packages):
    as_root(root, "apt-get", "install", "-y", "--no-install-recommends", *packages)


@contextlib.contextmanager
def nobody_in(root):
    """A sandbox whose commands run in that Debian."""
    with stranger() as sandbox:
        inside = root / sandbox.folder.relative_to("/")
        inside.mkdir(parents=True)
        sandbox.prefix = [*entering(root, ("--bind", sandbox.folder, inside)),
                          f"--userspec={NOBODY}:{NOBODY}", root, "env", "-C", sandbox.folder]
        yield sandbox
