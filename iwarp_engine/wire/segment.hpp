// The header of a DDP segment (RFC 5041, section 4), with the fields that RDMAP keeps in it
// (RFC 5040, section 4.1, and RFC 7306, section 4.1).
#pragma once

#include <optional>

#include "iwarp_engine/wire/fpdu.hpp"
#include "verbs_core/numbers.hpp"

namespace uroce::iwarp {

enum class Opcode : std::uint8_t {
    write,
    read_request,
    read_response,
    send,
    send_invalidate,
    send_solicited,
    send_solicited_invalidate,
    terminate,
    immediate,
    immediate_solicited,
    atomic_request,
    atomic_response,
};

// A tagged message names its place by a key and an address. Any other goes to one of these queues,
// each of which numbers its messages from 1.
enum Queue : std::uint8_t { send_queue, request_queue, terminate_queue, atomic_queue, queue_count };

constexpr bool is_tagged(Opcode opcode) {
    return opcode == Opcode::write || opcode == Opcode::read_response;
}

constexpr Queue queue_of(Opcode opcode) {
    if (opcode == Opcode::read_request || opcode == Opcode::atomic_request) return request_queue;
    if (opcode == Opcode::terminate) return terminate_queue;
    return opcode == Opcode::atomic_response ? atomic_queue : send_queue;
}

constexpr bool invalidates(Opcode opcode) {
    return opcode == Opcode::send_invalidate || opcode == Opcode::send_solicited_invalidate;
}

constexpr bool is_solicited(Opcode opcode) {
    return opcode == Opcode::send_solicited || opcode == Opcode::send_solicited_invalidate ||
           opcode == Opcode::immediate_solicited;
}

inline constexpr std::uint8_t protocol_version = 1;  // of DDP and of RDMAP

struct Header {
    static constexpr std::size_t tagged_bytes = 14, untagged_bytes = 18;

    Opcode opcode;
    bool last = true;
    Key key{};                   // where a tagged segment goes, or what a Send invalidates
    std::uint64_t offset = 0;    // a tagged segment's address, or else its place in its message
    std::uint32_t sequence = 0;  // the number of an untagged message
    // A sender leaves the rest as they are.
    bool tagged = is_tagged(opcode);
    std::uint32_t queue = queue_of(opcode);
    std::uint8_t ddp_version = protocol_version;
    std::uint8_t rdmap_version = protocol_version;

    std::size_t bytes() const { return tagged ? tagged_bytes : untagged_bytes; }

    // Nothing if the segment is too short for its header. No field has been checked.
    static std::optional<Header> of(Bytes segment) {
        if (segment.size() < tagged_bytes) return std::nullopt;
        const std::byte* at = segment.data();
        const auto ddp = static_cast<std::uint8_t>(at[0]), rdmap = static_cast<std::uint8_t>(at[1]);
        Header header{.opcode = static_cast<Opcode>(rdmap & opcode_mask),
                      .last = (ddp & last_flag) != 0,
                      .key = Key{wire::load_be<std::uint32_t>(at + 2)},
                      .tagged = (ddp & tagged_flag) != 0,
                      .ddp_version = static_cast<std::uint8_t>(ddp & ddp_version_mask),
                      .rdmap_version = static_cast<std::uint8_t>(rdmap >> rdmap_version_shift)};
        if (segment.size() < header.bytes()) return std::nullopt;
        if (header.tagged) {
            header.offset = wire::load_be<std::uint64_t>(at + 6);
        } else {
            header.queue = wire::load_be<std::uint32_t>(at + 6);
            header.sequence = wire::load_be<std::uint32_t>(at + 10);
            header.offset = wire::load_be<std::uint32_t>(at + 14);
        }
        return header;
    }

    // Begins an FPDU, and returns where its payload goes.
    std::byte* write(std::byte* fpdu, std::size_t payload_bytes) const {
        wire::store_be(fpdu, static_cast<std::uint16_t>(bytes() + payload_bytes));
        std::byte* at = fpdu + length_field_bytes;
        at[0] = static_cast<std::byte>((tagged ? tagged_flag : 0) | (last ? last_flag : 0) |
                                       ddp_version);
        at[1] = static_cast<std::byte>(rdmap_version << rdmap_version_shift |
                                       static_cast<std::uint8_t>(opcode));
        wire::store_be(at + 2, static_cast<std::uint32_t>(key));
        if (tagged) {
            wire::store_be(at + 6, offset);
        } else {
            wire::store_be(at + 6, queue);
            wire::store_be(at + 10, sequence);
            wire::store_be(at + 14, static_cast<std::uint32_t>(offset));
        }
        return at + bytes();
    }

private:
    static constexpr std::uint8_t tagged_flag = 0x80, last_flag = 0x40, ddp_version_mask = 0x03;
    static constexpr std::uint8_t rdmap_version_shift = 6, opcode_mask = 0x0f;
};

}  // namespace uroce::iwarp
