"""uroce as `cmake --install` leaves it, and what must work wherever it is installed."""

import subprocess
from pathlib import Path

from support.lab import FAILED, run_plan
from support.sandbox import BUILD_DIR, DEFAULT_LINK

SOURCE_DIR = Path(__file__).resolve().parents[2]


def install_into(prefix):
    # A component has its own manifest, so that of a real installation is left alone.
    subprocess.run(["cmake", "--install", BUILD_DIR, "--prefix", prefix, "--strip",
                    "--component", "Unspecified"], check=True, stdout=subprocess.DEVNULL)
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
    assert "pause-honoured" in run_plan(sandbox, plan, status=FAILED).with_verdict("fail")
