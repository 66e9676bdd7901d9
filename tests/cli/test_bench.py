"""uroce bench. The runs are tiny, and nothing here asserts on speed."""

import contextlib
import json
import os
import re
import signal
import socket
import statistics
import sys
from pathlib import Path

import pytest

from support.installed import slow
from support.page import MARKUP, Report
from support.sandbox import BUILD_DIR
from support.system import PATIENCE_SECONDS, free_tcp_port, is_alive, status_of, wait_until

STORED = Path(__file__).parent / "results/format-1.json"
TINY = ("--sizes", "4096", "--latency-sizes", "2", "--qps", "2", "--iterations", "20",
        "--output", "run")

# What ibv_devinfo prints for an HCA whose second port is the active one.
HCA = """hca_id:\tmlx5_0
\tvendor_id:\t0x02c9
\t\tport:\t1
\t\t\tstate:\t\tPORT_DOWN (1)
\t\t\tGID[  0]:\t::ffff:198.18.1.1, RoCE v2
\t\tport:\t2
\t\t\tstate:\t\tPORT_ACTIVE (4)
\t\t\tactive_mtu:\t1024 (3)
\t\t\tlink_layer:\tEthernet
\t\t\tGID[  0]:\tfe80:0000:0000:0000:0000:00ff:fe00:0001, RoCE v1
\t\t\tGID[  1]:\tfe80::ff:fe00:1, RoCE v2
\t\t\tGID[  2]:\t0000:0000:0000:0000:0000:ffff:c612:0001, RoCE v1
\t\t\tGID[  3]:\t::ffff:198.18.0.1, RoCE v2
"""
# Listens as a server. As a client it notes its arguments, and gives the next of three results.
FAKE_PERFTEST = f"""#!{sys.executable} -S
import os, socket, sys
words = sys.argv[1:]
if words[0] != "127.0.0.1":
    socket.create_server(("127.0.0.1", int(words[words.index("-p") + 1]))).accept()
with open("calls", "a+") as calls:
    print(*words, file=calls)
    calls.seek(0)
    earlier = len(calls.readlines()) - 1
rate = [1, 0.5, 8, 0.5, 2, 0.5][earlier]
if earlier < int(os.environ.get("FAILED_CALIBRATIONS", 0)):
    print(" #bytes\\nCorrelation coefficient r^2: 0.898915 < 0.9\\n 1000 5 0.00 0.00 0.000000")
    sys.exit()
print(" Outstand reads  : 16\\n #bytes #iterations\\n 1000 5 0.00 1536.00", rate)
"""


def stored_run(sandbox):
    run = json.loads((sandbox.folder / "run.json").read_text())
    return run, {result["test"]: result for result in run["results"]}


def ways_in(run):
    return [(result["test"], result.get("memory"), result.get("way")) for result in run["results"]]


def write_variant(sandbox, label, **changes):
    """Writes LABEL.json: the stored run's first case, with the changes."""
    run = json.loads(STORED.read_text())
    run.update(label=label, results=[{**run["results"][0], **changes}])
    (sandbox.folder / f"{label}.json").write_text(json.dumps(run))
    return f"{label}.json"


def compare(sandbox, *files):
    """Returns the text on the terminal, and that of the page."""
    output = sandbox.uroce("bench", "compare", *files, "--html", "page.html").stdout
    return output, Report(sandbox.folder / "page.html").text


def listen(sandbox, *options, env=None):
    port = free_tcp_port()
    server = sandbox.spawn(sandbox.executable, "bench", "--listen", "127.0.0.1", "--port", port,
                           *options, env=env)
    server.wait_until(lambda: "Waiting" in server.output, "the server listens")
    return server, port


def processes_under(sandbox, *names):
    """Those of the names whose runtime folder is in the sandbox."""
    mark = f"UROCE_RUNTIME_DIR={sandbox.folder}/".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (status_of(process.name).get("Name") in names
                    and mark in (process / "environ").read_bytes()):
                found.append(int(process.name))
    return found


@pytest.fixture
def hca(sandbox):
    """Puts stand-ins for an HCA's ibv_devinfo and ib_read_bw on the sandbox's PATH."""
    scripts = {"ibv_devinfo": f"#!/bin/sh\necho '{HCA}'", "ib_read_bw": FAKE_PERFTEST}
    for name, script in scripts.items():
        (sandbox.folder / name).write_text(script)
        (sandbox.folder / name).chmod(0o755)
    sandbox.env["PATH"] = str(sandbox.folder)
    return ("bench", "--device", "mlx5_0", "--tests", "read_bw", "--qps", "1", "--output", "run")


