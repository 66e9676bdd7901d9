"""The links that ./dev bench measures. Each starts when it is first used."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Iterator, Sequence

from builds import UROCE, released_uroce
from processes import Unavailable, network_namespace, output_of

ADDRESSES = ("198.18.0.1/24", "198.18.0.2/24")
NOBODY = "65534"


@dataclass(frozen=True)
class Pair:
    """The server's link and the client's, and the `uroce` command that reaches them."""
    server: str
    client: str
    uroce: tuple[str, ...] = (UROCE,)

    def run_on(self, link_name: str) -> tuple[str, ...]:
        return (*self.uroce, "run", "--link", link_name, "--")


@contextmanager
def link(name: str, *options: str, uroce: Sequence[str] = (UROCE,)) -> Iterator[str]:
    output_of(*uroce, "link", "add", name, *options)
    try:
        yield name
    finally:
        subprocess.call([*uroce, "link", "del", name])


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
    def release(self) -> Pair:
        """A cable between two of the release's links, which have a folder of their own."""
        folder = f"UROCE_RUNTIME_DIR={self.folder}/release-links"
        return self.add_cable("release", uroce=("env", folder, released_uroce()))

    @cached_property
    def guest(self) -> Pair:
        """A cable whose programs run as another user, from a copy that this user can read."""
        if os.geteuid() != 0:
            raise Unavailable("being two users needs root")
        os.chmod(self.folder, 0o755)
        build = os.path.dirname(os.path.dirname(UROCE))
        output_of("cp", "--archive", f"{build}/lib", self.folder)
        output_of("install", "-D", UROCE, f"{self.folder}/bin/uroce")
        become = ("setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups")
        return replace(self.add_cable("shared", "--group", NOBODY),
                       uroce=(*become, f"{self.folder}/bin/uroce"))

    @cached_property
    def veth(self) -> Pair:
        """Two --netdev links, each in a network namespace of its own."""
        names = ("veth-server", "veth-client")
        pids = [str(self.cleanup.enter_context(network_namespace())) for _ in names]
        inside = [("nsenter", "--net", "--target", pid) for pid in pids]
        output_of(*inside[0], "ip", "link", "add", "wire", "type", "veth",
                  "peer", "name", "wire", "netns", pids[1])
        for prefix, address in zip(inside, ADDRESSES):
            output_of(*prefix, "ip", "address", "add", address, "dev", "wire")
            output_of(*prefix, "ip", "link", "set", "wire", "mtu", "4200", "up")
        for prefix, name in zip(inside, names):
            output_of(*prefix, UROCE, "link", "add", name, "--netdev", "wire")
            self.cleanup.callback(subprocess.call, [UROCE, "link", "del", name])
        return Pair(*names)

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
    def losing(self, fraction: float) -> Iterator[None]:
        """In both directions of the cable."""
        names = (self.cable.server, self.cable.client)
        for name in names:
            output_of(UROCE, "fault", name, "--drop", str(fraction))
        try:
            yield
        finally:
            for name in names:
                output_of(UROCE, "fault", name, "--clear")


@contextmanager
def open_testbed(seconds: int) -> Iterator[Testbed]:
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="uroce-bench-"))
        os.environ["UROCE_RUNTIME_DIR"] = folder
        yield Testbed(folder, cleanup, seconds)
