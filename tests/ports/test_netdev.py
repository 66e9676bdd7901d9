"""Links that share an interface with the kernel."""

import json
import re
import sys

import pytest

from support.network import converse, rping, share
from support.sandbox import LEFT, RIGHT
from support.system import is_listening, wait_until

# Each prints a dot for every block that has crossed intact.
TCP_PORT = 5201
TCP_SERVER = f"""
import socket
peer, _ = socket.create_server(("", {TCP_PORT})).accept()
while block := peer.recv(1 << 16):
    peer.sendall(block)
"""
TCP_CLIENT = f"""
import os, socket, sys, time
peer = socket.create_connection((sys.argv[1], {TCP_PORT}))
for _ in range(10000):
    peer.sendall(block := os.urandom(20000))
    assert peer.recv(len(block), socket.MSG_WAITALL) == block
    print(".", end="", flush=True)
    time.sleep(0.01)
"""
HOLD_ROCE_PORT = """
import signal, socket
holder = socket.socket(type=socket.SOCK_DGRAM)
holder.bind(("", 4791))
print("bound", flush=True)
signal.pause()
"""


@pytest.fixture(params=["af_packet", "af_xdp", "udp"])
def driver(request):
    return request.param


def start_tcp(server_host, client_host):
    """Returns a function that waits for more blocks to cross."""
    server = server_host.spawn(sys.executable, "-c", TCP_SERVER)
    server.wait_until(lambda: is_listening(TCP_PORT, server.pid), "the TCP server listens")
    client = client_host.spawn(sys.executable, "-c", TCP_CLIENT, server_host.ipv4)

    def goes_on():
        before = client.output.count(".")
        client.wait_until(lambda: client.output.count(".") > before + 2, "TCP moves")
        assert client.running
    goes_on()
    return goes_on


def gids(host):
    listing = host.uroce("run", "--", "ibv_devinfo", "-v").stdout
    return {int(index): gid.removeprefix("::ffff:")
            for index, gid in re.findall(r"GID\[ *(\d+)\]:\s+(\S+), RoCE v2", listing)}


@pytest.mark.parametrize("topology", ["pair", "routed"])
def test_rdma_runs_beside_tcp(network, driver, topology):
    server, client, *router = getattr(network, topology)()
    # A link on the router must leave alone what the router forwards.
    share(driver, server, client, *router)
    tcp_goes_on = start_tcp(server, client)
    assert server.counter("roce", "port_rcv_packets") == 0

    for operation in ("write", "read", "send"):
        converse(server, client, f"ib_{operation}_bw", "-F", "-n", "50")
        tcp_goes_on()
    rping(server, client, server.ipv4)
    rping(server, client, server.ipv6)
    tcp_goes_on()

    for host in (server, client):
        counters = host.stat("roce")["counters"]
        assert counters["port_rcv_packets"] == counters["rx_roce_packets"] > 50 * 64
        assert counters["port_rcv_missed"] == counters["port_xmit_discards"] == 0
        assert counters["port_xmit_batches"] > 0 == counters["rx_icrc_encapsulated"]
        # Without a ping, a link makes the kernel find a neighbour by a datagram that is refused.
        assert driver == "udp" or host.unreachables_sent() == 0


def test_gids_follow_addresses_and_keep_their_indices(network, driver):
    server, client = share(driver, *network.pair())
    watcher = server.watch_events()
    first = gids(server)
    assert [first[0], first[1]] == [server.ipv4, server.ipv6]

    for address in ("198.18.5.1", "198.18.6.1"):
        server.ip(f"address add {address}/24 dev eth0")
    wait_until(lambda: len(gids(server)) == len(first) + 2, "both addresses are GIDs")
    more = gids(server)
    assert first.items() < more.items()
    watcher.wait_until(lambda: "IBV_EVENT_GID_CHANGE" in watcher.output, "the event comes")

    server.ip("address del 198.18.5.1/24 dev eth0")
    rest = {index: gid for index, gid in more.items() if gid != "198.18.5.1"}
    wait_until(lambda: gids(server) == rest, "one GID has gone, and no other has moved")
    client.ip("address add 198.18.6.2/24 dev eth0")
    wait_until(lambda: "198.18.6.2" in gids(client).values(), "the client has its address")
    rping(server, client, "198.18.6.1")


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_path_mtu_follows_the_interface(network, driver):
    server, client = share(driver, *network.pair())
    for mtu, path_mtu in ((9000, 4096), (1300, 1024), (1000, 512)):
        for host in (server, client):
            host.ip(f"link set eth0 mtu {mtu}")
            wait_until(lambda: host.stat("roce")["mtu"] == mtu, "the link has the new MTU")
        output = converse(server, client, "ib_write_bw", "-F", "-n", "5")
        assert re.search(rf"Mtu +: {path_mtu}\[B\]", output)
        rping(server, client, server.ipv4)


def test_routes_and_neighbours_are_the_kernels(network):
    server, client, router = network.routed()
    share("af_packet", server, client)
    rping(server, client, server.ipv4)

    router.ip("address add 198.18.1.253/24 dev eth1")
    router.ip("link set eth1 address 02:00:00:00:00:99")
    client.ip("neighbour replace 198.18.1.254 lladdr 02:00:00:00:00:01 dev eth0")
    client.ip("route add 198.18.0.0/24 via 198.18.1.253")
    rping(server, client, server.ipv4)


