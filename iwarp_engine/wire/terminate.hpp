// The message that ends a connection, and says why (RFC 5040, section 4.8).
#pragma once

#include <vector>

#include "iwarp_engine/wire/segment.hpp"

namespace uroce::iwarp {

// In hexadecimal, each has a digit for its layer, one for its type and two for its code.
enum class Cause : std::uint16_t {
    // RDMAP
    local_failure = 0x0000,
    unknown_source_key = 0x0100,
    source_bounds = 0x0101,
    access_rights = 0x0102,
    foreign_source_key = 0x0103,
    source_wraps = 0x0104,
    cannot_invalidate = 0x0109,
    rdmap_version = 0x0205,
    unexpected_opcode = 0x0206,
    broken_request = 0x0207,
    // DDP (RFC 5041, section 7.2)
    cannot_place = 0x1000,
    unknown_sink_key = 0x1100,
    sink_bounds = 0x1101,
    foreign_sink_key = 0x1102,
    sink_wraps = 0x1103,
    tagged_version = 0x1104,
    wrong_queue = 0x1201,
    no_buffer = 0x1202,
    wrong_sequence = 0x1203,
    wrong_offset = 0x1204,
    too_long = 0x1205,
    untagged_version = 0x1206,
    // MPA (RFC 5044, section 8, and RFC 6581)
    bad_crc = 0x2002,
    bad_length = 0x2003,
    bad_greeting = 0x2004,
    too_many_reads = 0x2006,
    no_common_ready_signal = 0x2007,
};

constexpr unsigned layer_and_type(Cause cause) {
    return static_cast<unsigned>(cause) >> 8;
}

// Whether a key, its bounds or its rights are to blame.
constexpr bool concerns_access(Cause cause) {
    return layer_and_type(cause) == layer_and_type(Cause::source_bounds) ||
           (layer_and_type(cause) == layer_and_type(Cause::sink_bounds) &&
            cause != Cause::tagged_version);
}

constexpr bool is_senders_own_failure(Cause cause) {
    return layer_and_type(cause) == layer_and_type(Cause::local_failure) ||
           layer_and_type(cause) == layer_and_type(Cause::cannot_place);
}

struct Terminate {
    Cause cause;
    std::optional<Header> culprit;

    // Whatever is missing from the payload is taken to be 0.
    static Terminate of(Bytes payload);
};

// A whole FPDU. It quotes as much of the segment that is to blame as its cause allows.
std::vector<std::byte> terminate_fpdu(Cause cause, Bytes segment, bool with_crc);

}  // namespace uroce::iwarp
