#include "tests/fuzz/selective_forgery.hpp"

#include "roce_engine/wire/selective.hpp"
#include "tests/roce_engine/support/frames.hpp"

namespace uroce::test {
namespace {

constexpr std::size_t padding_at = 1, marks_at = 8;  // within the BTH
constexpr std::uint32_t most_ranges = 40;

Psn near(Psn psn, Input& input) {
    constexpr std::uint32_t reach = 16;
    return input.ConsumeBool() ? psn + input.below(reach) : psn - input.below(reach);
}

void bend(wire::Receipt& receipt, Input& input) {
    const std::uint32_t changes = input.below(64);
    receipt.is_present ^= (changes & 1) != 0;
    receipt.is_partial ^= (changes & 2) != 0;
    receipt.refused_next ^= (changes & 4) != 0;
    if ((changes & 8) != 0) receipt.next = near(receipt.next, input);
    if ((changes & 16) != 0) receipt.duplicate = near(receipt.next, input);
    if ((changes & 32) == 0) return;
    receipt.held.resize(input.below(most_ranges + 1));
    std::uint32_t reached = 0;
    for (wire::Receipt::Range& range : receipt.held) {
        range.begin = reached + 1 + input.below(4);
        reached = range.end = range.begin + (1U << input.below(23));
    }
}

// The packet's own report if it is one, and otherwise a report that could have taken its place.
wire::Report report_for(const wire::Packet& packet) {
    wire::Report report;
    if (packet.opcode() == wire::report_opcode && report.parse(packet.payload())) return report;
    const wire::Receipt receipt{.is_present = true, .next = packet.psn()};
    return {.span = 64, .requests = receipt, .responses = receipt};
}

Bytes untrue_report(const wire::Packet& packet, Input& input) {
    wire::Report report = report_for(packet);
    const std::uint32_t changes = input.below(32);
    if ((changes & 1) != 0) report.query = input.any<std::uint64_t>();
    if ((changes & 2) != 0) report.echo += input.ConsumeIntegral<std::int32_t>();
    if ((changes & 4) != 0) report.span = 1U << input.below(32);
    if ((changes & 8) != 0) report.sent_generation += input.below(64) - 32;
    if ((changes & 16) != 0) report.accepted_generation += input.below(64) - 32;
    bend(report.requests, input);
    bend(report.responses, input);
    Bytes payload(wire::Report::fixed_bytes +
                  (report.requests.held.size() + report.responses.held.size()) *
                      wire::Report::range_bytes);
    report.write(payload);
    return payload;
}

Bytes offers_headers(const wire::Packet& packet) {
    Bytes headers((packet.service() == wire::Service::xrc ? wire::xrceth_bytes : 0) +
                  wire::reth_bytes);
    std::byte* reth = &headers[headers.size() - wire::reth_bytes];
    wire::store_be(reth, wire::offer.address);
    wire::store_be(reth + 8, static_cast<std::uint32_t>(wire::offer.key));
    return headers;
}

}  // namespace

void forge_selective(Bytes& frame, Input& input) {
    const auto packet = packet_in(frame);
    if (!packet) return;
    const std::span<const std::byte> ip = packet->ip_header();
    const std::size_t bth = ip.data() - frame.data() + ip.size() + wire::udp_bytes;
    const auto become = [&](std::uint8_t opcode, const Bytes& rest) {
        frame[bth] = std::byte{opcode};
        frame[bth + padding_at] = {};
        frame.resize(bth + wire::bth_bytes);
        frame.insert(frame.end(), rest.begin(), rest.end());
        frame.resize(frame.size() + wire::icrc_bytes);
    };
    const std::uint32_t kind = input.below(5);
    if (kind < 2) return become(wire::report_opcode, untrue_report(*packet, input));

    const std::uint32_t marks = input.ConsumeBool() ? input.below(0x80) : packet->marks();
    wire::store_be(&frame[bth + marks_at], (packet->ack_requested() ? wire::ack_request_bit : 0) |
                                               marks << wire::marks_shift |
                                               near(packet->psn(), input).value());
    if (kind == 3)
        become(wire::opcode(packet->service(), wire::Code::write_only), offers_headers(*packet));
    if (kind == 4) {
        const Bytes aeth{input.any<std::byte>(), {}, {}, {}};
        become(wire::opcode(packet->service(), wire::Code::acknowledge), aeth);
    }
}

}  // namespace uroce::test
