"""The links that ./dev bench measures. Each starts when it is first used."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Iterator, Sequence

from builds import UROCE, released_uroce
from processes import BenchError, Unavailable, network_namespace, output_of

SUBNET = "198.18.0.0/24"
ADDRESSES = ("198.18.0.1/24", "198.18.0.2/24")
SELECTIVE = ("--recovery", "selective")
NOBODY = "65534"
AS_NOBODY = ("setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups")


@dataclass(frozen=True)
class Pair:
    """The server's link and the client's, and the `uroce` command that reaches them."""
    server: str
    client: str
    uroce: tuple[str, ...] = (UROCE,)
    # If programs connect with librdmacm: what enters each link's host, and the server's address.
    hosts: tuple[tuple[str, ...], ...] = ((), ())
    address: str = "127.0.0.1"

    def run_on(self, link_name: str) -> tuple[str, ...]:
        host = self.hosts[link_name != self.server]
        return (*host, *self.uroce, "run", "--link", link_name, "--")


@contextmanager
def link(name: str, *options: str, uroce: Sequence[str] = (UROCE,)) -> Iterator[str]:
    output_of(*uroce, "link", "add", name, *options)
    try:
        yield name
    finally:
        subprocess.call([*uroce, "link", "del", name])


@contextmanager
def faults(links: Pair, *options: str) -> Iterator[None]:
    """In both directions. The options are those of `uroce fault`."""
    names = (links.server, links.client)
    for name in names:
        output_of(*links.uroce, "fault", name, *options)
    try:
        yield
    finally:
        for name in names:
            output_of(*links.uroce, "fault", name, "--clear")


def await_up(names: list[str], uroce: Sequence[str]) -> None:
    deadline = time.monotonic() + 10
    while any(json.loads(output_of(*uroce, "stat", name, "--json"))["state"] != "up"
              for name in names):
        if time.monotonic() > deadline:
            raise BenchError(f"the links {names} did not come up")
        time.sleep(0.05)


class Testbed:
    def __init__(self, folder: str, cleanup: ExitStack, seconds: int) -> None:
        self.folder = folder
        self.cleanup = cleanup
        self.seconds = seconds

    def add_cable(self, name: str, *options: str, uroce: tuple[str, ...] = (UROCE,)) -> Pair:
        server, client = (
            self.cleanup.enter_context(link(f"{name}-{end}", "--cable", f"{self.folder}/{name}",
                                            "--address", address, *options, uroce=uroce))
            for end, address in zip(("server", "client"), ADDRESSES))
        return Pair(server, client, uroce)

    @cached_property
    def cable(self) -> Pair:
        return self.add_cable("cable")

    @cached_property
    def selective_cable(self) -> Pair:
        return self.add_cable("selective", *SELECTIVE)

    @cached_property
    def released_uroce(self) -> tuple[str, ...]:
        """Its links have a folder of their own."""
        return "env", f"UROCE_RUNTIME_DIR={self.folder}/release-links", released_uroce()

    @cached_property
    def release(self) -> Pair:
        return self.add_cable("release", uroce=self.released_uroce)

    @contextmanager
    def vhost(self, uroce: tuple[str, ...] = (UROCE,)) -> Iterator[Pair]:
        """Two links on DPDK's Ethernet devices. They take naps when idle, which would disturb
        other measures, so they last for one sample."""
        path = f"{self.folder}/vhost"
        devices = (f"net_vhost0,iface={path}", f"net_virtio_user0,path={path},queue_size=1024")
        with ExitStack() as links:
            names = [links.enter_context(link(name, "--vdev", device, "--address", address,
                                              "--mtu", "4200", uroce=uroce))
                     for name, device, address in zip(("vhost", "virtio"), devices, ADDRESSES)]
            await_up(names, uroce)
            yield Pair(names[0], names[1], uroce)

    @cached_property
    def uroce_as_nobody(self) -> tuple[str, ...]:
        """From a copy that this user can read."""
        if os.geteuid() != 0:
            raise Unavailable("being two users needs root")
        os.chmod(self.folder, 0o755)
        build = os.path.dirname(os.path.dirname(UROCE))
        output_of("cp", "--archive", f"{build}/lib", self.folder)
        output_of("install", "-D", "-t", f"{self.folder}/bin", UROCE, f"{UROCE}d")
        return (*AS_NOBODY, f"{self.folder}/bin/uroce")

    @cached_property
    def guest(self) -> Pair:
        """A cable whose programs run as another user."""
        uroce = self.uroce_as_nobody
        return replace(self.add_cable("shared", "--group", NOBODY), uroce=uroce)

    @cached_property
    def hosts(self) -> list[tuple[str, ...]]:
        """What enters each of two network namespaces, which a veth pair joins."""
        pids = [str(self.cleanup.enter_context(network_namespace())) for _ in ADDRESSES]
        hosts: list[tuple[str, ...]] = [("nsenter", "--net", "--target", pid) for pid in pids]
        output_of(*hosts[0], "ip", "link", "add", "wire", "type", "veth",
                  "peer", "name", "wire", "netns", pids[1])
        for host, address in zip(hosts, ADDRESSES):
            output_of(*host, "ip", "address", "add", address, "dev", "wire")
        return hosts

    def set_veth_mtu(self, mtu: int) -> None:
        for host in self.hosts:
            output_of(*host, "ip", "link", "set", "wire", "mtu", str(mtu), "up")

    @contextmanager
    def cubic(self) -> Iterator[None]:
        """TCP on the veth pair has Linux's usual congestion control, whatever the host's is."""
        def choose(*words: str) -> None:
            for host in self.hosts:
                output_of(*host, "ip", "route", "change", SUBNET, "dev", "wire", *words)
        self.set_veth_mtu(1500)
        choose("congctl", "cubic")
        try:
            yield
        finally:
            choose()

    @contextmanager
    def veth(self, mtu: int, privileged: bool, *options: str) -> Iterator[Pair]:
        """A link on each end of the veth pair. An interface has room for one, so they last for one
        sample."""
        self.set_veth_mtu(mtu)
        uroce: tuple[str, ...] = (UROCE,)
        if not privileged:
            folder = f"{self.folder}/nobodys-links"
            uroce = ("env", f"UROCE_RUNTIME_DIR={folder}", *self.uroce_as_nobody)
            output_of("install", "--directory", "--owner", NOBODY, folder)
        with ExitStack() as links:
            server, client = (
                links.enter_context(link(name, "--netdev", "wire", *options, uroce=(*host, *uroce)))
                for name, host in zip(("veth-server", "veth-client"), self.hosts))
            yield Pair(server, client, uroce)

    @contextmanager
    def iwarp(self, mtu: int) -> Iterator[Pair]:
        """Such links on the veth pair, with no privilege."""
        with self.veth(mtu, False, "--transport", "iwarp") as links:
            yield replace(links, hosts=tuple(self.hosts), address=ADDRESSES[0].split("/")[0])

    @contextmanager
    def pinned(self) -> Iterator[Pair]:
        """A loopback link that has one core, with the programs on another. It never stops
        polling, so it lasts for one sample."""
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Unavailable("it needs two cores")
        with link("pinned", "--cores", str(cores[-1])) as name:
            yield Pair(name, name, ("taskset", "--cpu-list", str(cores[0]), UROCE))


@contextmanager
def open_testbed(seconds: int) -> Iterator[Testbed]:
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="uroce-bench-"))
        os.environ["UROCE_RUNTIME_DIR"] = folder
        yield Testbed(folder, cleanup, seconds)
