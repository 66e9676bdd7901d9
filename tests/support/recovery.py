"""Links with selective repeat, and traffic that shows which recovery they use."""

import contextlib
import json
from collections import Counter

from support.sandbox import BUILD_DIR
from support.system import free_tcp_port, is_listening

SELECTIVE = ("--recovery", "selective")
MOST_OFFERS = 6
REPORT = 0xc0


def selective_counts(counters):
    """Those that are not 0. A link that has only ever gone back N has none."""
    return {name: count for name, count in counters.items()
            if name.startswith("selective_") and count}


def totals(sandbox, ends):
    return sum((Counter(sandbox.stat(end.link)["counters"]) for end in ends), Counter())


def checked_exchange(server_host, client_host, ends=None):
    """Every RC operation, with every byte compared. `ends` chooses among one host's links."""
    port = free_tcp_port()
    command = [BUILD_DIR / "lib/uroce/checked_exchange", "rc", port]
    options = [end.run_options for end in ends] if ends else [(), ()]
    server = server_host.start(*command, options=options[0])
    server.wait_until(lambda: is_listening(port, server.pid), "the server listens")
    client = client_host.start(*command, "127.0.0.1" if ends else server_host.ipv4,
                               options=options[1])
    for program in (client, server):
        assert "bytes are right" in program.finish()


def only_qp(sandbox, end):
    """Empty until the link has a QP."""
    qps = json.loads(sandbox.uroce("stat", end.link, "--qps", "--json").stdout)["qps"]
    assert len(qps) <= 1
    return qps[0] if qps else {}


@contextlib.contextmanager
def streaming(sandbox, ends):
    """WRITEs flow from the second end to the first, and all offers have been made."""
    server, client = sandbox.start_pair(ends, "ib_write_bw", "-F", "-n", "1000000")
    client.wait_until(
        lambda: only_qp(sandbox, ends[1]).get("counters", {}).get("rx_packets", 0) > 100,
        "the stream flows")
    yield
    client.kill()
    server.kill()
