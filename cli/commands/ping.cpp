// Times a connection manager's answer to a service lookup (SIDR) for port 0. Nothing can listen
// there, so every stack answers at once that it has no such service, and no program is disturbed.
#include <fmt/core.h>
#include <poll.h>

#include <cmath>
#include <iostream>
#include <numeric>

#include "cli/commands/commands.hpp"
#include "cli/link/connection.hpp"
#include "cli/system/waiting.hpp"
#include "common/base/text.hpp"
#include "common/net/address.hpp"
#include "host_abi/cm.hpp"
#include "host_abi/control_client.hpp"

namespace uroce::cli {
namespace {

using abi::CmEventType;

constexpr int no_answer_status = 1;
constexpr double first_resend_ms = 67;  // when the connection manager repeats a request

Gid parse_peer(const std::string& text) {
    const std::optional<Gid> address = parse_address(text);
    if (!address) {
        throw Failure("'" + printable(text) +
                      "' is not an IP address; write it like 198.18.0.2 or fd00:198:18::2");
    }
    if (is_wildcard(*address) ||
        (is_ipv4(*address) ? (*address)[ipv4_offset_in_gid] >= 224 : is_multicast(*address))) {
        throw Failure(text + " is not one host's address; give a unicast one");
    }
    return *address;
}

// From worst to best. A link beside the peer beats the peer itself, so that the wire is tested.
enum class Reach { none, routed, own_address, same_subnet };

Reach reach_of(const abi::LinkInfo& link, const LinkAddress& source, const Gid& peer) {
    const auto addresses = std::span(link.addresses).first(link.address_count);
    if (std::ranges::count(addresses, peer, &LinkAddress::gid) != 0) {
        return source.gid == peer ? Reach::own_address : Reach::none;
    }
    if (link.loopback || is_ipv4(source.gid) != is_ipv4(peer)) return Reach::none;
    // A removed address leaves an empty entry, and no router passes on a link-local source.
    if (source.gid == Gid{} || (is_link_local(source.gid) && !is_link_local(peer))) {
        return Reach::none;
    }
    return on_subnet(source, peer) ? Reach::same_subnet : Reach::routed;
}

template <typename Request>
auto call(const LinkConnection& link, const Request& request, std::span<const int> fds = {}) {
    auto answer = link.ask(request, fds);
    if (!answer) throw Failure("link " + link.name() + " has gone");
    return std::move(*answer);
}

struct Source {
    std::string link;
    Gid address{};
};

Source choose_source(const std::vector<std::string>& links, const Gid& peer) {
    Source source;
    Reach best = Reach::none;
    for (const std::string& name : links) {
        const abi::LinkInfo info = call(LinkConnection::open(name), abi::DescribeLink{}).reply;
        for (const LinkAddress& own : std::span(info.addresses).first(info.address_count)) {
            if (const Reach reach = reach_of(info, own, peer); reach > best) {
                best = reach;
                source = {name, own.gid};
            }
        }
    }
    if (best != Reach::none) return source;
    throw Failure(fmt::format(
        "{} cannot be reached from {}; that needs a link with a port and an {} address (see "
        "`uroce link add --help`)",
        to_string(peer), comma_separated(links), is_ipv4(peer) ? "IPv4" : "IPv6"));
}

struct Outcome {
    std::optional<double> milliseconds;
    const char* trouble = "";
};

// A session with a link's connection manager.
class Prober {
public:
    Prober(const Source& source, const Gid& peer)
        : link_(LinkConnection::open(source.link)), source_(source.address), peer_(peer) {
        const UniqueFd self = open_pidfd(::getpid());
        call(link_, abi::OpenCm{}, std::array{self.get()});
    }

