// One end of a cable. It is up while the other end is there.
#pragma once

#include "ports/cable/cable_plug.hpp"
#include "ports/cable/cable_port.hpp"
#include "ports/device.hpp"

namespace uroce {

class CableDevice final : public Device {
public:
    CableDevice(const PortSpec& spec, EventLoop& loop) : spec_(spec), loop_(loop) {}

    std::string driver() const override { return "cable"; }
    std::uint32_t mtu() const override { return spec_.mtu; }
    std::vector<Port*> queues() override { return {&port_}; }

    void start(DeviceHost& host) override {
        plug_.emplace(loop_, spec_.argument, [this, &host](const cable::Connection* end) {
            host.set_wake_descriptor(end != nullptr ? end->wake_us.get() : -1);
            host.while_paused([&] { port_.plug(end); });
            host.set_up(end != nullptr);
        });
    }
    void stop() override { plug_.reset(); }

private:
    const PortSpec& spec_;
    EventLoop& loop_;
    CablePort port_;
    std::optional<CablePlug> plug_;
};

}  // namespace uroce
