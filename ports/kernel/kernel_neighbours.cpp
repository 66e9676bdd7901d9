#include "ports/kernel/kernel_neighbours.hpp"

#include <netinet/in.h>

#include "common/os/sockets.hpp"

namespace uroce {
namespace {

// The engine asks again for what is not answered, and for what is forgotten.
constexpr std::size_t max_questions = 1024, max_destinations = 16384;

}  // namespace

KernelNeighbours::KernelNeighbours(EventLoop& loop, Netlink& netlink, unsigned interface,
                                   std::function<void()> on_change)
    : netlink_(netlink),
      on_change_(std::move(on_change)),
      icmp_(deaf_socket(interface, AF_INET, SOCK_RAW, IPPROTO_ICMP)),
      icmpv6_(deaf_socket(interface, AF_INET6, SOCK_RAW, IPPROTO_ICMPV6)),
      asked_(loop, [this] { answer_questions(); }) {
    questions_.reserve(max_questions);
}

std::optional<MacAddress> KernelNeighbours::find(const Gid& destination) const {
    const auto found = published_.find(destination);
    return found != published_.end() ? std::optional(found->second) : std::nullopt;
}

void KernelNeighbours::ask(const Gid& destination) {
    const std::lock_guard lock(questions_mutex_);
    if (questions_.empty()) asked_.ring_now();
    if (questions_.size() < max_questions) questions_.push_back(destination);
}

void KernelNeighbours::answer_questions() {
    std::vector<Gid> questions;
    questions.reserve(max_questions);
    {
        const std::lock_guard lock(questions_mutex_);
        questions.swap(questions_);
    }
    bool changed = next_hops_.size() > max_destinations;
    if (changed) {
        next_hops_.clear();
        answers_.clear();
    }
    for (const Gid& destination : questions) changed |= look_up(destination, true);
    if (changed) on_change_();
}

void KernelNeighbours::handle(const Netlink::News& news) {
    bool changed = false;
    for (const auto& [destination, hop] : next_hops_) {
        if (news.routes || news.interface || std::ranges::count(news.neighbours, hop) != 0) {
            changed |= look_up(destination, false);
        }
    }
    if (changed) on_change_();
}

// Returns whether the answer has changed.
bool KernelNeighbours::look_up(const Gid& destination, bool provoking) {
    const std::optional<Gid> hop = next_hops_[destination] = netlink_.next_hop(destination);
    KernelNeighbour neighbour = hop ? netlink_.neighbour(*hop) : KernelNeighbour{};
    // Two of this machine's ports may be wired together, but the kernel ignores its own ARP.
    if (!neighbour.mac) {
        neighbour.mac = netlink_.local_mac(destination);
        neighbour.is_fresh = neighbour.mac.has_value();
    }
    if (hop && provoking && !neighbour.is_fresh) provoke(*hop);
    if (!neighbour.mac) return answers_.erase(destination) != 0;
    const auto [answer, is_new] = answers_.try_emplace(destination);
    return std::exchange(answer->second, *neighbour.mac) != *neighbour.mac || is_new;
}

// Telling the kernel to resolve an address takes CAP_NET_ADMIN. Giving it a ping to send does not.
void KernelNeighbours::provoke(const Gid& neighbour) const {
    // The kernel fills in the checksum only for ICMPv6.
    constexpr std::array<std::uint8_t, 8> ipv4_ping{8, 0, 0xf7, 0xff}, ipv6_ping{128};
    const UniqueFd& socket = is_ipv4(neighbour) ? icmp_ : icmpv6_;
    const auto& ping = is_ipv4(neighbour) ? ipv4_ping : ipv6_ping;
    const SocketAddress to = socket_address_of(neighbour);
    ::sendto(socket.get(), ping.data(), ping.size(), MSG_DONTROUTE, &to.any, sizeof to);
}

}  // namespace uroce
