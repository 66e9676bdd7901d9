#include "iwarp_engine/wire/terminate.hpp"

#include <algorithm>

#include "iwarp_engine/wire/messages.hpp"

namespace uroce::iwarp {
namespace {

constexpr std::size_t control_bytes = 4;
constexpr std::uint16_t has_length = 0x8000, has_ddp_header = 0x4000, has_read_request = 0x2000;
constexpr std::uint16_t flags_of_siw = 0x0700;

bool is_of_mpa(Cause cause) {
    return layer_and_type(cause) == layer_and_type(Cause::bad_crc);
}

}  // namespace

Terminate Terminate::of(Bytes payload) {
    if (payload.size() < control_bytes) return {};
    const auto cause = wire::load_be<std::uint16_t>(payload.data());
    const auto flags = wire::load_be<std::uint16_t>(&payload[2]);
    // On a little-endian host, siw swaps the layer with the type, and misplaces the flags.
    if (flags != 0 && (flags & ~flags_of_siw) == 0)
        return {
            static_cast<Cause>((cause & 0x0f00) << 4 | (cause & 0xf000) >> 4 | (cause & 0x00ff))};
    Terminate terminate{Cause{cause}};
    const std::size_t header_at = control_bytes + length_field_bytes;
    if ((flags & has_ddp_header) != 0 && payload.size() > header_at)
        terminate.culprit = Header::of(payload.subspan(header_at));
    return terminate;
}

std::vector<std::byte> terminate_fpdu(Cause cause, Bytes segment, bool with_crc) {
    std::uint16_t flags = 0;
    std::size_t quoted = 0;
    if (const auto culprit = Header::of(segment);
        culprit && !is_of_mpa(cause) && cause != Cause::local_failure) {
        flags = has_length | has_ddp_header;
        quoted = culprit->bytes();
        if (culprit->opcode == Opcode::read_request && concerns_access(cause)) {
            flags |= has_read_request;
            quoted = std::min(quoted + ReadRequest::bytes, segment.size());
        }
    }
    const Header header{.opcode = Opcode::terminate, .sequence = 1};
    const std::size_t payload_bytes =
        control_bytes + (quoted != 0 ? length_field_bytes + quoted : 0);
    std::vector<std::byte> fpdu(fpdu_bytes_for(header.bytes() + payload_bytes));
    std::byte* payload = header.write(fpdu.data(), payload_bytes);
    wire::store_be(payload, static_cast<std::uint16_t>(cause));
    wire::store_be(payload + 2, flags);
    if (quoted != 0) {
        wire::store_be(payload + control_bytes, static_cast<std::uint16_t>(segment.size()));
        std::ranges::copy(segment.first(quoted), payload + control_bytes + length_field_bytes);
    }
    seal(fpdu.data(), with_crc);
    return fpdu;
}

}  // namespace uroce::iwarp
