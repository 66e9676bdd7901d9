#include "verbs_provider/memory/coverage.hpp"

#include <iterator>

namespace uroce::provider {

std::vector<AddressRange> Coverage::gaps_in(AddressRange range) const {
    std::vector<AddressRange> gaps;
    if (range.empty()) return gaps;
    for (auto step = std::prev(steps_.upper_bound(range.start));
         step != steps_.end() && step->first < range.end; ++step) {
        if (step->second != 0) continue;
        const auto next = std::next(step);
        gaps.push_back(range.within({step->first, next == steps_.end() ? range.end : next->first}));
    }
    return gaps;
}

void Coverage::change(AddressRange range, std::int32_t by) {
    if (range.empty()) return;
    const auto first = step_at(range.start);
    const auto last = step_at(range.end);
    for (auto step = first; step != last; ++step) step->second += by;
    drop_if_level(last);
    drop_if_level(first);
}

Coverage::Steps::iterator Coverage::step_at(std::uintptr_t address) {
    const auto after = steps_.upper_bound(address);
    return steps_.try_emplace(after, address, std::prev(after)->second);
}

void Coverage::drop_if_level(Steps::iterator step) {
    if (step != steps_.begin() && std::prev(step)->second == step->second) steps_.erase(step);
}

}  // namespace uroce::provider
