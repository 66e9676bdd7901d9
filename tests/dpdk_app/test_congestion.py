"""Pause frames and CNPs on a real interface, made and judged by scapy and tshark."""

import os
import signal

import pytest

from support.network import PERFTEST_PORT
from support.system import is_listening, wait_until

WRITES = ["ib_write_bw", "-F", "-s", "4096", "-p", PERFTEST_PORT]


def start_writes(server_host, client_host, *options):
    server = server_host.start(*WRITES, *options)
    server.wait_until(lambda: is_listening(PERFTEST_PORT, server.pid), "the server listens")
    return server, client_host.start(*WRITES, *options, server_host.ipv4)


def send_pause(host, layer):
    host.call("/usr/bin/python3", "-c",
              "from scapy.layers.l2 import Ether; from scapy.sendrecv import sendp\n"
              "from scapy.contrib.mac_control import *\n"
              f"sendp(Ether(dst='01:80:c2:00:00:01') / {layer}, iface='eth0')")


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_pause_holds_its_priority_and_costs_no_retries(network, driver):
    left, right = network.pair()
    left.share()
    # At this speed the longest pause lasts half a minute.
    right.share("--driver", driver, "--pfc", "3", "--tos", "104", "--speed", "1")
    send_pause(left, "MACControlClassBasedFlowControl(c3_enabled=1, c3_pause_time=65535)")
    wait_until(lambda: right.counter("roce", "rx_prio3_pause") == 1, "the pause has come")

    server, client = start_writes(left, right, "-n", "100")
    client.wait_until(lambda: right.stat("roce")["objects"]["qps"], "the client has a QP")
    send_pause(left, "MACControlClassBasedFlowControl(c3_enabled=1, c3_pause_time=65535)")
    assert left.counter("roce", "rx_write_requests") == 0
    send_pause(left, "MACControlClassBasedFlowControl(c3_enabled=1, c3_pause_time=0)")
    client.finish()
    server.finish()
    assert left.counter("roce", "rx_write_requests") == 100
    assert right.counter("roce", "rx_prio3_pause_duration") > 0


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_backed_up_ring_sends_pauses_and_cnps(network, driver):
    left, right = network.pair()
    left.share("--driver", driver, "--pfc", "3", "--rx-ring", "256")
    right.share("--pfc", "3", "--tos", "104")
    with right.capture("Class Based Flow Control") as fields:
        # Slow enough for the capture, and with no ACKs to wait for.
        server, client = start_writes(left, right, "-c", "UC", "-D", "60", "--burst_size", "1",
                                      "--rate_limit", "500", "--rate_units", "p",
                                      "--rate_limit_type", "SW")
        client.wait_until(lambda: left.counter("roce", "rx_roce_packets"), "traffic flows")
        nic = left.stat("roce")["pid"]
        os.kill(nic, signal.SIGSTOP)
        enough = right.counter("roce", "port_xmit_packets") + 256
        client.wait_until(lambda: right.counter("roce", "port_xmit_packets") > enough,
                          "the ring is full")
        os.kill(nic, signal.SIGCONT)
        wait_until(lambda: right.counter("roce", "rx_prio3_pause") >= 2, "it pauses and resumes")
        wait_until(lambda: right.counter("roce", "rp_cnp_handled"), "a CNP has come")
        client.kill()
        server.kill()
    pauses = fields("macc", "eth.dst", "macc.opcode", "macc.cbfc.enbv", "macc.cbfc.pause_time.c3")
    assert ("01:80:c2:00:00:01", "0x0101", "0x0008", "65535") in pauses
    assert fields("infiniband.bth.opcode == 0x81", "ip.dsfield.dscp", "ip.len") == {("48", "60")}
    assert left.counter("roce", "tx_prio3_pause") >= 2


@pytest.mark.parametrize("flags, complaint", [
    (["--pfc", "3,8"], "--pfc 3,8 is not a list of priorities"),
    (["--trust", "vlan"], "give dscp or pcp"),
    (["--dscp-priority", "64=1"], "write it like 26=3"),
    (["--tos", "256"], "give 0 to 255"),
    (["--dcqcn", "fast"], "give connectx, paper or off"),
    (["--dcqcn-set", "rpg_ai=5"], "rpg_ai_rate"),
    (["--dcqcn-set", "rpg_gd=0"], "give 10 to 20"),
    (["--dcqcn", "off", "--dcqcn-set", "rpg_gd=11"], "has no effect"),
    (["--speed", "0"], "is not a speed in Mb/s"),
])
def test_a_wrong_setting_is_named(sandbox, flags, complaint):
    result = sandbox.uroce("link", "add", "a", *flags, status=None)
    assert result.returncode != 0 and complaint in result.stderr
