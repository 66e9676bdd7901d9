"""The tarball on this machine, which has a DPDK of its own, and in Debians that have nothing."""

import hashlib
import os
import re
import shutil
import subprocess

import pytest

from support.debian import ROOT_ENV, apt_install, as_root, bare_debian, entering, needs, nobody_in
from support.installed import SOURCE_DIR, check_lab_plan, check_rping, output_of, slow, stranger
from support.lab import start_switch
from support.sandbox import BUILD_DIR

pytestmark = slow
BUNDLE = "lib/uroce-bundled"


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    needs("patchelf")
    return output_of(SOURCE_DIR / "packaging/make_tarball.sh", BUILD_DIR,
                     tmp_path_factory.mktemp("tarball")).strip()


def unpack(user, tarball):
    shutil.copy(tarball, user.folder / "uroce.tar.gz")
    user.call("tar", "-xf", "uroce.tar.gz")
    [prefix] = user.folder.glob("uroce-*-linux-*")
    user.executable = prefix / "bin/uroce"
    return prefix


def move(user, prefix):
    moved = prefix.rename(user.folder / "moved here")
    user.executable = moved / "bin/uroce"
    return moved


def check_counted_rping(user):
    user.add_loopback("uroce0")
    check_rping(user)
    counters = user.stat("uroce0")["counters"]
    # Each of three pings is one READ and one WRITE of 64 bytes, and four SENDs.
    assert counters["rx_roce_packets"] >= 3 * 6 and counters["bytes_copied"] >= 3 * 2 * 64
    user.uroce("link", "del", "uroce0")


@pytest.fixture(scope="module")
def local(tarball):
    with stranger() as user:
        yield user, move(user, unpack(user, tarball))


def test_it_ignores_the_machines_dpdk_and_the_users_libraries(local):
    user, prefix = local
    decoys = user.folder / "decoys"
    decoys.mkdir()
    for library in (prefix / BUNDLE).iterdir():
        (decoys / library.name).touch()
    user.uroce("link", "add", "own", env={"LD_LIBRARY_PATH": str(decoys)})
    with open(f"/proc/{user.stat('own')['pid']}/maps") as maps:
        loaded = set(re.findall(r"(/.*)/librte_.*", maps.read()))
    user.uroce("link", "del", "own")
    assert loaded == {str(prefix / BUNDLE)}
    check_counted_rping(user)


def test_users_programs_get_nothing_from_the_bundle(local):
    user, prefix = local
    assert (prefix / BUNDLE / "libmnl.so.0").exists()
    maps = user.uroce("run", "--", "/usr/bin/python3", "-c", "import ctypes;"
                      "ctypes.CDLL('libmnl.so.0'); print(open('/proc/self/maps').read())").stdout
    assert "libmnl" in maps and f"{prefix}/lib/uroce/" in maps and BUNDLE not in maps


def test_each_bundled_library_has_its_licence(local):
    _, prefix = local
    licences = prefix / "share/doc/uroce/licences"
    listed = re.findall(r"^(\S+) +apt-get source", (licences / "README").read_text(), re.M)
    files = output_of("dpkg", "--listfiles", *listed)
    for library in (prefix / BUNDLE).iterdir():
        assert f"/{library.name.replace('liburoce_eal', 'librte_eal')}\n" in files
    for package in listed:
        text = (licences / package).read_text()
        for cited in re.findall(r"/usr/share/(common-licenses/[\w.-]*\w)", text):
            assert (licences / cited).exists()


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_nobody_runs_it_in_a_bare_debian(tarball, release):
    with bare_debian(release) as root:
        as_root(root, "apt-get", "update")
        apt_install(root, "rdmacm-utils")
        with nobody_in(root) as user:
            prefix = unpack(user, tarball)
            assert user.call("id", "-un").stdout == "nobody\n"
            check_counted_rping(user)
            prefix = move(user, prefix)
            check_counted_rping(user)
            _, right = user.add_cable()
            user.uroce("ping", "198.18.0.1", "--link", right.link, "-c", "1", "-W", "30")
            check_lab_plan(user, prefix)
            start_switch(user)


MAKEFILE = """
LDLIBS = -lrdmacm -libverbs
all: server client
test:
\tstdbuf -oL ./server | { read -r listening && ./client 127.0.0.1 hello && cat; }
"""


class Job:
    """Runs the example's steps as a runner would, in a checkout of the manual's C examples."""

    def __init__(self, root, variables):
        self.root, self.variables = root, variables
        self.checkout = shutil.copytree(SOURCE_DIR / "docs/examples", root / "project")
        (self.checkout / "Makefile").write_text(MAKEFILE)
        (root / "path").touch()

    def run(self, step):
        env = {name: self.variables[re.fullmatch(r"\$\{\{ vars\.(\w+) }}", value)[1]]
               for name, value in step.get("env", {}).items()}
        path = os.pathsep.join([*(self.root / "path").read_text().split(), ROOT_ENV["PATH"]])
        return subprocess.run(
            [*entering(self.root), self.root, "env", "-C", "/project", "sh", "-ec", step["run"]],
            env={**ROOT_ENV, **env, "PATH": path, "RUNNER_TEMP": "/tmp", "GITHUB_PATH": "/path"},
            text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1200)


def test_the_steps_of_the_github_example(tarball):
    yaml = pytest.importorskip("yaml")
    workflow = yaml.safe_load((SOURCE_DIR / "docs/examples/github-actions.yml").read_text())
    assert workflow["jobs"]["test"]["container"] == "debian:13"
    steps = [step for step in workflow["jobs"]["test"]["steps"] if "run" in step]
    with bare_debian("trixie") as root:
        shutil.copy(tarball, root / "release.tar.gz")
        digest = hashlib.sha256((root / "release.tar.gz").read_bytes()).hexdigest()
        job = Job(root, {"UROCE_URL": "file:///release.tar.gz", "UROCE_SHA256": digest})
        try:
            for step in steps:
                result = job.run(step)
                assert result.returncode == 0, result.stdout
            assert "the client wrote: hello" in result.stdout

            (job.checkout / "Makefile").write_text("test:\n\techo skipped\n")
            result = job.run(steps[-1])
            assert result.returncode == 1 and "no RoCE packet" in result.stdout, result.stdout
        finally:
            job.run({"run": "uroce link del uroce0"})
