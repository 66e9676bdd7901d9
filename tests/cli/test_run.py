"""`uroce run` and `uroce env`."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from support.sandbox import End
from support.system import is_alive, wait_until

UNNAMED = (End(None), End(None))
either_way = pytest.mark.parametrize("mode", [[], ["--require-traffic"]], ids=["exec", "parent"])


def devices_in(output):
    return re.findall(r"^\s+(\S+)\s+[0-9a-f]{16}$", output, re.MULTILINE)


def devices(sandbox, *options):
    """Ours: the machine may have HCAs too."""
    real = {path.name for path in Path("/sys/class/infiniband").glob("*")}
    listed = devices_in(sandbox.uroce("run", *options, "--", "ibv_devices").stdout)
    return [name for name in listed if name not in real]


def start_sleeper(sandbox, *options):
    program = sandbox.start("sh", "-c", "echo started $$; exec sleep 300", options=options)
    program.wait_until(lambda: "started" in program.output, "the command starts")
    return program


def wait_until_an_unused_link_would_have_left(sandbox):
    """Watches a second automatic link leave, which was last used later."""
    shown = sandbox.uroce("run", "--lid", "--", sandbox.executable, "stat", "uroce0-lid", "--json")
    wait_until(lambda: not is_alive(json.loads(shown.stdout)["pid"]), "the unused link leaves")


def test_an_unprivileged_user_needs_no_set_up(unprivileged):
    assert unprivileged.call("id", "-u").stdout.strip() != "0"
    description = unprivileged.uroce("run", "--", "ibv_devinfo").stdout
    assert all(word in description for word in ("uroce0", "PORT_ACTIVE", "Ethernet"))
    for output in unprivileged.run_pair(UNNAMED, "ibv_rc_pingpong", "-g", "0", "-c"):
        assert "1000 iters" in output and "invalid data" not in output


def test_an_unprivileged_user_can_lay_a_cable(unprivileged):
    for output in unprivileged.run_pair(unprivileged.add_cable(), "ibv_rc_pingpong", "-g", "0"):
        assert "1000 iters" in output


def test_concurrent_runs_share_one_link(sandbox):
    runs = [sandbox.start(sandbox.executable, "link", "show", "--json") for _ in range(8)]
    outputs = {run.finish() for run in runs}
    assert len(outputs) == 1 and '"uroce0"' in outputs.pop()


def test_the_link_stays_for_a_command_and_leaves_after_it(sandbox):
    sleeper = start_sleeper(sandbox)
    [link] = sandbox.links()
    wait_until_an_unused_link_would_have_left(sandbox)
    assert sandbox.links() == [link]
    sleeper.kill()
    wait_until(lambda: not is_alive(link["pid"]), "the link leaves")
    assert list(sandbox.runtime_dir.glob("*.link")) == []


# It waits for the file `go`, and then lists and opens its device.
DAEMON = """
import ctypes, os, time
libc = ctypes.CDLL(None)
verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
folder = os.getcwd()
libc.daemon(0, 0)
if os.fork():
    os._exit(0)
os.closerange(0, 1024)
start, end = map(int, open("/proc/self/stat").read().split()[49:51])
ctypes.memset(start, 0, end - start)  # as setting a process title does
libc.prctl(4, 0)  # PR_SET_DUMPABLE, which hides most of /proc/PID from the link
for _ in range(6000):
    if not os.path.exists(folder + "/go"):
        time.sleep(0.01)
libc.prctl(4, 1)
device = verbs.ibv_get_device_list(None)[0]
opened = device and verbs.ibv_open_device(ctypes.c_void_p(device))
with open(folder + "/found", "w") as found:
    print("uroce0" if opened else "nothing", file=found)
