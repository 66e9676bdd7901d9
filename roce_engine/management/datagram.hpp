// What travels between two QP1s.
#pragma once

#include <array>
#include <cstddef>

#include "host_abi/verbs.hpp"

namespace uroce {

struct ManagementDatagram {
    // In both directions, `destination` is the peer and `source_index` is our own address.
    abi::AddressVector path;
    std::array<std::byte, 256> mad;
};

}  // namespace uroce
