"""Ceph's async+rdma: a monitor and an OSD at one end, and `rados` at the other."""

import random
import shutil
import uuid

import pytest

from support.installed import SOURCE_DIR, slow
from support.unpacked import unpacked

pytestmark = slow
# Around Ceph's RDMA buffer of 128 KiB, and beyond the 4 MiB that `rados` writes at once.
OBJECT_SIZES = (1, 4097, 128 << 10, (128 << 10) + 1, 9_000_001, 40 << 20)


@pytest.fixture(scope="module")
def packages():
    with unpacked("ceph-mon", "ceph-osd", "ceph-base", "ceph-common") as made:
        yield made


def start_cluster(user, end, libraries):
    shutil.copy(SOURCE_DIR / "docs/examples/ceph.conf", user.folder)
    user.env["CEPH_CONF"] = "ceph.conf"
    user.env["CEPH_ARGS"] = (f"--plugin_dir={libraries}/ceph "
                             f"--erasure_code_dir={libraries}/ceph/erasure-code "
                             f"--osd_class_dir={libraries}/rados-classes")

    def start(line):
        return user.start(*line.split(), options=end.run_options)
    osd = uuid.uuid4()
    user.call("mkdir", "mon", "osd")
    start("ceph-mon -i a --mkfs").finish()
    monitor = start("ceph-mon -i a -f")
    start(f"ceph osd new {osd}").finish()
    start(f"ceph-osd -i 0 --mkfs --osd-uuid {osd}").finish()
    daemons = monitor, start("ceph-osd -i 0 -f")
    start("ceph osd pool create test 1").finish()
    return daemons


def test_objects_come_back_as_they_were_written(user, ends, packages):
    server, client = ends
    daemons = start_cluster(user, server, packages.libraries)
    objects = {f"object-{size}": random.Random(size).randbytes(size) for size in OBJECT_SIZES}

    def rados(*words):
        user.start("rados", "-p", "test", *words, options=client.run_options).finish()
    for name, contents in objects.items():
        (user.folder / name).write_bytes(contents)
        rados("put", name, name)
    written = user.counter(client.link, "port_xmit_bytes")
    received = user.counter(client.link, "port_rcv_bytes")
    for name in objects:
        rados("get", name, f"{name}.back")
        user.call("cmp", name, f"{name}.back")

    assert written >= sum(OBJECT_SIZES)
    assert user.counter(client.link, "port_rcv_bytes") - received >= sum(OBJECT_SIZES)
    assert all(daemon.running for daemon in daemons)
