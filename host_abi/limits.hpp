// The limits that the NIC enforces and the provider advertises.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce::abi {

inline constexpr std::size_t cache_line_bytes = 64;

// These limit each process. A link has room for `shares_of_a_link` processes at their limits.
inline constexpr std::uint32_t shares_of_a_link = 4;
inline constexpr std::uint32_t max_qps = 1U << 16;
inline constexpr std::uint32_t max_srqs = 1U << 16;
inline constexpr std::uint32_t max_keys = 1U << 20;  // regions and windows together
inline constexpr std::uint32_t max_multicast_groups = 1024;
inline constexpr std::uint32_t max_cqs = 1U << 17;
inline constexpr std::uint32_t max_pds = 1U << 17;  // with XRC domains

// These limit the whole link.
inline constexpr std::uint32_t max_qps_per_multicast_group = 256;
inline constexpr std::uint32_t max_addresses = 64;
inline constexpr std::uint32_t max_cores = 12;

// These limit each object.
inline constexpr std::uint32_t max_cq_entries = 1U << 22;
inline constexpr std::uint32_t max_qp_entries = 1U << 16;
inline constexpr std::uint32_t max_srq_entries = 1U << 20;
inline constexpr std::uint32_t max_sges = 32;
inline constexpr std::uint32_t max_inline_bytes = 1024;
// The longest message whose bytes travel between program and NIC in the memory that they share.
inline constexpr std::uint32_t max_carried_bytes = 256;
inline constexpr std::uint32_t max_reads_in_flight = 128;  // READs and atomics
inline constexpr std::uint32_t max_message_bytes = 1U << 31;
inline constexpr std::uint32_t max_mapped_spans = 1U << 16;  // of a region

}  // namespace uroce::abi
