// A fabric of one switch, whose stations are real ports and whose clock follows the real one.
//
// The fabric's clock falls behind in two cases, and never makes that up: when this process loses
// its core, and for a while when a receiver does. So neither looks like congestion.
#pragma once

#include "ports/device.hpp"
#include "sim/fabric/fabric.hpp"
#include "switch_app/options.hpp"
#include "switch_app/port_station.hpp"

namespace uroce::switch_app {

// It runs in the event loop's thread.
class RealTimeSwitch {
public:
    RealTimeSwitch(const SwitchOptions& options, EventLoop& loop);

    const sim::Switch& model() const { return fabric_.switches().front(); }
    // What is counted outside the model.
    Device::Counters device_counters(unsigned port);
    // How far the fabric's clock has fallen behind while it had work.
    Time lost_time() const { return lost_time_; }

private:
    struct Socket final : DeviceHost {
        Socket(RealTimeSwitch& of, unsigned number, const Attachment& attachment);
        Socket(const Socket&) = delete;
        Socket& operator=(const Socket&) = delete;
        ~Socket() override;

        void set_up(bool up) override;
        void reconfigure() override {}
        void while_paused(const std::function<void()>& work) override;
        void set_wake_descriptor(int descriptor) override;

        RealTimeSwitch& owner;
        const unsigned index;
        const sim::PortSettings& settings;
        std::unique_ptr<Device> device;
        Port& port;
        PortStation station;
        std::optional<Watch> wake;
        Time stuck_since = never;  // since when the port has refused frames
        Time active_at{};
        bool warned = false;
        bool closing = false;
    };

    void work();
    void turn(Time now);
    void serve(Socket& socket, Time now);
    Time prepare_to_sleep(Time now);

    EventLoop& loop_;
    sim::Fabric fabric_;
    Time longest_step_;
    Alarm alarm_;
    std::deque<Socket> sockets_;
    Time last_turn_;
    bool idle_ = true;
    bool waiting_for_receiver_ = false;
    Time lost_time_{};
};

}  // namespace uroce::switch_app
