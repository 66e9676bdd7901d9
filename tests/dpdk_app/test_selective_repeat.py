"""Stock programs on links with `--recovery selective`. Nothing here asserts on speed."""

import pytest

from support.capture import two_cores
from support.network import rping, share
from support.recovery import (
    SELECTIVE, checked_exchange, only_qp, selective_counts, streaming, totals)
from support.sandbox import LEFT, RIGHT

FAULTS = {"dropped": "--drop 0.02", "reordered": "--reorder 0.05",
          "duplicated": "--duplicate 0.05"}
ALL_FAULTS = " ".join(FAULTS.values())


def damage(sandbox, ends, flags):
    for end in ends:
        sandbox.uroce("fault", end.link, *flags.split())


def assert_repaired_selectively(counters):
    assert counters["selective_held_packets"] > 0
    assert counters["rx_malformed"] == counters["rx_icrc_encapsulated"] == 0


@pytest.fixture
def cable(sandbox):
    return sandbox.add_cable(*SELECTIVE)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_operation_survives(sandbox, cable, fault):
    # Reordering shows that the recovery is selective, which duplicates alone would not.
    damage(sandbox, cable, FAULTS[fault] + (" --reorder 0.02" if fault == "duplicated" else ""))
    checked_exchange(sandbox, sandbox, cable)
    counters = totals(sandbox, cable)
    assert counters[f"fault_{fault}"] > 0
    assert_repaired_selectively(counters)


def test_a_connection_of_the_cm_carries_checked_bytes(sandbox, cable):
    damage(sandbox, cable, ALL_FAULTS)
    command = ["rping", "-a", LEFT.ipv6, "-V", "-v", "-C", "20", "-S", "60001"]
    server = sandbox.start(*command, "-s", options=LEFT.run_options)
    server.wait_until(lambda: sandbox.stat(LEFT.link)["objects"]["cm_listeners"], "it listens")
    output = sandbox.start(*command, "-c", options=RIGHT.run_options).finish()
    assert output.count("ping data") == 20 and "mismatch" not in output
    assert_repaired_selectively(totals(sandbox, cable))


def start_through_cm(sandbox, *command):
    server = sandbox.start(*command, "-R", options=LEFT.run_options)
    server.wait_until(lambda: sandbox.stat(LEFT.link)["objects"]["cm_listeners"], "it listens")
    return server, sandbox.start(*command, "-R", LEFT.ipv4, options=RIGHT.run_options)


@pytest.mark.parametrize("connection", ["by_hand", "by_cm"])
@pytest.mark.parametrize("operation", ["write", "read", "send", "atomic"])
def test_about_as_much_is_sent_again_as_was_lost(sandbox, cable, operation, connection):
    command = [f"ib_{operation}_bw", "-F", "-n", "1000000"]
    _, client = (start_through_cm(sandbox, *command) if connection == "by_cm"
                 else sandbox.start_pair(cable, *command))
    client.wait_until(lambda: sandbox.counter(RIGHT.link, "port_xmit_packets") > 1000, "it flows")
    damage(sandbox, cable, "--drop 0.01")
    client.wait_until(lambda: totals(sandbox, cable)["fault_dropped"] > 300, "many are lost")
    damage(sandbox, cable, "--clear")
    counters = totals(sandbox, cable)
    assert_repaired_selectively(counters)
    assert counters["qp_failures"] == 0
    # Lost reports need no repair. Going back N sends tens of packets for each loss.
    dropped, resent = counters["fault_dropped"], counters["retransmitted_packets"]
    print(f"{dropped} dropped, {resent} sent again")
    assert dropped / 4 < resent < 3 * dropped


def test_two_cores(sandbox):
    ends = sandbox.add_cable(*SELECTIVE, *two_cores())
    damage(sandbox, ends, ALL_FAULTS)
    checked_exchange(sandbox, sandbox, ends)
    sandbox.run_pair(ends, "ib_read_bw", "-F", "-b", "-q", "4", "-n", "20")
    counters = totals(sandbox, ends)
    assert counters["rx_handed_over"] > 0
    assert_repaired_selectively(counters)


@pytest.mark.parametrize("ends", [(LEFT, RIGHT), (RIGHT, LEFT)],
                         ids=["selective_responder", "selective_requester"])
def test_with_a_default_link_both_go_back_n(sandbox, ends):
    sandbox.plug(LEFT, *SELECTIVE)
    sandbox.plug(RIGHT)
    for end in ends:
        sandbox.wait_for_state(end.link, "up")
    damage(sandbox, ends, ALL_FAULTS)
    checked_exchange(sandbox, sandbox, ends)
    with streaming(sandbox, ends):
        assert [only_qp(sandbox, end)["recovery"] for end in ends] == ["go-back-n"] * 2
    counters = totals(sandbox, ends)
    assert counters["packet_seq_err"] > 0
    assert selective_counts(counters) == {} and counters["rx_malformed"] == 0


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_between_hosts(network, driver):
    hosts = server, client = share(driver, *network.pair(), options=SELECTIVE)
    for host in hosts:
        host.uroce("fault", "roce", *ALL_FAULTS.split())
    checked_exchange(server, client)
    for host in hosts:
        assert_repaired_selectively(host.stat("roce")["counters"])
        # A side of rping that has finished would not stay to make good a last loss.
        host.uroce("fault", "roce", "--reorder", "0.05")
    rping(server, client, server.ipv6, size=60001)
    for host in hosts:
        assert_repaired_selectively(host.stat("roce")["counters"])