def test_every_test_runs_on_a_cable_of_its_own(sandbox):
    (sandbox.folder / "tmp").mkdir()
    sandbox.uroce("bench", *TINY, "--repeats", "1", "--label", MARKUP,
                  env={"TMPDIR": str(sandbox.folder / "tmp")})
    run, results = stored_run(sandbox)
    assert set(results) == {f"{what}_{kind}" for what in ("write", "read", "send", "tcp", "ucx")
                            for kind in ("bw", "lat")}
    assert (run["format_version"], run["complete"], run["settings"]["mtu"]) == (1, True, "4096")
    assert run["client"]["gid"] == "::ffff:198.18.0.2"
    assert run["server"]["gid"] == "::ffff:198.18.0.1"
    assert (run["client"]["kernel"], run["client"]["tcp interface"]) == (os.uname().release, "lo")
    assert {"gbps", "cpu_ms_per_gigabit", "uroced_cores"} <= set(results["write_bw"]["metrics"])
    assert "uroced_cores" not in results["tcp_bw"]["metrics"]
    assert {way[1:] for way in ways_in(run)} == {("malloc", "copied"), (None, None)}
    latency = results["send_lat"]["metrics"]
    assert latency["p50_us"]["median"] <= latency["p99_us"]["median"]
    assert list((sandbox.folder / "tmp").iterdir()) == []

    report = Report(sandbox.folder / "run.html")
    assert {"svg", "circle", "table"} <= report.tags and MARKUP in report.text
    assert "script" not in report.tags and not report.attributes & {"src", "href"}


def test_two_machines(sandbox, cable):
    server, port = listen(sandbox, "--device", "left")
    sandbox.uroce("bench", "--server", "127.0.0.1", "--port", port, "--device", "right", *TINY,
                  "--tests", "write_bw", "--repeats", "1", "--post-list", "32",
                  "--memory", "malloc,shared")
    server.finish()
    run, results = stored_run(sandbox)
    assert (run["client"]["device"], run["server"]["device"]) == ("right", "left")
    assert "uroced_cores" in results["write_bw"]["metrics"]
    assert sandbox.counter("left", "port_rcv_bytes") > 32 * 4096
    assert ways_in(run) == [("write_bw", "malloc", "copied"), ("write_bw", "shared", "mapped")]


@pytest.mark.parametrize("tests", [
    "send_lat", pytest.param("write_bw,read_bw,send_bw,write_lat,read_lat,tcp_lat", marks=slow)])
def test_iwarp_on_links_of_its_own(sandbox, tests):
    said = sandbox.uroce("bench", "--transport", "iwarp", *TINY, "--tests", tests, "--repeats", 1,
                         "--memory", "shared")
    run, results = stored_run(sandbox)
    assert set(results) == set(tests.split(",")) and "The transport was iWARP" in said.stdout
    assert run["settings"]["transport"] == run["server"]["transport"] == "iwarp"
    assert {way for _, memory, way in ways_in(run) if memory} == {"mapped"}
    assert "mtu" not in run["settings"] and "gid" not in run["client"]
    assert "transport differs: roce in stored, iwarp in" in compare(sandbox, STORED, "run.json")[0]


def test_iwarp_between_two_machines(network):
    server_host, client_host = hosts = network.pair()
    for host in hosts:
        host.share("--transport", "iwarp")
    server = server_host.spawn(server_host.executable, "bench", "--listen", server_host.ipv4,
                               "--device", "roce")
    server.wait_until(lambda: "Waiting" in server.output, "the server listens")
    client_host.uroce("bench", "--server", server_host.ipv4, "--device", "roce", *TINY,
                      "--tests", "read_bw", "--repeats", 1)
    server.finish()
    assert "gbps" in stored_run(client_host)[1]["read_bw"]["metrics"]
    assert server_host.counter("roce", "rx_read_requests") > 0


def test_an_iwarp_nic_is_met_at_an_address_that_the_user_gives(sandbox, hca):
    (sandbox.folder / "ibv_devinfo").write_text(f"#!/bin/sh\necho '\ttransport:\tiWARP (1)\n{HCA}'")
    assert "give it to --listen" in sandbox.uroce(*hca, status=1).stderr
    server, port = listen(sandbox, "--device", "mlx5_0")
    sandbox.uroce(*hca, "--server", "127.0.0.1", "--port", port, "--sizes", 1000, "--repeats", 1)
    server.finish()
    words = set((sandbox.folder / "calls").read_text().split())
    assert "-R" in words and not words & {"-m", "-x"}


