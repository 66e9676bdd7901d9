"""Who may use a link: its owner, and the group that it names."""

import json
import os
import stat

import pytest

from support.held_qps import hold_qps
from support.sandbox import Sandbox

GUEST, GROUP = 65534, 4711


@pytest.fixture
def owner(sandbox, install):
    if os.geteuid() != 0:
        pytest.skip("being two users needs root")
    install(sandbox, "prefix")
    sandbox.runtime_dir.mkdir()
    for folder in (sandbox.folder, sandbox.runtime_dir):
        folder.chmod(0o755)
    return sandbox


def visitor(owner, *groups):
    made = Sandbox(user=GUEST, group=GUEST, extra_groups=list(groups), cwd="/")
    made.executable = owner.executable
    made.env.update(UROCE_RUNTIME_DIR=str(owner.runtime_dir), HOME="/nonexistent")
    return made


def test_by_default_a_link_is_its_owners_alone(owner):
    owner.add_cable()
    assert stat.S_IMODE((owner.folder / "cable").stat().st_mode) == 0o600
    with visitor(owner, GROUP) as stranger:
        assert stranger.links() == []
        refusal = stranger.uroce("run", "--link", "left", "--", "true", status=None)
        assert refusal.returncode != 0 and "--group" in refusal.stderr


def test_a_member_can_talk_to_the_owners_program(owner):
    owner.uroce("link", "add", "roce", "--group", GROUP)
    options = ["-a", "127.0.0.1", "-V", "-v", "-C", "5", "-S", "50001"]
    server = owner.start("rping", "-s", *options)
    server.wait_until(lambda: owner.stat("roce")["objects"]["cm_listeners"], "rping listens")
    with visitor(owner) as stranger:
        assert stranger.links() == []
    with visitor(owner, GROUP) as member:
        assert "rdma-ping-4" in member.start("rping", "-c", *options).finish()
        server.finish()


def test_a_member_sees_only_its_own_programs(owner):
    owner.uroce("link", "add", "roce", "--group", GROUP)
    _, [theirs] = hold_qps(owner, "roce", good=1)
    with visitor(owner, GROUP) as member:
        program, [own] = hold_qps(member, "roce", good=1)
        assert [client["pid"] for client in member.stat("roce")["clients"]] == [program.pid]
        for viewer, expected in ((member, {own}), (owner, {own, theirs})):
            listed = json.loads(viewer.uroce("stat", "roce", "--qps", "--json").stdout)["qps"]
            assert {qp["qpn"] for qp in listed} == expected


@pytest.mark.parametrize("command", [
    "link del roce", "fault roce --drop 0.5", "capture roce -w /dev/null"])
def test_a_member_cannot_stop_damage_or_overhear_the_link(owner, command):
    owner.uroce("link", "add", "roce", "--group", GROUP)
    with visitor(owner, GROUP) as member:
        assert "only its owner and root" in member.uroce(*command.split(), status=1).stderr
        assert member.stat("roce")["state"] == "up"


def test_a_strangers_link_in_a_common_folder_is_not_trusted(owner):
    owner.runtime_dir.chmod(0o1777)
    with visitor(owner) as stranger:
        stranger.uroce("link", "add", "planted")
        assert json.loads(owner.uroce("link", "show", "--json").stdout) == []
        refusal = owner.uroce("run", "--link", "planted", "--", "true", status=None)
        assert refusal.returncode != 0 and "could read your programs' memory" in refusal.stderr


@pytest.mark.parametrize("group, explanation", [
    ("no-such-group", "is not a group"), (str(os.getegid()), "cannot enter the runtime folder")])
def test_mistakes_are_explained(sandbox, group, explanation):
    assert explanation in sandbox.uroce("link", "add", "roce", "--group", group, status=1).stderr
