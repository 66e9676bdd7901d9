"""The README's two commands, on the last commit, in each Debian with nothing installed."""

import re

import pytest

from support.debian import ROOT_ENV, bare_debian
from support.installed import SOURCE_DIR, after_mounts, compiler_cache, output_of, slow

pytestmark = slow
# A chroot would forbid user namespaces, which some tests make. The shell stays as process 1, to
# reap the links that have left their parents.
ENTER = 'cd "$0"; pivot_root . mnt; umount --lazy /mnt; cd /uroce; "$@" 2>&1; exit'


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def root(request):
    if not (SOURCE_DIR / ".git").exists():
        pytest.skip("this is not a git checkout")
    with bare_debian(request.param) as root:
        output_of("git", "clone", "--quiet", SOURCE_DIR, root / "uroce")
        (root / "ccache").mkdir()
        yield root


def dev(root, *arguments):
    """Whatever it leaves running ends with it, since it has a PID namespace."""
    mounts = after_mounts(
        ("--bind", root, root), ("-t", "proc", "none", root / "proc"),
        ("--rbind", "/sys", root / "sys"), ("--rbind", "/dev", root / "dev"),
        ("-t", "tmpfs", "none", root / "dev/shm"), ("--bind", compiler_cache(), root / "ccache"))
    return output_of("unshare", "--pid", "--kill-child", *mounts, "sh", "-ec", ENTER, root,
                     "./dev", *arguments,
                     env={**ROOT_ENV, "HOME": "/root", "LANG": "C.UTF-8", "CCACHE_DIR": "/ccache"})


def test_the_demo_moves_data(root):
    assert re.search(r"^ +port_rcv_bytes +[1-9]", dev(root, "demo"), re.MULTILINE)


def test_the_tests_pass(root):
    output = dev(root, "test")
    assert "== No test failed" in output
    assert "found no kernel for guests" not in output
    print(output[output.index("== Within the test files"):])
