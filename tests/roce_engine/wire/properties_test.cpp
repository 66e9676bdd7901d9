// Properties of the wire formats and of PSN arithmetic.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/roce_engine/support/frames.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {
namespace {

using wire::Operation;

// RapidCheck's numbers start small, and would seldom reach the edges that matter here.
std::uint32_t below(std::uint32_t end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, end));
}

std::uint64_t any_bits() {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>());
}

Psn any_psn() {
    const std::array edges{0U, Psn::half_range, below(1U << 24)};
    return Psn(edges[below(3)]) + below(8) - 4;
}

RC_GTEST_PROP(PsnProperty, SinceUndoesAddition, ()) {
    const Psn start = any_psn();
    const std::uint32_t steps = any_psn().value();
    RC_ASSERT((start + steps).value() == (start.value() + steps) % (1U << 24));
    RC_ASSERT((start + steps).since(start) == steps);
    RC_ASSERT((start + steps - steps).value() == start.value());
}

RC_GTEST_PROP(PsnProperty, BeforeIsASignedDifference, ()) {
    const Psn a = any_psn();
    const Psn b = any_psn();
    RC_ASSERT(a.before(b) == (static_cast<std::int32_t>((a.value() - b.value()) << 8) < 0));
}

RC_GTEST_PROP(PsnProperty, WithinIsTheSameWhereverTheRangeBegins, ()) {
    const Psn first = any_psn();
    const std::uint32_t length = any_psn().value();
    const std::uint32_t offset = any_psn().value();
    RC_ASSERT((first + offset).within(first, first + length) == (offset < length));
}

struct Written {
    wire::Flow flow;
    wire::TransportHeaders headers;
    Bytes payload;
    Bytes frame;
};

Written any_packet() {
    const auto word = [] { return static_cast<std::uint32_t>(any_bits()); };
    const auto byte = [] { return static_cast<std::uint8_t>(below(256)); };
    std::vector<std::uint8_t> opcodes;
    for (unsigned i = 0; i != 256; ++i) {
        if (wire::opcode_traits[i].operation != Operation::unknown)
            opcodes.push_back(static_cast<std::uint8_t>(i));
    }
    const bool ipv6 = below(2) == 1;
    Written out{{{},
                 {},
                 address_of(byte(), ipv6),
                 address_of(byte(), ipv6),
                 Qpn{below(1U << 24)},
                 Qpn{below(1U << 24)},
                 below(1U << 20),
                 byte(),
                 byte()},
                {opcodes[below(static_cast<std::uint32_t>(opcodes.size()))],
                 below(2) == 1,
                 below(2) == 1,
                 byte(),
                 any_psn(),
                 below(1U << 24),
                 below(1U << 24),
                 word(),
                 {any_bits(), Key{word()}, word()},
                 any_bits(),
                 any_bits()},
                pattern(below(below(2) == 1 ? 9 : wire::max_path_mtu + 1)),
                Bytes(wire::max_frame_bytes + wire::atomic_eth_bytes)};
    const auto bytes = static_cast<std::uint32_t>(out.payload.size());
    const std::uint32_t offset =
        wire::HeaderTemplate(out.flow).write(out.frame.data(), out.headers, bytes);
    std::copy(out.payload.begin(), out.payload.end(), &out.frame[offset]);
    out.frame.resize(offset + bytes + wire::pad_for(bytes) + wire::icrc_bytes);
    std::byte* icrc = &out.frame[out.frame.size() - wire::icrc_bytes];
    wire::store(icrc, reference_icrc({&out.frame[ip_at], icrc}));
    return out;
}

bool has_operands(const wire::Packet& packet, const wire::TransportHeaders& headers) {
    const wire::Reth& reth = headers.reth;
    switch (packet.traits().operation) {
        case Operation::write:
        case Operation::read:
        case Operation::atomic_write:
            return !packet.traits().first ||
                   (packet.reth().address == reth.address && packet.reth().key == reth.key &&
                    packet.reth().length == reth.length);
        case Operation::compare_swap:
        case Operation::fetch_add: {
            const wire::AtomicEth atomic = packet.atomic_eth();
            return atomic.address == reth.address && atomic.key == reth.key &&
                   atomic.swap_or_add == headers.atomic_value &&
                   atomic.compare == headers.atomic_compare;
        }
        case Operation::atomic_acknowledge:
            return packet.atomic_original() == headers.atomic_value;
        default:
            return true;
    }
}

RC_GTEST_PROP(WireProperty, WhatIsWrittenIsReadBack, ()) {
    const auto [flow, headers, payload, frame] = any_packet();
    const wire::Packet packet = packet_in(frame).value();
    const wire::OpcodeTraits& traits = packet.traits();
    const std::vector<bool> agreements{
        packet.icrc_holds(),
        packet.source() == flow.source && packet.destination() == flow.destination,
        packet.traffic_class() == flow.traffic_class,
        !packet.is_ipv6() || packet.flow_label() == flow.flow_label,
        packet.destination_qpn() == flow.destination_qpn,
        packet.opcode() == headers.opcode && packet.psn() == headers.psn,
        packet.solicited() == headers.solicited && packet.ack_requested() == headers.ack_request,
        !traits.aeth || (packet.syndrome() == headers.syndrome && packet.msn() == headers.msn),
        !traits.immediate || packet.immediate() == headers.immediate,
        !traits.invalidate || packet.key_to_invalidate() == Key{headers.immediate},
        traits.service_bytes != wire::xrceth_bytes || packet.srq_number() == headers.qkey_or_srq,
        traits.service_bytes != wire::deth_bytes ||
            (packet.qkey() == headers.qkey_or_srq && packet.source_qpn() == flow.source_qpn),
        has_operands(packet, headers),
        std::ranges::equal(packet.payload(), payload)};
    RC_ASSERT(agreements == std::vector(agreements.size(), true));
}

RC_GTEST_PROP(WireProperty, AFlippedBitFromTheQpNumberOnIsNoticed, ()) {
    Written written = any_packet();
    const std::size_t first = bth_at + (is_ipv4(written.flow.source) ? 0 : 20) + 5;
    written.frame[first + below(static_cast<std::uint32_t>(written.frame.size() - first))] ^=
        std::byte{1} << below(8);
    RC_ASSERT(!packet_in(written.frame).value().icrc_holds());
}

RC_GTEST_PROP(WireProperty, WhateverParsesLiesInsideItsFrame, ()) {
    Written written = any_packet();
    Bytes& frame = written.frame;
    const std::size_t bth = bth_at + (is_ipv4(written.flow.source) ? 0 : 20);
    frame[bth] = static_cast<std::byte>(below(256));
    frame[bth + 1] = static_cast<std::byte>(below(16) << 4);
    frame.resize(std::min(frame.size(), bth + 16 + 4 * below(12)));
    frame = resealed(frame);
    const std::optional<wire::Packet> packet = packet_in(frame);
    RC_SUCCEED_IF(!packet.has_value());
    const auto start = static_cast<std::size_t>(packet->payload().data() - frame.data());
    RC_ASSERT(start + packet->payload().size() + wire::icrc_bytes <= frame.size());
}

RC_GTEST_PROP(WireProperty, AnAddressSurvivesBeingPrinted, (bool ipv6)) {
    LinkAddress address{address_of(below(256), ipv6), static_cast<std::uint8_t>(128 - below(33))};
    const LinkAddress parsed = parse_link_address(to_string(address)).value();
    RC_ASSERT(same(parsed.gid, address.gid));
    RC_ASSERT(parsed.prefix_bits == address.prefix_bits);
}

}  // namespace
}  // namespace uroce::test