    // Each probe has a channel of its own, so a late answer is never taken for the next one's.
    Outcome probe(Clock::duration timeout) {
        auto channel = call(link_, abi::CmCreateChannel{});
        channel_ = channel.reply.handle;
        events_ = std::move(channel.fds.at(0));
        const Outcome outcome = exchange(timeout);
        call(link_, abi::CmDestroyChannel{channel_});
        return outcome;
    }

private:
    Outcome exchange(Clock::duration timeout) {
        const abi::Handle id =
            call(link_,
                 abi::CmBind{channel_, abi::CmPortSpace::udp, abi::QpType::ud, {}, {source_}})
                .reply.id;
        const auto timeout_ms = static_cast<std::uint32_t>(timeout / std::chrono::milliseconds(1));
        call(link_, abi::CmResolveAddress{id, source_, {peer_, 0}, timeout_ms});
        if (!arrives(timeout) || take().type != CmEventType::address_resolved) {
            return failure("no route, or no answer to ARP or neighbour discovery");
        }
        call(link_, abi::CmResolveRoute{id});
        take();

        const Clock::time_point start = Clock::now();
        call(link_, abi::CmConnect{id});
        const bool arrived = arrives(timeout);
        const double milliseconds = 1e3 * seconds_since(start);
        // A negative status is our own link's; any other is the peer's.
        if (!arrived || take().status < 0) return failure("no answer from its connection manager");
        return {milliseconds};
    }

    Outcome failure(const char* trouble) const {
        const bool up = call(link_, abi::DescribeLink{}).reply.up;
        return {std::nullopt, up ? trouble : "our port is down"};
    }

    bool arrives(Clock::duration timeout) const {
        return await(events_.get(), POLLIN, Clock::now() + timeout);
    }

    abi::CmEvent take() const { return call(link_, abi::CmTakeEvent{channel_}).reply; }

    LinkConnection link_;
    Gid source_;
    Gid peer_;
    abi::Handle channel_ = 0;
    UniqueFd events_;
};

void print_statistics(const std::string& peer, std::uint64_t sent, const std::vector<double>& ms) {
    const auto answered = static_cast<double>(ms.size());
    std::cout << fmt::format("\n--- {} RoCE ping statistics ---\n", peer)
              << fmt::format("{} probes sent, {} answered, {:.3g}% loss\n", sent, ms.size(),
                             sent == 0 ? 0 : 100 * (1 - answered / static_cast<double>(sent)));
    if (ms.empty()) return;
    const double mean = std::accumulate(ms.begin(), ms.end(), 0.0) / answered;
    const double squares = std::inner_product(ms.begin(), ms.end(), ms.begin(), 0.0) / answered;
    std::cout << fmt::format("rtt min/avg/max/mdev = {:.3f}/{:.3f}/{:.3f}/{:.3f} ms\n",
                             std::ranges::min(ms), mean, std::ranges::max(ms),
                             std::sqrt(std::max(0.0, squares - mean * mean)));
}

}  // namespace

int ping(const PingOptions& options) {
    const Gid peer = parse_peer(options.address);
    const std::string name = to_string(peer);
    const Source source = choose_source(open_view(options.view, Hold::while_we_live).links, peer);
    Prober prober(source, peer);
    catch_interrupts();
    std::cout << fmt::format("RoCE PING {} from {} on link {}", name, to_string(source.address),
                             source.link)
              << std::endl;

    std::uint64_t sent = 0;
    std::vector<double> times;
    try {
        for (Clock::time_point next = Clock::now(); options.count == 0 || sent < options.count;) {
            sleep_until(next);
            next = Clock::now() + duration_of(options.interval_seconds);
            const auto [ms, trouble] = prober.probe(duration_of(options.timeout_seconds));
            ++sent;
            if (ms) times.push_back(*ms);
            if (options.quiet) continue;
            std::cout << (ms ? fmt::format("answer from {}: seq={} time={:.3f} ms{}", name, sent,
                                           *ms, *ms > first_resend_ms ? " (perhaps resent)" : "")
                             : fmt::format("nothing from {}: seq={} {}", name, sent, trouble))
                      << std::endl;
        }
    } catch (const Interrupted&) {
        // The statistics follow, as they do after the last probe.
    }
    print_statistics(name, sent, times);
    return times.empty() ? no_answer_status : 0;
}

}  // namespace uroce::cli
