// What a link says about itself: one source for `uroce stat`, DPDK telemetry and the counter files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/base/time.hpp"
#include "roce_engine/counters.hpp"

namespace uroce {

class Client;
class Link;
namespace cm {
class Manager;
}
namespace mad {
class Agents;
}

// For the control thread.
class Reporter {
public:
    struct Reading {
        NamedCounters counters;
        Time uptime;  // when the dataplane's were read
    };

    Reporter(Link& link, const cm::Manager& cm, const mad::Agents& agents,
             std::function<std::vector<Client*>()> clients);

    std::vector<Client*> clients() const { return clients_(); }
    Reading counters() const;
    // How many of each kind exist now.
    NamedCounters objects() const;
    // For `uroce stat` and `uroce link show`.
    std::string json(const std::vector<Client*>& described) const;

private:
    Link& link_;
    const cm::Manager& cm_;
    const mad::Agents& agents_;
    std::function<std::vector<Client*>()> clients_;
    Time started_;
    std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();
};

}  // namespace uroce
