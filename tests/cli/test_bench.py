"""uroce bench. The runs are tiny, and nothing here asserts on speed."""

import json
import os
import re
import signal
import statistics
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support.sandbox import BUILD_DIR
from support.system import free_tcp_port

STORED = Path(__file__).parent / "results/format-1.json"
TINY = ("--sizes", "4096", "--latency-sizes", "2", "--qps", "2", "--iterations", "20",
        "--output", "run")
MARKUP = '<script>alert("&")</script>'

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


class Report(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def stored_run(sandbox):
    run = json.loads((sandbox.folder / "run.json").read_text())
    return run, {result["test"]: result for result in run["results"]}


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
    latency = results["send_lat"]["metrics"]
    assert latency["p50_us"]["median"] <= latency["p99_us"]["median"]
    assert list((sandbox.folder / "tmp").iterdir()) == []

    report = Report(sandbox.folder / "run.html")
    assert {"svg", "circle", "table"} <= report.tags and MARKUP in report.text
    assert "script" not in report.tags and not report.attributes & {"src", "href"}


def test_two_machines(sandbox, cable):
    port = free_tcp_port()
    server = sandbox.spawn(sandbox.executable, "bench", "--listen", "127.0.0.1", "--port", port,
                           "--device", "left")
    server.wait_until(lambda: "Waiting" in server.output, "the server listens")
    sandbox.uroce("bench", "--server", "127.0.0.1", "--port", port, "--device", "right", *TINY,
                  "--tests", "write_bw", "--repeats", "1", "--post-list", "32")
    server.finish()
    run, results = stored_run(sandbox)
    assert (run["client"]["device"], run["server"]["device"]) == ("right", "left")
    assert "uroced_cores" in results["write_bw"]["metrics"]
    assert sandbox.counter("left", "port_rcv_bytes") > 32 * 4096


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
    assert "WARNING" not in sandbox.uroce("bench", "compare", STORED, STORED).stdout


@pytest.mark.parametrize("change, cause", [
    (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "later uroce"),
    (lambda text: text.replace('"qps": 1', '"qps": -1'), "qps is not a count"),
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
    result = sandbox.call(sys.executable, "-B", script, "--only", "2048 deep", "--repeats", "1",
                          env={"UROCE_BUILD_DIR": str(BUILD_DIR)}, status=None)
    tcp, write = map(float, re.findall(r"([\d.]+) +M/s", result.stdout))
    ratio, verdict = re.search(r"([\d.]+) +x TCP 64 B +at least 10 +(\w+)", result.stdout).groups()
    rounding = 0.005 * (1 + float(ratio)) + 0.0005 * tcp
    assert float(ratio) * tcp == pytest.approx(write, abs=1.01 * rounding)
    assert (verdict, result.returncode) == (("holds", 0) if float(ratio) >= 10 else ("MISSED", 1))
