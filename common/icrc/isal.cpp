// The ICRC on ISA-L, for any processor.
#include <isa-l/crc.h>

#include <cstring>

#include "common/icrc/icrc.hpp"

namespace uroce::wire {
namespace {

constexpr std::array<VariantBits, 2> variants{variant_bits(false), variant_bits(true)};

std::uint32_t compute(std::span<const std::byte> packet, bool ipv6) {
    constexpr std::size_t lead = 8;
    const VariantBits& variant = variants[ipv6 ? 1 : 0];
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(packet.data());
    std::array<std::uint8_t, lead + sizeof variant.bits> masked;
    std::memset(masked.data(), 0xff, lead);
    for (std::size_t i = 0; i < variant.size; ++i) masked[lead + i] = bytes[i] | variant.bits[i];
    const std::uint32_t crc = crc32_gzip_refl(0, masked.data(), lead + variant.size);
    return crc32_gzip_refl(crc, bytes + variant.size, packet.size() - variant.size);
}

std::uint32_t copy_and_compute(std::span<std::byte> packet, bool ipv6,
                               std::span<const std::byte> payload) {
    std::memcpy(packet.last(payload.size()).data(), payload.data(), payload.size());
    return compute(packet, ipv6);
}

}  // namespace

const IcrcKernel isal_icrc_kernel{"isa-l", compute, copy_and_compute, copy_and_compute};

}  // namespace uroce::wire
