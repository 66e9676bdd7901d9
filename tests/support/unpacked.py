"""Debian's packages in a folder. None of their scripts runs, so no service starts."""

import contextlib
import sysconfig
import tempfile
from pathlib import Path

from support.debian import needs
from support.installed import output_of

LIBRARIES = f"lib/{sysconfig.get_config_var('MULTIARCH')}"


class Unpacked:
    def __init__(self, folder):
        self.debs, self.root = folder / "debs", folder / "root"
        self.libraries = self.root / "usr" / LIBRARIES

    @property
    def env(self):
        """Finds these programs before the machine's own."""
        return {"PATH": f"{self.root}/usr/bin:{self.root}/usr/sbin:/usr/bin:/bin",
                "LD_LIBRARY_PATH": f"{self.libraries}:{self.root / LIBRARIES}",
                "PYTHONPATH": f"{self.root}/usr/lib/python3/dist-packages"}

    def version_of(self, package):
        deb, = self.debs.glob(f"{package}_*.deb")
        return output_of("dpkg-deb", "--field", deb, "Version").strip()


@contextlib.contextmanager
def unpacked(*packages):
    """These, and what they need that this machine lacks. Any user can read them."""
    needs("apt-get")
    with tempfile.TemporaryDirectory(prefix="uroce-unpacked-") as folder:
        Path(folder).chmod(0o755)
        made = Unpacked(Path(folder))
        (made.debs / "partial").mkdir(parents=True)
        output_of("apt-get", "install", "--download-only", "--reinstall", "--yes",
                  "--no-install-recommends", "-o", f"Dir::Cache::Archives={made.debs}",
                  "-o", "Debug::NoLocking=true", *packages)
        for deb in made.debs.glob("*.deb"):
            output_of("dpkg-deb", "--extract", deb, made.root)
        yield made
