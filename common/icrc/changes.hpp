// A CRC is linear. What a change to one field does to it depends only on that change and on the
// field's distance from the end, so neither direction needs the rest of the packet.
//
// A field is 16 bits in memory order, and a change is the XOR of two values. A distance runs from
// the field's start to the ICRC's, and is a multiple of four under max_frame_bytes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

namespace uroce::wire {

class FieldEffect {
public:
    explicit FieldEffect(std::uint32_t distance);

    std::uint32_t icrc_change(std::uint16_t field_change) const {
        std::uint32_t change = 0;
        for (unsigned bits = field_change; bits != 0; bits &= bits - 1)
            change ^= of_bit_[std::countr_zero(bits)];
        return change;
    }

private:
    std::array<std::uint32_t, 16> of_bit_;
};

// The only change to the field that would change the ICRC so, if there is one.
std::optional<std::uint16_t> field_change_behind(std::uint32_t icrc_change, std::uint32_t distance);

}  // namespace uroce::wire
