"""A capture of the iWARP streams between the link and a guest, as tshark decodes them."""

import os
import signal
from collections import Counter
from contextlib import contextmanager

from guest.network import GUEST_KERNEL, OUTSIDE

LAST_WORDS = b"end of capture"
# Payloads are not for other dissectors to guess at, and ports say nothing about protocols.
DECODING = ["--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct",
            "-o", "tcp.try_heuristic_first:TRUE", "-o", "tcp.reassemble_out_of_order:TRUE",
            "-o", "gui.max_tree_depth:5000"]
FROM_LINK = f"(ip.src == {OUTSIDE.ipv4} || ipv6.src == {OUTSIDE.ipv6})"


class Streams:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.path = sandbox.folder / "streams.pcapng"

    def decode(self, display_filter, *options):
        return self.sandbox.call("tshark", "-n", "-r", self.path, *DECODING, "-Y", display_filter,
                                 *options).stdout

    def values(self, display_filter, *fields):
        """The fields of each frame that matches, as whole numbers. Absent ones are left out."""
        rows = self.decode(display_filter, "-Tfields", *(f"-e{field}" for field in fields))
        return [tuple(int(word, 0) for word in row.split()) for row in rows.splitlines()]

    def verdicts_on_link(self):
        """How often tshark says each of these things about what the link has sent."""
        text = self.decode(FROM_LINK, "-O", "iwarp_mpa")
        return Counter(fpdus=text.count("ULPDU length:"), good_crcs=text.count("Good CRC32"),
                       bad_crcs=text.count("Bad CRC32"), malformed=text.count("Malformed"))


@contextmanager
def capture(sandbox):
    """Gives Streams, which can be read once the block has ended."""
    streams = Streams(sandbox)
    streams.path.unlink(missing_ok=True)
    dumpcap = sandbox.spawn("dumpcap", "-q", "-B", 64, "-i", "port0", "-w", streams.path)
    try:
        dumpcap.wait_until(lambda: "File:" in dumpcap.output, "dumpcap captures")
        yield streams
        sandbox.call("ping", "-c1", "-p", LAST_WORDS.hex(), GUEST_KERNEL.ipv4)
        dumpcap.wait_until(lambda: LAST_WORDS in streams.path.read_bytes(), "dumpcap catches up")
        os.kill(dumpcap.pid, signal.SIGINT)
        dumpcap.finish()
    finally:
        dumpcap.kill()
