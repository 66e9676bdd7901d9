"""The container recipes of docs/deployment.md, built from namespaces."""

import os
import shutil
from pathlib import Path

import pytest

from support.network import converse, rping
from support.system import status_of

USER = 54321  # in no password file
CAP_NET_RAW = 13


def contain(host, install, capabilities="-all"):
    """From now on each of the host's commands is a container, with the runtime folder as a volume.

    It has its own process numbers, /proc and /dev/shm, and the host's network.
    """
    if host.call("unshare", "--pid", "--fork", "--mount-proc", "true", status=None).returncode:
        pytest.skip("cannot make PID and mount namespaces")
    install(host, "prefix")
    for path in (host.folder, *host.folder.rglob("*")):
        os.chown(path, USER, USER, follow_symlinks=False)
    host.env.update(HOME="/nonexistent", PATH="/usr/bin:/bin:/usr/sbin")
    host.prefix += [
        "unshare", "--pid", "--kill-child", "--mount-proc", "--ipc",
        "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "container",
        shutil.which("setpriv"), f"--reuid={USER}", f"--regid={USER}", "--clear-groups",
        "--no-new-privs",
        *(f"--{kind}={capabilities}" for kind in ("bounding-set", "inh-caps", "ambient-caps"))]


def serve(host, *options):
    """Makes the link the first process of a container, and returns that process's status."""
    container = host.spawn(host.executable, "link", "add", "roce", "--foreground", *options)
    container.wait_until(lambda: "is ready" in container.output, "the link is ready")
    host.wait_for_state("roce", "up")
    assert host.stat("roce")["pid"] == 0, "another container's process has no number here"
    pid, = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().split()
    status = status_of(pid)
    assert status["Uid"].split() == [str(USER)] * 4 and status["NSpid"].split()[-1] == "1"
    return status


def test_containers_share_a_runtime_folder(network, install):
    hosts = network.host(), network.host(), network.host()
    for host in hosts:
        contain(host, install)
        host.env["UROCE_RUNTIME_DIR"] = str(hosts[0].runtime_dir)
    link_host, server, client = hosts
    assert int(serve(link_host, "--address", "198.18.0.1/24")["CapEff"], 16) == 0

    rping(server, client, "198.18.0.1")
    converse(server, server, "ib_write_bw", "-F", "-n", "50", meet_at="127.0.0.1")
    assert link_host.counter("roce", "rx_write_requests") >= 50


def test_netdev_needs_only_cap_net_raw(network, install):
    server, client = network.pair()
    for host in (server, client):
        outside = list(host.prefix)
        contain(host, install, "-all,+net_raw")
        assert int(serve(host, "--netdev", "eth0")["CapEff"], 16) == 1 << CAP_NET_RAW
        # The programs themselves need no capability.
        host.prefix = outside
        contain(host, lambda *_: None)

    converse(server, client, "ib_read_bw", "-F", "-n", "50")
    rping(server, client, server.ipv4)
    rping(server, client, server.ipv6)
    assert server.unreachables_sent() == client.unreachables_sent() == 0
