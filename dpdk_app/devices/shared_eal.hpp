// DPDK's start in a program that has several ports and no dataplane lcores of its own.
#pragma once

#include <memory>
#include <vector>

#include "dpdk_app/devices/dpdk_device.hpp"
#include "dpdk_app/system/errors.hpp"
#include "host_abi/runtime_dir.hpp"

namespace uroce {

// Null if all the ports are cables, which need nothing of DPDK.
inline std::unique_ptr<Eal> start_shared_eal(const std::vector<Options>& ports) {
    EalPort all{.buffer_mebibytes = 0};
    for (const Options& port : ports) {
        if (port.port == PortKind::cable) continue;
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
