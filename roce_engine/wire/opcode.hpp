// BTH opcodes, and what each says about its packet.
#pragma once

#include <array>
#include <cstdint>

#include "roce_engine/wire/layout.hpp"

namespace uroce::wire {

// An opcode's top three bits.
enum class Service : std::uint8_t { rc = 0x00, uc = 0x20, ud = 0x60, cnp = 0x80, xrc = 0xa0 };

// An opcode's low five bits.
enum class Code : std::uint8_t {
    send_first,
    send_middle,
    send_last,
    send_last_immediate,
    send_only,
    send_only_immediate,
    write_first,
    write_middle,
    write_last,
    write_last_immediate,
    write_only,
    write_only_immediate,
    read_request,
    read_response_first,
    read_response_middle,
    read_response_last,
    read_response_only,
    acknowledge,
    atomic_acknowledge,
    compare_swap,
    fetch_add,
    send_last_invalidate = 0x16,
    send_only_invalidate = 0x17,
    atomic_write = 0x1d,
};

constexpr std::uint8_t opcode(Service service, Code code) {
    return static_cast<std::uint8_t>(service) | static_cast<std::uint8_t>(code);
}

inline constexpr std::uint8_t cnp_opcode = 0x81;

enum class Operation : std::uint8_t {
    unknown,
    send,
    write,
    read,
    compare_swap,
    fetch_add,
    atomic_write,
    read_response,
    acknowledge,
    atomic_acknowledge,
};

struct OpcodeTraits {
    Operation operation = Operation::unknown;
    bool first = true;
    bool last = true;
    bool immediate = false;   // the last extension header is immediate data
    bool invalidate = false;  // or a key to invalidate
    bool aeth = false;
    std::uint8_t service_bytes = 0;    // the DETH or XRCETH, which comes first
    std::uint8_t extension_bytes = 0;  // all that lies between the BTH and the payload

    constexpr bool is_middle() const { return !first && !last; }
    constexpr bool is_response() const { return operation >= Operation::read_response; }
};

namespace detail {

// SEND and WRITE share an order: first, middle, last, last + immediate, only, only + immediate.
constexpr OpcodeTraits segment(Operation operation, unsigned step) {
    return {.operation = operation,
            .first = step == 0 || step >= 4,
            .last = step >= 2,
            .immediate = step == 3 || step == 5};
}

constexpr OpcodeTraits describe(Code code) {
    const auto number = static_cast<unsigned>(code);
    if (code < Code::write_first) return segment(Operation::send, number);
    if (code < Code::read_request) return segment(Operation::write, number - 6);
    switch (code) {
        case Code::read_request:
            return {.operation = Operation::read};
        case Code::read_response_first:
            return {.operation = Operation::read_response, .last = false, .aeth = true};
        case Code::read_response_middle:
            return {.operation = Operation::read_response, .first = false, .last = false};
        case Code::read_response_last:
            return {.operation = Operation::read_response, .first = false, .aeth = true};
        case Code::read_response_only:
            return {.operation = Operation::read_response, .aeth = true};
        case Code::acknowledge:
            return {.operation = Operation::acknowledge, .aeth = true};
        case Code::atomic_acknowledge:
            return {.operation = Operation::atomic_acknowledge, .aeth = true};
        case Code::compare_swap:
            return {.operation = Operation::compare_swap};
        case Code::fetch_add:
            return {.operation = Operation::fetch_add};
        case Code::send_last_invalidate:
            return {.operation = Operation::send, .first = false, .invalidate = true};
        case Code::send_only_invalidate:
            return {.operation = Operation::send, .invalidate = true};
        case Code::atomic_write:
            return {.operation = Operation::atomic_write};
        default:
            return {};
    }
}

constexpr std::uint32_t operand_bytes(const OpcodeTraits& traits) {
    switch (traits.operation) {
        case Operation::write:
        case Operation::read:
        case Operation::atomic_write:
            return traits.first ? reth_bytes : 0;
        case Operation::compare_swap:
        case Operation::fetch_add:
            return atomic_eth_bytes;
        case Operation::atomic_acknowledge:
            return atomic_bytes;
        default:
            return 0;
    }
}

constexpr OpcodeTraits describe(Service service, Code code) {
    const bool exists =
        service == Service::rc || service == Service::xrc ||
        (service == Service::uc && code < Code::read_request) ||
        (service == Service::ud && (code == Code::send_only || code == Code::send_only_immediate));
    OpcodeTraits traits = exists ? describe(code) : OpcodeTraits{};
    if (traits.operation == Operation::unknown) return traits;
    if (service == Service::ud) traits.service_bytes = deth_bytes;
    if (service == Service::xrc && !traits.is_response()) traits.service_bytes = xrceth_bytes;
    traits.extension_bytes = static_cast<std::uint8_t>(
        traits.service_bytes + (traits.aeth ? aeth_bytes : 0) + operand_bytes(traits) +
        (traits.immediate || traits.invalidate ? immediate_bytes : 0));
    return traits;
}

}  // namespace detail

inline constexpr auto opcode_traits = [] {
    std::array<OpcodeTraits, 256> table{};
    for (unsigned i = 0; i < table.size(); ++i) {
        table[i] = detail::describe(static_cast<Service>(i & 0xe0), static_cast<Code>(i & 0x1f));
    }
    return table;
}();

}  // namespace uroce::wire
