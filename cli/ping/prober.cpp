#include "cli/ping/prober.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "common/base/text.hpp"
#include "host_abi/ways.hpp"

namespace uroce::cli {
namespace {

using abi::CmEventType;
using abi::Reach;

template <typename Request>
auto call(const LinkConnection& link, const Request& request, std::span<const int> fds = {}) {
    auto answer = link.ask(request, fds);
    if (!answer) throw Failure("link " + link.name() + " has gone");
    return std::move(*answer);
}

}  // namespace

// A link beside the peer beats the peer itself, so that the wire is tested.
Source choose_source(const std::vector<std::string>& links, const Peer& peer) {
    Source other, itself;
    Reach best = Reach::only_nearby;
    for (const std::string& name : links) {
        const LinkConnection link = LinkConnection::open(name);
        const abi::LinkInfo info = call(link, abi::DescribeLink{}).reply;
        if (peer.interface_index != 0 && peer.interface_index != info.interface_index) continue;
        const abi::Way way = call(link, abi::FindWay{peer.address}).reply;
        const Source source{name, way.source, info.max_path_mtu_bytes,
                            way.reach == Reach::own_address};
        if (source.is_the_peer) {
            if (itself.link.empty()) itself = source;
        } else if (way.reach > best) {
            best = way.reach;
            other = source;
        }
    }
    if (!itself.link.empty() && best != Reach::on_subnet && best != Reach::on_spare_subnet)
        return itself;
    if (!other.link.empty()) return other;
    throw Failure(fmt::format(
        "{} cannot be reached from {}; that needs a RoCE link {} and an {} address (see "
        "`uroce link add --help`)",
        to_string(peer.address), comma_separated(links),
        peer.interface_index != 0 ? "with that interface" : "with a port",
        is_ipv4(peer.address) ? "IPv4" : "IPv6"));
}

Prober::Prober(const Source& source, const Gid& peer)
    : link_(LinkConnection::open(source.link)), source_(source.address), peer_(peer) {
    const UniqueFd self = open_pidfd(::getpid());
    call(link_, abi::OpenCm{}, std::array{self.get()});
}

// Each probe has a channel of its own, so a late answer is never taken for the next one's.
Prober::Outcome Prober::probe(Clock::duration timeout, std::uint32_t payload_bytes) {
    auto channel = call(link_, abi::CmCreateChannel{});
    channel_ = channel.reply.handle;
    events_ = std::move(channel.fds.at(0));
    const Outcome outcome = exchange(timeout, payload_bytes);
    call(link_, abi::CmDestroyChannel{channel_});
    return outcome;
}

Prober::Outcome Prober::exchange(Clock::duration timeout, std::uint32_t payload_bytes) {
    const abi::Handle id =
        call(link_, abi::CmBind{channel_, abi::CmPortSpace::udp, abi::QpType::ud, {}, {source_}})
            .reply.id;
    const auto timeout_ms = static_cast<std::uint32_t>(timeout / std::chrono::milliseconds(1));
    call(link_, abi::CmResolveAddress{id, source_, {peer_, 0}, timeout_ms});
    if (!arrives(timeout) || take().type != CmEventType::address_resolved) {
        return failure("no route, or no answer to ARP or neighbour discovery");
    }
    call(link_, abi::CmResolveRoute{id});
    take();

    const Clock::time_point start = Clock::now();
    call(link_,
         abi::CmConnect{.id = id, .padded_bytes = static_cast<std::uint16_t>(payload_bytes)});
    const bool arrived = arrives(timeout);
    const double milliseconds = 1e3 * seconds_since(start);
    // A negative status is our own link's; any other is the peer's.
    if (!arrived || take().status < 0) return failure("no answer from its connection manager");
    return {milliseconds};
}

Prober::Outcome Prober::failure(const char* trouble) const {
    const bool up = call(link_, abi::DescribeLink{}).reply.up;
    return {std::nullopt, up ? trouble : "our port is down"};
}

bool Prober::arrives(Clock::duration timeout) const {
    return await(events_.get(), POLLIN, Clock::now() + timeout);
}

abi::CmEvent Prober::take() const {
    return call(link_, abi::CmTakeEvent{channel_}).reply;
}

}  // namespace uroce::cli
