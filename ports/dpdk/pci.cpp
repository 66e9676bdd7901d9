#include "ports/dpdk/pci.hpp"

#include <rte_pci.h>

#include <algorithm>
#include <array>

#include "common/os/errors.hpp"
#include "common/os/files.hpp"

namespace uroce {
namespace {

// The last three share their devices with DPDK.
constexpr std::array<std::string_view, 6> suitable_drivers{
    "vfio-pci", "uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core", "mana"};

std::string folder_of(const std::string& address) {
    return "/sys/bus/pci/devices/" + address;
}

std::string kernel_driver_of(const std::string& address) {
    return symlink_target_name(folder_of(address) + "/driver");
}

bool has_free_hugepages() {
    const std::string pools = "/sys/kernel/mm/hugepages/";
    return std::ranges::any_of(names_in(pools), [&](const std::string& size) {
        return whole_number(system_file(pools + size + "/free_hugepages")).value_or(0) != 0;
    });
}

}  // namespace

std::string check_pci_device(const std::string& address) {
    rte_pci_addr parsed{};
    if (rte_pci_addr_parse(address.c_str(), &parsed) != 0)
        throw Error(EINVAL,
                    "--pci " + address + " is not a PCI address; write it like 0000:03:00.0");
    std::array<char, PCI_PRI_STR_SIZE> text{};
    rte_pci_device_name(&parsed, text.data(), text.size());
    std::string full = text.data();
    if (::access(folder_of(full).c_str(), F_OK) != 0) {
        throw Error(ENODEV, "there is no PCI device " + full + "; `lspci -D` lists them");
    }
    const std::string driver = kernel_driver_of(full);
    if (std::ranges::count(suitable_drivers, driver) == 0) {
        throw Error(EBUSY, full + " is bound to " + (driver.empty() ? "no driver" : driver) +
                               "; give it to DPDK with `dpdk-devbind.py --bind vfio-pci " + full +
                               "`, or share its interface with --netdev");
    }
    if (!has_free_hugepages()) {
        throw Error(ENOMEM,
                    "--pci needs hugepages, and none is free; reserve some with `sysctl "
                    "vm.nr_hugepages=128`");
    }
    return full;
}

bool has_queue_interrupts(const std::string& address) {
    return kernel_driver_of(address).find("uio") == std::string::npos;
}

}  // namespace uroce