def test_an_address_that_comes_after_the_link_local_one_crosses_a_router(network):
    server, client, _ = network.routed()
    client.ip(f"address del {client.ipv6}/64 dev eth0")
    share("af_packet", server, client)
    wait_until(lambda: gids(client).get(1, "").startswith("fe80:"), "GID 1 is link-local")
    client.ip(f"address add {client.ipv6}/64 dev eth0")
    client.ip(f"route replace default via {client.gateways[1]}")
    wait_until(lambda: client.ipv6 in gids(client).values(), "the address is a GID")
    rping(server, client, server.ipv6)


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_two_ports_of_one_machine_may_be_wired_together(network, driver):
    host = network.host()
    network.join(host, host, "eth1")
    for number, end in enumerate((LEFT, RIGHT)):
        host.take_addresses(0, number + 1, f"eth{number}")
        host.uroce("link", "add", end.link, "--netdev", f"eth{number}", "--driver", driver)
    for gid_index in (0, 1):
        host.run_pair((LEFT, RIGHT), "ibv_rc_pingpong", "-g", gid_index, "-n", "5", "-c")
    assert host.counter(LEFT.link, "port_rcv_packets") > 0


def test_multicast_groups_are_joined_on_the_interface(network, driver):
    receiver_host, sender_host = share(driver, *network.pair())
    group = "239.198.18.1"
    receiver = receiver_host.start("mckey", "-m", group, "-b", receiver_host.ipv4)
    receiver.wait_until(lambda: group in receiver_host.ip("maddress show eth0"), "it has joined")
    sender_host.start("mckey", "-s", "-m", group, "-b", sender_host.ipv4).finish()
    assert "data transfers complete" in receiver.finish()
    assert group not in receiver_host.ip("maddress show eth0")


def test_a_killed_link_leaves_nothing_behind(network, driver):
    server, client = network.pair()
    server.ip("link set eth0 promisc on")
    share(driver, server, client)
    server.kill_process(server.stat("roce")["pid"])
    share(driver, server)
    rping(server, client, server.ipv4)

    server.uroce("link", "del", "roce")
    interface, = json.loads(server.ip("-json link show eth0"))
    assert "xdp" not in interface and "PROMISC" in interface["flags"]


def test_a_port_goes_down_and_up_under_load(network, driver):
    server, client = share(driver, *network.pair())
    watcher = client.watch_events()
    pid = client.stat("roce")["pid"]
    for interface_owner in (client, server):
        options = ["ib_write_bw", "-F", "-c", "UC", "-D", "30", "-p", "18600"]
        sink = server.start(*options)
        sink.wait_until(lambda: is_listening(18600, sink.pid), "the server listens")
        sent = client.counter("roce", "port_xmit_packets")
        source = client.start(*options, server.ipv4)
        source.wait_until(lambda: client.counter("roce", "port_xmit_packets") > sent, "it sends")

        interface_owner.ip("link set eth0 down")
        client.wait_for_state("roce", "down")
        converse(client, client, "ibv_rc_pingpong", "-g", "0", "-n", "5", meet_at="127.0.0.1")
        source.kill()
        sink.kill()
        interface_owner.ip("link set eth0 up")
        for host in (server, client):
            host.wait_for_state("roce", "up")
        rping(server, client, server.ipv4)

    assert re.findall(r"IBV_EVENT_PORT_(\w+)", watcher.output) == ["ERR", "ACTIVE"] * 2
    client.ip("link del eth0")
    client.wait_for_state("roce", "down")
    assert client.stat("roce")["pid"] == pid


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_frames_that_outgrow_the_mtu_are_dropped(network, driver):
    server, client = share(driver, *network.pair())
    options = ["ib_write_bw", "-F", "-D", "30", "-p", "18600"]
    sink = server.start(*options)
    sink.wait_until(lambda: is_listening(18600, sink.pid), "the server listens")
    source = client.start(*options, server.ipv4)
    source.wait_until(lambda: client.counter("roce", "port_xmit_packets"), "it sends")
    for host in (client, server):
        host.ip("link set eth0 mtu 600")
    assert source.wait() != 0
    assert client.counter("roce", "port_xmit_discards") > 0
    rping(server, client, server.ipv4)


def test_mistakes_are_explained(network):
    host, _ = network.pair()

    def refusal(*options, prefix=()):
        return host.call(*prefix, host.executable, "link", "add", "other", *options,
                         status=1).stderr
    assert "there is no interface eth9" in refusal("--netdev", "eth9")
    assert "not an Ethernet interface" in refusal("--netdev", "lo")
    assert "needs CAP_NET_RAW" in refusal("--netdev", "eth0", "--driver", "af_packet",
                                          prefix=["setpriv", "--bounding-set=-all"])
    assert "--pfc needs pause frames" in refusal("--netdev", "eth0", "--pfc", "3",
                                                 prefix=["setpriv", "--bounding-set=-all"])
    holder = host.spawn(sys.executable, "-c", HOLD_ROCE_PORT)
    holder.wait_until(lambda: "bound" in holder.output, "the port is held")
    assert "UDP port 4791 is in use" in refusal("--netdev", "eth0", "--driver", "udp")
    holder.kill()

    host.ip("link add name br0 type bridge")
    host.ip("link set eth0 master br0")
    assert "eth0 is a member of br0" in (said := refusal("--netdev", "eth0"))
    assert "use --netdev br0" in said
    host.ip("link set eth0 nomaster")

    host.ip("link set eth0 mtu 9000")
    assert "its MTU is above" in refusal("--netdev", "eth0", "--driver", "af_xdp")
    assert "driver af_packet, MTU 9000, path MTU 4096" in host.share()
    assert "another uroce link is on eth0" in refusal("--netdev", "eth0")
    host.ip("link set eth0 master br0")
    wait_until(lambda: "use --netdev br0" in (host.runtime_dir / "roce.log").read_text(),
               "the log points to the bridge")
