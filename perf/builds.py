"""The builds that are measured: this one, and the release that some bars compare it with."""

import os
import subprocess
import sys
from pathlib import Path

from processes import BenchError, Unavailable

SOURCE_DIR = Path(__file__).parents[1]
BUILD_DIR = Path(os.environ.get("UROCE_BUILD_DIR", SOURCE_DIR / "build"))
UROCE = str(BUILD_DIR / "bin/uroce")
RELEASE_COMMIT = "0d86361"


def released_uroce() -> str:
    """Builds the release from the project's history, the first time that it is asked for."""
    source = BUILD_DIR / f"release-{RELEASE_COMMIT}"
    built = source / "built"
    if not built.exists():
        archive = subprocess.run(["git", "-C", SOURCE_DIR, "archive", RELEASE_COMMIT],
                                 capture_output=True)
        if archive.returncode != 0:
            raise Unavailable(f"commit {RELEASE_COMMIT} is not in this checkout's history")
        print(f"Building the release in {source}, which takes a few minutes", file=sys.stderr)
        source.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
        for step in ("cmake -S . -B build -G Ninja -DUROCE_TESTS=OFF -DUROCE_WERROR=OFF",
                     "cmake --build build --target uroce uroced verbs_provider"):
            result = subprocess.run(step.split(), cwd=source, capture_output=True, text=True)
            if result.returncode != 0:
                raise BenchError(f"{step} failed:\n{result.stdout}{result.stderr}")
        built.touch()
    return str(source / "build/bin/uroce")
