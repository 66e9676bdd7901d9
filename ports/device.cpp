#include "ports/cable/cable_device.hpp"
#include "ports/dpdk/dpdk_device.hpp"
#include "ports/kernel/kernel_device.hpp"

namespace uroce {

std::unique_ptr<Device> open_device(const PortSpec& spec, EventLoop& loop) {
    switch (spec.kind) {
        case PortKind::cable:
            return std::make_unique<CableDevice>(spec, loop);
        case PortKind::netdev:
            return std::make_unique<KernelDevice>(spec, loop);
        default:
            return std::make_unique<DpdkDevice>(spec, loop);
    }
}

}  // namespace uroce
