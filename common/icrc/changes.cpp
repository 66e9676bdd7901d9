#include "common/icrc/changes.hpp"

#include "common/icrc/polynomial.hpp"
#include "common/net/ethernet.hpp"

namespace uroce::wire {
namespace {

constexpr std::uint32_t word_bytes = 4, word_bits = 32;

// Entry i is `value`, moved i words by `move`.
constexpr auto by_distance(std::uint32_t value, auto move) {
    std::array<std::uint32_t, max_frame_bytes / word_bytes + 1> table{};
    for (std::uint32_t& entry : table) {
        entry = value;
        value = move(value, word_bits);
    }
    return table;
}

constexpr auto effects_of_top_bit = by_distance(1U << 15, times_x_to);
constexpr auto ways_back = by_distance(one, over_x_to);

}  // namespace

FieldEffect::FieldEffect(std::uint32_t distance) {
    of_bit_.back() = effects_of_top_bit[distance / word_bytes];
    for (std::size_t bit = of_bit_.size() - 1; bit != 0; --bit)
        of_bit_[bit - 1] = times_x_to(of_bit_[bit], 1);
}

std::optional<std::uint16_t> field_change_behind(std::uint32_t icrc_change,
                                                 std::uint32_t distance) {
    const std::uint32_t word_change = product_of(icrc_change, ways_back[distance / word_bytes]);
    if (word_change > UINT16_MAX) return std::nullopt;
    return static_cast<std::uint16_t>(word_change);
}

}  // namespace uroce::wire
