"""What `cmake --install` and the .deb put where, and that it works there."""

import configparser
import os
import re
import shlex
import shutil
import socket
import subprocess

import pytest

from support.installed import (
    SOURCE_DIR, can_mount, check_installation, install_into, make_deb, output_of, stranger)
from support.sandbox import BUILD_DIR, Sandbox
from support.system import PATIENCE_SECONDS, free_tcp_port

UNIT = "lib/systemd/system/uroce@.service"


@pytest.fixture(scope="module")
def prefix():
    with Sandbox() as holder:
        yield install_into(holder.folder / "100% mine")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    return make_deb(tmp_path_factory.mktemp("deb"), "-Znone")


def test_a_moved_prefix_serves_an_unprivileged_user():
    with stranger() as user:
        check_installation(user, install_into(user.folder / "a").rename(user.folder / "moved here"))


def test_that_user_has_no_checkout_and_no_build(prefix):
    if not can_mount():
        pytest.skip("hiding them needs root")
    with stranger() as user:
        user.executable = shutil.copy(prefix / "bin/uroce", user.folder)
        for path in (SOURCE_DIR / "README.md", BUILD_DIR / "bin/uroce"):
            user.call("test", "-e", path, status=1)


def test_no_link_or_library_path_leads_to_the_checkout_or_the_build(prefix):
    ways = [str(path.resolve()) for path in prefix.rglob("*")]
    for path in (*prefix.glob("bin/*"), *prefix.glob("lib/uroce/*.so*")):
        ways += re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", output_of("readelf", "-d", path))
    assert "$ORIGIN" in ways
    assert not [way for way in ways if way.startswith((f"{SOURCE_DIR}/", f"{BUILD_DIR}/"))]


def test_the_provider_is_out_of_the_loaders_way(prefix):
    assert sorted(os.listdir(prefix / "lib")) == ["systemd", "uroce"]


def test_the_lab_finds_its_mpi_plug_in(prefix, sandbox):
    if not (BUILD_DIR / "lib/uroce/uroce-lab-mpi.so").exists():
        pytest.skip("uroce was built without MPI")
    shutil.copytree(prefix, sandbox.folder / "copy", symlinks=True)
    plug_in = sandbox.folder / "copy/lib/uroce/uroce-lab-mpi.so"
    assert "not found" not in output_of("ldd", plug_in)
    plug_in.write_text("")
    result = sandbox.call("copy/bin/uroce", "lab", "--help", env={"PMI_SIZE": "1"}, status=4)
    assert f"{plug_in}: file too short" in result.stderr


def test_qualify_finds_its_checking_program(prefix, sandbox):
    sandbox.executable = prefix / "bin/uroce"
    words = ["qualify", "--device", "uroce0", "--port", free_tcp_port()]
    listener = sandbox.spawn(sandbox.executable, *words, "--listen", "127.0.0.1", "--output", "a")
    listener.wait_until(lambda: "Waiting" in listener.output, "it listens")
    sandbox.uroce(*words, "--server", "127.0.0.1", "--only", "ud")
    assert "2 passed, 0 failed" in listener.finish()


def test_the_manuals_links_lead_somewhere(prefix):
    pages = list((prefix / "share/doc/uroce").rglob("*.md"))
    assert len(pages) > 10
    for page in pages:
        for target in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_systemd_accepts_the_unit(prefix):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", "uroce@roce-0.service"],
                            env={**os.environ, "SYSTEMD_UNIT_PATH": f"{(prefix / UNIT).parent}:"},
                            capture_output=True, text=True)
    assert result.returncode == 0 and "uroce@" not in result.stderr, result.stderr


@pytest.mark.parametrize("kind", ["path", "abstract"])
def test_the_units_command_says_when_it_is_ready_and_stops_cleanly(prefix, sandbox, kind):
    unit = configparser.RawConfigParser()
    unit.read(prefix / UNIT)
    command = unit["Service"]["ExecStart"].replace("%i", "roce-0").replace("%%", "%")
    (sandbox.folder / "roce-0.toml").write_text("mtu = 1500\n")
    name = f"{'@' if kind == 'abstract' else ''}{sandbox.folder}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(re.sub("^@", "\0", name))
        manager.settimeout(PATIENCE_SECONDS)
        link = sandbox.spawn(*shlex.split(command.replace("/etc/uroce/", "")),
                             env={"NOTIFY_SOCKET": name})
        assert manager.recv(100) == b"READY=1"
        report = sandbox.stat("roce-0")
        assert (report["pid"], report["mtu"]) == (link.pid, 1500)

        # A link that some other service starts must not speak for that service.
        sandbox.uroce("link", "add", "other", env={"NOTIFY_SOCKET": name})
        manager.setblocking(False)
        with pytest.raises(BlockingIOError):
            manager.recv(100)
    link.process.terminate()
    assert "is stopping" in link.finish()


def test_the_debs_dependencies(deb):
    def packages(field):
        return re.findall(r"(?:^|, )([^\s,]+)", output_of("dpkg-deb", "--field", deb, field))

    depends = " ".join(packages("Depends"))
    for name in (r"libibverbs1", r"librte-eal\d+", r"librte-mempool-ring\d+",
                 r"librte-net-af-packet\d+", r"libisal\d+"):
        assert re.search(name, depends), depends
    assert "mpi" not in depends and "-dev" not in depends
    assert "openmpi-bin" in packages("Suggests")


def test_the_deb_offers_no_library_to_others(deb, tmp_path):
    output_of("dpkg-deb", "--control", deb, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["control", "md5sums", "postinst", "postrm", "prerm"]


def test_the_debs_files_serve_an_unprivileged_user(deb):
    with stranger() as user:
        root = user.folder / "root"
        output_of("dpkg-deb", "--extract", deb, root)
        for path in ("etc/uroce", "usr/bin/uroce-switch", "usr/share/doc/uroce/copyright",
                     "usr/share/man/man1/uroce-link-add.1.gz",
                     "usr/share/bash-completion/completions/uroce"):
            assert (root / path).exists()
        assert 'ExecStart="/usr/bin/uroce" ' in (root / UNIT).read_text()

        # Stands in for libibverbs1, to which the package has a relative link.
        real = (root / "usr/lib/uroce/libibverbs-real.so.1").resolve()
        real.parent.mkdir(exist_ok=True)
        real.symlink_to("/" / real.relative_to(root))
        check_installation(user, root / "usr")
