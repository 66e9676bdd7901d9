#include "iwarp_engine/batch.hpp"

#include <cassert>

namespace uroce::iwarp {

std::byte* Batch::add(const Header& header, std::uint32_t payload_bytes, Origin origin) {
    const std::size_t at =
        std::exchange(used_, used_ + fpdu_bytes_for(header.bytes() + payload_bytes));
    assert(used_ <= buffer_.size() && count_ < fpdus_.size());
    fpdus_[count_++] = {at, origin, false};
    return header.write(&buffer_[at], payload_bytes);
}

void Batch::read(const Extent& extent, std::byte* to) {
    extent.for_each_piece([&](const Piece& piece, std::uint32_t done) {
        if (piece.span != nullptr) std::memcpy(to + done, piece.mapped, piece.length);
        if (piece.span != nullptr && piece.span->intact()) {
            counters_.bytes_mapped += piece.length;
        } else {
            reader_.list(piece, to + done, fpdus_[count_ - 1].faulted);
            reader_.commit();
        }
    });
}

Batch::Sealed Batch::seal(bool with_crc) {
    reader_.read_committed();
    Sealed sealed{Bytes(buffer_).first(std::exchange(used_, 0))};
    for (const Fpdu& fpdu : std::span(fpdus_).first(std::exchange(count_, 0))) {
        if (fpdu.faulted)
            return {sealed.bytes.first(fpdu.at), sealed.fpdus, std::make_optional(fpdu.origin)};
        iwarp::seal(&buffer_[fpdu.at], with_crc);
        ++sealed.fpdus;
    }
    return sealed;
}

}  // namespace uroce::iwarp
