#include <fmt/core.h>
#include <net/if.h>

#include <cmath>
#include <iostream>
#include <numeric>

#include "cli/commands/commands.hpp"
#include "cli/ping/prober.hpp"
#include "common/base/text.hpp"
#include "common/net/ethernet.hpp"

namespace uroce::cli {
namespace {

constexpr int no_answer_status = 1;
constexpr double first_resend_ms = 67;  // when the connection manager repeats a request

constexpr std::uint32_t least_path_mtu = 256;
// By how much a WRITE's headers and ICRC are longer than an ICMP echo's header.
constexpr std::uint32_t bytes_beyond_ping = 36;

Peer parse_peer(const std::string& text) {
    const std::size_t percent = text.find('%');
    const std::optional<Gid> address = parse_address(text.substr(0, percent));
    if (!address) {
        throw Failure("'" + printable(text) +
                      "' is not an IP address; write it like 198.18.0.2 or fd00:198:18::2");
    }
    if (is_wildcard(*address) ||
        (is_ipv4(*address) ? (*address)[ipv4_offset_in_gid] >= 224 : is_multicast(*address))) {
        throw Failure(printable(text) + " is not one host's address; give a unicast one");
    }
    if (percent == std::string::npos) return {*address, 0};
    const std::string interface = text.substr(percent + 1);
    if (const unsigned index = ::if_nametoindex(interface.c_str())) return {*address, index};
    throw Failure("there is no interface " + printable(interface) + "; `ip link` lists them");
}

// Tries each path MTU from the least up, so that at most one probe is waited for in vain.
std::string describe_path_mtu(Prober& prober, const Source& source, const Gid& peer,
                              Clock::duration timeout) {
    std::uint32_t passes = 0;
    for (std::uint32_t mtu = least_path_mtu; mtu <= source.path_mtu; mtu *= 2) {
        if (!prober.probe(timeout, mtu).milliseconds) break;
        passes = mtu;
    }
    if (passes == source.path_mtu) return fmt::format("path MTU {}, as the link has", passes);
    if (!prober.probe(timeout, 0).milliseconds)
        return "path MTU unknown: plain probes are lost too";
    if (passes == 0) {
        return fmt::format(
            "path MTU unknown: only uroce answers padded probes; try `ping -M do -s {} {}`",
            source.path_mtu + bytes_beyond_ping, to_string(peer));
    }
    return fmt::format(
        "path MTU {}, but the link has {}: longer packets vanish on the way. Give every hop an MTU "
        "of {} or more, or give both hosts the path's smallest",
        passes, source.path_mtu, source.path_mtu + wire::max_overhead_bytes);
}

std::vector<std::string> roce_links(ViewOptions options) {
    if (options.links.empty()) options.transport = abi::TransportKind::roce;
    std::vector<std::string> links = open_view(options, Hold::while_we_live).links;
    for (const LinkConnection& link : LinkConnection::find_all(links))
        require_roce(link, "ping", "try `ping`, or `rping` with a server on the peer");
    return links;
}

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
    const Peer peer = parse_peer(options.address);
    const std::string name = to_string(peer.address);
    const Source source = choose_source(roce_links(options.view), peer);
    if (options.size > source.path_mtu) {
        throw Failure(fmt::format("--size {} is more than link {}'s path MTU of {}", options.size,
                                  source.link, source.path_mtu));
    }
    Prober prober(source, peer.address);
    const Clock::duration timeout = duration_of(options.timeout_seconds);
    const bool finds_path_mtu = options.size == 0 && !options.quiet && !source.is_the_peer;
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
            const auto [ms, trouble] = prober.probe(timeout, options.size);
            ++sent;
            if (ms) times.push_back(*ms);
            if (options.quiet) continue;
            std::cout << (ms ? fmt::format("answer from {}: seq={} time={:.3f} ms{}", name, sent,
                                           *ms, *ms > first_resend_ms ? " (perhaps resent)" : "")
                             : fmt::format("nothing from {}: seq={} {}", name, sent, trouble))
                      << std::endl;
            if (!ms || times.size() != 1 || !finds_path_mtu) continue;
            // A second and ten round trips, since silence is the usual answer of other stacks.
            const auto patience = std::min(timeout, duration_of(1 + *ms / 100));
            std::cout << describe_path_mtu(prober, source, peer.address, patience) << std::endl;
        }
    } catch (const Interrupted&) {
        // The statistics follow, as they do after the last probe.
    }
    print_statistics(name, sent, times);
    return times.empty() ? no_answer_status : 0;
}

}  // namespace uroce::cli
