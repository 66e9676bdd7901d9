"""Links and commands under resource limits, in a bad runtime folder, or with closed streams."""

import os
import signal
import sys
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR, End

MIB = 1 << 20
RESULTS = Path(__file__).parent / "results/format-1.json"

# Prints the errno of a CQ of 256 MiB, and then how many small CQs it got.
LARGE_THEN_SMALL = """
import ctypes
verbs = ctypes.CDLL("libibverbs.so.1", use_errno=True)
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = verbs.ibv_create_cq.restype = ctypes.c_void_p
device = verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
def create(entries):
    return verbs.ibv_create_cq(ctypes.c_void_p(device), entries, None, None, 0) is not None
print(0 if create(1 << 22) else ctypes.get_errno(), sum(create(8000) for _ in range(40)))
"""


def under(sandbox, limit, *words, **options):
    return sandbox.call("prlimit", limit, sandbox.executable, *words, **options)


def check_it_works(sandbox):
    for output in sandbox.run_pair((End("a"), End("a")), "ibv_rc_pingpong", "-g0", "-n10"):
        assert "10 iters" in output


@pytest.mark.parametrize("limit, flag", [
    ("--fsize=0", "f"), ("--fsize=4096", "f"), (f"--as={60 * MIB}", "v"),
    (f"--as={150 * MIB}", "v"), (f"--data={8 * MIB}", "d"), ("--nofile=7", "n"),
    ("--nofile=12", "n"), ("--nofile=20", "n")])
def test_a_link_that_cannot_start_names_the_limit(sandbox, limit, flag):
    assert f"`ulimit -{flag}`" in under(sandbox, limit, "link", "add", "a", status=1).stderr
    assert sandbox.links() == []


def test_the_log_has_the_cause_too(sandbox):
    assert "`ulimit -f`" in under(sandbox, "--fsize=4096", "run", "true", status=125).stderr
    assert "`ulimit -f` is 4 KiB" in (sandbox.runtime_dir / "uroce0.log").read_text()


@pytest.mark.parametrize("threads", [1, 2, 3, 4])
def test_a_limit_on_processes_is_named(unprivileged, threads):
    result = under(unprivileged, f"--nproc={threads}", "link", "add", "a", status=1)
    assert f"`ulimit -u` is {threads}" in result.stderr


@pytest.mark.parametrize("limit", [f"--fsize={2 * MIB}", "--memlock=0", f"--as={2048 * MIB}"])
def test_a_link_works_under_a_limit_that_leaves_it_room(unprivileged, limit):
    under(unprivileged, limit, "link", "add", "a")
    check_it_works(unprivileged)


@pytest.mark.parametrize("words", [
    ["link", "add", "a", "--cable", "cable", "--address", "198.18.0.1/24"],
    ["switch", "--cable", "one", "--cable", "two", "--duration", "1s"]], ids=["link", "switch"])
def test_a_cable_that_could_never_come_up_is_refused(sandbox, words):
    message = under(sandbox, f"--fsize={2 * MIB}", *words, status=1).stderr
    assert "a cable needs" in message and "`ulimit -f`" in message


@pytest.mark.parametrize("resource, flag", [("fsize", "f"), ("as", "v")])
def test_a_queue_beyond_the_links_limit_is_refused(sandbox, loopback, resource, flag):
    pid = sandbox.stat("loop")["pid"]
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[0])
    most = 4 * MIB if resource == "fsize" else pages * os.sysconf("SC_PAGE_SIZE") + 128 * MIB
    sandbox.call("prlimit", f"--pid={pid}", f"--{resource}={most}")
    result = sandbox.uroce("run", "--", sys.executable, "-c", LARGE_THEN_SMALL)
    assert result.stdout == "12 40\n" and f"`ulimit -{flag}`" in result.stderr
    assert sandbox.stat("loop")["pid"] == pid


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_signal_during_the_start_is_named(sandbox, install, number):
    uroced = install(sandbox, "prefix") / "bin/uroced"
    uroced.write_text(f"#!/bin/sh\necho last words\nkill -{int(number)} $$\n")
    cause = f"killed by signal {int(number)} ({signal.strsignal(number)})"
    message = sandbox.uroce("link", "add", "a", status=1).stderr
    assert cause in message and "last words" in message
    assert cause in (sandbox.runtime_dir / "a.log").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
@pytest.mark.parametrize("options, status, expected", [
    ("ro", 125, "Read-only file system"), ("nr_inodes=2", 125, "No space left on device"),
    ("size=4k", 0, "uroce0")])
def test_a_runtime_folder_that_is_full_or_read_only(sandbox, options, status, expected):
    sandbox.runtime_dir.mkdir()
    script = (f'mount -t tmpfs -o {options} none run && "$0" run -- ibv_devices && '
              '"$0" link del uroce0')
    result = sandbox.call("unshare", "--mount", "sh", "-c", script, sandbox.executable,
                          status=status)
    assert expected in result.stdout + result.stderr


def test_output_beyond_the_limit_is_an_error(sandbox, loopback):
    message = under(sandbox, "--fsize=100", "bench", "compare", RESULTS, "--html", "page.html",
                    status=1).stderr
    assert "cannot write page.html" in message and "`ulimit -f`" in message
    for words, status in (("stat", 1), ("--help", 1), ("switch --help", 1), ("lab --help", 4)):
        result = sandbox.call("prlimit", "--fsize=100", "sh", "-c", f'exec "$0" {words} >output',
                              sandbox.executable, status=status)
        assert "cannot write the output" in result.stderr and "`ulimit -f`" in result.stderr


def test_the_command_still_gets_the_limits_signal(sandbox, loopback):
    under(sandbox, "--fsize=1", "run", "--", "sh", "-c", "echo long >file", status=-signal.SIGXFSZ)


def test_a_link_with_closed_streams_keeps_its_files_clean(sandbox):
    link = sandbox.spawn("sh", "-c", 'exec "$0" --name a <&- >&- 2>&-', BUILD_DIR / "bin/uroced")
    link.wait_until(sandbox.links, "the link runs")
    assert [os.readlink(f"/proc/{link.pid}/fd/{stream}") for stream in range(3)] == ["/"] * 3
    check_it_works(sandbox)


def test_text_for_a_closed_stream_stays_out_of_a_capture(sandbox, loopback):
    sandbox.call("sh", "-c", '"$0" capture loop -w frames --duration 0.1 >&- 2>&-',
                 sandbox.executable)
    frames = (sandbox.folder / "frames").read_bytes()
    assert frames.startswith(b"\n\r\r\n") and b"Capturing" not in frames


def test_a_closed_output_is_an_error_and_not_a_socket(sandbox, loopback):
    for words, status in (("ping 127.0.0.1 -c 1", 2), ("capture loop --duration 0.1", 1)):
        result = sandbox.call("sh", "-c", f'"$0" {words} >&-', sandbox.executable, status=status)
        assert "cannot write" in result.stderr
