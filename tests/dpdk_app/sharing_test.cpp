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

TEST(IdlePolicy, LingersForAnAnswerOnlyFromAProgramOnAnotherCore) {
    IdlePolicy policy(false);
    policy.note_work(1s);
    policy.note_news({.elsewhere = true}, 1s);
    EXPECT_EQ(policy.choose(1s + 3us), Action::spin);
    policy.note_doorbell();
    EXPECT_EQ(policy.choose(1s + 3us), Action::yield);
    policy.note_news({.here = true, .elsewhere = true}, 1s);
    EXPECT_EQ(policy.choose(1s + 3us), Action::yield);
}

TEST(IdlePolicy, LeavesItsProgramsCoreUnlessItIsPinnedOrStreaming) {
    EXPECT_FALSE(IdlePolicy(true).should_take_census(1s));
    IdlePolicy policy(false);
    policy.note_burst(32, 1s);
    EXPECT_FALSE(policy.should_take_census(1s + 1ms));
    policy.note_burst(1, 2s);
    EXPECT_TRUE(policy.should_take_census(2s + 1ms));
    EXPECT_FALSE(policy.should_take_census(2s + 1100us));
    EXPECT_FALSE(policy.should_move({.here = true, .elsewhere = true}, 3s));
    EXPECT_TRUE(policy.should_move({.here = true}, 3s));
}

TEST(YieldRecord, AdvisesBlockingForLongerWhileYieldsKeepComingBackLate) {
    YieldRecord yields;
    yields.note(1s, 1s + 100us);
    EXPECT_FALSE(yields.advise_blocking(1s + 100us));
    Time now = 2s;
    for (const Time period : {1ms, 4ms, 16ms, 64ms, 256ms, 500ms, 500ms}) {
        yields.note(now, now + 3ms);
        now += 3ms + period;
        EXPECT_TRUE(yields.advise_blocking(now - 1us));
        EXPECT_FALSE(yields.advise_blocking(now));
    }
    yields.note(now + 1s, now + 1s + 3ms);
    EXPECT_EQ(yields.period(), 1ms);
}

TEST(MoveLimit, SpacesOutMovesThatDoNotHelp) {
    MoveLimit moves;
    unsigned allowed = 0;
    for (Time now = 1s; now < 2s; now += 100us) allowed += moves.allows_move(now) ? 1 : 0;
    EXPECT_EQ(allowed, 14);
    EXPECT_TRUE(moves.allows_move(5s));
    EXPECT_TRUE(moves.allows_move(5s + 1ms));
}

}  // namespace
}  // namespace uroce
