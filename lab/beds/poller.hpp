// A thread that runs tester ports on real devices. Others reach the ports only through call().
#pragma once

#include <deque>
#include <future>
#include <thread>

#include "lab/plan/plan.hpp"
#include "lab/tester/tester_port.hpp"
#include "ports/device.hpp"

namespace uroce::tester {

class Poller {
public:
    class Socket final : DeviceHost {
    public:
        Socket(Poller& owner, const Plan& plan, unsigned number, PortSpec device_options);
        Socket(const Socket&) = delete;
        Socket& operator=(const Socket&) = delete;
        ~Socket() override;

        Observation observe();

        const unsigned index;  // in the plan

    private:
        friend class Poller;

        TesterPortSettings settings_for(const Plan& plan);
        // True if there may be more to do at once.
        bool turn(Time late_by);

        void set_up(bool up) override { up_ = up; }
        void reconfigure() override {}
        void while_paused(const std::function<void()>& work) override { work(); }
        void set_wake_descriptor(int descriptor) override;

        Poller& owner_;
        const PortSpec options_;
        std::optional<Watch> wake_;
        std::unique_ptr<Device> device_;
        Port& port_;
        bool up_ = false;
        std::uint64_t known_drops_ = 0;
        // How long a device that does not count its drops can be left unread.
        Time safe_absence_ = never;

    public:
        TesterPort tester;
    };

    // A poller that is given a core spins there. Any other sleeps whenever it can.
    explicit Poller(std::optional<unsigned> core);
    Poller(const Poller&) = delete;
    Poller& operator=(const Poller&) = delete;
    ~Poller();

    void add(const Plan& plan, unsigned port, const PortSpec& device_options);
    // Call it once all ports are added.
    void start();
    // Runs `work` on each socket, between two turns. One call at a time.
    std::future<void> call(const std::function<void(Socket&)>& work);

private:
    void run();
    void work();
    Time prepare_to_sleep(Time now);

    const std::optional<unsigned> core_;
    EventLoop loop_;
    Alarm alarm_{loop_, [this] { work(); }};
    Alarm doorbell_{loop_, [this] { work(); }};
    std::deque<Socket> sockets_;
    Time due_ = never;
    Time worked_at_{};
    std::packaged_task<void()> call_;
    std::atomic<bool> has_call_ = false;
    std::thread thread_;
};

}  // namespace uroce::tester
