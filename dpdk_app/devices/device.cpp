#include "dpdk_app/devices/cable_device.hpp"
#include "dpdk_app/devices/dpdk_device.hpp"
#include "dpdk_app/devices/kernel_device.hpp"

namespace uroce {

std::unique_ptr<Device> open_device(const Options& options, EventLoop& loop) {
    switch (options.port) {
        case PortKind::cable:
            return std::make_unique<CableDevice>(options, loop);
        case PortKind::netdev:
            return std::make_unique<KernelDevice>(options, loop);
        default:
            return std::make_unique<DpdkDevice>(options, loop);
    }
}

}  // namespace uroce
