"""Two readers of frames that share no code with uroce."""

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether

# These guess at what a payload is, and may call perftest's random bytes malformed.
WITHOUT_GUESSES = [
    *(f"--disable-protocol={name}" for name in (
        "rpcordma", "smb_direct", "iser", "nvme-rdma", "lnet", "smc", "fcoib", "infiniband_sdp")),
    "--disable-heuristic=eth_over_ib", "--disable-heuristic=mellanox_eoib"]


def tshark(sandbox, path, *options):
    return sandbox.call("tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE",
                        *WITHOUT_GUESSES, *options).stdout


def icrc_by_scapy(frame):
    rebuilt = frame.copy()
    rebuilt[BTH].icrc = None
    return Ether(bytes(rebuilt))[BTH].icrc
