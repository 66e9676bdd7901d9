// What a device says about itself, its port and its tables.
#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "host_abi/control.hpp"

namespace uroce::provider {

constexpr ibv_mtu mtu_code(std::uint32_t bytes) {
    return static_cast<ibv_mtu>(std::bit_width(bytes / 256));
}

// Returns 0 for a code that names no MTU.
constexpr std::uint32_t mtu_bytes(std::uint32_t code) {
    return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

ibv_port_attr port_attributes(const abi::LinkInfo& link);

// Each `size` is that of the caller's struct, which may be older or newer than ours.
void query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                  ibv_device_attr_ex* attributes, std::size_t size);
void query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
                std::size_t size);
void query_port_speed(std::uint32_t port, std::uint64_t* speed);
void query_clock(ibv_context* context, ibv_values_ex* values);

void query_gid_entry(ibv_context* context, std::uint32_t port, std::uint32_t index,
                     ibv_gid_entry* entry, std::uint32_t flags, std::size_t size);
// Returns the number of entries, or a negated errno.
ssize_t query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t room,
                        std::uint32_t flags, std::size_t size);
// For these two, an empty entry of the table is zero rather than an error.
void query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid);
void query_gid_is_roce_v2(ibv_context* context, std::uint8_t port, unsigned index, int* answer);

void query_pkey(std::uint8_t port, int index, __be16* pkey);
// Returns the index, or -1 with errno set.
int find_pkey(std::uint8_t port, __be16 pkey);

}  // namespace uroce::provider
