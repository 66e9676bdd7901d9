#include "common/icrc/icrc.hpp"

#include <gtest/gtest.h>

#include "tests/roce_engine/support/frames.hpp"

namespace uroce::test {
namespace {

// Every packet length at every alignment. The split between headers and payload, and the
// payload's own alignment, vary as they go.
void compare_with_zlib(const wire::IcrcKernel& kernel, bool ipv6) {
    constexpr std::size_t alignments = 64;
    Random random(1);
    Bytes noise(wire::max_frame_bytes);
    for (std::byte& byte : noise) byte = static_cast<std::byte>(random.bits());
    noise[0] = ipv6 ? std::byte{0x60} : std::byte{0x45};
    Bytes room(noise.size() + alignments + 1);
    Bytes payload_room(room.size());

    const std::size_t least = (ipv6 ? 40 : 20) + wire::udp_bytes + wire::bth_bytes;
    for (std::size_t length = least; length < wire::max_frame_bytes; length += 4) {
        const std::uint32_t expected = reference_icrc({noise.data(), length});
        for (std::size_t alignment = 0; alignment != alignments; ++alignment) {
            const std::span<std::byte> packet(&room[alignment], length);
            const std::size_t headers = std::min(length, least + 4 * random.below(8));
            const std::span<std::byte> payload(&payload_room[random.below(alignments)],
                                               length - headers);
            std::memcpy(payload.data(), &noise[headers], payload.size());
            for (const bool bypass_cache : {false, true}) {
                std::memset(room.data(), 0, room.size());
                std::memcpy(packet.data(), noise.data(), headers);
                ASSERT_EQ(kernel.copier(bypass_cache)(packet, ipv6, payload), expected) << length;
                ASSERT_EQ(std::memcmp(packet.data(), noise.data(), length), 0) << length;
                ASSERT_EQ(room[alignment + length], std::byte{}) << length;
            }
            ASSERT_EQ(kernel.compute(packet, ipv6), expected) << length;
        }
    }
}

TEST(Icrc, IsalAgreesWithZlib) {
    for (const bool ipv6 : {false, true}) compare_with_zlib(wire::isal_icrc_kernel, ipv6);
}

class CarrylessIcrc : public testing::TestWithParam<wire::VectorBits> {};

TEST_P(CarrylessIcrc, AgreesWithZlib) {
    const wire::IcrcKernel* kernel = wire::carryless_icrc_kernel(GetParam());
    if (kernel == nullptr) GTEST_SKIP() << "this processor cannot multiply vectors of that width";
    for (const bool ipv6 : {false, true}) compare_with_zlib(*kernel, ipv6);
}

INSTANTIATE_TEST_SUITE_P(Widths, CarrylessIcrc,
                         testing::Values(wire::VectorBits::v128, wire::VectorBits::v256,
                                         wire::VectorBits::v512),
                         [](const auto& width) { return std::to_string(128 << width.index); });

}  // namespace
}  // namespace uroce::test
