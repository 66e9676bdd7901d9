// The memory for packets that came early is shared out like a link's other resources.
#include <gtest/gtest.h>
#include <unistd.h>

#include "dpdk_app/clients/quota.hpp"

namespace uroce {
namespace {

constexpr std::uint64_t share = std::uint64_t{256} << 20;

class HoldQuotas : public testing::Test {
protected:
    HoldQuota& quota_of(uid_t user, pid_t process) {
        return *callers_.emplace_back(accounts_.caller_for(user, process)).account->hold_quota;
    }

    const uid_t owner = ::geteuid(), guest = owner + 1, other_guest = owner + 2;

private:
    Accounts accounts_{false};
    std::vector<Caller> callers_;
};

TEST_F(HoldQuotas, AProcessHasOneShareHoweverOftenItConnects) {
    EXPECT_TRUE(quota_of(owner, 1).charge(share));
    EXPECT_FALSE(quota_of(owner, 1).charge(1));
    EXPECT_TRUE(quota_of(owner, 2).charge(1));
}

TEST_F(HoldQuotas, AGuestsProcessesTogetherHaveHalfOfTheLink) {
    EXPECT_FALSE(quota_of(guest, 1).charge(share + 1));
    EXPECT_TRUE(quota_of(guest, 1).charge(share));
    EXPECT_TRUE(quota_of(guest, 2).charge(share));
    EXPECT_FALSE(quota_of(guest, 3).charge(1));
    EXPECT_TRUE(quota_of(other_guest, 4).charge(share));
    EXPECT_TRUE(quota_of(owner, 5).charge(share));
    EXPECT_FALSE(quota_of(owner, 6).charge(1));
}

TEST_F(HoldQuotas, AFullLinkRefusesAllUntilSomethingIsRefunded) {
    for (const pid_t process : {1, 2, 3, 4}) EXPECT_TRUE(quota_of(owner, process).charge(share));
    HoldQuota& latecomer = quota_of(guest, 5);
    EXPECT_FALSE(latecomer.charge(share));
    EXPECT_EQ(latecomer.used_bytes(), 0U);
    quota_of(owner, 1).refund(share);
    EXPECT_TRUE(latecomer.charge(share));
}

}  // namespace
}  // namespace uroce
