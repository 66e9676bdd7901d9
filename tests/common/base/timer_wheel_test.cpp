#include "common/base/timer_wheel.hpp"

#include <gtest/gtest.h>

#include "common/base/random.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

struct Watched : Timer {
    Time due = never;
};

TEST(TimerWheel, EachTimerExpiresOnceAndOnTimeHoweverItIsRestartedOrStopped) {
    Random random(1);
    TimerWheel wheel;
    std::array<Watched, 32> timers;
    const auto span = [&] {
        return random.up_to(random.one_of<Time>({1us, 50us, 3ms, 600ms, 5s}));
    };
    Time now = 1000h;
    int expired = 0;
    for (int step = 0; step != 50'000; ++step) {
        if (random.chance(0.5)) {
            Watched& timer = timers[random.below(timers.size())];
            timer.due = random.chance(0.1) ? never : now + span();
            timer.due == never ? timer.stop() : wheel.start(timer, timer.due);
        }
        // A caller may wake early, on time or very late.
        const bool punctual = random.chance(0.95);
        const Time wanted = now + span();
        now = punctual ? std::clamp(wheel.next_deadline(), now, wanted) : wanted;
        while (auto* timer = static_cast<Watched*>(wheel.pop_expired(now))) {
            ASSERT_LE(timer->due, now);
            ASSERT_TRUE(!punctual || now - timer->due <= 9us);
            timer->due = never;
            ++expired;
        }
        ASSERT_GT(wheel.next_deadline(), now);
        for (const Watched& timer : timers) {
            ASSERT_EQ(timer.running(), timer.due != never);
            ASSERT_GT(timer.due, now - 9us);
        }
    }
    EXPECT_GT(expired, 10'000);
}

TEST(TimerWheel, ADestroyedTimerLeavesTheWheel) {
    TimerWheel wheel;
    {
        Timer timer;
        wheel.start(timer, 1ms);
    }
    EXPECT_EQ(wheel.pop_expired(1s), nullptr);
    EXPECT_EQ(wheel.next_deadline(), never);
}

}  // namespace
}  // namespace uroce
