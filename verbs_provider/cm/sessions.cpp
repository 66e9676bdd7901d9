#include "verbs_provider/cm/sessions.hpp"

#include <algorithm>

#include "common/net/address.hpp"
#include "host_abi/ways.hpp"
#include "verbs_provider/link/own_pidfd.hpp"
#include "verbs_provider/link/running_links.hpp"

namespace uroce::provider::cm {
namespace {

// A suspended link cannot be asked for its routes. Having the address is no better than being
// beside it, so that the order of the links decides which end of a cable a program gets.
abi::Way way_through(Session& session, const Gid& destination) {
    const abi::LinkInfo& link = session.info;
    const abi::Way guess = abi::way_by_addresses(link.gid_table(), link.loopback, destination);
    if (guess.reach == abi::Reach::own_address) return {abi::Reach::on_subnet, guess.source};
    if (!session.is_responsive || guess.reach <= abi::Reach::only_nearby) return guess;
    const auto answer = session.control.try_call(abi::FindWay{destination});
    return answer.error == 0 ? answer.reply : guess;
}

// Any address of the family will do, but a loopback one is best.
abi::Way way_to_itself(const Session& session, const Gid& destination) {
    abi::Way best{};
    for (const LinkAddress& own : session.info.gid_table()) {
        if (own.gid == Gid{} || is_ipv4(own.gid) != is_ipv4(destination)) continue;
        const abi::Reach reach = own.gid == destination ? abi::Reach::own_address
                                 : is_loopback(own.gid) ? abi::Reach::on_subnet
                                                        : abi::Reach::unknown;
        if (reach > best.reach) best = {reach, own.gid};
    }
    return best;
}

// A link drops a program that leaves its answers unread, and may go on running.
bool has_ended(const Session& session) {
    pollfd watched{session.control.socket(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

Session::Session(const Device& device) : control(device, Purpose::connection_manager) {
    const UniqueFd self = open_own_pidfd();
    require(static_cast<bool>(self), errno);
    control.call(abi::OpenCm{}, std::array{self.get()});
}

bool Session::owns(const Gid& address) const {
    return std::ranges::count(info.gid_table(), address, &LinkAddress::gid) != 0;
}

void refresh(Sessions& sessions) {
    Sessions current;
    for (const RunningLink& running : running_links()) {
        const auto known = std::ranges::find_if(sessions, [&](const auto& session) {
            return &session->control.device == running.device;
        });
        if (known != sessions.end() && !has_ended(**known)) {
            current.push_back(*known);
        } else if (running.info) {
            current.push_back(std::make_shared<Session>(*running.device));
        } else {
            continue;
        }
        current.back()->is_responsive = running.info.has_value();
        if (running.info) current.back()->info = *running.info;
    }
    std::ranges::stable_partition(current,
                                  [](const auto& session) { return session->is_responsive; });
    sessions = std::move(current);
}

Way choose_way(const Sessions& sessions, const Gid& destination) {
    const bool this_machine = is_loopback(destination) || is_wildcard(destination);
    abi::Reach best = abi::Reach::none;
    Way way;
    for (const auto& session : sessions) {
        const auto [reach, source] = this_machine ? way_to_itself(*session, destination)
                                                  : way_through(*session, destination);
        if (reach <= best) continue;
        best = reach;
        way = {session, source, this_machine ? source : destination};
    }
    require(best != abi::Reach::none, ENETUNREACH);
    return way;
}

// If no link shares that interface, the links that share none are taken.
Sessions within_scope(const Sessions& sessions, const ScopedAddress& address) {
    if (address.interface_index == 0) return sessions;
    Sessions found;
    for (const std::uint32_t index : {address.interface_index, 0U}) {
        std::ranges::copy_if(sessions, std::back_inserter(found), [&](const auto& session) {
            return session->info.interface_index == index;
        });
        if (!found.empty()) break;
    }
    return found;
}

}  // namespace uroce::provider::cm
