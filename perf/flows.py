"""Takes one sample of how flows of 64 KiB messages fare: their rates, shares and repeats."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Iterator

import samples
from paths import Hosts, tune_tcp
from processes import BenchError, output_of
from rows import BULK_BYTES
from testbed import Pair

SETTLING_SECONDS = 1


def tcp_mbps(hosts: Hosts, congestion_control: str, seconds: int) -> float:
    tune_tcp(hosts, congestion_control)
    return samples.qperf(hosts, "tcp_bw", BULK_BYTES, seconds) * 8 / 1e6


def rdma_mbps(links: Pair, operation: str, seconds: int, *options: str) -> float:
    """Like TCP's figure, it includes the flow's start."""
    return 1000 * samples.perftest(
        links, f"ib_{operation.lower()}_bw", "bandwidth", "--size", str(BULK_BYTES),
        "--duration", str(seconds), "--margin", "0", "--report_gbits", *options)


def client_stat(links: Pair) -> Any:
    return json.loads(output_of(*links.uroce, "stat", links.client, "--qps", "--json"))


class Repeats:
    """Counts the packets that the client's link sends from now on."""

    def __init__(self, links: Pair) -> None:
        self.links = links
        self.before = client_stat(links)["counters"]

    def percent(self) -> float:
        now = client_stat(self.links)["counters"]
        again, sent = (now[name] - self.before[name]
                       for name in ("retransmitted_packets", "port_xmit_packets"))
        return float(100 * again / sent)


class Progress:
    """Follows the payload that each of the client's QPs sends for the first time, from now on."""

    def __init__(self, links: Pair) -> None:
        self.links = links
        self.before = self.new_bytes()
        self.start = time.monotonic()

    def new_bytes(self) -> dict[int, int]:
        return {qp["qpn"]: qp["path_mtu"] * (qp["counters"]["tx_packets"]
                                             - qp["counters"]["retransmitted_packets"])
                for qp in client_stat(self.links)["qps"]}

    def mbps(self) -> list[float]:
        now = self.new_bytes()
        seconds = time.monotonic() - self.start
        if not now or now.keys() != self.before.keys():
            raise BenchError("the QPs did not last as long as the sample")
        return [(now[qpn] - self.before[qpn]) * 8 / 1e6 / seconds for qpn in now]


@contextmanager
def writing(links: Pair, qps: int, seconds: int) -> Iterator[None]:
    """The QPs have settled when it is entered, and go on for somewhat more than `seconds`.

    In a timed run, perftest fills each QP's queue whatever the others do, so it couples none.
    """
    with ThreadPoolExecutor() as background:
        run = background.submit(rdma_mbps, links, "WRITE", seconds + 2 * SETTLING_SECONDS + 1,
                                "--qp", str(qps))
        while not run.done() and not any(qp["counters"]["tx_packets"]
                                         for qp in client_stat(links)["qps"]):
            time.sleep(0.1)
        time.sleep(SETTLING_SECONDS)
        try:
            yield
        finally:
            run.result()


def percent_sent_twice(links: Pair, operation: str, seconds: int) -> float:
    """Of WRITE or SEND, whose data is in the requests that `retransmitted_packets` counts."""
    repeats = Repeats(links)
    rdma_mbps(links, operation, seconds)
    return repeats.percent()


def among_qps(links: Pair, qps: int, seconds: int) -> tuple[float, float, float]:
    """Jain's index of their rates, the percentage of packets sent twice, and their sum in Mb/s."""
    repeats = Repeats(links)
    with writing(links, qps, seconds):
        progress = Progress(links)
        time.sleep(seconds)
        rates = progress.mbps()
    if not any(rates):
        raise BenchError("no QP made any progress")
    jain = sum(rates) ** 2 / (len(rates) * sum(rate ** 2 for rate in rates))
    return jain, repeats.percent(), sum(rates)


def tcp_beside_qp(hosts: Hosts, links: Pair, congestion_control: str,
                  seconds: int) -> tuple[float, float]:
    """TCP's Mb/s and the QP's. The QP is there first, so TCP has to win its share."""
    with writing(links, 1, seconds):
        progress = Progress(links)
        tcp = tcp_mbps(hosts, congestion_control, seconds)
        [qp] = progress.mbps()
    return tcp, qp