def test_the_way_is_what_the_links_of_both_machines_count(sandbox, cable):
    server, port = listen(sandbox, "--device", "left", env={"UROCE_MEMORY": "copy"})
    sandbox.uroce("bench", "--server", "127.0.0.1", "--port", port, "--device", "right", *TINY,
                  "--tests", "send_lat", "--repeats", "2", "--memory", "shared")
    server.finish()
    result = stored_run(sandbox)[1]["send_lat"]
    assert (result["way"], result["bytes_mapped"], result["bytes_copied"]) == (
        "mixed", sandbox.counter("right", "bytes_mapped"), sandbox.counter("left", "bytes_copied"))


def test_a_client_cannot_name_a_file(sandbox):
    server, port = listen(sandbox)
    request = {"request": "start", "test": "write_bw", "bytes": 64, "qps": 1,
               "memory": str(sandbox.folder / "file")}
    with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as client:
        client.sendall(json.dumps(request).encode() + b"\n")
        with client.makefile() as replies:
            assert "no such kind of memory" in json.loads(replies.readline())["error"]
    server.finish()


def test_both_ways_in_one_run(sandbox, loopback):
    output = sandbox.uroce("bench", "--device", "loop", "--tests", "read_bw,write_lat,tcp_lat",
                           "--sizes", "70001", "--qps", "3", "--latency-sizes", "2",
                           "--iterations", "20", "--repeats", "1", "--output", "run",
                           "--memory", "shared,malloc").stdout
    run, _ = stored_run(sandbox)
    assert ways_in(run) == [("read_bw", "malloc", "copied"), ("read_bw", "shared", "mapped"),
                            ("write_lat", "malloc", "copied"), ("write_lat", "shared", "mapped"),
                            ("tcp_lat", None, None)]
    for name in ("bytes_mapped", "bytes_copied"):
        counted = sum(result.get(name, 0) for result in run["results"])
        assert counted == sandbox.counter("loop", name)
    for text in (output, Report(sandbox.folder / "run.html").text, *compare(sandbox, "run.json")):
        assert len(re.findall(r"malloc\s*copied|shared\s*mapped", text)) == 4


def test_an_hca_has_no_way(sandbox, hca):
    output = sandbox.uroce(*hca, "--sizes", "1000", "--repeats", "1", "--memory", "shared").stdout
    assert "--mmap=" in (sandbox.folder / "calls").read_text()
    assert ways_in(stored_run(sandbox)[0]) == [("read_bw", "shared", None)]
    assert "Way" not in output


def test_a_shared_buffer_beyond_the_machines_memory_fails_the_case(sandbox, hca):
    # The limit keeps the machine safe if the check is missing.
    output = sandbox.call("/usr/bin/prlimit", "--fsize=1000000", sandbox.executable, *hca,
                          "--memory", "shared", "--sizes", f"1000,{1 << 30}", "--qps", "16384",
                          "--repeats", "1", status=1).stdout
    assert "needs 33554432 MiB" in output and "`ulimit -f`" in output


def test_a_busy_machine_and_scattered_samples_are_warned_of(sandbox, hca):
    for _ in range(2):
        spinner = sandbox.spawn(sys.executable, "-c", f"""import signal
signal.alarm({PATIENCE_SECONDS})
print("spinning", flush=True)
while True: pass""")
        spinner.wait_until(lambda: "spinning" in spinner.output, "the other work starts")
    output = sandbox.uroce(*hca, "--sizes", "1000", "--repeats", "3").stdout
    run, results = stored_run(sandbox)
    assert len(results["read_bw"]["metrics"]["other_cores"]["samples"]) == 3
    busy, scattered = run["warnings"]
    assert "busy with other work" in busy and "read_bw, 1000 B lie far apart" in scattered
    for text in (output, Report(sandbox.folder / "run.html").text):
        assert busy in text and scattered in text


