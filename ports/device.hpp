// What a link is attached to, as the control thread sees it. The dataplane sees only its Ports.
#pragma once

#include <functional>
#include <memory>

#include "common/net/port_spec.hpp"
#include "common/os/event_loop.hpp"
#include "ports/port.hpp"
#include "roce_engine/config.hpp"

namespace uroce {

// What a device needs of its link.
class DeviceHost {
public:
    virtual ~DeviceHost() = default;

    virtual void set_up(bool up) = 0;
    // Has the device's configure() called again.
    virtual void reconfigure() = 0;
    // Runs `work` while no core is using a Port.
    virtual void while_paused(const std::function<void()>& work) = 0;
    // Makes another descriptor, or -1, wake the core that has the first queue.
    virtual void set_wake_descriptor(int descriptor) = 0;
};

class Device {
public:
    using Counters = std::vector<std::pair<std::string, std::uint64_t>>;

    virtual ~Device() = default;

    virtual std::string driver() const = 0;
    virtual std::uint32_t mtu() const = 0;
    // One for each pair of queues.
    virtual std::vector<Port*> queues() = 0;

    // Writes what the device decides over what the options said. No core is running meanwhile.
    virtual void configure(EngineConfig& /*config*/) {}

    // Once the dataplane runs. The host hears from the device until the event loop ends.
    virtual void start(DeviceHost& host) = 0;
    // Before the dataplane stops.
    virtual void stop() {}

    // Inside a call to the dataplane. The default suits a port that takes all multicast frames.
    virtual void set_membership(const Gid& /*group*/, bool /*joined*/) {}

    // The frames that were lost outside the engine.
    virtual Counters counters() { return {}; }

protected:
    // A peer's ring is taken to be like ours, and must hold a window of requests and one of
    // replies.
    static void fit_window(EngineConfig& config, std::uint32_t receive_ring_frames) {
        config.window_packets = std::min(config.window_packets, receive_ring_frames / 2);
    }

    // 0 is a speed that the port does not know.
    static void follow_speed(EngineConfig& config, const PortSpec& options,
                             std::uint32_t megabits) {
        if (options.decides_speed && megabits != 0)
            config.congestion.link_bits_per_second = megabits * 1e6;
    }
};

// It has at most a queue for each core, and may have only one.
std::unique_ptr<Device> open_device(const PortSpec& options, EventLoop& loop);

}  // namespace uroce
