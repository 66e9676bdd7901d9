// How a dataplane shares cores, on a clock that the tests turn.
#include <gtest/gtest.h>

#include "dpdk_app/dataplane/idle_policy.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;
using Action = IdlePolicy::Action;

TEST(IdlePolicy, LingersAfterAYieldUntilAFrameComes) {
    IdlePolicy policy(false);
    policy.note_work(1s);
    policy.note_yield(1s, 1s + 2us);
    EXPECT_EQ(policy.choose(1s + 3us), Action::spin);
    EXPECT_EQ(policy.choose(1s + 50us), Action::yield);
    policy.note_frames();
    EXPECT_EQ(policy.choose(1s + 3us), Action::yield);
    EXPECT_EQ(policy.choose(2s), Action::block);
}

}  // namespace
}  // namespace uroce
