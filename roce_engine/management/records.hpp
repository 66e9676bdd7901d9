// Turns what programs write to a umad node into datagrams, and datagrams into what they read.
#pragma once

#include <optional>

#include "host_abi/mad.hpp"
#include "roce_engine/management/datagram.hpp"

namespace uroce::mad {

// Gives nothing for a LID that no port has. Throws an Error for an address that cannot be.
std::optional<ManagementDatagram> datagram_for(const abi::MadRecord& record,
                                               const abi::LinkInfo& link);

abi::MadRecord record_for(const ManagementDatagram& datagram, std::uint32_t agent,
                          const abi::LinkInfo& link);

}  // namespace uroce::mad
