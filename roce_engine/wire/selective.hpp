// What selective repeat adds to the wire: the offer, the marks on data packets, and the report.
// docs/selective-repeat.md specifies them.
#pragma once

#include <optional>
#include <vector>

#include "roce_engine/wire/packet.hpp"

namespace uroce::wire {

// An offer is an empty duplicate WRITE with this RETH: "uroce-SR", and the version.
inline constexpr Reth offer{0x75726f63652d5352, Key{1}, 0};
bool is_offer(const Packet& packet);

inline constexpr std::uint8_t selective_mark = 0x20;

constexpr std::uint8_t response_marks(std::uint32_t generation) {
    return selective_mark | generation % selective_mark;
}

// The first of the opcodes that InfiniBand leaves to manufacturers.
inline constexpr std::uint8_t report_opcode = 0xc0;

// What a report has for its PSN.
constexpr Psn sender_of_report(Qpn sender) {
    return Psn(static_cast<std::uint32_t>(sender));
}

// What has arrived of one stream of packets.
struct Receipt {
    // In PSNs after `next`.
    struct Range {
        std::uint32_t begin;
        std::uint32_t end;
        bool operator==(const Range&) const = default;
    };

    bool is_present = false;
    bool is_partial = false;    // more is held beyond the last range
    bool refused_next = false;  // that packet came, and must be sent again
    Psn next;                   // all before it have arrived
    std::optional<Psn> duplicate;
    std::vector<Range> held;  // ascending

    bool operator==(const Receipt&) const = default;
};

struct Report {
    static constexpr std::uint32_t fixed_bytes = 52, range_bytes = 8;

    std::uint64_t query = 0;  // any but 0 asks for a report that echoes it
    std::uint64_t echo = 0;
    std::uint32_t span = 0;
    std::uint32_t sent_generation = 0;  // of responses
    std::uint32_t accepted_generation = 0;
    Receipt requests;
    Receipt responses;

    // False if it is malformed.
    bool parse(std::span<const std::byte> payload);
    // Returns the part of `buffer` that it has filled.
    std::span<const std::byte> write(std::span<std::byte> buffer) const;

    bool operator==(const Report&) const = default;
};

}  // namespace uroce::wire
