// Gives an interface's addresses GID indices that do not move while they come and go.
#pragma once

#include <vector>

#include "ports/device.hpp"

namespace uroce {

class GidTable {
public:
    // Returns the table, whose empty entries have a zero GID. What does not fit is left out.
    std::vector<LinkAddress> follow(std::vector<LinkAddress> addresses);

private:
    struct Entry {
        LinkAddress address;  // kept when it goes, so that it comes back to the same index
        bool present;
    };

    Entry* place_for(const Gid& gid);

    std::array<Entry, DeviceFacts::max_addresses> entries_{};
};

}  // namespace uroce
