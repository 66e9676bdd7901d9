#include "roce_engine/wire/pause.hpp"

namespace uroce::wire {
namespace {

constexpr MacAddress mac_control_address{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};
constexpr std::uint16_t global_opcode = 0x0001, priority_opcode = 0x0101;
constexpr std::size_t global_bytes = 4, priority_bytes = 4 + 2 * priority_count;

}  // namespace

Pause Pause::of(PrioritySet priorities, std::uint16_t quanta) {
    Pause pause{.priorities = priorities};
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(priorities, priority)) pause.quanta[priority] = quanta;
    }
    return pause;
}

Pause Pause::of_whole_port(std::uint16_t quanta) {
    Pause pause = of(all_priorities, quanta);
    pause.global = true;
    return pause;
}

std::optional<Pause> parse_pause(const EthernetFrame& frame) {
    if (frame.type != ether_type_mac_control || frame.payload.size() < global_bytes) return {};
    const std::byte* control = frame.payload.data();
    const auto opcode = load_be<std::uint16_t>(control);
    if (opcode == global_opcode) return Pause::of_whole_port(load_be<std::uint16_t>(control + 2));
    if (opcode != priority_opcode || frame.payload.size() < priority_bytes) return {};

    Pause pause{.priorities = load<PrioritySet>(control + 3)};
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        pause.quanta[priority] = load_be<std::uint16_t>(control + 4 + 2 * priority);
    }
    return pause;
}

std::uint32_t write_pause(std::byte* frame, const MacAddress& source, const Pause& pause) {
    std::memset(frame, 0, least_frame_bytes);
    std::byte* control = write_ethernet(frame, mac_control_address, source, ether_type_mac_control);
    store_be(control, pause.global ? global_opcode : priority_opcode);
    if (pause.global) {
        store_be(control + 2, pause.quanta[0]);
        return least_frame_bytes;
    }
    store(control + 3, pause.priorities);
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        store_be(control + 4 + 2 * priority, pause.quanta[priority]);
    }
    return least_frame_bytes;
}

}  // namespace uroce::wire
