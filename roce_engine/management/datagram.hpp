// What QP 1 sends and receives.
#pragma once

#include <array>
#include <cstddef>

#include "host_abi/verbs.hpp"
#include "verbs_core/numbers.hpp"

namespace uroce {

struct ManagementDatagram {
    // In both directions, `destination` is the peer and `source_index` is our own address.
    abi::AddressVector path;
    std::array<std::byte, 256> mad;
    std::uint16_t padded_bytes = 0;  // as in abi::CmConnect
    bool follows_silence = false;    // it is sent again, since nothing answered
    Qpn peer_qpn = Qpn::management;  // where it goes to, or came from
};

// Where padded datagrams go. RoCE has no QP 0, so other stacks drop them. At QP 1 one would be too
// long for its buffer, which may stop that QP.
inline constexpr Qpn padded_management_qpn{0};

}  // namespace uroce
