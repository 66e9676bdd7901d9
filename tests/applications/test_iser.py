"""iSER: tgt serves a file at one end, and programs that are built on libiscsi use it."""

import random
import re
import signal

import pytest

from support.installed import slow
from support.unpacked import unpacked

pytestmark = slow
TARGET, INITIATOR = "iqn.2026-01.test:disk", "iqn.2026-01.test:client"
# libiscsi 1.19 expects zeros from malloc, and glibc gives them with this.
ZEROED_HEAP = {"MALLOC_PERTURB_": "255"}
DISK_BYTES = 32 << 20
# Each reads or writes every length from 1 to 256 blocks, or has the target compare blocks.
SUITES = "SCSI.Read16,SCSI.Write16,SCSI.Verify16,SCSI.WriteVerify16,SCSI.OrWrite"


@pytest.fixture(scope="module")
def packages():
    with unpacked("tgt", "libiscsi-bin", "qemu-utils", "qemu-block-extra") as made:
        yield made


def write_noise(user, name):
    user.call("touch", name)
    (user.folder / name).write_bytes(random.Random(name).randbytes(DISK_BYTES))


@pytest.fixture(autouse=True)
def target(user, ends):
    server, client = ends
    write_noise(user, "disk")
    user.env["TGT_IPC_SOCKET"] = str(user.folder / "tgtd")
    tgtd = user.start("tgtd", "-f", "--iscsi", "portal=127.0.0.1:3260", options=server.run_options)
    tgtd.wait_until(lambda: user.stat(server.link)["objects"]["cm_listeners"], "tgtd listens")
    for line in (f"--mode target --op new --targetname {TARGET}",
                 "--mode logicalunit --op new --lun 1 --backing-store disk",
                 # Over iSER, tgt wants both the address and the name to be listed.
                 f"--mode target --op bind --initiator-address {client.ipv4}",
                 f"--mode target --op bind --initiator-name {INITIATOR}"):
        user.call("tgtadm", "--lld", "iser", "--tid", 1, *line.split())


def start_tests(user, ends, names):
    server, client = ends
    return user.start("iscsi-test-cu", "--dataloss", "-i", INITIATOR, "-t", names,
                      f"iser://{server.ipv4}/{TARGET}/1", options=client.run_options,
                      env=ZEROED_HEAP)


def check_tests(user, ends, names):
    """Returns how many ran."""
    output = start_tests(user, ends, names).finish(timeout=300)
    ran, passed = re.search(r"^ +tests +\d+ +(\d+) +(\d+) ", output, re.MULTILINE).groups()
    assert ran == passed, output
    return int(ran)


def test_an_image_comes_back_as_it_was_written(user, ends, packages):
    server, client = ends
    # libiscsi 1.19 refuses longer commands than this.
    disk = ("driver=blkdebug,max-transfer=256k,image.driver=iscsi,image.transport=iser,"
            f"image.portal={server.ipv4},image.target={TARGET},image.lun=1,"
            f"image.initiator-name={INITIATOR}")
    env = {**ZEROED_HEAP, "QEMU_MODULE_DIR": str(packages.libraries / "qemu")}

    def convert(*words):
        user.start("qemu-img", "convert", *words, options=client.run_options, env=env).finish()
    write_noise(user, "image")
    convert("-n", "-f", "raw", "image", "--target-image-opts", disk)
    user.call("cmp", "image", "disk")
    assert user.counter(client.link, "port_xmit_bytes") >= DISK_BYTES
    received = user.counter(client.link, "port_rcv_bytes")

    convert("--image-opts", disk, "-O", "raw", "back")
    user.call("cmp", "image", "back")
    assert user.counter(client.link, "port_rcv_bytes") - received >= DISK_BYTES


def test_libiscsi_s_own_suites(user, ends):
    assert check_tests(user, ends, SUITES) >= 30
    # The target moves the data: with a READ for a write, and with a WRITE for a read.
    for counter in ("rx_read_requests", "rx_write_requests"):
        assert user.counter(ends[1].link, counter) >= 2 * 256


def test_a_thousand_writes_at_once(user, ends, packages):
    if packages.version_of("libiscsi-bin").startswith("1.19."):
        pytest.skip("libiscsi 1.19 crashes with over 256 commands in flight")
    assert check_tests(user, ends, "SCSI.Write10.Async") == 1
    assert user.counter(ends[1].link, "rx_read_requests") >= 1000


def test_the_target_outlives_an_initiator_that_crashes(user, ends, packages):
    """libiscsi 1.19 has a list of 256 descriptors for commands, and runs off its end."""
    if not packages.version_of("libiscsi-bin").startswith("1.19."):
        pytest.skip("only libiscsi 1.19 crashes")
    assert start_tests(user, ends, "SCSI.Write10.Async").wait() == -signal.SIGSEGV
    assert check_tests(user, ends, "SCSI.Verify16.Simple") == 1
