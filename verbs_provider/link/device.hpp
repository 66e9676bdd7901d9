// The verbs device that stands for a link.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "host_abi/control.hpp"
#include "host_abi/runtime_dir.hpp"

namespace uroce::provider {

inline constexpr std::uint8_t only_port = 1;
inline constexpr __be16 default_pkey = 0xffff;

// A device lives as long as the process, since programs keep pointers to it after freeing the list.
// A restarted link gets a new one, or librdmacm would keep its dead context.
struct Device : ibv_device {
    // Hardware providers recognise their own devices by a pointer that follows ibv_device.
    std::array<std::byte, 256> foreign_fields{};
    std::string socket_path;
    std::atomic<std::uint64_t> guid;  // in network order
    std::uint64_t started_at_ns;
    std::uint32_t index;      // for librdmacm and netlink
    Device* older = nullptr;  // listed before this one
};

// Every process gives a device or an interface the same index, without having to agree on it.
inline constexpr std::uint32_t first_own_index = 1U << 30;

inline std::uint32_t index_beyond_kernels(std::string_view identity) {
    return first_own_index + std::hash<std::string_view>{}(identity) % first_own_index;
}

inline bool is_beyond_kernels(std::uint32_t index) {
    return index >= first_own_index;
}

bool is_ours(const ibv_device* device);

inline Device& ours(ibv_device* device) {
    return *static_cast<Device*>(device);
}

// Finds or makes the device of a link that has just described itself.
Device& device_for(const abi::RuntimeDir& runtime, const std::string& name,
                   const abi::LinkInfo& link);

// Finds a link that this process has ever seen run, or returns null. It takes no lock.
Device* listed_link_at(std::string_view socket_path);

}  // namespace uroce::provider
