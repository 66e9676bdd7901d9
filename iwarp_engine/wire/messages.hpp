// The payloads of the messages that RDMAP itself reads. Each fills one untagged segment.
#pragma once

#include "iwarp_engine/wire/segment.hpp"

namespace uroce::iwarp {

// RFC 5040, section 4.4.
struct ReadRequest {
    static constexpr std::size_t bytes = 28;

    Key sink_key;
    std::uint64_t sink_address;
    std::uint32_t length;
    Key key;
    std::uint64_t address;

    void fields(auto&& visit) { visit(sink_key, sink_address, length, key, address); }
};

// RFC 7306, section 5.2.1.
struct AtomicRequest {
    static constexpr std::size_t bytes = 52;
    static constexpr std::uint32_t fetch_add = 0, compare_swap = 2, operation_mask = 0xf;

    std::uint32_t operation;
    std::uint32_t id;
    Key key;
    std::uint64_t address;
    std::uint64_t operand;
    // The bits to swap; or for an addition, the top bit of each field that carries into no other.
    std::uint64_t operand_mask;
    std::uint64_t compare = 0;
    std::uint64_t compare_mask = UINT64_MAX;

    void fields(auto&& visit) {
        visit(operation, id, key, address, operand, operand_mask, compare, compare_mask);
    }
    bool adds() const { return (operation & operation_mask) == fetch_add; }
    bool is_known() const { return adds() || (operation & operation_mask) == compare_swap; }
    bool is_masked() const {
        return adds() ? operand_mask != 0 : (operand_mask & compare_mask) != UINT64_MAX;
    }
    // What a word that holds `old` is to hold afterwards (section 5.1).
    std::uint64_t result_for(std::uint64_t old) const {
        if (adds())
            return ((old & ~operand_mask) + (operand & ~operand_mask)) ^
                   ((old ^ operand) & operand_mask);
        if (((old ^ compare) & compare_mask) != 0) return old;
        return (old & ~operand_mask) | (operand & operand_mask);
    }
};

// RFC 7306, section 5.2.2.
struct AtomicResponse {
    static constexpr std::size_t bytes = 12;

    std::uint32_t id;
    std::uint64_t original;

    void fields(auto&& visit) { visit(id, original); }
};

// RFC 7306, section 6. Verbs have room for only the first four of its eight bytes.
struct ImmediateData {
    static constexpr std::size_t bytes = 8;

    std::uint32_t value;
    std::uint32_t rest = 0;

    void fields(auto&& visit) { visit(value, rest); }
};

template <typename Field>
using BitsOf = std::conditional_t<sizeof(Field) == 4, std::uint32_t, std::uint64_t>;

// `from` holds Message::bytes.
template <typename Message>
Message decode(const std::byte* from) {
    Message message{};
    message.fields([&]<typename... Fields>(Fields&... field) {
        ((field = Fields{wire::load_be<BitsOf<Fields>>(from)}, from += sizeof field), ...);
    });
    return message;
}

template <typename Message>
void encode(Message message, std::byte* to) {
    message.fields([&]<typename... Fields>(Fields&... field) {
        ((wire::store_be(to, static_cast<BitsOf<Fields>>(field)), to += sizeof field), ...);
    });
}

}  // namespace uroce::iwarp
