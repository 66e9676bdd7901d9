// A program and a NIC in two threads, under ThreadSanitizer. Each blocks whenever the rules allow,
// so a lost wake-up stops the test.
#include "sim/owned_rings.hpp"

#include <gtest/gtest.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "host_abi/doorbell.hpp"
#include "verbs_core/queues/completion_queue.hpp"
#include "verbs_core/queues/work_queue.hpp"

namespace uroce::test {
namespace {

// Stands for an eventfd.
class Wakeup {
public:
    void signal() {
        const std::lock_guard lock(mutex_);
        signalled_ = true;
        changed_.notify_one();
    }

    void wait() {
        std::unique_lock lock(mutex_);
        EXPECT_TRUE(changed_.wait_for(lock, std::chrono::seconds(30), [this] {
            return signalled_;
        })) << "a wake-up was lost";
        signalled_ = false;
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool signalled_ = false;
};

class Rings : public testing::Test, Observer {
protected:
    // In one word, in two words of a group, and in the last group.
    static constexpr std::array<std::uint32_t, 4> slots{0, 1, 64, abi::max_qps - 1};
    static constexpr std::uint32_t depth = 4, requests_each = 10'000;

    struct Queue {
        WorkProducer producer{abi::send_ring_shape(depth, 1, 0)};
        WorkQueue consumer{producer.ring()};
        std::uint64_t posted = 0;
        std::uint64_t completed = 0;
    };

    Rings() {
        for (const std::uint32_t slot : slots) queues.try_emplace(slot);
    }

    void run_nic() {
        for (std::size_t left = slots.size() * requests_each; left != 0 && !HasFailure();) {
            if (!page.doorbells.rung()) block_nic();
            page.doorbells.drain([&](std::uint32_t slot) { left -= serve(slot); });
            cq.notify();
        }
    }

    void run_program() {
        for (std::size_t left = slots.size() * requests_each; left != 0 && !HasFailure(); --left) {
            for (auto& [slot, queue] : queues) post(slot, queue);
            const std::optional<abi::Completion> completion = await_completion();
            ASSERT_TRUE(completion);
            ASSERT_EQ(completion->id, queues.at(completion->qpn).completed++);
            ASSERT_EQ(completion->length, completion->id + 1);
        }
    }

    abi::DoorbellPage page{};

private:
    void on_event(abi::AsyncEventType /*type*/) override { ADD_FAILURE() << "the CQ overran"; }
    void on_completion() override { program_wakeup.signal(); }

    void block_nic() {
        page.asleep.store(1);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (!page.doorbells.rung()) nic_wakeup.wait();
        page.asleep.store(0);
    }

    std::size_t serve(std::uint32_t slot) {
        WorkQueue& work = queues.at(slot).consumer;
        std::size_t count = 0;
        for (SendWork request; !work.empty(); ++count) {
            work.read(work.head(), request);
            work.take();
            cq.push({.id = request.entry.id,
                     .length = static_cast<std::uint32_t>(request.length()),
                     .qpn = slot},
                    false, {}, [&] { work.release(); });
        }
        return count;
    }

    // It may run ahead of its completions, so that only the ring's own index guards an entry.
    void post(std::uint32_t slot, Queue& queue) {
        if (queue.posted == requests_each || queue.posted - queue.completed == 2 * depth) return;
        const abi::Sge sge{0, static_cast<std::uint32_t>(queue.posted + 1), 0};
        if (!queue.producer.post(abi::SendEntry{.id = queue.posted, .count = 1},
                                 std::as_bytes(std::span(&sge, 1)))) {
            return;
        }
        ++queue.posted;
        if (page.ring(slot)) nic_wakeup.signal();
    }

    std::optional<abi::Completion> await_completion() {
        while (!HasFailure()) {
            if (const auto completion = completions.poll()) return completion;
            completions.arm(abi::Arm::any);
            if (const auto completion = completions.poll()) return completion;
            program_wakeup.wait();
        }
        return std::nullopt;
    }

    std::map<std::uint32_t, Queue> queues;
    CompletionConsumer completions{2 * depth * slots.size()};
    CompletionQueue cq{completions.ring(), *this, true};
    Wakeup nic_wakeup;
    Wakeup program_wakeup;
};

TEST_F(Rings, EveryRequestCompletesOnceAndInOrderAndNoWakeUpIsLost) {
    const std::jthread nic([this] { run_nic(); });
    run_program();
}

TEST_F(Rings, EverySlotHasItsOwnDoorbell) {
    for (std::uint32_t slot = 0; slot != abi::max_qps; ++slot) page.doorbells.ring(slot);
    std::uint32_t next = 0;
    page.doorbells.drain([&](std::uint32_t slot) { ASSERT_EQ(slot, next++); });
    EXPECT_EQ(next, abi::max_qps);
    EXPECT_FALSE(page.doorbells.rung());
}

TEST(WorkQueue, AProducerIndexThatRunsWildIsIgnored) {
    WorkProducer producer(abi::receive_ring_shape(4, 1));
    WorkQueue queue(producer.ring());
    for (const int id : {1, 2}) producer.post_receive(id, {});
    for (const std::uint32_t claimed : {2U, 1U, 5U, ~0U}) {
        producer.ring().header().producer = claimed;
        EXPECT_EQ(queue.size(), 2U);
    }
}

}  // namespace
}  // namespace uroce::test