@pytest.mark.parametrize("gbps, other_cores, warning", [
    ([9, 10, 11], [0, 2, 0.4], None),
    ([9, 10, 12], [0, 0, 0], "far apart"),
    ([9, 10, 11], [0, 0.6, 0.6], "other work"),
])
def test_where_the_warnings_begin(sandbox, gbps, other_cores, warning):
    metrics = {"gbps": {"samples": gbps}, "other_cores": {"samples": other_cores}}
    output, _ = compare(sandbox, write_variant(sandbox, "run", metrics=metrics))
    assert output.count("WARNING") == bool(warning) and (warning or "") in output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
@pytest.mark.parametrize("device, links", [((), 2), (("--device", "uroce0"), 1)],
                         ids=["cable", "automatic"])
def test_all_that_it_starts_has_its_own_session_and_ends(sandbox, device, links, ending):
    temporary = sandbox.folder / "tmp"
    temporary.mkdir()
    bench = sandbox.spawn(sandbox.executable, "bench", *device, *TINY, "--tests", "write_bw",
                          "--memory", "shared", "--seconds", "50", env={"TMPDIR": str(temporary)})
    bench.wait_until(lambda: "[1/5]" in bench.output, "the links run")
    bench.wait_until(lambda: len(processes_under(sandbox, "ib_write_bw")) == 2, "perftest runs")
    started = processes_under(sandbox, "ib_write_bw", "uroced")
    assert len(started) == 2 + links and [os.getsid(pid) for pid in started] == started
    for pid in processes_under(sandbox, "ib_write_bw"):
        buffer = os.stat(f"/proc/{pid}/fd/3")
        assert (buffer.st_nlink, buffer.st_size) == (0, 2 * 2 * os.sysconf("SC_PAGESIZE"))

    os.killpg(bench.pid, ending)
    status = bench.wait()
    wait_until(lambda: not any(map(is_alive, started)), "all of it has ended")
    if ending == signal.SIGINT:
        assert status == 1 and list(temporary.iterdir()) == []


def test_an_hca_gets_its_roce_v2_gid_and_interleaved_repeats(sandbox, hca):
    sandbox.uroce(*hca, "--sizes", "1000,2000", "--repeats", "3")
    calls = (sandbox.folder / "calls").read_text().splitlines()
    assert ["-s 1000" in call for call in calls] == [True, False] * 3
    for words in ("--use_old_post_send", "-d mlx5_0 -i 2 -x 3", "-m 1024", "-o 16", "-Q 16"):
        assert words in calls[0]
    assert stored_run(sandbox)[0]["results"][0]["metrics"]["gbps"] == {
        "samples": [8, 64, 16], "median": 16, "min": 8, "max": 64}


def test_large_messages_are_not_rounded_to_whole_ones_a_second(sandbox, hca):
    sandbox.uroce(*hca, "--sizes", str(1 << 30), "--repeats", "1")
    gbps = stored_run(sandbox)[1]["read_bw"]["metrics"]["gbps"]["median"]
    assert gbps == pytest.approx(1.5 * 8 * (1 << 30) / 1e9)


@pytest.mark.parametrize("failures, status", [(3, 0), (4, 1)])
def test_a_failed_calibration_of_perftests_clock_is_tried_again(sandbox, hca, failures, status):
    sandbox.uroce(*hca, "--sizes", "1000", "--repeats", "1", status=status,
                  env={"FAILED_CALIBRATIONS": str(failures)})
    assert len((sandbox.folder / "calls").read_text().splitlines()) == 4
    assert ("error" in stored_run(sandbox)[1]["read_bw"]) == bool(status)


def test_a_setting_that_perftest_changes_fails_the_case(sandbox, hca):
    output = sandbox.uroce(*hca, "--sizes", "1000", "--read-depth", "64", status=1).stdout
    result = stored_run(sandbox)[1]["read_bw"]
    assert "from 64 to 16" in output and "from 64 to 16" in result["error"]
    assert result["metrics"] == {}


def test_an_interrupt_keeps_the_samples(sandbox, loopback):
    bench = sandbox.spawn(sandbox.executable, "bench", "--device", "loop", *TINY,
                          "--tests", "read_lat", "--repeats", "100")
    bench.wait_until(lambda: "[2/100]" in bench.output, "a sample is taken")
    bench.process.send_signal(signal.SIGINT)
    assert bench.wait() == 1 and "cut short" in bench.output
    run, results = stored_run(sandbox)
    assert not run["complete"] and results["read_lat"]["metrics"]["mean_us"]["samples"]


