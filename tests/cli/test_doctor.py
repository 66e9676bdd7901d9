"""uroce doctor, mostly on made-up copies of /proc, /sys and /dev."""

import re
import shutil

import pytest

NIC = "0000:3b:00.0"
DEVICE = f"sys/bus/pci/devices/{NIC}"
POOL = "sys/kernel/mm/hugepages/hugepages-2048kB"
HCA_PORT = "sys/class/net/eth1/device/infiniband/mlx5_0/ports/1"
NET_RAW = f"{1 << 13:016x}"

# A value that starts with "->" is a symbolic link, and None removes a file or folder.
HEALTHY = {
    "proc/self/status": f"CapEff:\t{NET_RAW}\nCpus_allowed_list:\t0-5,8,10\n",
    "proc/self/limits": "Max locked memory         unlimited            unlimited     bytes\n",
    "proc/self/cgroup": "0::/pod/app\n",
    "proc/sys/kernel/yama/ptrace_scope": "1\n",
    "sys/fs/cgroup/pod/app/cpu.max": "max 100000\n",
    f"{POOL}/nr_hugepages": "512\n",
    f"{POOL}/free_hugepages": "500\n",
    "sys/class/net/eth1/type": "1\n",
    "sys/class/net/eth1/flags": "0x1003\n",
    "sys/class/net/eth1/mtu": "9000\n",
    "sys/class/net/eth1/device/vendor": "0x8086\n",
    f"{DEVICE}/class": "0x020000\n",
    f"{DEVICE}/driver": "->../drivers/vfio-pci",
    f"{DEVICE}/iommu_group": "->../iommu_groups/7",
    f"{DEVICE}/numa_node": "1\n",
    f"{DEVICE}/local_cpulist": "8-15\n",
    f"sys/kernel/iommu_groups/7/devices/{NIC}": "",
    "dev/vfio/7": "",
}


def examine(sandbox, changes, *options, **call_options):
    root = sandbox.folder / "root"
    shutil.rmtree(root, ignore_errors=True)
    for name, content in {**HEALTHY, **changes}.items():
        if content is None:
            continue
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content.startswith("->"):
            path.symlink_to(content[2:])
        else:
            path.write_text(content)
    return sandbox.uroce("doctor", "--root", root, *options, **call_options).stdout


def test_this_machine_is_examined_and_left_alone(sandbox):
    output = sandbox.uroce("doctor").stdout
    topics = set(re.findall(r"^(?:ok|advice) +(\w+)", output, re.M))
    assert topics >= {"permissions", "cores", "memory", "hugepages", "iommu", "driver"}
    assert output.count("remedy: ") == len(re.findall("^advice", output, re.M))
    assert list(sandbox.folder.iterdir()) == []


@pytest.mark.parametrize("changes, options, status, finding", [
    ({}, "", 0, "Nothing stops an iWARP link on loopback"),
    ({"sys/class/net/eth1/type": "65534\n"}, "--netdev eth1", 0, "eth1 is up"),
    ({"sys/class/net/eth1/flags": "0x1002\n"}, "--netdev eth1", 1, "eth1 is down"),
    ({"sys/class/net/lo/flags": "0x8\n"}, "", 1, "ip link set lo up"),
    ({"proc/sys/kernel/osrelease": "5.4.0-42\n"}, "", 1, "Linux 5.7 or later"),
    ({"proc/sys/net/ipv4/tcp_rmem": "4096\t8192\t65536\n"}, "", 0, "tcp_rmem='4096 8192 4194304'"),
])
def test_iwarp_has_checks_of_its_own(sandbox, changes, options, status, finding):
    poor_for_roce = {"proc/self/status": "CapEff:\t0\nCpus_allowed_list:\t0-7\n",
                     "proc/sys/kernel/osrelease": "5.10.0\n", "sys/class/net/lo/flags": "0x9\n",
                     "sys/class/net/eth1/mtu": "300\n", f"{POOL}/free_hugepages": "0\n"}
    output = examine(sandbox, {**poor_for_roce, **changes}, "--transport", "iwarp",
                     *options.split(), status=status)
    assert finding in output
    assert not re.search("CAP_NET_RAW|4791|MTU|hugepages|iommu", output)


