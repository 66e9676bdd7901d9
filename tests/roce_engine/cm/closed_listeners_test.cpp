// How long the ports of closed listeners are remembered.
#include "roce_engine/cm/closed_listeners.hpp"

#include <gtest/gtest.h>

namespace uroce::cm::test {
namespace {

using namespace std::chrono_literals;

TEST(ClosedListeners, DoNotPileUp) {
    ClosedListeners closed;
    for (std::uint16_t port = 1; port != 30'000; ++port) closed.add(port, 1, port * 100ms);
    EXPECT_EQ(closed.size(), 50U);
}

TEST(ClosedListeners, AreRememberedFromTheLatestClose) {
    ClosedListeners closed;
    closed.add(80, 1, 0s);
    closed.add(80, 2, 4900ms);
    EXPECT_EQ(closed.miss(80, 9899ms), 2U);
    EXPECT_EQ(closed.miss(80, 9900ms), std::nullopt);
}

}  // namespace
}  // namespace uroce::cm::test
