#include "ports/cable/cable_device.hpp"
#include "ports/dpdk/dpdk_device.hpp"
#include "ports/kernel/kernel_device.hpp"

namespace uroce {

std::unique_ptr<Device> open_device(const PortSpec& options, EventLoop& loop) {
    switch (options.kind) {
        case PortKind::cable:
            return std::make_unique<CableDevice>(options, loop);
        case PortKind::netdev:
            return std::make_unique<KernelDevice>(options, loop);
        default:
            return std::make_unique<DpdkDevice>(options, loop);
    }
}

}  // namespace uroce
