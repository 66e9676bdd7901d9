"""A link on a kernel interface follows the kernel's routes and neighbours, as Soft-RoCE does."""

import json
import sys

import pytest

from support.network import rping, run_rping_client, share, start_rping_server
from support.system import wait_until

FAMILIES = ["ipv4", "ipv6"]
PRINT_GID_INTERFACE = """
from pyverbs.device import Context
print(Context(name="roce").query_gid_ex(1, 0).ndev_ifindex)
"""


@pytest.fixture(params=["af_packet", "udp"])
def driver(request):
    return request.param


def add_idle_link(network, host, driver):
    """A link that comes first by name, on an interface to an empty subnet."""
    network.join(host, network.host(), interface="idle0")
    host.ip("address add 198.18.7.1/24 dev idle0")
    host.ip("address add fd00:198:18:7::1/64 dev idle0")
    host.uroce("link", "add", "idle", "--netdev", "idle0", "--driver", driver)


def test_the_routing_table_picks_the_link(network, driver):
    server, client, _ = network.routed()
    share(driver, server, client)
    add_idle_link(network, client, driver)
    for family in FAMILIES:
        address = getattr(server, family)
        rping(server, client, address)
        assert "on link roce" in client.uroce("ping", address, "-qc1", "-W30").stdout

    # The subnet of the other link holds the server, but a narrower route leads elsewhere.
    client.ip("address add 198.18.0.77/24 dev idle0")
    client.ip(f"route add {server.ipv4}/32 via {client.gateways[0]}")
    wait_until(lambda: "198.18.0.77/24" in client.stat("idle")["addresses"], "it has the address")
    rping(server, client, server.ipv4)
    assert client.counter("idle", "port_xmit_packets") == 0


@pytest.mark.parametrize("family, flag", [("ipv4", "-4"), ("ipv6", "-6")])
def test_a_gateway_in_the_table_of_a_source_address(network, driver, family, flag):
    server, client, _ = network.routed()
    own, gateway = getattr(client, family), client.gateways[FAMILIES.index(family)]
    client.ip(f"{flag} route del default")
    client.ip(f"{flag} route add default via {gateway} table 7")
    share(driver, server, client)
    add_idle_link(network, client, driver)
    address = getattr(server, family)
    client.uroce("ping", address, "-I", "roce", "-qc1", "-W0.1", status=1)

    client.ip(f"{flag} rule add from {own} table 7")
    rping(server, client, address, "-I", own)
    rping(server, client, address)


def test_a_link_local_address_means_the_link_of_its_interface(network, driver):
    server, client = share(driver, *network.pair())
    for host, address in ((server, "fe80::1"), (client, "fe80::2")):
        add_idle_link(network, host, driver)
        for link, interface in (("idle", "idle0"), ("roce", "eth0")):
            host.ip(f"address add {address}/64 dev {interface}")
            wait_until(lambda: f"{address}/64" in host.stat(link)["addresses"], "it is a GID")
    rping(server, client, "fe80::1%eth0")
    rping(server, client, "fe80::1%eth0", "-I", "fe80::2%eth0")
    assert "on link roce" in client.uroce("ping", "fe80::1%eth0", "-qc1", "-W30").stdout
    assert "on link idle" in client.uroce("ping", "fe80::1%idle0", "-qc1", "-W0.1", status=1).stdout


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "::"])
def test_a_wildcard_listener_serves_a_link_that_is_added_again(network, wildcard):
    server, client = share("af_packet", *network.pair())
    listener = start_rping_server(server, wildcard)
    for _ in range(2):
        server.uroce("link", "del", "roce")
        server.share()
    run_rping_client(client, server.ipv4 if wildcard == "0.0.0.0" else server.ipv6)
    listener.finish()


def let_time_pass(host, neighbour):
    host.ip(f"neighbour change {neighbour} dev eth0 nud stale")


def neighbour_of(host, address):
    entries = json.loads(host.ip(f"-json neighbour show {address}"))
    return entries[0] if entries else {}


def change_mac(host, driver):
    host.uroce("link", "del", "roce")
    host.ip("link set eth0 address 02:00:00:00:00:42")
    share(driver, host)


def make_checks_quick(host):
    for family in FAMILIES:
        for setting, value in (("retrans_time_ms", 100), ("delay_first_probe_time", 1)):
            host.set(f"{family}/neigh/eth0/{setting}", value)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_idle_peer_returns_with_another_mac(network, driver, family):
    server, client = network.pair()
    make_checks_quick(client)
    share(driver, server, client)
    address = getattr(server, family)
    rping(server, client, address)
    change_mac(server, driver)
    # A raw link need not wait for the kernel to lose faith.
    if driver == "udp":
        let_time_pass(client, address)
    rping(server, client, address)


def test_a_gateway_returns_with_another_mac(network):
    server, client, router = network.routed()
    make_checks_quick(client)
    share("af_packet", server, client)
    rping(server, client, server.ipv4)
    let_time_pass(client, client.gateways[0])
    router.ip("link set eth1 address 02:00:00:00:00:42")
    # Its own ARP requests would give it away.
    mac = json.loads(client.ip("-json link show eth0"))[0]["address"]
    router.ip(f"neighbour replace {client.ipv4} lladdr {mac} dev eth1")
    # A probe is sent only once in this time, so nothing but its use makes the link ask.
    client.uroce("ping", server.ipv4, "-qc1", "-W0.03", status=1)
    wait_until(lambda: neighbour_of(client, client.gateways[0]).get("state") != ["STALE"],
               "the kernel checks")
    rping(server, client, server.ipv4)


def test_gids_name_their_interface(network):
    host, _ = network.pair()
    host.share()
    index = json.loads(host.ip("-json link show eth0"))[0]["ifindex"]
    assert int(host.uroce("run", "--", sys.executable, "-c", PRINT_GID_INTERFACE).stdout) == index
    name, = host.runtime_dir.glob("**/roce/ports/1/gid_attrs/ndevs/0")
    assert name.read_text() == "eth0\n"
