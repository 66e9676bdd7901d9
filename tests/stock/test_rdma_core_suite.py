"""rdma-core's own Python suite, less its tests of single vendors' devices."""

import json
import sys
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR, Sandbox

HERE = Path(__file__).parent
LEAST_PASSES = 140


@pytest.fixture(scope="module")
def outcomes():
    """Maps each test's name to its verdict and the reason for it."""
    with Sandbox() as sandbox:
        report = sandbox.folder / "outcomes.json"
        runner = sandbox.start(
            sys.executable, "-B", HERE / "rdma_core_runner.py", "--json", report,
            options=["--require-traffic"], env={"UROCE_BUILD_DIR": str(BUILD_DIR)})
        runner.wait(timeout=600)
        assert report.exists(), f"the suite did not reach its end:\n{runner.output[-4000:]}"
        return json.loads(report.read_text())


def with_verdict(outcomes, wanted):
    return {name: reason for name, (verdict, reason) in outcomes.items() if verdict == wanted}


def test_nothing_fails(outcomes):
    failures = with_verdict(outcomes, "fail")
    assert not failures, "\n".join(f"{name}\n{trace}" for name, trace in failures.items())


def test_whatever_passes_on_soft_roce_passes(outcomes):
    names = (HERE / "passed_by_rxe.txt").read_text().splitlines()
    needed = {name for name in names if not name.startswith("#")}
    missing = needed - with_verdict(outcomes, "pass").keys()
    assert not missing, {name: outcomes.get(name, "not run") for name in missing}


def test_far_more_passes_than_on_soft_roce(outcomes, capsys):
    passes, skips = with_verdict(outcomes, "pass"), with_verdict(outcomes, "skip")
    classes = sorted({name.rpartition(".")[0] for name in skips})
    with capsys.disabled():  # in the form that `./dev test` gathers into its summary
        print(f"\nSKIPPED [{len(skips)}] by rdma-core's suite, which passed {len(passes)}: "
              + ", ".join(classes))
    assert len(passes) >= LEAST_PASSES, skips
