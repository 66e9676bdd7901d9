"""Under `uroce run`, any program finds a link where the kernel would show a device."""

import json
import re
import sys
from pathlib import Path

import pytest

from support.installed import after_mounts, can_mount
from support.network import Network
from support.newcomer import bring, settle_in
from support.sandbox import LEFT, RIGHT

CLASS = "/sys/class/infiniband"


@pytest.fixture(scope="module")
def host():
    """It has the installed uroce, and a cable."""
    with Network() as network:
        made = settle_in(network.host(), "host")
        made.plug(LEFT, "--gateway", "198.18.0.254")
        made.plug(RIGHT)
        made.wait_for_state("left", "up")
        yield made


def shell(sandbox, script, *options, **call_options):
    return sandbox.uroce("run", *options, "--", "bash", "-ec", script, **call_options).stdout


@pytest.mark.parametrize("script", [
    f"ls {CLASS}",
    f"ls -a {CLASS}/ | grep -v '^[.]'",
    f"cd {CLASS} && echo *",
    f"basename -a {CLASS}/*",
    f"find {CLASS} -mindepth 1 -maxdepth 1 -printf '%f\\n'",
    f"cat {CLASS}_verbs/*/ibdev",
    f"cat {CLASS}/*/ports/1/gid_attrs/ndevs/0",
    f"for name in left right none; do [ ! -d {CLASS}//$name/ports ] || echo $name; done",
    "for name in left right none; do [ ! -c /dev/infiniband/$name ] || echo $name; done",
    f"{sys.executable} -c 'import os; print(*os.listdir(\"{CLASS}\"))'",
    "rdma dev | cut -d: -f2",
    "rdma link | sed 's/.*netdev//'",
])
def test_every_way_of_listing_gives_the_links_in_view(host, script):
    assert sorted(shell(host, script).split()) == ["left", "right"]
    assert shell(host, script, "--link", "right").split() == ["right"]


def test_the_c_library_s_own_searches(host):
    host.call("cc", "-O2", "-D_FORTIFY_SOURCE=2", "-Wall", "-Werror", "-o", "searches",
              bring(host, "tests/stock/searches.c"))
    assert shell(host, "./searches", "--link", "left").splitlines() == [
        f"glob {CLASS}/left/ports/1", "scandir left", "getifaddrs left down",
        "if_indextoname left"]


def test_the_tools_agree(host):
    for end in (LEFT, RIGHT):
        devinfo = shell(host, f"ibv_devinfo -v -d {end.link}")
        guid = re.search(r"node_guid:\s+(\S+)", devinfo)[1]
        assert "PORT_ACTIVE" in devinfo and f"::ffff:{end.ipv4}, RoCE v2" in devinfo
        device, = json.loads(shell(host, f"rdma -j dev show {end.link}"))
        port, = json.loads(shell(host, f"rdma -j link show {end.link}/1"))
        interface, = json.loads(shell(host, f"ip -j address show {port['netdev']}"))
        assert (device["node_guid"], port["state"]) == (guid, "ACTIVE")
        assert port["netdev_index"] == interface["ifindex"]
        assert [entry["local"] for entry in interface["addr_info"]] == [end.ipv4, end.ipv6]
        assert shell(host, f"cat {CLASS}/{end.link}/ports/1/gid_attrs/types/0") == "RoCE v2\n"
        status = shell(host, f"ibstatus {end.link}")
        assert "4: ACTIVE" in status and "Ethernet" in status and "unknown" not in status
        stat = shell(host, f"ibstat {end.link}")
        assert f"Node GUID: 0x{guid.replace(':', '')}" in stat and "State: Active" in stat


def test_a_link_s_routes_are_beside_the_kernel_s(host):
    routes = json.loads(shell(host, "ip -4 -j route show table all", "--link", "left"))
    assert [(route["dst"], route.get("gateway")) for route in routes if route["dev"] == "left"] == [
        ("198.18.0.0/24", None), ("default", "198.18.0.254")]
    assert shell(host, "ip route show dev left") == ""
    assert "198.18.0.0/24" in shell(host, "ip route show table all dev left")
    assert "lo" in {route["dev"] for route in routes}


@pytest.mark.parametrize("command", ["ip address", "ip link", "ip route", "hostname -I"])
def test_programs_that_use_sockets_are_not_led_astray(host, command):
    assert shell(host, command) == host.call(*command.split()).stdout


def test_what_is_not_built_is_refused(host):
    refusal = host.uroce("run", "--", "rdma", "resource", "show", "left", status=None)
    assert refusal.returncode != 0 and "not supported" in refusal.stderr


def test_a_port_that_is_down_and_a_link_that_is_dead(sandbox, cable):
    sandbox.kill_process(sandbox.stat("right")["pid"])
    sandbox.wait_for_state("left", "down")
    assert (sandbox.runtime_dir / CLASS[1:] / "right").exists()
    assert "right" not in shell(sandbox, f"ls {CLASS}; rdma link; [ ! -e {CLASS}/right ]")
    assert "state DOWN physical_state POLLING" in shell(sandbox, "rdma link show left/1")


def test_real_devices_stay_beside_the_links(sandbox):
    if not can_mount():
        pytest.skip("imitating a device needs root")
    classes = sandbox.folder / "class"
    (classes / "infiniband/hca0").mkdir(parents=True)
    (classes / "infiniband/hca0/fw_ver").write_text("28.1\n")
    sandbox.uroce("env")
    sandbox.prefix = after_mounts(("--bind", classes, "/sys/class"))
    assert shell(sandbox, f"cd {CLASS}; echo *; cat hca0/fw_ver {CLASS}/hca0/fw_ver").split() == [
        "hca0", "uroce0", "28.1", "28.1"]


def test_a_name_that_is_too_long_for_an_interface(sandbox):
    name = "a-link-with-a-very-long-name"
    sandbox.add_loopback(name)
    assert f"netdev {name[:15]}" in shell(sandbox, "rdma link")
    script = f"import socket; print(socket.if_indextoname(socket.if_nametoindex('{name}')))"
    assert shell(sandbox, f'{sys.executable} -c "{script}"').strip() == name[:15]


@pytest.mark.parametrize("options", [[], ["--no-preload"]])
def test_a_library_that_looks_as_nccl_does(host, options):
    host.call("cc", "-shared", "-fPIC", "-O2", "-D_FORTIFY_SOURCE=2", "-Wall", "-Werror",
              "-o", "libany.so", bring(host, "tests/stock/like_nccl.c"))
    script = "import ctypes; ctypes.CDLL('./libany.so').probe(b'left')"
    assert host.uroce("run", *options, "--", sys.executable, "-c", script).stdout.splitlines() == [
        "2 devices", "RoCE v2", str(Path(host.runtime_dir, CLASS[1:], "left/device"))]
