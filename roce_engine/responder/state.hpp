// What a QP's responder remembers.
#pragma once

#include "common/base/fixed_queue.hpp"
#include "roce_engine/wire/packet.hpp"
#include "verbs_core/queue_pair.hpp"

namespace uroce {

// The answer to a READ, an atomic or an atomic write, while it waits to be sent.
struct Reply {
    Psn first;
    std::uint32_t msn;
    std::uint64_t address_or_value;
    Domain pd;
    Key key;
    std::uint32_t length;
    std::uint32_t sent_packets;
    bool atomic;
    bool duplicate;

    bool reads_memory() const { return length != 0; }
    Psn next() const { return first + sent_packets; }
};

struct AtomicResult {
    Psn psn;
    std::uint64_t original;
};

// A request that ends the QP, once the replies to those before it have left.
struct FatalRequest {
    Psn psn;
    std::uint8_t syndrome;
    Status receive_status = Status::flushed;  // anything else blames the receive that is held
};

struct ResponderState {
    bool has_more_to_send() const {
        return !replies.empty() || acknowledgement || refused_duplicate;
    }

    bool is_selective() const { return marks != 0; }

    Psn expected;
    std::uint8_t marks = 0;  // of its responses
    std::uint32_t msn = 0;
    std::uint32_t psns_since_data = 0;  // of READs and atomics, after the last SEND or WRITE packet
    bool nak_sent = false;              // silence until `expected` comes
    bool heard_from_peer = false;

    // At most one waits: a later one says all that an earlier one would have.
    struct Acknowledgement {
        Psn psn;
        std::uint8_t syndrome;
    };
    std::optional<Acknowledgement> acknowledgement;
    // This NAK waits apart, because the peer ignores it unless the duplicate was a real retry.
    std::optional<Acknowledgement> refused_duplicate;
    std::optional<FatalRequest> fatal_request;

    // The SEND or WRITE that has begun and not ended.
    std::optional<wire::Operation> message;
    std::uint32_t placed_bytes = 0;
    wire::Reth target{};

    FixedQueue<Reply> replies;  // in PSN order
    std::uint32_t duplicate_replies = 0;
    FixedQueue<AtomicResult> atomic_results;
};

}  // namespace uroce
