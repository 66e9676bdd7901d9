"""What users are told when a path or a folder keeps them from a peer."""

import os

import pytest

from support.network import AS_NOBODY, PERFTEST_PORT, rping
from support.system import is_listening, wait_until


@pytest.fixture(params=["af_packet", "udp"])
def narrow_path(request, network):
    """Two hosts with jumbo frames, and between them a router that sends none."""
    server, client, router = network.routed()
    for number, host in enumerate((server, client)):
        host.ip("link set eth0 mtu 9000")
        router.ip(f"link set eth{number} mtu 9000")
        host.share("--driver", request.param)
    assert "path MTU 4096, as the link has" in client.uroce("ping", server.ipv4, "-c1").stdout
    router.ip("route replace 198.18.0.0/24 dev eth0 mtu lock 1500")
    router.ip("route add fd00:198:18::/64 dev eth0 metric 1 mtu lock 1500")
    return server, client


def test_ping_finds_the_path_mtu(narrow_path):
    server, client = narrow_path
    for address in (server.ipv4, server.ipv6):
        assert "path MTU 1024, but the link has 4096" in client.uroce("ping", address, "-c1").stdout
    client.uroce("ping", server.ipv4, "-c1", "-W30", "--size", "1400")
    client.uroce("ping", server.ipv4, "-c1", "-W0.1", "--size", "1500", status=1)
    assert server.counter("roce", "rx_no_qp") == 0


def test_the_log_and_the_doctor_suspect_the_mtu(narrow_path):
    server, client = narrow_path
    assert "long packets" not in client.uroce("doctor", status=None).stdout
    line = ["ib_write_bw", "-F", "-n", "5", "-p", PERFTEST_PORT]
    sink = server.start(*line)
    sink.wait_until(lambda: is_listening(PERFTEST_PORT, sink.pid), "the server listens")
    assert client.start(*line, server.ipv4).wait() != 0
    wait_until(lambda: "an MTU in the path may be too small"
               in (client.runtime_dir / "roce.log").read_text(), "the log suspects the MTU")
    assert "has lost only the long packets of 1 QP" in client.uroce("doctor", status=None).stdout


def test_any_user_can_add_a_link_and_is_told_its_limits(network, install):
    server, client = network.pair()
    for host in (server, client):
        host.become_nobody(install)
        said = host.share()
        for words in ("driver udp", "pause frames", "firewall", "NAT", "16 of the ICRC's 32 bits"):
            assert words in said
    rping(server, client, server.ipv4)
    rping(server, client, server.ipv6)
    doctor = client.uroce("doctor", "--netdev", "eth0", status=None).stdout
    assert "advice" in next(line for line in doctor.splitlines() if "lack CAP_NET_RAW" in line)


@pytest.mark.parametrize("shared", [False, True])
def test_a_user_is_pointed_to_roots_link(network, install, shared):
    host, _ = network.pair()
    install(host, "prefix")
    host.folder.chmod(0o755)
    own = host.folder / "own"
    own.mkdir()
    os.chown(own, 65534, 65534)

    def told():
        return host.call(*AS_NOBODY, host.executable, "run", "--", "true",
                         env={"UROCE_RUNTIME_DIR": str(own)}).stderr
    assert told() == ""
    host.runtime_dir.mkdir(0o755 if shared else 0o700, exist_ok=True)
    host.share(*(["--group", "65534"] if shared else []))
    said = told()
    assert f"Root's link roce is in {host.runtime_dir}" in said
    assert (f"set UROCE_RUNTIME_DIR={host.runtime_dir}" if shared else "--group") in said
    # Anyone could have made a link in such a folder.
    os.chown(host.runtime_dir, 1, 1)
    assert told() == ""
    os.chown(host.runtime_dir, 0, 0)
    host.call(*AS_NOBODY, host.executable, "link", "del", "uroce0", status=None,
              env={"UROCE_RUNTIME_DIR": str(own)})
