"""uroced in a guest, owning an emulated PCI NIC, against a link outside."""

from collections import Counter

import pytest

from guest import sides
from guest.machine import boot
from guest.network import GUEST_KERNEL, RECOVERY, bring_up_eth0, open_network
from guest.sides import UROCE, cases, only_in_full
from support.sandbox import End
from support.system import wait_until

INSIDE = End("inside", "198.18.0.3", "fd00:198:18::3")
SLOTS = {"virtio": "11", "e1000": "12"}
MODELS = {"virtio": "virtio-net-pci,disable-legacy=on,iommu_platform=on", "e1000": "e1000"}
VFIO, UIO = "vfio-pci", "uio_pci_generic"
BINDINGS = cases([("virtio", VFIO), ("e1000", UIO), ("e1000", VFIO), ("virtio", UIO)],
                 [("virtio", VFIO)])


@pytest.fixture(scope="module")
def network():
    with open_network() as made:
        yield made


@pytest.fixture(scope="module")
def outside(network):
    return sides.UroceOutside(network)


@pytest.fixture(scope="module")
def guest(network):
    """Its kernel keeps eth0, so that programs can meet by TCP."""
    devices = ["-device", "intel-iommu,aw-bits=48", *network.plug("virtio-net-pci,addr=10")]
    for nic, slot in SLOTS.items():
        devices += network.plug(f"{MODELS[nic]},addr={slot}")
    # uio needs physical addresses to pass through the IOMMU. vfio sets up its own translations.
    with boot(["virtio_net", "vfio_iommu_type1", VFIO, UIO], devices,
              "intel_iommu=on iommu=pt hugepages=128", prefix=network.sandbox.prefix) as made:
        bring_up_eth0(made)
        yield made


def bind(guest, address, driver):
    guest.shell(f"""
        cd /sys/bus/pci/devices/{address}
        if [ -e driver ]; then echo {address} >driver/unbind; fi
        echo {driver} >driver_override
        echo {address} >/sys/bus/pci/drivers/{driver}/bind""")


@pytest.fixture(scope="module", params=BINDINGS, ids="-".join)
def inside(request, network, guest):
    nic, driver = request.param
    address = f"0000:00:{SLOTS[nic]}.0"
    bind(guest, address, driver)
    side = sides.Uroce(guest, INSIDE, GUEST_KERNEL.ipv4)
    side.run(UROCE, "link", "add", INSIDE.link, "--pci", address, "--recovery", RECOVERY,
             "--address", f"{INSIDE.ipv4}/24", "--address", f"{INSIDE.ipv6}/64")
    wait_until(lambda: side.stat()["state"] == "up", "the port is up")
    yield side
    print(side.run("cat", f"/tmp/uroce/{INSIDE.link}.log"))
    side.run(UROCE, "link", "del", INSIDE.link)


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_ping_is_answered(outside, inside, family):
    output = outside.run("ping", "-n", "-c", "3", "-i", "0.1", "-w", "30", "-s", "1001",
                         "-p", "c0ffee", inside.address(family))
    assert "1009 bytes from" in output and "wrong data" not in output


@pytest.mark.parametrize("transport", cases(["rc", "uc", "ud"], ["rc"]))
def test_checked_data_crosses_both_ways(outside, inside, transport):
    sides.checked_exchange(inside, outside, "ipv4", transport)
    sides.checked_exchange(outside, inside, "ipv6", transport)


def test_the_port_counts_a_conversation(outside, inside):
    before = Counter(inside.counters())
    sides.rping(inside, outside, "ipv4", size=5003)
    after = inside.counters()
    change = Counter(after) - before
    assert min(change["port_rcv_bytes"], change["port_xmit_bytes"]) > 10 * 5003
    assert after["rx_icrc_encapsulated"] == after["rx_malformed"] == 0
    assert {"port_rcv_missed", "port_rcv_no_buffer", "port_rcv_errors", "port_xmit_errors",
            "port_xmit_discards"} <= after.keys()


@only_in_full
def test_stock_programs(outside, inside):
    sides.pingpong(outside, inside, "ipv4", "rc", size=65537)
    sides.perftest(inside, outside, "ipv4", "ib_read_bw -s 65537")
