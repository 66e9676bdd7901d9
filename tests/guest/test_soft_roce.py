"""A link outside against the kernel's rxe in a guest, each as the server and as the client."""

import itertools
import json
from collections import Counter
from contextlib import contextmanager, nullcontext

import pytest

from guest import sides
from guest.machine import RXE_MODULES, boot
from guest.network import OUTSIDE, RECOVERY, bring_up_eth0, open_network
from guest.sides import cases, only_in_full
from support.recovery import MOST_OFFERS, only_qp, selective_counts

ROLES = ["uroce_serves", "rxe_serves"]
FAMILIES = ["ipv4", "ipv6"]
EVERY_WAY = list(itertools.product(ROLES, FAMILIES))
TWO_WAYS = list(zip(ROLES, FAMILIES))
OTHER_TWO_WAYS = [way for way in EVERY_WAY if way not in TWO_WAYS]
# With iterations for a thousand frames or more, so that some are sure to be lost.
PERFTEST_LINES = {"ib_write_bw -s 65537": 20, "ib_read_bw -s 65537": 20, "ib_send_bw -s 4099": 200,
                  "ib_atomic_bw -A FETCH_AND_ADD": 1000, "ib_atomic_bw -A CMP_AND_SWAP": 1000}
RXE_ERRORS = ["retry_exceeded_err", "retry_rnr_exceeded_err", "send_err"]

perftest_lines = pytest.mark.parametrize("line", cases(PERFTEST_LINES, ["ib_read_bw -s 65537"]))


def ways(short):
    return pytest.mark.parametrize("way", cases(EVERY_WAY, short), ids="-".join, indirect=True)


@pytest.fixture(scope="module")
def network():
    with open_network() as made:
        yield made


@pytest.fixture(scope="module", params=["privileged", "unprivileged"])
def uroce(request, network):
    network.sandbox.uroce("link", "del", OUTSIDE.link)
    network.add_link(request.param == "privileged")
    return sides.UroceOutside(network)


@pytest.fixture(scope="module")
def rxe(network):
    with boot(["virtio_net", *RXE_MODULES], network.plug("virtio-net-pci"),
              prefix=network.sandbox.prefix) as guest:
        bring_up_eth0(guest)
        yield sides.Rxe(guest)


@contextmanager
def falling_back(uroce, rxe):
    before = rxe.counters()
    yield
    after = rxe.counters()
    assert [name for name in RXE_ERRORS if after[name] != before[name]] == []
    assert uroce.stat()["recovery"] == "selective" and selective_counts(uroce.counters()) == {}


@pytest.fixture
def way(request, uroce, rxe):
    """The server, the client and the address family."""
    role, family = request.param
    before = uroce.counters()
    with falling_back(uroce, rxe) if RECOVERY == "selective" else nullcontext():
        yield (uroce, rxe, family) if role == "uroce_serves" else (rxe, uroce, family)
    change = Counter(uroce.counters()) - Counter(before)
    assert change["rx_icrc_encapsulated"] == change["rx_malformed"] == 0


@ways(short=TWO_WAYS)
@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_every_operation_at_odd_sizes(way, transport):
    sides.checked_exchange(*way, transport)


@ways(short=OTHER_TWO_WAYS[:1])
@pytest.mark.parametrize("transport, size", cases(
    [("rc", 1), ("rc", 65537), ("uc", 3), ("uc", 12289), ("ud", 2), ("ud", 1023)], [("rc", 4097)]))
def test_pingpong(way, transport, size):
    sides.pingpong(*way, transport, size)


@ways(short=OTHER_TWO_WAYS)
def test_rping(way):
    sides.rping(*way, size=5003)


@ways(short=TWO_WAYS)
def test_udaddy(way):
    sides.udaddy(*way)


def test_rxe_takes_an_offer_of_selective_repeat_for_a_duplicate(network, uroce, rxe):
    def duplicates():
        return rxe.counters()["duplicate_request"]

    def watch_qp(client):
        client.wait_until(lambda: only_qp(network.sandbox, OUTSIDE).get("counters", {}).get(
            "rx_packets", 0) > 100, "messages flow")
        assert only_qp(network.sandbox, OUTSIDE)["recovery"] == "go-back-n"

    with network.recovering("selective"), falling_back(uroce, rxe):
        before = duplicates()
        sides.watch_pingpong(rxe, uroce, watch_qp)
        offers = duplicates() - before
        assert MOST_OFFERS <= offers <= MOST_OFFERS + uroce.counters()["retransmitted_packets"]
        sides.checked_exchange(rxe, uroce, "ipv6", "rc")


