// Counts the live regions over each address, in time that does not grow with their number.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "verbs_provider/memory/address_space.hpp"

namespace uroce::provider {

class Coverage {
public:
    void add(AddressRange range) { change(range, 1); }
    void remove(AddressRange range) { change(range, -1); }

    // The parts of `range` that no region covers, ascending.
    std::vector<AddressRange> gaps_in(AddressRange range) const;

private:
    using Steps = std::map<std::uintptr_t, std::int32_t>;

    void change(AddressRange range, std::int32_t by);
    Steps::iterator step_at(std::uintptr_t address);
    void drop_if_level(Steps::iterator step);

    // The count from each address up to the next. Neighbours differ.
    Steps steps_{{0, 0}};
};

}  // namespace uroce::provider