def test_a_healthy_machine_needs_no_remedy(sandbox):
    output = examine(sandbox, {}, "--netdev", "eth1", "--pci", "3B:00.0")
    assert "remedy" not in output
    for fact in ("may use 8 ", "500 of 512", "path MTU of 4096", "vfio-pci", "--cores from 8-15"):
        assert fact in output


def test_pages_of_a_gibibyte_will_do(sandbox):
    changes = {f"{POOL}/free_hugepages": "0",
               "sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages": "2"}
    assert "remedy" not in examine(sandbox, changes, "--pci", NIC)


@pytest.mark.parametrize("changes, fact, remedy", [
    ({f"{HCA_PORT}/link_layer": "Ethernet", f"{HCA_PORT}/gid_attrs/types/0": "IB/RoCE v1"},
     "eth1 has RoCE of its own, mlx5_0", "enable_roce"),
    ({f"{POOL}/resv_hugepages": "500"}, "0 of 512", "echo 640"),
    ({"proc/self/status": f"CapEff: {NET_RAW}\nCpus_allowed_list: 3"}, "may use 1 ", "--cores"),
    ({"sys/fs/cgroup/pod/cpu.max": "150000 100000"}, "quota of 1.5", "cpuset"),
    ({"sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "powersave"}, "powersave",
     "performance"),
    ({"proc/sys/kernel/yama/ptrace_scope": "2"}, "/proc/PID/mem", "ptrace_scope=1"),
    ({"sys/class/net/eth1/mtu": "1500"}, "path MTU of 1024", "ip link set eth1 mtu 4200"),
    ({f"sys/kernel/iommu_groups/7/devices/{NIC}": None}, "there is none", "intel_iommu=on"),
])
def test_advice(sandbox, changes, fact, remedy):
    output = examine(sandbox, changes)
    assert re.search(f"^advice .*{fact}.*\n +remedy: .*{remedy}", output, re.M), output


@pytest.mark.parametrize("port, changes, fact, remedy", [
    ("--netdev", {"sys/class/net/eth1/brport/bridge": "->../../br0"}, "member of the bridge",
     "--netdev br0"),
    ("--netdev", {"sys/class/net/eth1/flags": "0x1002"}, "is down", "set eth1 up"),
    ("--netdev", {"sys/class/net/eth1/mtu": "300"}, "no RoCE packet", "mtu 4200"),
    ("--pci", {f"{DEVICE}/driver": "->../ice"}, "bound to ice", f"--bind=vfio-pci {NIC}"),
    ("--pci", {f"{DEVICE}/driver": "->../uio_pci_generic"}, "needs root", "sudo"),
    ("--pci", {f"{POOL}/free_hugepages": "4"}, "--pci needs some", "nr_hugepages"),
    ("--pci", {"dev/vfio/7": None}, "/dev/vfio/7 is missing", "--device"),
    ("--pci", {"proc/self/limits": "Max locked memory  65536  65536"}, "64 KiB", "memlock"),
    ("--pci", {"sys/kernel/iommu_groups/7/devices/0000:3b:00.1": "",
               "sys/bus/pci/devices/0000:3b:00.1/driver": "->../ice"}, "shares group 7", "slot"),
])
def test_it_is_a_problem_only_for_the_port_asked_about(sandbox, port, changes, fact, remedy):
    finding = f".*{fact}.*\n +remedy: .*{remedy}"
    assert re.search("^advice" + finding, examine(sandbox, changes), re.M)
    output = examine(sandbox, changes, port, NIC if port == "--pci" else "eth1", status=1)
    assert re.search("^PROBLEM" + finding, output, re.M)


def test_unknown_ports(sandbox):
    output = examine(sandbox, {}, "--netdev", "../net/eth1", "--pci", "0000:00:09.0", status=1)
    assert "no Ethernet interface named" in output and "no NIC at 0000:00:09.0" in output


def test_the_environment_counts(sandbox):
    env = {"UROCE_MEMORY": "copy", "UROCE_RUNTIME_DIR": str(sandbox.folder / "missing/run")}
    output = examine(sandbox, {}, env=env, status=1)
    assert "unset UROCE_MEMORY" in output and "set UROCE_RUNTIME_DIR" in output
