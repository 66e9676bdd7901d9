// What a link says about itself: one source for `uroce stat`, DPDK telemetry and the counter files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/base/time.hpp"
#include "verbs_core/counters.hpp"

namespace uroce {

class Client;
class Link;

// For the control thread.
class Reporter {
public:
    Reporter(Link& link, std::function<std::vector<Client*>()> clients);

    std::vector<Client*> clients() const { return clients_(); }
    NamedCounters counters() const;
    // How many of each kind exist now.
    NamedCounters objects() const;
    // For `uroce stat` and `uroce link show`.
    std::string json(const std::vector<Client*>& described) const;

private:
    Link& link_;
    std::function<std::vector<Client*>()> clients_;
    Time started_;
    std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();
};

}  // namespace uroce
