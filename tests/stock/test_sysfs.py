"""The files that stand in for /sys/class/infiniband."""

import os

from support.sandbox import LEFT, RIGHT


def tree(sandbox, link):
    return sandbox.runtime_dir / "sys/class/infiniband" / link


def read(sandbox, link, path):
    return (tree(sandbox, link) / path).read_text().removesuffix("\n")


def test_the_tree_agrees_with_verbs(sandbox, cable):
    devinfo = sandbox.uroce("run", "--link", "left", "--", "ibv_devinfo").stdout
    assert read(sandbox, "left", "node_guid") in devinfo.split()
    assert [read(sandbox, "left", f"ports/1/gids/{index}") for index in range(3)] == [
        "0000:0000:0000:0000:0000:ffff:c612:0001",
        "fd00:0198:0018:0000:0000:0000:0000:0001",
        "0000:0000:0000:0000:0000:0000:0000:0000"]
    assert read(sandbox, "left", "ports/1/gid_attrs/types/1") == "RoCE v2"
    assert read(sandbox, "left", "ports/1/gid_attrs/ndevs/1") == "left"
    assert not (tree(sandbox, "left") / "ports/1/gid_attrs/types/2").exists()
    cores = int(read(sandbox, "left", "device/local_cpus").replace(",", ""), 16)
    assert cores == 2 ** os.sysconf("SC_NPROCESSORS_CONF") - 1


def test_the_tree_follows_the_port_and_goes_with_the_link(sandbox):
    sandbox.plug(LEFT)
    assert read(sandbox, "left", "ports/1/state") == "1: DOWN"
    sandbox.plug(RIGHT)
    sandbox.wait_for_state("left", "up")
    assert read(sandbox, "left", "ports/1/state") == "4: ACTIVE"
    sandbox.uroce("link", "del", "right")
    assert not tree(sandbox, "right").exists()
    sandbox.wait_for_state("left", "down")
    assert read(sandbox, "left", "ports/1/state") == "1: DOWN"


def test_a_new_link_replaces_a_dead_one_s_tree(sandbox):
    sandbox.plug(LEFT)
    sandbox.kill_process(sandbox.stat("left")["pid"])
    sandbox.uroce("link", "add", "left", "--cable", sandbox.folder / "cable",
                  "--address", "198.18.0.3/24")
    assert read(sandbox, "left", "ports/1/gids/0").endswith("c612:0003")
    assert os.listdir(tree(sandbox, "left") / "ports/1/gid_attrs/types") == ["0"]
