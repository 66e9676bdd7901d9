#include "dpdk_app/cm/closed_listeners.hpp"

#include <algorithm>
#include <chrono>

namespace uroce::cm {
namespace {

constexpr Time longest_pause = std::chrono::seconds(5);
constexpr Time head_start_forgiven = std::chrono::milliseconds(400);

}  // namespace

void ClosedListeners::add(std::uint16_t port, abi::Handle session, Time now) {
    forget_old(now);
    by_port_[port] = {session, now};
    closings_.emplace_back(now, port);
}

std::optional<abi::Handle> ClosedListeners::miss(std::uint16_t port, Time now) {
    forget_old(now);
    const auto found = by_port_.find(port);
    if (found == by_port_.end()) return std::nullopt;
    Closed& closed = found->second;
    closed.first_missed_at = std::min(closed.first_missed_at, now);
    if (now - closed.first_missed_at >= head_start_forgiven) return std::nullopt;
    return closed.session;
}

void ClosedListeners::forget_old(Time now) {
    while (!closings_.empty() && now - closings_.front().first >= longest_pause) {
        const auto [closed_at, port] = closings_.front();
        closings_.pop_front();
        // The port may have had another listener since.
        const auto found = by_port_.find(port);
        if (found != by_port_.end() && found->second.closed_at == closed_at) by_port_.erase(found);
    }
}

}  // namespace uroce::cm
