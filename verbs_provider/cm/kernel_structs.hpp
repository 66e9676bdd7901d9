// Translation between the kernel's structs, which librdmacm speaks, and the links'.
#pragma once

// The C library's socket types must come before the kernel's, which then step aside.
// clang-format off
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
// clang-format on

#include <span>

#include "verbs_provider/cm/sessions.hpp"

namespace uroce::provider::cm {

// What librdmacm is told in place of 127.0.0.1, and what stands for that address when it comes
// back.
inline constexpr in_addr_t loopback_in_disguise = 0x7f7f7f01;

// The kernel passes either family in the larger one's struct. Fails for any other family.
ScopedAddress address_from(const sockaddr_in6& socket_address);

abi::CmParameters parameters_from(const rdma_ucm_conn_param& parameters);
abi::CmParameters private_data_from(std::span<const std::uint8_t> data);

// `guid` is 0 for an id that belongs to no one device.
rdma_ucm_query_route_resp to_kernel(const abi::CmRoute& route, std::uint64_t guid);
ib_uverbs_qp_attr to_kernel(const abi::CmQpChange& change);
// The caller fills in the id that the event belongs to.
rdma_ucm_event_resp to_kernel(const abi::CmEvent& event, abi::QpType type);

}  // namespace uroce::provider::cm
