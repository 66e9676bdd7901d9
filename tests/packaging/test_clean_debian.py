"""The .deb in a Debian that has nothing else, which proves its dependencies, and under systemd.

The tests run in order, and each may install more.
"""

import os
import platform
import shutil
from pathlib import Path

import pytest

from guest.machine import boot, why_no_guest
from support.debian import ROOT_ENV, apt_install, as_root, bare_debian, entering, needs, nobody_in
from support.installed import check_installation, check_lab_plan, make_deb, output_of, slow
from support.lab import PASSED, real_time_with, run_plan, start_switch

pytestmark = slow
USR = Path("/usr")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return make_deb(tmp_path_factory.mktemp("deb"), "-z1")


@pytest.fixture(scope="module")
def root(deb):
    # The package depends on the libraries of the release that built it.
    with bare_debian(platform.freedesktop_os_release()["VERSION_CODENAME"]) as root:
        shutil.copy(deb, root / "uroce.deb")
        as_root(root, "apt-get", "update")
        apt_install(root, "/uroce.deb")
        yield root


@pytest.fixture
def user(root):
    with nobody_in(root) as sandbox:
        sandbox.executable = USR / "bin/uroce"
        yield sandbox


def test_lintian_has_no_complaint(deb):
    needs("lintian")
    assert output_of("lintian", "--fail-on", "error,warning", deb) == ""


def test_depends_alone_serves_links_the_switch_and_the_lab(user):
    user.call("sh", "-c", "command -v rping || command -v python3 || command -v cc", status=127)
    user.add_loopback()
    _, right = user.add_cable()
    user.uroce("ping", "198.18.0.1", "--link", right.link, "-c", "1", "-W", "30")
    user.call("test", "-e", "/usr/lib/uroce/libibverbs-real.so.1")
    listed = user.uroce("run", "--link", "left", "--", "ls", "/sys/class/infiniband")
    assert listed.stdout == "left\n"
    check_lab_plan(user, USR)
    start_switch(user)
    run_plan(user, real_time_with('{ procedure = "go-back-n" }'), status=PASSED)


def test_depends_alone_serves_a_kernel_interface(root):
    apt_install(root, "iproute2")
    report = output_of("unshare", "--net", *entering(root), root, "sh", "-ec", """
        ip link add veth0 type veth peer veth1
        ip address add 198.18.0.1/24 dev veth0
        ip link set veth0 up; ip link set veth1 up
        trap 'uroce link del shared; uroce link del owned' EXIT
        uroce link add shared --netdev veth0
        uroce link add owned --vdev net_af_packet0,iface=veth1 --address 198.18.0.2/24
        uroce ping 198.18.0.1 --link owned -c 1 -W 30""", env=ROOT_ENV)
    assert "driver af_packet" in report


def test_an_unprivileged_user_runs_rping_and_a_plan(root, user):
    apt_install(root, "rdmacm-utils")
    check_installation(user, USR)


def test_removal_leaves_only_the_users_files(root):
    (root / "etc/uroce/mine.toml").touch()
    files = [root / name[1:] for name in as_root(root, "dpkg", "-L", "uroce").splitlines()
             if "uroce" in name]
    as_root(root, "dpkg", "--purge", "uroce")
    assert [path for path in files if os.path.lexists(path)] == [root / "etc/uroce"]
    as_root(root, "dpkg", "--install", "/uroce.deb")


class Booted:
    """The root as a container in a guest, where its systemd can do this machine no harm."""

    def __init__(self, guest):
        self.guest = guest
        guest.shell("""
            mkdir /debian; mount -t 9p -o trans=virtio,msize=512000,cache=loose debian /debian
            mount -t cgroup2 none /sys/fs/cgroup
            ip link add eth0 type veth peer far
            ip address add 198.18.0.1/24 dev eth0; ip link set eth0 up; ip link set far up""")
        self.systemd = guest.spawn("unshare", "--mount", "--pid", "--fork", "sh", "-ec", """
            read -r pid _ </proc/self/stat; echo $pid >/tmp/systemd.pid
            cd /debian; mount --rbind /sys sys; mount --rbind /dev dev; mount -t proc none proc
            mount -t tmpfs none run; mount -n --move . /
            exec chroot . env -i container=other /lib/systemd/systemd --unit=basic.target""")
        self.systemd.wait_until(lambda: self.start("systemctl is-active basic.target").wait() == 0,
                                "systemd has started")

    def start(self, script):
        return self.guest.spawn(
            "sh", "-c", 'exec nsenter -t "$(cat /tmp/systemd.pid)" -m -p -r -w sh -ec "$0"',
            f"export UROCE_RUNTIME_DIR=/run/uroce; {script}")

    def run(self, script):
        return self.start(script).finish().strip()

    def unit(self, name):
        return self.run(f"systemctl show --value -p {name} uroce@roce0")


def test_systemd_runs_a_link_for_a_group(root):
    if reason := why_no_guest():
        pytest.skip(reason)
    apt_install(root, "systemd", "ibverbs-utils")
    as_root(root, "sh", "-ec", "useradd --groups rdma member; useradd outsider")
    assert as_root(root, "sh", "-c", "systemd-analyze verify --man=no uroce@a.service 2>&1") == ""
    (root / "etc/uroce/roce0.toml").write_text('netdev = "eth0"\ngroup = "rdma"\n')
    (root / "etc/uroce/bad.toml").write_text('adress = "198.18.0.1/24"\n')

    share = ["-virtfs", f"local,path={root},mount_tag=debian,security_model=passthrough"]
    with boot(["veth"], share) as guest:
        debian = Booted(guest)
        devinfo = "runuser -u {} -- uroce run --link roce0 -- ibv_devinfo"
        debian.run("systemctl enable --now uroce@roce0")
        assert "PORT_ACTIVE" in debian.run(devinfo.format("member"))
        assert debian.start(devinfo.format("outsider")).wait() != 0
        assert debian.run("stat -c %a /run/uroce") == "755"

        debian.run("systemctl kill --signal KILL uroce@roce0")
        guest.wait_until(
            lambda: debian.unit("NRestarts") == "1" and debian.unit("SubState") == "running",
            "the link has started again")
        assert "PORT_ACTIVE" in debian.run(devinfo.format("member"))

        assert debian.start("systemctl start uroce@bad").wait() != 0
        assert "bad.toml:1: unknown key adress" in debian.run(
            "systemctl stop uroce@bad; journalctl --sync; journalctl -u uroce@bad")

        debian.run("uroce link del roce0")
        guest.wait_until(lambda: debian.unit("SubState") == "dead", "the link stays stopped")

        debian.run("systemctl start uroce@roce0; dpkg --remove uroce")
        assert debian.unit("SubState") == "dead"