@pytest.mark.parametrize("line, status, cause", [
    ("--tests write", 2, "write_bw"),
    ("--sizes 64,0", 2, "--sizes"),
    ("--memory /dev/shm/file", 2, "malloc,shared"),
    ("--server-device a", 2, "--device"),
    ("--mtu 1500", 1, "1024, 2048"),
    ("--post-list 24", 1, "multiple of --cq-moderation"),
    ("--output missing/run", 1, "cannot write missing/run.json"),
    ("--device nonesuch", 1, "cannot open device nonesuch"),
    ("--server 127.0.0.1", 1, "--device"),
])
def test_mistakes(sandbox, line, status, cause):
    assert cause in sandbox.uroce("bench", *line.split(), status=status).stderr


def test_compare_gives_ratios_and_flags_settings(sandbox):
    other = json.loads(STORED.read_text())
    other.update(label=MARKUP, a_later_key=[])
    other["settings"]["mtu"] = "1024"
    samples = other["results"][0]["metrics"]["gbps"]["samples"]
    samples[:] = [3 * statistics.median(samples)]
    other["results"].append({**other["results"][0], "test": MARKUP})
    (sandbox.folder / "other.json").write_text("\ufeff" + json.dumps(other))

    output = sandbox.uroce("bench", "compare", STORED, "other.json", "--html", "both.html").stdout
    report = Report(sandbox.folder / "both.html")
    for text in (output, report.text):
        assert text.count("3.00x") == 1 and text.count("differs") == 1
        assert f"mtu differs: 4096 in stored, 1024 in {MARKUP}" in text
    assert "script" not in report.tags
    assert "differs" not in sandbox.uroce("bench", "compare", STORED, STORED).stdout


def test_compare_keeps_ways_and_kinds_of_memory_apart(sandbox):
    mapped = write_variant(sandbox, "a", memory="shared", bytes_mapped=1 << 40, bytes_copied=0)
    copied = write_variant(sandbox, "b", memory="shared", bytes_mapped=0, bytes_copied=1 << 40)
    for text in compare(sandbox, mapped, copied):
        assert "differs in 1 case: mapped in a, copied in b" in text and "1.00x" not in text
    for text in compare(sandbox, mapped, mapped):
        assert "differs" not in text and "1.00x" in text
    for text in compare(sandbox, STORED, mapped):
        assert "1.00x" not in text


def test_a_file_that_names_no_memory_is_compared_as_mallocs(sandbox, hca):
    sandbox.uroce(*hca, "--sizes", "1000", "--repeats", "1")
    run, results = stored_run(sandbox)
    del run["settings"]["memory"], run["warnings"], results["read_bw"]["memory"]
    (sandbox.folder / "earlier.json").write_text(json.dumps(run))
    for text in compare(sandbox, "earlier.json", "run.json"):
        assert "1.00x" in text and "differs" not in text


@pytest.mark.parametrize("change, cause", [
    (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "later uroce"),
    (lambda text: text.replace('"qps": 1', '"qps": -1'), "qps is not a count"),
    (lambda text: text.replace('"qps": 1', '"qps": 1, "bytes_mapped": -1'), "not a count"),
    (lambda text: text[:200], "parse error"),
    (lambda text: "[]", "not a result"),
    (lambda text: "[" * 100000, "nested"),
])
def test_compare_refuses_other_files(sandbox, change, cause):
    (sandbox.folder / "bad.json").write_text(change(STORED.read_text()))
    message = sandbox.uroce("bench", "compare", STORED, "bad.json", status=1).stderr
    assert "bad.json" in message and cause in message


def test_dev_bench_judges_its_rows(sandbox):
    script = Path(__file__).parents[2] / "perf/bench.py"
    result = sandbox.call(sys.executable, "-B", script, "--only", "READ 64 KiB", "--repeats", "1",
                          env={"UROCE_BUILD_DIR": str(BUILD_DIR)}, status=None)
    tcp, read = map(float, re.findall(r"([\d.]+) +Gb/s", result.stdout))
    ratio, verdict = re.search(r"([\d.]+) +x TCP 64 KiB +at least 1.6 +(\w+)",
                               result.stdout).groups()
    rounding = 0.005 * (1 + float(ratio)) + 0.0005 * tcp
    assert float(ratio) * tcp == pytest.approx(read, abs=1.01 * rounding)
    assert (verdict, result.returncode) in [("holds", 0), ("MISSED", 1)]
    assert float(ratio) >= 1.6 if verdict == "holds" else float(ratio) <= 1.6
