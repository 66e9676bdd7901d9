// The invariant CRC: Ethernet's CRC-32 over eight 0xff bytes and the IP packet, with the fields
// that switches may change set to ones. It is stored least significant byte first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/net/ethernet.hpp"

namespace uroce::wire {

// `packet` runs from the IP header to just before the ICRC. It holds at least a BTH, and its size
// is a multiple of four and under max_frame_bytes.
struct IcrcKernel {
    const char* name;
    std::uint32_t (*compute)(std::span<const std::byte> packet, bool ipv6);
    // First fills the end of `packet` with `payload`. The result covers the bytes that were
    // copied, even if a program changes the payload meanwhile.
    using Copy = std::uint32_t (*)(std::span<std::byte> packet, bool ipv6,
                                   std::span<const std::byte> payload);
    Copy copy_and_compute;
    // The same, with non-temporal stores where it can.
    Copy stream_and_compute;

    Copy copier(bool bypass_cache) const {
        return bypass_cache ? stream_and_compute : copy_and_compute;
    }
};

extern const IcrcKernel isal_icrc_kernel;

enum class VectorBits : std::uint8_t { v128, v256, v512 };
// Null on a processor without AVX2, or without carry-less multiplication of that width.
const IcrcKernel* carryless_icrc_kernel(VectorBits width);

// The fastest that this processor runs.
inline const IcrcKernel& icrc_kernel() {
    static const IcrcKernel* const fastest = [] {
        for (const VectorBits width : {VectorBits::v512, VectorBits::v256, VectorBits::v128}) {
            if (const IcrcKernel* kernel = carryless_icrc_kernel(width)) return kernel;
        }
        return &isal_icrc_kernel;
    }();
    return *fastest;
}

// The bits of a packet's first bytes that count as ones.
struct VariantBits {
    std::uint32_t size;
    std::array<std::uint8_t, ipv6_bytes + udp_bytes + bth_bytes> bits;
};

constexpr VariantBits variant_bits(bool ipv6) {
    const std::uint32_t udp = ipv6 ? ipv6_bytes : ipv4_bytes;
    VariantBits variant{udp + udp_bytes + bth_bytes, {}};
    auto& bits = variant.bits;
    if (ipv6) {
        bits[0] = 0x0f;  // with the next three: traffic class and flow label
        bits[1] = bits[2] = bits[3] = 0xff;
        bits[7] = 0xff;  // hop limit
    } else {
        bits[1] = bits[8] = bits[10] = bits[11] = 0xff;  // TOS, TTL and checksum
    }
    bits[udp + 6] = bits[udp + 7] = 0xff;  // checksum
    bits[udp + udp_bytes + 4] = 0xff;      // FECN and BECN
    return variant;
}

}  // namespace uroce::wire