@pytest.mark.parametrize("family", FAMILIES)
def test_uroce_ping(network, uroce, rxe, family):
    output = network.sandbox.uroce("ping", rxe.address(family), "-c2", "-i0.01", "-W30").stdout
    assert "2 probes sent, 2 answered" in output
    assert "only uroce answers padded probes" in output


@ways(short=OTHER_TWO_WAYS[1:])
@perftest_lines
def test_perftest(way, line):
    sides.perftest(*way, line, PERFTEST_LINES[line])


@only_in_full
def test_qualify(network, uroce, rxe):
    listener = rxe.start(sides.UROCE, "qualify", "--listen", rxe.kernel_address, "--device", "rxe0",
                         "--output", "/tmp/report")
    try:
        listener.wait_until(lambda: "Waiting" in listener.output, "it listens")
        network.sandbox.uroce("qualify", "--server", rxe.kernel_address, "--device", OUTSIDE.link,
                              "--only", "rc,atomics,atomic_write,uc,ud,cm,read_bw,send_lat",
                              "--repeats", 1, "--timeout", 120, "--output", "report", timeout=600)
        assert "16 passed, 0 failed" in listener.finish()
    finally:
        listener.kill()
    end = json.loads((network.sandbox.folder / "report.json").read_text())["listener"]
    assert (end["facts"]["device interface"], end["facts"]["ethernet mtu"]) == ("eth0", "1500")
    assert int(end["counters_after"]["rcvd_pkts"]) > int(end["counters_before"]["rcvd_pkts"])


@pytest.fixture
def loss(network, uroce, rxe):
    """Gives a context in which frames must be lost, and a requester must send again."""
    def resends():
        # When rxe asks again for a lost READ or atomic response, only the link counts it.
        counters = uroce.counters()
        return (counters["retransmitted_packets"] + counters["duplicate_request"]
                + rxe.counters()["completer_retry_err"])

    @contextmanager
    def losing(**options):
        before = resends()
        with network.losing(**options) as dropped:
            yield
            from_uroce, from_rxe = dropped()
        print(f"lost {from_uroce} frames from uroce and {from_rxe} from rxe")
        assert from_uroce + from_rxe > 0
        assert resends() > before
    return losing


@ways(short=OTHER_TWO_WAYS)
def test_every_operation_under_loss(way, loss, rxe):
    # rxe sends an atomic write again with the address 0, which every responder must refuse.
    _, client, _ = way
    with loss():
        sides.checked_exchange(*way, "rc-no-atomic-write" if client is rxe else "rc")


@only_in_full
@ways(short=TWO_WAYS[:1])
def test_pingpong_under_loss(way, loss):
    # The end is spared: a side leaves once it is done, and then cannot repeat a lost last ACK.
    with loss(among_first=1000):
        sides.pingpong(*way, "rc", size=8193, iterations=150)


@only_in_full
@ways(short=TWO_WAYS[:1])
def test_rping_under_loss(way, loss):
    with loss():
        sides.rping(*way, size=30001, count=30)


@only_in_full
@ways(short=TWO_WAYS[:1])
@perftest_lines
def test_perftest_under_loss(way, loss, line):
    with loss():
        sides.perftest(*way, line, PERFTEST_LINES[line])


@only_in_full
def test_a_link_is_shown_beside_a_device_of_the_kernel_s(rxe):
    def with_link(*command):
        return rxe.run(sides.UROCE, "run", "--", *command)
    assert [port["ifname"] for port in json.loads(with_link("rdma", "-j", "link"))] == [
        "uroce0", "rxe0"]
    assert with_link("ls", "/sys/class/infiniband").split() == ["rxe0", "uroce0"]
    assert "rxe0" in with_link("rdma", "statistic", "show", "link", "rxe0/1")
    assert with_link("ibv_devinfo").count("PORT_ACTIVE") == 2
    assert with_link("ibstat").count("State: Active") == 2
