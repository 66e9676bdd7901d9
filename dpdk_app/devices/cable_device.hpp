// One end of a cable. It is up while the other end is there.
#pragma once

#include "dpdk_app/devices/device.hpp"
#include "dpdk_app/ports/cable_plug.hpp"
#include "dpdk_app/ports/cable_port.hpp"

namespace uroce {

class CableDevice final : public Device {
public:
    CableDevice(const Options& options, EventLoop& loop) : options_(options), loop_(loop) {}

    std::string driver() const override { return "cable"; }
    std::uint32_t mtu() const override { return options_.mtu; }
    std::vector<Port*> queues() override { return {&port_}; }

    void start(DeviceHost& host) override {
        plug_.emplace(loop_, options_.port_argument, [this, &host](const cable::Connection* end) {
            host.set_wake_descriptor(end != nullptr ? end->wake_us.get() : -1);
            host.while_paused([&] { port_.plug(end); });
            host.set_up(end != nullptr);
        });
    }
    void stop() override { plug_.reset(); }

private:
    const Options& options_;
    EventLoop& loop_;
    CablePort port_;
    std::optional<CablePlug> plug_;
};

}  // namespace uroce
