"""Programs under memcheck, from an installed copy. UROCE_TEST_VALGRIND names another valgrind."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.installed import output_of, slow, stranger
from support.system import is_alive, wait_until

ERROR_STATUS = 9
VALGRIND = [os.environ.get("UROCE_TEST_VALGRIND", "valgrind"), "--quiet",
            f"--error-exitcode={ERROR_STATUS}"]

pytestmark = pytest.mark.skipif(not shutil.which(VALGRIND[0]), reason="valgrind is not installed")


@pytest.fixture(scope="module")
def linked(prefix):
    with stranger() as user:
        user.executable = prefix / "bin/uroce"
        yield user, user.add_cable()


@pytest.fixture(scope="module")
def memcheck_user(linked):
    program = linked[0].folder / "memcheck_user"
    output_of("cc", "-g", "-Wall", "-Werror", Path(__file__).with_name("memcheck_user.c"),
              "-o", program, "-libverbs")
    return program


@pytest.fixture
def user(linked):
    """Whatever the test runs must cross the link."""
    user, (end, _) = linked
    before = user.counter(end.link, "rx_roce_packets")
    yield user
    assert user.counter(end.link, "rx_roce_packets") > before


@pytest.fixture
def ends(linked):
    return linked[1]


def assert_silent(*outputs):
    """Valgrind's warnings, such as of an unknown system call, do not change its status."""
    for output in outputs:
        assert not re.search(r"^(==|--|\*\*)\d+(==|--|\*\*)", output, re.M), output


def test_pingpong_is_clean(user, ends):
    outputs = user.run_pair(ends, *VALGRIND, "ibv_rc_pingpong", "-g", "0", "-c", "-n", "20")
    assert_silent(*outputs)
    assert all("20 iters" in output and "invalid data" not in output for output in outputs)


@slow
@pytest.mark.parametrize("command", [
    "ibv_rc_pingpong -g 0 -c -n 20 --events --new_send --size 64",
    "ibv_ud_pingpong -g 0 -c -n 20", "ibv_srq_pingpong -g 0 -c -n 20",
    "ib_send_bw -F -n 20", "ib_read_lat -F -n 20"])
def test_other_programs_are_clean(user, ends, command):
    assert_silent(*user.run_pair(ends, *VALGRIND, *command.split()))


@slow
def test_rping_is_clean(user, ends):
    command = [*VALGRIND, "rping", "-a", ends[0].ipv4, "-V", "-v", "-C", "3"]
    server = user.start(*command, "-s", options=ends[0].run_options)
    server.wait_until(lambda: user.stat(ends[0].link)["objects"]["cm_listeners"], "it listens")
    output = user.start(*command, "-c", options=ends[1].run_options).finish()
    assert_silent(output, server.finish())
    assert output.count("ping data") == 3


@pytest.fixture
def start(user, ends, memcheck_user):
    return lambda deed: user.start(*VALGRIND, memcheck_user, deed, options=ends[0].run_options)


@slow
def test_all_that_arrives_is_defined(start):
    assert start("nothing").finish() == "done\n"


@slow
@pytest.mark.parametrize("deed", ["lose-a-region", "protect-a-region"])
def test_the_provider_still_hears_of_changes_to_memory(start, deed):
    assert start(deed).finish() == "done\n"


@slow
def test_unset_bytes_beside_those_that_arrived_are_reported(start):
    program = start("use-unset-bytes")
    assert program.wait() == ERROR_STATUS
    assert re.findall(r"uninitialised.*\n.* at 0x\w+: (\w+)", program.output) == ["use_unset_bytes"]


@slow
def test_objects_go_with_the_process_though_its_child_has_its_sockets(user, ends, start):
    child = int(re.search(r"child (\d+)", start("leave-a-child").finish())[1])
    try:
        wait_until(lambda: not user.stat(ends[0].link)["clients"], "the link lets go")
        assert is_alive(child)
    finally:
        user.kill_process(child)
