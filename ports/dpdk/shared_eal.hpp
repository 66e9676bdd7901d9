// DPDK's start in a program that has several ports and no dataplane lcores of its own.
#pragma once

#include <memory>
#include <vector>

#include "common/os/errors.hpp"
#include "host_abi/runtime_dir.hpp"
#include "ports/dpdk/dpdk_device.hpp"

namespace uroce {

// Null if all the ports are cables, which need nothing of DPDK.
inline std::unique_ptr<Eal> start_shared_eal(const std::vector<PortSpec>& ports) {
    EalPort all{.buffer_mebibytes = 0};
    for (const PortSpec& port : ports) {
        if (port.kind == PortKind::cable) continue;
        const EalPort one = DpdkDevice::needs_of_eal(port);
        all.pci_devices.insert(all.pci_devices.end(), one.pci_devices.begin(),
                               one.pci_devices.end());
        all.buffer_mebibytes += one.buffer_mebibytes;
    }
    if (all.buffer_mebibytes == 0) return nullptr;
    const abi::RuntimeDir folder;
    if (const std::string complaint = folder.prepare(); !complaint.empty()) {
        throw Error(EACCES, complaint);
    }
    return std::make_unique<Eal>(folder.path(), std::vector<unsigned>{}, all);
}

}  // namespace uroce
