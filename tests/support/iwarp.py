"""iWARP links for tests, and hosts on which `nobody` runs one."""

import contextlib
import os
from collections import Counter

from support.network import with_hostname
from support.system import wait_until

LINK = "iw"


def add_link(sandbox, *options, name=LINK):
    sandbox.uroce("link", "add", name, "--transport", "iwarp", *options)
    sandbox.wait_for_state(name, "up")
    return sandbox


def on_loopback(network, install, *options):
    """Returns the server's host and the client's, which are the same."""
    host = network.host()
    host.ipv4, host.ipv6 = "127.0.0.1", "::1"
    host.become_nobody(install)
    return add_link(host, *options), host


def on_veth(network, install, *options):
    """Returns the server's host and the client's."""
    hosts = network.pair()
    for number, host in enumerate(hosts):
        host.prefix += with_hostname(f"host{number}")  # by which MPI tells hosts apart
        host.become_nobody(install)
        add_link(host, "--netdev", "eth0", *options)
    return hosts


def objects(sandbox, link=LINK):
    return sandbox.stat(link)["objects"]


def wait_until_none(sandbox, kind):
    wait_until(lambda: objects(sandbox)[kind] == 0, f"the link has no {kind}")


def wait_until_unused(sandbox, link=LINK):
    wait_until(lambda: not any(objects(sandbox, link).values()), f"link {link} holds nothing")


def descriptors_of(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


@contextlib.contextmanager
def counting(sandbox, link=LINK):
    """Gives a Counter, which afterwards holds how far the link's counters have risen."""
    risen = Counter()
    before = sandbox.stat(link)["counters"]
    yield risen
    risen.update(sandbox.stat(link)["counters"])
    risen.subtract(before)
