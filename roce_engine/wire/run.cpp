#include "roce_engine/wire/run.hpp"

#include "common/icrc/icrc.hpp"

namespace uroce::wire {
namespace {

// Compares two IPv4 packets as far as their PSNs. The header's checksum must make up for its id.
bool differs_only_in_id(const std::byte* ip, const std::byte* model) {
    constexpr std::size_t id_at = 4, checksum_at = 10, addresses_at = 12;
    constexpr std::size_t psn_at = ipv4_bytes + udp_bytes + bth_bytes - sizeof(std::uint32_t);
    const auto is_same = [&](std::size_t from, std::size_t to) {
        return std::memcmp(ip + from, model + from, to - from) == 0;
    };
    const auto sum_of = [](const std::byte* header) {
        return (load<std::uint16_t>(header + id_at) + load<std::uint16_t>(header + checksum_at)) %
               UINT16_MAX;
    };
    return is_same(0, id_at) && is_same(id_at + 2, checksum_at) && is_same(addresses_at, psn_at) &&
           sum_of(ip) == sum_of(model);
}

}  // namespace

void Run::gather(std::span<const Frame> frames) {
    const auto offset_of = [this](const std::byte* part) {
        return static_cast<std::size_t>(part - frame_.data);
    };
    const std::size_t ip_at = offset_of(model_.ip_header().data());
    const std::size_t payload_at = offset_of(model_.payload().data());
    const std::size_t extensions_at = payload_at - model_.traits().extension_bytes;
    const std::size_t psn_at = extensions_at - sizeof(std::uint32_t);
    const std::size_t icrc_at =
        ip_at + ip_packet_bytes(frame_.data + ip_at, model_.is_ipv6()) - icrc_bytes;
    const bool has_id = !model_.is_ipv6();
    const std::uint32_t marks = std::uint32_t{model_.marks()} << marks_shift;
    const IcrcKernel& icrc = icrc_kernel();

    count_ = 0;
    ack_requested_ = false;
    for (const Frame& frame : frames.first(std::min(frames.size(), payloads_.size()))) {
        if (&frame != &frames.back()) prefetch_ends<false>((&frame)[1], (&frame)[1].length);
        const auto is_same = [&](std::size_t from, std::size_t to) {
            return from == to || std::memcmp(frame.data + from, frame_.data + from, to - from) == 0;
        };
        if (frame.length != frame_.length || !is_same(extensions_at, payload_at)) return;
        // Of fixed lengths, these need no call. The second covers any VLAN tag.
        const bool same_ethernet = is_same(0, ethernet_bytes) && is_same(ip_at - vlan_bytes, ip_at);
        if (has_id ? !same_ethernet || !differs_only_in_id(frame.data + ip_at, frame_.data + ip_at)
                   : !is_same(0, psn_at))
            return;
        const auto word = load_be<std::uint32_t>(frame.data + psn_at);
        if ((word & ~ack_request_bit) != (marks | end_.value())) return;
        if (!frame.icrc_holds &&
            icrc.compute({frame.data + ip_at, frame.data + icrc_at}, model_.is_ipv6()) !=
                load<std::uint32_t>(frame.data + icrc_at)) {
            return;
        }
        payloads_[count_++] = frame.data + payload_at;
        end_ += 1;
        ack_requested_ = (word & ack_request_bit) != 0;
        if (ack_requested_) return;
    }
}

}  // namespace uroce::wire
