#include "verbs_provider/cm/sessions.hpp"

#include <algorithm>
#include <optional>

#include "common/net/address.hpp"
#include "verbs_provider/link/running_links.hpp"

namespace uroce::provider::cm {
namespace {

// The first address of the destination's family, on any link, that is `suitable`.
template <typename Predicate>
std::optional<Way> first_way(const Sessions& sessions, const Gid& destination, Predicate suitable) {
    for (const auto& session : sessions) {
        for (const LinkAddress& own : session->info.gid_table()) {
            if (own.gid == Gid{}) continue;
            if (is_ipv4(own.gid) == is_ipv4(destination) && suitable(*session, own)) {
                return Way{session, own.gid, destination};
            }
        }
    }
    return std::nullopt;
}

// A link drops a program that leaves its answers unread, and may go on running.
bool has_ended(const Session& session) {
    pollfd watched{session.control.socket(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
}

}  // namespace

Session::Session(const Device& device) : control(device, Purpose::connection_manager) {
    const UniqueFd self = open_pidfd(::getpid());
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
    const auto any = [](const Session&, const LinkAddress&) { return true; };
    auto way =
        first_way(sessions, destination, [&](const Session& session, const LinkAddress& own) {
            if (session.owns(destination)) return own.gid == destination;
            return !session.info.loopback && on_subnet(own, destination);
        });
    if (way) return *way;

    const bool this_machine = is_loopback(destination) || is_wildcard(destination);
    if (!is_multicast(destination)) {
        way = first_way(sessions, destination, [&](const Session& session, const LinkAddress& own) {
            if (this_machine) return is_loopback(own.gid);
            // No router passes on a link-local source.
            return !session.info.loopback && !is_link_local(own.gid);
        });
    }
    if (!way) way = first_way(sessions, destination, any);
    if (!way) fail(ENETUNREACH);
    if (this_machine) way->destination = way->source;
    return *way;
}

}  // namespace uroce::provider::cm
