#include <gtest/gtest.h>

#include "common/net/address.hpp"

namespace uroce {
namespace {

TEST(Address, APrefixLongerThanAnAddressMatchesOnlyThatAddress) {
    const Gid own = parse_address("fd00:198:18::2").value();
    const Gid neighbour = parse_address("fd00:198:18::3").value();
    EXPECT_TRUE(on_subnet({own, 127}, neighbour));
    for (const std::uint8_t bits : std::to_array<std::uint8_t>({128, 129, 255})) {
        EXPECT_TRUE(on_subnet({own, bits}, own));
        EXPECT_FALSE(on_subnet({own, bits}, neighbour));
    }
}

}  // namespace
}  // namespace uroce
