// What sysfs says of a PCI device, before DPDK touches it.
#pragma once

#include <string>

namespace uroce {

// Returns the address in full, as 0000:03:00.0. Throws an Error with the remedy unless DPDK may
// have the device, and has hugepages for it.
std::string check_pci_device(const std::string& address);

// uio has one interrupt for the whole device, which DPDK keeps for itself.
bool has_queue_interrupts(const std::string& address);

}  // namespace uroce
