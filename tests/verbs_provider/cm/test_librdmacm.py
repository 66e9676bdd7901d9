"""Gives the tests in librdmacm_test the links and the processes that they need."""

import os
import re

import pytest

from support.sandbox import BUILD_DIR

PROGRAM = BUILD_DIR / "bin/librdmacm_test"


def run_tests(sandbox, pattern):
    left_pid = str(sandbox.stat("left")["pid"])
    program = sandbox.start(PROGRAM, f"--gtest_filter={pattern}",
                            env={"UROCE": str(sandbox.executable), "LEFT_PID": left_pid})
    output = program.finish()
    assert "[ RUN      ]" in output
    return output


def test_librdmacm(sandbox, cable):
    run_tests(sandbox, "Librdmacm.*")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can drop root, or call chroot")
@pytest.mark.parametrize("case", [
    "DropsRootOnceItListens", "DropsRootOnceItHasAChannel", "ForksAWorkerThatDropsRoot",
    "IsJailedOnceItHasTheDevices"])
def test_a_confined_server(sandbox, cable, case):
    assert "uroce:" not in run_tests(sandbox, f"AServer.{case}")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can drop root")
def test_a_server_that_becomes_a_guest_still_owns_its_qps(sandbox):
    sandbox.runtime_dir.mkdir()
    for folder in (sandbox.folder, sandbox.runtime_dir):
        folder.chmod(0o755)
    sandbox.add_cable("--group", "65534")
    run_tests(sandbox, "AServer.DropsRootOnceItListens")
    run_tests(sandbox, "AServer.DropsRootBeforeAnything")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can drop root")
def test_a_server_that_becomes_a_stranger_is_told_how_to_be_admitted(sandbox, cable):
    refusal = sandbox.uroce("run", "--", PROGRAM, "--gtest_filter=AServer.DropsRootBeforeAnything",
                            status=None)
    assert refusal.returncode != 0 and "--group" in refusal.stderr


def test_a_server_without_its_main_thread(sandbox, cable):
    run_tests(sandbox, "AServer.GoesOnWithoutItsMainThread")


def test_costs(sandbox, cable):
    run_tests(sandbox, "Cost.*")


def test_a_link_that_is_suspended_later(sandbox, cable):
    output = run_tests(sandbox, "ASuspendedLink.*")
    assert output.count("link left does not answer") == 1


@pytest.mark.parametrize("link_has_the_limit_too", [False, True])
def test_endpoints_under_the_usual_limit(sandbox, link_has_the_limit_too):
    if not link_has_the_limit_too:
        sandbox.add_loopback()
    output = sandbox.call("prlimit", "--nofile=1024", sandbox.executable, "run", "--", PROGRAM,
                          "--gtest_filter=Endpoints.*").stdout
    print(output)
    assert 320 <= int(re.findall(r"(\d+) endpoints", output)[0]) <= 341
