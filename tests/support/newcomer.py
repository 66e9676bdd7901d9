"""Hosts whose user is not root, and has the installed uroce but neither checkout nor build."""

import os
import shutil

from support.installed import NOBODY, SOURCE_DIR, hiding_the_trees, install_into
from support.network import AS_NOBODY, with_hostname


def settle_in(host, name):
    """Makes the user of a `network.host()` such a newcomer, on a host of this name."""
    prefix = install_into(host.folder / "prefix")
    host.executable = prefix / "bin/uroce"
    os.chown(host.folder, NOBODY, NOBODY)
    host.env = {"UROCE_RUNTIME_DIR": str(host.runtime_dir), "HOME": str(host.folder),
                "TMPDIR": str(host.folder), "PATH": f"{prefix}/bin:/usr/bin:/bin:/usr/sbin"}
    host.prefix += [*hiding_the_trees(), *with_hostname(name), *AS_NOBODY]
    return host


def bring(host, source):
    """Copies a file of the checkout to where the newcomer can read it."""
    return shutil.copy(SOURCE_DIR / source, host.folder)
