// How a cable's sender chooses to write large frames, on a clock that the tests turn.
#include "ports/cable/store_chooser.hpp"

#include <gtest/gtest.h>

namespace uroce {
namespace {

using namespace std::chrono_literals;

class Stores : public testing::Test {
protected:
    // Sends 2 GiB in bursts that take these times, and gives the share that bypassed the cache.
    double bypassed_share(Time cached, Time bypassing) {
        constexpr unsigned bursts = 16384;
        double bypassed = 0;
        for (unsigned i = 0; i < bursts; ++i) {
            bypassed += chooser_.bypasses_cache() ? 1 : 0;
            now_ += chooser_.bypasses_cache() ? bypassing : cached;
            chooser_.note_burst(128 << 10, [this] { return now_; });
        }
        return bypassed / bursts;
    }

private:
    StoreChooser chooser_;
    Time now_{};
};

TEST_F(Stores, FollowTheFasterWayAsItChanges) {
    EXPECT_GT(bypassed_share(26us, 13us), 0.95);
    EXPECT_LT(bypassed_share(9us, 13us), 0.25);
    EXPECT_LT(bypassed_share(9us, 13us), 0.05);
    EXPECT_GT(bypassed_share(26us, 13us), 0.7);
}

TEST_F(Stores, UseTheCacheWhenItMakesNoDifference) {
    EXPECT_LT(bypassed_share(100us, 100us), 0.05);
}

}  // namespace
}  // namespace uroce
