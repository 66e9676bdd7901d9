#include "iwarp_engine/negotiation.hpp"

#include <algorithm>
#include <utility>

namespace uroce::iwarp {
namespace {

using Enhancement = Greeting::Enhancement;

constexpr std::uint16_t not_negotiated = Enhancement::not_negotiated;
constexpr std::size_t room_for_private_data =
    std::tuple_size_v<decltype(abi::CmParameters::private_data)>;

std::uint8_t depth_of(unsigned reads) {
    return static_cast<std::uint8_t>(std::min(reads, abi::max_reads_in_flight));
}

// Under the first revision, the programs must agree on their depths by themselves.
Enhancement enhancement_of(const Greeting& greeting) {
    return greeting.enhancement.value_or(Enhancement{not_negotiated, not_negotiated});
}

std::vector<std::uint8_t> private_data_of(const abi::CmParameters& own) {
    return {own.private_data.begin(), own.private_data.begin() + own.private_bytes};
}

}  // namespace

Greeting request_for(const abi::CmParameters& own, bool wants_crc) {
    return {.kind = Greeting::Kind::request,
            .crc = wants_crc,
            .long_fpdus = true,
            .enhancement = Enhancement{.inbound_reads = depth_of(own.responder_resources),
                                       .outbound_reads = depth_of(own.initiator_depth)},
            .private_data = private_data_of(own)};
}

bool ask_for_peer_to_peer(Greeting& request) {
    Enhancement& enhancement = request.enhancement.value();
    enhancement.ready_by_write = true;
    return !std::exchange(enhancement.peer_to_peer, true);
}

// Like siw, it takes as many READs as the peer asks for, even if its program has offered fewer.
Acceptance accept(const Greeting& request, const abi::CmParameters& own, bool wants_crc) {
    const Enhancement peer = enhancement_of(request);
    const bool by_read = peer.ready_by_read && !peer.ready_by_write;
    const unsigned asked = peer.outbound_reads != not_negotiated ? peer.outbound_reads : 0;
    const Terms terms{
        .crc = wants_crc || request.crc,
        .long_fpdus = request.long_fpdus,
        .inbound_reads =
            depth_of(std::max<unsigned>({own.responder_resources, asked, by_read ? 1U : 0U})),
        .outbound_reads = depth_of(std::min<unsigned>(own.initiator_depth, peer.inbound_reads)),
        .start = peer.peer_to_peer ? Terms::Start::after_peer : Terms::Start::after_peer_or_nudge};
    Greeting reply{.kind = Greeting::Kind::reply,
                   .revision = request.revision,
                   .crc = terms.crc,
                   .long_fpdus = terms.long_fpdus,
                   .private_data = private_data_of(own)};
    const auto answer = [](std::uint16_t peers, std::uint16_t ours) {
        return peers == not_negotiated ? not_negotiated : ours;
    };
    if (request.enhancement) {
        reply.enhancement = {answer(peer.outbound_reads, terms.inbound_reads),
                             answer(peer.inbound_reads, terms.outbound_reads), peer.peer_to_peer,
                             peer.peer_to_peer && !by_read, by_read};
    }
    return {std::move(reply), terms};
}

Greeting rejection_of(const Greeting& request, const abi::CmParameters& own) {
    abi::CmParameters mirrored = own;
    mirrored.initiator_depth = offer_in(request).initiator_depth;
    Greeting reply = accept(request, mirrored, false).reply;
    reply.rejects = true;
    return reply;
}

std::variant<Terms, Cause> conclude(const Greeting& request, const Greeting& reply) {
    if (!is_within_limits(reply)) return Cause::bad_greeting;
    const Enhancement own = enhancement_of(request), peer = enhancement_of(reply);
    const auto agreed = [](std::uint16_t peers, std::uint16_t ours) {
        return peers == not_negotiated ? ours : peers;
    };
    const unsigned inbound = agreed(peer.outbound_reads, own.inbound_reads);
    if (inbound > abi::max_reads_in_flight) return Cause::too_many_reads;
    if (peer.peer_to_peer && !peer.ready_by_write) return Cause::no_common_ready_signal;
    return Terms{.crc = request.crc || reply.crc,
                 .long_fpdus = reply.long_fpdus,
                 .inbound_reads = depth_of(inbound),
                 .outbound_reads = depth_of(agreed(peer.inbound_reads, own.outbound_reads)),
                 .start = Terms::Start::by_saying_ready};
}

bool is_within_limits(const Greeting& greeting) {
    return !greeting.markers && greeting.private_data.size() <= room_for_private_data;
}

abi::CmParameters offer_in(const Greeting& greeting) {
    const Enhancement peer = enhancement_of(greeting);
    const std::size_t private_bytes = std::min(greeting.private_data.size(), room_for_private_data);
    abi::CmParameters offer{.responder_resources = depth_of(peer.outbound_reads),
                            .initiator_depth = depth_of(peer.inbound_reads),
                            .private_bytes = static_cast<std::uint8_t>(private_bytes)};
    std::copy_n(greeting.private_data.begin(), private_bytes, offer.private_data.begin());
    return offer;
}

}  // namespace uroce::iwarp
