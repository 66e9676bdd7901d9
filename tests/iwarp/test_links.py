"""iWARP links among other links, cores, users and changing interfaces."""

import errno
import json
import os

import pytest

from support import iwarp
from support.capture import two_cores
from support.installed import NOBODY
from support.iwarp import LINK
from support.puppet import check_message, join
from support.sandbox import End, Sandbox
from support.system import wait_until

ON_ETH0 = ("--netdev", "eth0")


@pytest.fixture
def hosts(network):
    return [iwarp.add_link(host, *ON_ETH0) for host in network.pair()]


@pytest.mark.parametrize("end", [
    lambda host: host.uroce("link", "del", LINK),
    lambda host: host.kill_process(host.stat(LINK)["pid"])], ids=["deleted", "killed"])
def test_a_link_that_ends_disconnects_its_peers(puppet, hosts, end):
    server, client = map(puppet, hosts)
    join(server, client, hosts[0].ipv4)
    client.receive()
    end(hosts[0])
    client.expect("DISCONNECTED")
    client.completion("WR_FLUSH_ERR")
    iwarp.wait_until_none(hosts[1], "cm_connections")


def test_a_wildcard_listens_on_links_of_both_transports(puppet, hosts):
    near, far = hosts
    iwarp.add_link(near, name="iwloop")
    roce = End("roce", "198.18.1.1", "fd00:198:18:1::1")
    near.add_end(roce)
    server = puppet(near)
    port = server.listen("0.0.0.0")
    for client, address, device in ((puppet(far), near.ipv4, LINK),
                                    (puppet(near, "--link", "iwloop"), "127.0.0.1", "iwloop"),
                                    (puppet(near, "--link", "roce"), roce.ipv4, roce.link)):
        assert join(server, client, address, port).device == device
        check_message(client, server)


def test_two_loopback_links_share_their_ports(puppet, isolated):
    for name in ("first", "second"):
        iwarp.add_link(isolated, name=name)
    server, client = puppet(isolated), puppet(isolated, "--link", "second")
    assert join(server, client, port=server.listen("0.0.0.0")).device == "first"
    check_message(client, server)


def test_a_loopback_link_cannot_be_reached_from_another_host(puppet, network):
    near, far = network.pair()
    server = puppet(iwarp.add_link(near))
    client = puppet(iwarp.add_link(far, *ON_ETH0))
    client.connect(server.listen("0.0.0.0"), near.ipv4)
    client.expect("REJECTED", -errno.ECONNREFUSED)
    assert near.counter(LINK, "cm_rejects_sent") == 0


def test_a_connection_crosses_a_router(puppet, network):
    *hosts, _ = network.routed()
    server, client = (puppet(iwarp.add_link(host, *ON_ETH0)) for host in hosts)
    for address in (hosts[0].ipv4, hosts[0].ipv6):
        join(server, client, address)
        check_message(client, server)


def test_two_cores_both_carry_connections(puppet, sandbox):
    iwarp.add_link(sandbox, *two_cores())
    pairs = [(puppet(sandbox), puppet(sandbox)) for _ in range(3)]
    for pair in pairs:
        join(*pair)
    qps = json.loads(sandbox.uroce("stat", LINK, "--qps", "--json").stdout)["qps"]
    assert {qp["qpn"] % 2 for qp in qps} == {0, 1}  # which is the QP's core
    for server, client in pairs:
        check_message(client, server)
        check_message(server, client)
        client.exit()
        server.expect("DISCONNECTED")
        server.exit()
    iwarp.wait_until_unused(sandbox)


def test_a_link_follows_its_interfaces_addresses(puppet, hosts):
    near, _ = hosts
    added = "198.18.0.77"
    server, client = map(puppet, hosts)
    port = server.listen("0.0.0.0")
    near.ip(f"address add {added}/24 dev eth0")
    wait_until(lambda: added in json.dumps(near.stat(LINK)), "the link has the address")
    join(server, client, added, port)
    check_message(client, server)

    near.ip(f"address del {added}/24 dev eth0")
    wait_until(lambda: added not in json.dumps(near.stat(LINK)), "the link has lost the address")
    with pytest.raises(OSError, match=os.strerror(errno.EADDRNOTAVAIL)):
        server.listen(added)
    join(server, client, near.ipv4, port)
    check_message(client, server)


def test_a_connection_outlives_a_loss_of_carrier(puppet, hosts):
    near, far = hosts
    server, client = map(puppet, hosts)
    join(server, client, near.ipv4)
    watcher = near.watch_events()
    far.ip("link set eth0 down")
    near.wait_for_state(LINK, "down")
    sent = server.fill(1000)
    client.receive()
    server.post("SEND", len(sent))
    far.ip("link set eth0 up")
    near.wait_for_state(LINK, "up")
    assert client.memory[:client.completion().length] == sent
    watcher.wait_until(lambda: "PORT_ACTIVE" in watcher.output, "the port is active again")
    assert "PORT_ERR" in watcher.output


def test_a_link_outlives_its_interface(puppet, hosts):
    near, _ = hosts
    server, client = map(puppet, hosts)
    join(server, client, near.ipv4)
    near.ip("link del eth0")
    near.wait_for_state(LINK, "down")
    server.ask("disconnect")
    server.expect("DISCONNECTED")


def test_a_guest_cannot_use_the_links_privilege(puppet, isolated, install):
    install(isolated, "prefix")
    isolated.runtime_dir.mkdir()
    for folder in (isolated.folder, isolated.runtime_dir):
        folder.chmod(0o755)
    iwarp.add_link(isolated, "--group", NOBODY)
    with Sandbox(user=NOBODY, group=NOBODY, extra_groups=[]) as outside:
        outside.folder.chmod(0o755)
        outside.executable = isolated.executable
        outside.env.update(UROCE_RUNTIME_DIR=str(isolated.runtime_dir), HOME="/nonexistent")
        guest, owner = puppet(outside), puppet(isolated)
        with pytest.raises(PermissionError):
            guest.listen("127.0.0.1", 1023)
        assert guest.listen("127.0.0.1", 1024) == 1024
        join(owner, guest, port=owner.listen("127.0.0.1", 1023))
        check_message(guest, owner)
