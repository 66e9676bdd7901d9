#include "iwarp_engine/wire/greeting.hpp"

#include <algorithm>
#include <string_view>

namespace uroce::iwarp {
namespace {

constexpr std::size_t flags_at = 16, revision_at = 17, length_at = 18, header_bytes = 20;
constexpr std::size_t enhancement_bytes = 4, max_private_bytes = 512;
constexpr std::uint8_t markers_flag = 0x80, crc_flag = 0x40, reject_flag = 0x20,
                       enhanced_flag = 0x10, long_fpdus_flag = 0x08;
// These lie above the two depths.
constexpr std::uint16_t peer_to_peer_flag = 0x8000, write_flag = 0x8000, read_flag = 0x4000;
constexpr std::uint16_t depth_mask = 0x3fff;

Bytes key_of(Greeting::Kind kind) {
    const std::string_view key =
        kind == Greeting::Kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
    return std::as_bytes(std::span(key));
}

constexpr unsigned flag_if(bool condition, unsigned flag) {
    return condition ? flag : 0;
}

std::optional<Greeting> parse(Greeting::Kind kind, Bytes bytes) {
    const auto flags = static_cast<std::uint8_t>(bytes[flags_at]);
    Greeting greeting{.kind = kind,
                      .revision = static_cast<std::uint8_t>(bytes[revision_at]),
                      .markers = (flags & markers_flag) != 0,
                      .crc = (flags & crc_flag) != 0,
                      .rejects = kind == Greeting::Kind::reply && (flags & reject_flag) != 0,
                      .long_fpdus = (flags & long_fpdus_flag) != 0};
    if (greeting.revision != 1 && greeting.revision != 2) return std::nullopt;
    Bytes rest = bytes.subspan(header_bytes);
    if (greeting.revision == 2 && (flags & enhanced_flag) != 0) {
        if (rest.size() < enhancement_bytes) return std::nullopt;
        const auto inbound = wire::load_be<std::uint16_t>(rest.data());
        const auto outbound = wire::load_be<std::uint16_t>(&rest[2]);
        const bool peer_to_peer = (inbound & peer_to_peer_flag) != 0;
        greeting.enhancement = {static_cast<std::uint16_t>(inbound & depth_mask),
                                static_cast<std::uint16_t>(outbound & depth_mask), peer_to_peer,
                                peer_to_peer && (outbound & write_flag) != 0,
                                peer_to_peer && (outbound & read_flag) != 0};
        rest = rest.subspan(enhancement_bytes);
    }
    for (const std::byte byte : rest)
        greeting.private_data.push_back(static_cast<std::uint8_t>(byte));
    return greeting;
}

}  // namespace

std::vector<std::byte> Greeting::encode() const {
    const std::size_t private_at = header_bytes + (enhancement ? enhancement_bytes : 0);
    std::vector<std::byte> bytes(private_at + private_data.size());
    std::ranges::copy(key_of(kind), bytes.begin());
    bytes[flags_at] = static_cast<std::byte>(
        flag_if(markers, markers_flag) | flag_if(crc, crc_flag) | flag_if(rejects, reject_flag) |
        flag_if(enhancement.has_value(), enhanced_flag) | flag_if(long_fpdus, long_fpdus_flag));
    bytes[revision_at] = std::byte{revision};
    wire::store_be(&bytes[length_at], static_cast<std::uint16_t>(bytes.size() - header_bytes));
    if (enhancement) {
        const auto [inbound, outbound, peer_to_peer, by_write, by_read] = *enhancement;
        wire::store_be(
            &bytes[header_bytes],
            static_cast<std::uint16_t>(inbound | flag_if(peer_to_peer, peer_to_peer_flag)));
        wire::store_be(&bytes[header_bytes + 2],
                       static_cast<std::uint16_t>(outbound | flag_if(by_write, write_flag) |
                                                  flag_if(by_read, read_flag)));
    }
    std::ranges::copy(std::as_bytes(std::span(private_data)), bytes.data() + private_at);
    return bytes;
}

GreetingReader::GreetingReader(Greeting::Kind kind) : kind_(kind), bytes_(header_bytes) {}

// Another protocol's client is found out by its first bytes, since it may send no more.
void GreetingReader::add(std::size_t count) {
    filled_ += count;
    const std::size_t of_key = std::min(filled_, flags_at);
    const std::size_t length =
        filled_ >= header_bytes ? wire::load_be<std::uint16_t>(&bytes_[length_at]) : 0;
    if (!std::ranges::equal(key_of(kind_).first(of_key), Bytes(bytes_).first(of_key)) ||
        length > max_private_bytes)
        return bytes_.resize(filled_);
    bytes_.resize(header_bytes + length);
    if (filled_ == bytes_.size()) greeting_ = parse(kind_, bytes_);
}

}  // namespace uroce::iwarp
