#include "dpdk_app/dataplane/inbox.hpp"

#include <gtest/gtest.h>

namespace uroce {
namespace {

TEST(Inbox, KeepsHalfOfItsRoomForWhatIsVital) {
    EventLoop loop;
    Inbox<int> inbox(loop);
    for (int number = 0; number < 3000; ++number) inbox.push(number, false);
    EXPECT_EQ(inbox.overflows(), 3000U - 2048);
    for (int number = 0; number < 2049; ++number) inbox.push(number);
    EXPECT_EQ(inbox.overflows(), 3000U - 2048 + 1);
}

}  // namespace
}  // namespace uroce
