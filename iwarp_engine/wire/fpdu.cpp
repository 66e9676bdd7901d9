#include "iwarp_engine/wire/fpdu.hpp"

#include <isa-l/crc.h>

namespace uroce::iwarp {
namespace {

// Unlike every other field, it goes on the wire with its low byte first.
std::uint32_t crc_of(Bytes bytes) {
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    return ~::crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
}

}  // namespace

bool has_good_crc(Bytes fpdu) {
    const std::size_t covered = fpdu.size() - crc_bytes;
    return crc_of(fpdu.first(covered)) == wire::load<std::uint32_t>(&fpdu[covered]);
}

void seal(std::byte* fpdu, bool with_crc) {
    const std::size_t segment_bytes = segment_in(fpdu).size();
    const std::size_t covered = fpdu_bytes_for(segment_bytes) - crc_bytes;
    // Up to three bytes of this are padding, and the CRC overwrites the rest.
    wire::store(fpdu + length_field_bytes + segment_bytes, std::uint32_t{0});
    wire::store(fpdu + covered, with_crc ? crc_of({fpdu, covered}) : 0);
}

std::vector<std::size_t> cuts_that_spare_trailers(Bytes fpdus, std::size_t tcp_segment_bytes) {
    std::vector<std::size_t> cuts;
    std::size_t split = tcp_segment_bytes;  // where TCP will next end a segment
    for (std::size_t at = 0; at != fpdus.size() && split < fpdus.size();) {
        const std::size_t segment_bytes = segment_in(&fpdus[at]).size();
        const std::size_t trailer = at + length_field_bytes + segment_bytes;
        at += fpdu_bytes_for(segment_bytes);
        while (split <= trailer) split += tcp_segment_bytes;
        if (split >= at) continue;
        cuts.push_back(fpdus.size() - trailer);
        split = trailer + tcp_segment_bytes;
    }
    return cuts;
}

}  // namespace uroce::iwarp
