// When a dataplane wakes the threads that sleep inside ibv_poll_cq.
#include "dpdk_app/dataplane/pollers.hpp"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <thread>

#include "dpdk_app/clients/process_memory.hpp"

namespace uroce {
namespace {

class SleepingPollers : public testing::Test {
protected:
    // With no timeout, so that a test whose sleeper is never woken does not end.
    std::jthread sleep_as(std::uint32_t kind) {
        shared->sleepers |= kind;
        return std::jthread([this, known = shared->news.load()] {
            ::syscall(SYS_futex, &shared->news, FUTEX_WAIT, known, nullptr);
        });
    }

    std::unique_ptr<abi::DoorbellPage> page = std::make_unique<abi::DoorbellPage>();
    std::unique_ptr<abi::Mailbox> shared = std::make_unique<abi::Mailbox>();
    ProcessMemory memory{0, {}};
    Mailbox mailbox{*shared, memory, true};
    Doorbells client{page.get(), {}, &mailbox};
    std::vector<Doorbells*> clients{&client};
    Pollers pollers{clients, 0};
};

TEST_F(SleepingPollers, ThatAwaitNewsAreWokenOnlyByIt) {
    const std::jthread sleeper = sleep_as(abi::Mailbox::awaiting_news);
    pollers.tell_news();
    pollers.wake(true);
    EXPECT_EQ(shared->sleepers, abi::Mailbox::awaiting_news);
    mailbox.note_news();
    pollers.tell_news();
    pollers.wake(false);
    EXPECT_EQ(shared->sleepers, 0U);
}

TEST_F(SleepingPollers, CannotFallAsleepOnceTheirBitIsCleared) {
    shared->sleepers = abi::Mailbox::awaiting_news;
    mailbox.note_news();
    pollers.tell_news();
    const std::uint32_t known = shared->news;
    pollers.wake(false);
    EXPECT_NE(shared->news, known);
}

TEST_F(SleepingPollers, ThatLendTheirCoresAreWokenWhenTheLoanEnds) {
    const std::jthread sleeper = sleep_as(abi::Mailbox::lender);
    pollers.wake(false);
    EXPECT_EQ(shared->sleepers, abi::Mailbox::lender);
    pollers.wake(true);
    EXPECT_EQ(shared->sleepers, 0U);
}

TEST_F(SleepingPollers, ThatLendTheirCoresAreWokenWhenTheNicBlocks) {
    const std::jthread sleeper = sleep_as(abi::Mailbox::lender);
    pollers.announce({.nic = mark_of(0)});
    EXPECT_EQ(shared->sleepers, abi::Mailbox::lender);
    pollers.announce({});
    EXPECT_EQ(shared->sleepers, 0U);
}

}  // namespace
}  // namespace uroce
