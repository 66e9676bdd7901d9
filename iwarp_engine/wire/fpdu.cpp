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

}  // namespace uroce::iwarp
