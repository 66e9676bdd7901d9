// MPA's frame, the FPDU (RFC 5044, section 4): a length, one DDP segment, padding to four bytes,
// and a CRC32C of all that. It has no markers.
#pragma once

#include <span>
#include <vector>

#include "common/net/bytes.hpp"

namespace uroce::iwarp {

using Bytes = std::span<const std::byte>;

inline constexpr std::size_t length_field_bytes = 2;
inline constexpr std::size_t crc_bytes = 4;

constexpr std::size_t fpdu_bytes_for(std::size_t segment_bytes) {
    return (length_field_bytes + segment_bytes + 3) / 4 * 4 + crc_bytes;
}

inline constexpr std::size_t longest_fpdu_bytes = fpdu_bytes_for(UINT16_MAX);

inline Bytes segment_in(const std::byte* fpdu) {
    return {fpdu + length_field_bytes, wire::load_be<std::uint16_t>(fpdu)};
}

// The FPDU with which `stream` begins. It is empty unless all of it is there.
inline Bytes first_fpdu(Bytes stream) {
    if (stream.size() < length_field_bytes) return {};
    const std::size_t bytes = fpdu_bytes_for(segment_in(stream.data()).size());
    return bytes <= stream.size() ? stream.first(bytes) : Bytes();
}

bool has_good_crc(Bytes fpdu);

// Writes the padding and the CRC behind a length and a segment. A connection that uses no CRC
// still has the field.
void seal(std::byte* fpdu, bool with_crc);

// siw takes a CRC for wrong if TCP splits it, or parts it from its padding. Returns where to begin
// a new TCP segment so that this does not happen, each as the number of bytes that follow.
std::vector<std::size_t> cuts_that_spare_trailers(Bytes fpdus, std::size_t tcp_segment_bytes);

}  // namespace uroce::iwarp
