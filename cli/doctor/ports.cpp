// What --netdev and --pci depend on.
#include <fmt/core.h>
#include <linux/capability.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"

namespace uroce::cli {
namespace {

constexpr std::size_t most_listed = 16;
constexpr std::uint64_t full_ethernet_mtu = 4200;
constexpr std::uint64_t roce_overhead_bytes = 88;  // with IPv6 and the longest headers
const std::string interfaces = "/sys/class/net/";
const std::string pci_devices = "/sys/bus/pci/devices/";
const std::string vmbus_devices = "/sys/bus/vmbus/devices/";

bool holds(const std::vector<std::string>& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

// A host may have thousands of virtual functions or container interfaces.
void check_each(Examination& exam, const std::vector<std::string>& names, const char* topic,
                const char* flag, void (*check)(Examination&, const std::string&)) {
    for (std::size_t i = 0; i < std::min(names.size(), most_listed); ++i) check(exam, names[i]);
    if (names.size() > most_listed) {
        exam.advise(topic, fmt::format("{} more were not examined", names.size() - most_listed),
                    fmt::format("name one with {}", flag));
    }
}

bool is_up(const Examination& exam, const std::string& name) {
    return (std::strtoul(exam.read(interfaces + name + "/flags").c_str(), nullptr, 16) & IFF_UP) !=
           0;
}

// `device` is a PCI device's folder.
void check_rival_hca(Examination& exam, const std::string& name, const std::string& device) {
    for (const std::string& hca : exam.list(device + "/infiniband")) {
        // With RoCE off, the verbs device stays, but has no GIDs.
        const std::string port = fmt::format("{}/infiniband/{}/ports/1", device, hca);
        if (exam.read(port + "/link_layer") != "Ethernet" ||
            exam.read(port + "/gid_attrs/types/0").empty()) {
            continue;
        }
        exam.advise(
            "driver",
            fmt::format("{} has RoCE of its own, {}, which may take the link's frames", name, hca),
            "turn that off: `devlink dev param set pci/BDF name enable_roce value false "
            "cmode driverinit`, then `devlink dev reload pci/BDF`");
    }
}

void check_interface(Examination& exam, const std::string& name) {
    const bool wanted = !exam.options.netdev.empty();
    const std::string folder = interfaces + name;
    if (!exam.for_iwarp) check_rival_hca(exam, name, folder + "/device");
    if (const std::string bridge = exam.symlink_target(folder + "/brport/bridge"); !bridge.empty())
        exam.fault(wanted, "interface", name + " is a member of the bridge " + bridge,
                   "use --netdev " + bridge);
    if (!is_up(exam, name)) {
        exam.fault(wanted, "interface", name + " is down", "sudo ip link set " + name + " up");
    } else if (exam.read(folder + "/carrier") == "0") {
        exam.fault(wanted, "interface", name + " has no carrier", "check its cable and its peer");
    } else if (exam.for_iwarp) {
        exam.ok("interface", name + " is up");
    }
    if (exam.for_iwarp) return;
    const std::uint64_t mtu = exam.number(folder + "/mtu");
    std::uint64_t path_mtu = 4096;
    while (path_mtu >= 256 && path_mtu + roce_overhead_bytes > mtu) path_mtu /= 2;
    const bool too_small = path_mtu < 256;
    const std::string fact =
        fmt::format("{} has MTU {}, which allows {}", name, mtu,
                    too_small ? "no RoCE packet" : fmt::format("a path MTU of {}", path_mtu));
    if (path_mtu == 4096) return exam.ok("mtu", fact);
    exam.fault(wanted && too_small, "mtu", fact,
               fmt::format("sudo ip link set {} mtu {}, and as much on its switch and peers", name,
                           full_ethernet_mtu));
}

void check_iommu(Examination& exam) {
    const std::size_t groups = exam.list("/sys/kernel/iommu_groups").size();
    const char* remedy =
        "turn on VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on iommu=pt";
    if (exam.read("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y") {
        exam.advise("iommu", "VFIO is in no-IOMMU mode, so a NIC can reach all memory", remedy);
    } else if (groups == 0) {
        exam.advise("iommu", "there is none, so --pci needs root and uio or no-IOMMU mode", remedy);
    } else {
        exam.ok("iommu", fmt::format("it is on, with {} groups", groups));
    }
}

void check_access(Examination& exam, const std::string& path) {
    if (::access((exam.options.root + path).c_str(), R_OK | W_OK) == 0) {
        return exam.ok("permissions", "you may use " + path);
    }
    const bool missing = errno == ENOENT;
    exam.fault(!exam.options.pci.empty(), "permissions",
               missing ? path + " is missing" : "you may not use " + path,
               missing ? "pass it into the container (--device " + path + ")"
                       : "sudo chown $USER " + path);
}

void check_vfio(Examination& exam, const std::string& address) {
    const bool wanted = !exam.options.pci.empty();
    const std::string group = exam.symlink_target(pci_devices + address + "/iommu_group");
    const std::string folder = "/sys/kernel/iommu_groups/" + group;
    for (const std::string& other : exam.list(folder + "/devices")) {
        const std::string driver = exam.symlink_target(pci_devices + other + "/driver");
        if (holds({"", "vfio-pci", "pci-stub", "pcieport"}, driver)) continue;
        exam.fault(wanted, "iommu",
                   fmt::format("{} shares group {} with {}, which {} holds", address, group, other,
                               driver),
                   "bind that to vfio-pci too, or move the NIC to another slot");
    }
    const bool unprotected = exam.read(folder + "/name") == "vfio-noiommu";
    check_access(exam, (unprotected ? "/dev/vfio/noiommu-" : "/dev/vfio/") + group);

    constexpr std::uint64_t locked_bytes = 256 << 20;
    const std::string limits = exam.read("/proc/self/limits");
    const std::string_view label = "Max locked memory";
    const std::size_t at = limits.find(label);
    if (at == std::string::npos || exam.has_capability(CAP_IPC_LOCK)) return;
    const auto limit = whole_number(split(limits.substr(at + label.size()) + " -").front());
    if (limit && *limit < locked_bytes) {
        exam.fault(
            wanted, "permissions",
            fmt::format("you may lock {} KiB, too little for VFIO", *limit >> 10),
            "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK=infinity");
    }
}

void check_device(Examination& exam, const std::string& address) {
    const std::string folder = pci_devices + address;
    const std::string driver = exam.symlink_target(folder + "/driver");
    const std::string fact =
        address + (driver.empty() ? " has no driver" : " is bound to " + driver);
    if (driver == "vfio-pci") {
        exam.ok("driver", fact);
        check_vfio(exam, address);
    } else if (driver == "uio_pci_generic" || driver == "igb_uio") {
        exam.ok("driver", fact);
        if (!exam.has_capability(CAP_SYS_ADMIN)) {
            exam.fault(!exam.options.pci.empty(), "permissions", driver + " needs root",
                       "start the link with sudo, or bind the NIC to vfio-pci");
        }
    } else if (holds({"mlx5_core", "mlx4_core", "mana"}, driver)) {
        exam.ok("driver", fact + ", which DPDK shares with the kernel");
        check_rival_hca(exam, address, folder);
    } else {
        exam.fault(!exam.options.pci.empty(), "driver", fact + ", so --pci cannot use it",
                   "use --netdev; or, if the kernel can lose this NIC and its connections: sudo "
                   "modprobe vfio-pci && sudo dpdk-devbind.py --bind=vfio-pci " +
                       address);
    }
    if (const auto node = whole_number(exam.read(folder + "/numa_node"))) {
        exam.ok("cores", fmt::format("{} is on NUMA node {}; take --cores from {}", address, *node,
                                     exam.read(folder + "/local_cpulist")));
    }
}

void check_vmbus_device(Examination& exam, const std::string& id) {
    if (exam.symlink_target(vmbus_devices + id + "/driver") == "uio_hv_generic")
        return exam.ok("driver", id + " is bound to uio_hv_generic");
    exam.fault(true, "driver", id + " is not bound to uio_hv_generic, so --pci cannot use it",
               "use --netdev; or, if the kernel can lose this NIC and its connections: sudo "
               "driverctl -b vmbus set-override " +
                   id + " uio_hv_generic");
}

void check_raw_sockets(Examination& exam) {
    if (exam.has_capability(CAP_NET_RAW)) {
        exam.ok("permissions", "you have CAP_NET_RAW, so --netdev sends whole frames");
    } else {
        exam.advise(
            "permissions",
            "you lack CAP_NET_RAW, so --netdev uses UDP sockets, which a firewall applies to",
            "let in UDP port 4791; for pause frames, start the link with sudo, or give its service "
            "or container CAP_NET_RAW");
    }
}

}  // namespace

void check_interfaces(Examination& exam) {
    const std::string& wanted = exam.options.netdev;
    if (!exam.for_iwarp) {
        check_raw_sockets(exam);
    } else if (wanted.empty() && !is_up(exam, "lo")) {
        exam.fault(true, "interface", "lo is down, and iWARP on loopback needs it",
                   "sudo ip link set lo up");
    }
    std::vector<std::string> names = exam.list(interfaces);
    std::erase_if(names, [&](const std::string& name) {
        const bool ethernet = exam.number(interfaces + name + "/type") == 1;
        if (!wanted.empty()) return name != wanted || !(ethernet || exam.for_iwarp);
        // A virtual interface that is down is not in use.
        return !ethernet ||
               (!is_up(exam, name) && exam.list(interfaces + name + "/device").empty());
    });
    if (!wanted.empty() && names.empty()) {
        exam.fault(true, "interface",
                   fmt::format("there is no {}interface named {}",
                               exam.for_iwarp ? "" : "Ethernet ", wanted),
                   "choose one from `ip link`");
    }
    check_each(exam, names, "interface", "--netdev", check_interface);
}

void check_pci(Examination& exam) {
    std::string wanted = exam.options.pci;
    for (char& c : wanted) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (const std::string id = wanted.substr(0, wanted.find('+'));
        holds(exam.list(vmbus_devices), id)) {
        check_vmbus_device(exam, id);
        if (id == wanted) return;
        wanted.erase(0, id.size() + 1);
    }
    check_iommu(exam);
    std::vector<std::string> addresses = exam.list(pci_devices);
    std::erase_if(addresses, [&](const std::string& address) {
        const bool nic = exam.read(pci_devices + address + "/class").starts_with("0x02");
        return !nic || (!wanted.empty() && address != wanted && address != "0000:" + wanted);
    });
    if (addresses.empty() && wanted.empty()) {
        exam.advise("driver", "there is no PCI NIC for --pci", "use --netdev, or a cable");
    } else if (addresses.empty()) {
        exam.fault(true, "driver", "there is no NIC at " + wanted, "choose one from `lspci -D`");
    }
    check_each(exam, addresses, "driver", "--pci", check_device);
}

}  // namespace uroce::cli
