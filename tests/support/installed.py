"""uroce as `cmake --install` leaves it, and what must work wherever it is installed."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.lab import FAILED, run_plan
from support.sandbox import BUILD_DIR, DEFAULT_LINK, Sandbox

SOURCE_DIR = Path(__file__).resolve().parents[2]
NOBODY = 65534

slow = pytest.mark.skipif(os.environ.get("UROCE_SLOW_TESTS") != "1",
                          reason="it is slow; set UROCE_SLOW_TESTS=1")


def output_of(*command, **options):
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def make_deb(folder, *flags):
    return Path(output_of(SOURCE_DIR / "packaging/make_deb.sh", BUILD_DIR, folder, *flags).strip())


def compiler_cache():
    """This machine's. Its keys hold the compiler and the headers, so releases can share it."""
    folder = Path(output_of("ccache", "--get-config", "cache_dir").strip())
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def can_mount():
    return subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0


def after_mounts(*mounts):
    """Words to put before a command, which then runs with these mounts. Nobody else sees them."""
    script = "".join(f"mount {shlex.join(map(str, mount))}; " for mount in mounts)
    return ["unshare", "--mount", "sh", "-ec", script + 'exec "$@"', "sh"]


def hiding_the_trees():
    return after_mounts(*(("-t", "tmpfs", "none", tree) for tree in (BUILD_DIR, SOURCE_DIR)))


def stranger():
    """A sandbox whose user is not root. If we may mount, it finds the checkout and build empty."""
    sandbox = Sandbox()
    sandbox.env = {"UROCE_RUNTIME_DIR": str(sandbox.runtime_dir), "HOME": "/nonexistent",
                   "PATH": "/usr/bin:/bin"}
    if can_mount():
        sandbox.prefix = hiding_the_trees()
    if os.geteuid() == 0:
        os.chown(sandbox.folder, NOBODY, NOBODY)
        sandbox.prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return sandbox


def install_into(prefix, build=BUILD_DIR):
    # A component has its own manifest, so that of a real installation is left alone.
    output_of("cmake", "--install", build, "--prefix", prefix, "--strip",
              "--component", "Unspecified")
    return prefix


def check_rping(sandbox):
    command = ["rping", "-a", "127.0.0.1", "-V", "-v", "-C", "3"]
    server = sandbox.start(*command, "-s")
    server.wait_until(
        lambda: sandbox.links() and sandbox.stat(DEFAULT_LINK)["objects"]["cm_listeners"],
        "it listens")
    assert sandbox.start(*command, "-c").finish().count("ping data") == 3
    server.finish()


def check_lab_plan(sandbox, prefix):
    plan = prefix / "share/uroce/config/lab/misconfigured/pfc-off.toml"
    results = run_plan(sandbox, plan, status=FAILED)
    assert "preflight" in results.with_verdict("pass")
    assert "pause-honoured" in results.with_verdict("fail")


def check_installation(sandbox, prefix):
    sandbox.executable = prefix / "bin/uroce"
    assert sandbox.call("id", "-u").stdout != "0\n"
    check_rping(sandbox)
    check_lab_plan(sandbox, prefix)