"""
JOB = ("for _ in $(seq 600); do test -e go || sleep 0.1; done; "
       "echo $(ibv_devinfo -l | tail -n +2) >found")


@pytest.mark.parametrize("words", [
    ["--", "/usr/bin/python3", "-c", DAEMON],
    ["--no-preload", "--", "sh", "-c", f"({JOB}) >/dev/null 2>&1 &"],
    ["--", "sh", "-c", 'setsid -f sh -c "$0" <&- >&- 2>&-', JOB]], ids=["daemon", "job", "setsid"])
def test_the_link_stays_for_a_commands_descendants_and_leaves_after_them(unprivileged, words):
    found = unprivileged.folder / "found"
    try:
        unprivileged.uroce("run", *words)
        [link] = unprivileged.links()
        wait_until_an_unused_link_would_have_left(unprivileged)
    finally:
        (unprivileged.folder / "go").touch()
    assert "uroce0" in wait_until(lambda: found.exists() and found.read_text(), "it has looked")
    wait_until(lambda: not is_alive(link["pid"]), "the link leaves")


def test_a_link_that_a_command_adds_does_not_keep_the_automatic_one(sandbox):
    sandbox.uroce("run", "--", sandbox.executable, "link", "add", "inner")
    wait_until(lambda: [link["name"] for link in sandbox.links()] == ["inner"], "uroce0 leaves")


def test_a_run_outwaits_a_link_that_is_leaving(sandbox):
    """Such a link has removed its socket, but still holds its name."""
    start_sleeper(sandbox)
    [leaving] = sandbox.links()
    log = sandbox.runtime_dir / "uroce0.log"
    log.unlink()
    (sandbox.runtime_dir / "uroce0.link").unlink()
    try:
        run = sandbox.start("ibv_devices")
        run.wait_until(log.exists, "the run has tried to start a link")
    finally:
        sandbox.kill_process(leaving["pid"])
    assert "uroce0" in devices_in(run.finish())


def test_which_links_a_command_sees(sandbox):
    for name in ("a", "b", "c"):
        sandbox.add_loopback(name)
    assert devices(sandbox) == ["a", "b", "c"]
    assert devices(sandbox, "--link", "c", "--link=a", "--link", "c") == ["c", "a"]
    assert devices(sandbox, "--link", "b", "--", sandbox.executable, "run") == ["b"]
    assert devices(sandbox, "--link", "uroce0") == ["uroce0"]


def test_the_lid_link_is_shown_only_on_request(sandbox):
    start_sleeper(sandbox, "--lid")
    assert devices(sandbox) == ["uroce0"]
    assert devices(sandbox, "--lid") == ["uroce0-lid"]


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_and_streams_are_the_commands(sandbox, separator):
    words = ["--link", "--", "[a,b]", "", "two words", "--help"]
    script = 'cat; printf "%s\\n" "$@" >&2'
    result = sandbox.uroce("run", *separator, "sh", "-c", script, "sh", *words, input="in")
    assert (result.stdout, result.stderr.splitlines()) == ("in", words)


def test_closed_standard_streams_stay_closed(sandbox):
    sandbox.call("sh", "-c", '"$0" run -- test ! -e /proc/self/fd/1 <&- >&- 2>&-',
                 sandbox.executable)


@either_way
def test_the_status_is_the_commands(sandbox, mode):
    (sandbox.folder / "data").touch()
    sandbox.uroce("run", *mode, "--", "sh", "-c", "exit 42", status=42)
    sandbox.uroce("run", *mode, "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "not found" in sandbox.uroce("run", *mode, "--", "nonesuch", status=127).stderr
    assert "denied" in sandbox.uroce("run", *mode, "--", "./data", status=126).stderr


@either_way
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signals_reach_the_command(sandbox, mode, number):
    sleeper = start_sleeper(sandbox, *mode)
    command_pid = int(sleeper.output.split()[1])
    os.kill(sleeper.pid, number)
    assert sleeper.wait() == -number
    wait_until(lambda: not is_alive(command_pid), "the command ends")


def test_a_command_may_handle_a_signal_that_was_passed_on(sandbox):
    script = 'trap "exit 7" TERM; echo started; while :; do sleep 0.05; done'
    program = sandbox.start("sh", "-c", script, options=["--require-traffic"])
    program.wait_until(lambda: "started" in program.output, "the command starts")
    os.kill(program.pid, signal.SIGTERM)
    assert program.wait() == 7


def test_the_command_has_no_child_or_descriptor_of_ours(sandbox):
    result = sandbox.uroce("run", "--", sys.executable, "-c",
                           "import os; print(os.listdir('/proc/self/fd')); os.wait()", status=1)
    assert result.stdout == "['0', '1', '2', '3']\n"
    assert "ChildProcessError" in result.stderr


def test_require_traffic(sandbox, loopback):
    sandbox.run_pair(loopback, "ibv_rc_pingpong", "-g", "0", options=["--require-traffic"])
    message = sandbox.uroce("run", "--require-traffic", "--", "ibv_devinfo", status=1).stderr
    assert "no RoCE packet moved on loop" in message


def test_require_traffic_counts_roce_packets_and_not_frames(sandbox, cable):
    sandbox.run_pair((cable[0], cable[0]), "ibv_rc_pingpong", "-g", "0",
                     options=["--require-traffic"])
    only_arp = f"{sandbox.executable} ping 198.18.0.99 -c 1 -W 0.1; true"
    sandbox.uroce("run", "--link", "left", "--require-traffic", "sh", "-c", only_arp, status=1)


def test_the_callers_libraries_are_kept_and_ours_come_once(sandbox):
    run = [sandbox.executable, "run", "--"]
    theirs = {"LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/opt/theirs"}
    result = sandbox.call(*run, *run, "printenv", *theirs, env=theirs)
    folder = sandbox.executable.parents[1] / "lib/uroce"
    assert result.stdout.splitlines() == [f"{folder}/liburoce.so:libm.so.6", "/opt/theirs"]


def test_no_preload(sandbox):
    assert devices(sandbox, "--no-preload") == ["uroce0"]
    nested = sandbox.uroce("run", "--", sandbox.executable, "run", "--no-preload", "--", "env")
    assert "liburoce" not in nested.stdout


def test_a_link_started_within_a_run_is_free_of_the_provider(sandbox):
    sandbox.uroce("run", "--", sandbox.executable, "link", "add", "inner")
    process = Path(f"/proc/{sandbox.stat('inner')['pid']}")
    assert b"lib/uroce" not in (process / "environ").read_bytes()
    assert "lib/uroce" not in (process / "maps").read_text()


def test_uroce_may_be_installed_under_a_name_with_spaces(sandbox, install):
    install(sandbox, "my tools: new")
    result = sandbox.uroce("run", "--", "ibv_devices")
    assert "uroce0" in devices_in(result.stdout) and result.stderr == ""


def test_a_relative_runtime_folder_survives_a_change_of_folder(sandbox):
    result = sandbox.uroce("run", "--", "sh", "-c", "cd / && ibv_devices",
                           env={"UROCE_RUNTIME_DIR": sandbox.runtime_dir.name})
    assert "uroce0" in devices_in(result.stdout)


def test_env_leaves_a_link_that_outlives_the_shell(sandbox):
    sandbox.uroce("run", "--", "true")
    printed = sandbox.uroce("env")
    assert "uroce link del uroce0" in printed.stderr
    wait_until_an_unused_link_would_have_left(sandbox)
    assert "uroce0" in devices_in(sandbox.call("sh", "-c", printed.stdout + "ibv_devices").stdout)


def test_env_quotes_for_the_shell(sandbox):
    awkward = "/it's $(a) `b` \"c\" \\d"
    exports = sandbox.uroce("env", "--no-preload", env={"LD_LIBRARY_PATH": awkward}).stdout
    value = sandbox.call("sh", "-c", exports + "printenv LD_LIBRARY_PATH").stdout
    assert value.endswith(f":{awkward}\n")
