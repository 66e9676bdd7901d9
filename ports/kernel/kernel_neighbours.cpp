#include "ports/kernel/kernel_neighbours.hpp"

#include <netinet/in.h>

#include "common/os/sockets.hpp"
#include "ports/kernel/udp_sender.hpp"

namespace uroce {
namespace {

// The engine asks again for what is not answered, and for what is forgotten.
constexpr std::size_t max_questions = 1024, max_destinations = 16384;

constexpr std::uint16_t discard_port = 9;

UniqueFd provoking_socket(unsigned interface, bool is_raw, int family, int icmp) {
    return is_raw ? deaf_socket(interface, family, SOCK_RAW, icmp)
                  : deaf_socket(interface, family, SOCK_DGRAM);
}

}  // namespace

KernelNeighbours::KernelNeighbours(EventLoop& loop, Netlink& netlink, unsigned interface,
                                   bool is_raw, std::function<void()> on_change)
    : netlink_(netlink),
      on_change_(std::move(on_change)),
      is_raw_(is_raw),
      ipv4_socket_(provoking_socket(interface, is_raw, AF_INET, IPPROTO_ICMP)),
      ipv6_socket_(provoking_socket(interface, is_raw, AF_INET6, IPPROTO_ICMPV6)),
      asked_(loop, [this] { answer_questions(); }) {
    questions_.reserve(max_questions);
}

std::optional<NextHop> KernelNeighbours::find(const AddressPair& pair) const {
    const auto found = published_.find(pair);
    return found != published_.end() ? std::optional(found->second) : std::nullopt;
}

void KernelNeighbours::ask(const AddressPair& pair) {
    const std::lock_guard lock(questions_mutex_);
    if (questions_.empty()) asked_.ring_now();
    if (questions_.size() < max_questions) questions_.push_back(pair);
}

void KernelNeighbours::answer_questions() {
    std::vector<AddressPair> questions;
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
    for (const AddressPair& pair : questions) changed |= look_up(pair, true);
    if (changed) on_change_();
}

void KernelNeighbours::handle(const Netlink::News& news) {
    bool changed = false;
    for (const auto& [pair, hop] : next_hops_) {
        if (news.routes || news.interface || std::ranges::count(news.neighbours, hop) != 0) {
            changed |= look_up(pair, false);
        }
    }
    if (changed) on_change_();
}

// Returns whether the answer has changed.
bool KernelNeighbours::look_up(const AddressPair& pair, bool provoking) {
    const std::optional<Gid> hop = next_hops_[pair] = netlink_.next_hop(pair);
    KernelNeighbour neighbour = hop ? netlink_.neighbour(*hop) : KernelNeighbour{};
    // Two of this machine's ports may be wired together, but the kernel ignores its own ARP.
    if (!is_link_local(pair.destination) && (!neighbour.mac || !is_raw_)) {
        if (const auto mac = netlink_.local_mac(pair.destination))
            neighbour = {is_raw_ ? *mac : this_machines_mac, true};
    }
    if (hop && provoking && !neighbour.is_fresh) provoke(*hop);
    if (!neighbour.mac) return answers_.erase(pair) != 0;
    const NextHop found{*neighbour.mac, !neighbour.is_fresh};
    const auto [answer, is_new] = answers_.try_emplace(pair);
    return std::exchange(answer->second, found) != found || is_new;
}

// Telling the kernel to resolve an address takes CAP_NET_ADMIN. Giving it a ping to send does not,
// and anyone may send the same bytes to the UDP port that discards them.
void KernelNeighbours::provoke(const Gid& neighbour) const {
    // The kernel fills in the checksum only for ICMPv6.
    constexpr std::array<std::uint8_t, 8> ipv4_ping{8, 0, 0xf7, 0xff}, ipv6_ping{128};
    const UniqueFd& socket = is_ipv4(neighbour) ? ipv4_socket_ : ipv6_socket_;
    const auto& ping = is_ipv4(neighbour) ? ipv4_ping : ipv6_ping;
    const SocketAddress to = socket_address_of(neighbour, is_raw_ ? 0 : discard_port);
    ::sendto(socket.get(), ping.data(), ping.size(), MSG_DONTROUTE, &to.any, sizeof to);
}

}  // namespace uroce
