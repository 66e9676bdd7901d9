"""A QEMU guest that runs Debian's kernel, and this machine's programs through a read-only share."""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence

BUILD_DIR = Path(os.environ.get("UROCE_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
UNPACKED = BUILD_DIR / "guest-packages"
KERNELS = "boot/vmlinuz-6.12.*"
QEMU = "qemu-system-x86_64"
PATIENCE_SECONDS = 180
KVM_PATIENCE_SECONDS = 4  # for the kernel's first words: nested KVM may start, and then hang
# On a busy host an emulated timer fails the kernel's check, and self-tests are slow.
TOLERANT_KERNEL = "no_timer_check cryptomgr.notests"
# Emulated string instructions go byte by byte, so nothing must take them for fast.
CPUS = {"kvm": "host", "tcg": "max,-erms,-fsrm"}
BASE_MODULES = ["9pnet_virtio", "9p"]
RXE_MODULES = ["crc32_generic", "rdma_rxe", "rdma_ucm"]
# Debian builds no siw, so its file comes after these. The kernel picks the faster CRC.
SIW_NEEDS = ["crc32c_generic", "crc32c_intel", "rdma_ucm"]


class GuestError(Exception):
    pass


def why_no_guest() -> str | None:
    if not shutil.which(QEMU):
        return f"{QEMU} is not installed; `./dev interop` installs it"
    if not any(UNPACKED.glob(KERNELS)):
        return f"{UNPACKED} holds no Linux 6.12; `./dev interop` unpacks one"
    return None


def load_order(wanted: Sequence[str]) -> dict[str, bytes]:
    """The modules, unpacked, each after those that it depends on. Each is Debian's, or a path."""
    files = {path.name.removesuffix(".ko.xz").replace("-", "_"): path
             for path in UNPACKED.rglob("*.ko.xz")}
    order: dict[str, bytes] = {}

    def add(name: str) -> None:
        path = Path(name) if "/" in name else files[name.replace("-", "_")]
        name = path.name.partition(".")[0]
        if name not in order:
            module = path.read_bytes()
            if path.suffix == ".xz":
                module = lzma.decompress(module)
            for dependencies in re.findall(rb"\0depends=([\w,-]+)\0", module):
                for dependency in dependencies.decode().split(","):
                    add(dependency)
            order[name] = module

    for name in wanted:
        add(name)
    return order


def make_initramfs(folder: Path, modules: Sequence[str], shares: str) -> Path:
    root, archive = folder / "root", folder / "initramfs"
    (root / "boot/modules").mkdir(parents=True)
    for number, (name, module) in enumerate(load_order(modules).items()):
        (root / f"boot/modules/{number:02}-{name}.ko").write_bytes(module)
    busybox = shutil.copy(UNPACKED / "bin/busybox", root / "boot")
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    (root / "boot/shares").write_text(shares)
    shutil.copytree("/etc/libibverbs.d", root / "etc/libibverbs.d")
    shutil.copy("/etc/ld.so.cache", root / "etc")
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    subprocess.run([busybox, "cpio", "-o", "-H", "newc", "-F", archive], cwd=root, input=names,
                   text=True, capture_output=True, check=True)
    return archive


def read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


class Job:
    """A command in a guest. Its output and its status come back as files."""

    def __init__(self, guest: "Guest", stem: Path, command: str) -> None:
        self.guest = guest
        self.stem = stem
        self.command = command

    @property
    def output(self) -> str:
        return read(self.stem.with_suffix(".out"))

    @property
    def running(self) -> bool:
        return not read(self.stem.with_suffix(".status")).endswith("\n")

    def wait(self, timeout: float = PATIENCE_SECONDS) -> int:
        self.guest.wait_until(lambda: not self.running, f"`{self.command}` ends", timeout)
        return int(read(self.stem.with_suffix(".status")))

    def finish(self, timeout: float = PATIENCE_SECONDS) -> str:
        """Waits for success, and returns the output."""
        if self.wait(timeout) != 0:
            raise GuestError(f"`{self.command}` failed in the guest:\n{self.output}")
        return self.output

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        """Fails at once if the command ends first."""
        self.guest.wait_until(lambda: not self.running or condition(), what)
        if not self.running:
            raise GuestError(f"`{self.command}` ended before {what}:\n{self.output}")

    def kill(self) -> None:
        if self.running:
            self.guest.spawn("sh", "-c", f"kill -KILL $(cat /tmp/{self.stem.name}.pid)").wait()
            self.wait()


class Guest:
    def __init__(self, folder: Path, qemu: "subprocess.Popen[bytes]", accelerator: str) -> None:
        self.folder = folder
        self.qemu = qemu
        self.accelerator = accelerator
        self.job_count = 0

    @property
    def console(self) -> str:
        return read(self.folder / "console")

    def wait_until(self, condition: Callable[[], bool], what: str,
                   timeout: float = PATIENCE_SECONDS) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.qemu.poll() is not None or time.monotonic() > deadline:
                raise GuestError(f"gave up waiting until {what}; the guest's console ends:\n"
                                 f"{self.console[-3000:]}")
            time.sleep(0.01)

    def spawn(self, *command: object) -> Job:
        self.job_count += 1
        stem = self.folder / "jobs" / str(self.job_count)
        line = shlex.join(map(str, command))
        stem.with_suffix(".sh").write_text(f"echo $$ >/tmp/{stem.name}.pid\nexec {line}\n")
        assert self.qemu.stdin
        self.qemu.stdin.write(f"{stem.name}\n".encode())
        return Job(self, stem, line)

    def run(self, *command: object) -> str:
        return self.spawn(*command).finish()

    def shell(self, script: str) -> str:
        return self.run("sh", "-ec", script)

    def is_listening(self, port: int, prefix: Sequence[str] = ()) -> bool:
        tables = self.run(*prefix, "cat", "/proc/net/tcp", "/proc/net/tcp6")
        return re.search(f":{port:04X} [0:]+ 0A ", tables) is not None


def accelerators() -> list[str]:
    if chosen := os.environ.get("UROCE_GUEST_ACCEL"):
        if chosen not in CPUS:
            raise GuestError(f"UROCE_GUEST_ACCEL is {chosen}, and must be kvm or tcg")
        return [chosen]
    return ["kvm", "tcg"] if os.access("/dev/kvm", os.R_OK | os.W_OK) else ["tcg"]


def prepare(folder: Path, modules: Sequence[str]) -> list[str]:
    """Makes the guest's files, and returns the QEMU options that name them."""
    jobs = folder / "jobs"
    jobs.mkdir()
    options, shares = [], ""
    folders = [(Path("/usr"), "/usr"), (BUILD_DIR, str(BUILD_DIR)), (jobs, "/jobs")]
    for number, (outside, inside) in enumerate(folders):
        path, writable = str(outside).replace(",", ",,"), outside == jobs
        options += ["-virtfs", f"local,path={path},mount_tag=share{number},security_model=none,"
                               f"multidevs=remap{'' if writable else ',readonly=on'}"]
        shares += f"share{number} {'cache=none' if writable else 'ro,cache=loose'} {inside}\n"
    return [*options, "-kernel", str(max(UNPACKED.glob(KERNELS))),
            "-initrd", str(make_initramfs(folder, [*BASE_MODULES, *modules], shares))]


@contextmanager
def boot(modules: Sequence[str], devices: Sequence[str] = (), kernel_options: str = "",
         cpus: int = 1, prefix: Sequence[str] = ()) -> Iterator[Guest]:
    """The guest has no network but `devices`, which are QEMU options. `prefix` goes before QEMU."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="uroce-guest-")))
        files = prepare(folder, modules)
        for accelerator in accelerators():
            command = [*prefix, QEMU, "-nodefaults", "-no-reboot", "-display", "none",
                       "-machine", "q35", "-accel", accelerator, "-cpu", CPUS[accelerator],
                       "-m", "1536", "-smp", str(cpus), "-serial", "stdio", *devices, *files,
                       "-append",
                       f"console=ttyS0 loglevel=6 panic=-1 {TOLERANT_KERNEL} {kernel_options}"]
            with open(folder / "console", "wb") as console:
                qemu = cleanup.enter_context(subprocess.Popen(
                    command, bufsize=0, stdin=subprocess.PIPE, stdout=console, stderr=console))
            cleanup.callback(qemu.kill)
            guest = Guest(folder, qemu, accelerator)
            if accelerator != "kvm" or kernel_starts(guest):
                break
            qemu.kill()
            qemu.wait()
        guest.wait_until((folder / "jobs/ready").exists, "the guest has booted")
        yield guest


def kernel_starts(guest: Guest) -> bool:
    try:
        guest.wait_until(lambda: "Linux version" in guest.console, "the kernel starts",
                         KVM_PATIENCE_SECONDS)
    except GuestError:
        return False
    return True
