// Copies short messages into the send ring, which spares the NIC a system call to fetch them.
//
// The NIC still checks the keys, so a request fails exactly when it would have.
#pragma once

#include <algorithm>
#include <span>

#include "verbs_provider/objects/queue_pair.hpp"

namespace uroce::provider {

inline bool may_be_inline(abi::WorkOpcode opcode) {
    return abi::is_send(opcode) || abi::is_write(opcode);
}

// Behind a fence, a request may send what an earlier READ has yet to bring.
inline bool may_carry(QueuePair& qp, std::uint32_t index) {
    const std::uint32_t oldest = qp.sends.first_in_use();
    const bool behind_fence = qp.after_last_fence - 1 - oldest <= index - oldest;
    return !behind_fence && index - oldest < qp.sends.ring.shape().carried_places &&
           qp.known_state().load(std::memory_order_relaxed) == IBV_QPS_RTS;
}

inline bool is_short_and_plain(std::span<const abi::Sge> sges, const PlainRegions& regions) {
    std::uint64_t size = 0;
    for (const abi::Sge& sge : sges) {
        size += sge.length;
        if (size > abi::max_carried_bytes || !regions.holds(sge.key, sge.address, sge.length))
            return false;
    }
    return true;
}

// For an entry that is about to be published. Until then the program may still fill its buffers.
inline void try_to_carry(QueuePair& qp, std::uint32_t index) {
    auto& entry = *reinterpret_cast<abi::SendEntry*>(qp.sends.ring.entry(index));
    if ((entry.flags & IBV_SEND_FENCE) != 0) qp.after_last_fence = index + 1;
    if ((entry.flags & abi::send_flag::inline_data) != 0 || !may_be_inline(entry.opcode)) return;
    const std::span sges(reinterpret_cast<const abi::Sge*>(&entry + 1), entry.count);
    if (!is_short_and_plain(sges, qp.device->plain_regions) || !may_carry(qp, index)) return;
    std::byte* place = qp.sends.ring.carried_bytes(index);
    for (const abi::Sge& sge : sges)
        place = std::copy_n(reinterpret_cast<const std::byte*>(sge.address), sge.length, place);
    entry.flags |= abi::send_flag::carried;
}

}  // namespace uroce::provider
