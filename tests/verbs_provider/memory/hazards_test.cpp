// Moving pages can lose writes and change what memory does. Each way that it could is a test.
#include <sys/resource.h>
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

// Adds one to a word of each page in turn, so that a lost write shows in the sum.
class Tally {
public:
    explicit Tally(Bytes pages) : pages_(pages) {}
    void add() {
        word(added_ * page % pages_.size()).fetch_add(1);
        ++added_;
    }
    std::uint64_t added() const { return added_; }
    std::uint64_t sum() const {
        std::uint64_t total = 0;
        for (std::size_t at = 0; at < pages_.size(); at += page) total += word(at);
        return total;
    }

private:
    std::atomic_ref<std::uint64_t> word(std::size_t at) const {
        return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&pages_[at]));
    }

    Bytes pages_;
    std::atomic<std::uint64_t> added_ = 0;
};

bool zeroes_when_dropped(Bytes pages) {
    fill(pages, 1);
    return ::madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0 &&
           std::all_of(pages.begin(), pages.end(), [](auto byte) { return byte == 0; });
}

// Each runs in a process of its own, which has no history of threads or registrations.
class Hazard : public testing::Test {
protected:
    void isolated(const std::function<void(const Connection&, ibv_pd*)>& body) const {
        EXPECT_TRUE(succeeds(start_child([&] {
            const Connection pair;
            body(pair, pair.server.pd.get());
        })));
    }

    Owned<ibv_mr> register_moved(ibv_pd* pd, Bytes pages) const {
        auto region = register_bytes(pd, pages);
        EXPECT_EQ(link.reach(*region), (Reach{pages.size(), CopyReason::none}));
        return region;
    }

    const Link& link = Link::shared();
};

TEST_F(Hazard, AnotherThreadWritesDuringRegistration) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const Pages pages(8 * mebibyte);
        Tally tally(pages);
        std::jthread writer([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) tally.add();
        });
        ASSERT_TRUE(eventually([&] { return tally.added() != 0; }));
        EXPECT_EQ(link.reach(*register_bytes(pd, pages)), (Reach{0, CopyReason::threads}));
        writer = {};
        EXPECT_EQ(tally.sum(), tally.added());
    });
}

TEST_F(Hazard, AnotherThreadWritesDuringDeregistration) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(20 * mebibyte);
        auto region = register_moved(pd, pages);
        Tally tally(pages);
        std::jthread writer([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) tally.add();
        });
        ASSERT_TRUE(eventually([&] { return tally.added() != 0; }));
        region.reset();
        writer = {};
        EXPECT_EQ(tally.sum(), tally.added());
        const Bytes some = pages.first(4 * page);
        EXPECT_TRUE(zeroes_when_dropped(some));

        ASSERT_TRUE(eventually([] { return count_in_proc(::getpid(), "task") == 1; }));
        pair.expect_reachable(some, remote(*register_moved(pd, some)));
    });
}

TEST_F(Hazard, ASignalHandlerWritesDuringAMove) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const Pages pages(8 * mebibyte);
        static Tally tally(pages);
        std::signal(SIGALRM, [](int) { tally.add(); });
        const itimerval often{{0, 100}, {0, 100}};
        ASSERT_EQ(::setitimer(ITIMER_REAL, &often, nullptr), 0);
        for (int round = 0; round != 3; ++round) register_moved(pd, pages);
        std::signal(SIGALRM, SIG_IGN);
        EXPECT_NE(tally.added(), 0U);
        EXPECT_EQ(tally.sum(), tally.added());
    });
}

// The NIC adds to a word through one region while another over the same page comes and goes.
void expect_no_lost_additions(const Connection& pair, const ibv_mr& region,
                              const std::function<void()>& meanwhile) {
    const auto* word = static_cast<const std::uint64_t*>(region.addr);
    const std::uint64_t before = *word;
    constexpr std::uint64_t additions = 64;
    const ibv_sge result = pair.client.sge(0, 8);
    for (std::uint64_t posted = 0; posted != additions; ++posted) {
        must(post(pair.client.qp.get(), work(IBV_WR_ATOMIC_FETCH_AND_ADD, result, remote(region))));
    }
    meanwhile();
    for (std::uint64_t done = 0; done != additions; ++done) {
        ASSERT_EQ(next_completion(pair.client.cq.get()).status, IBV_WC_SUCCESS);
    }
    EXPECT_EQ(*word, before + additions);
}

TEST_F(Hazard, TheNicWritesThroughACopiedRegion) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4 * page);
        const auto small = register_bytes(pd, pages.subspan(page, 8));
        Owned<ibv_mr> large;
        // Through another open device: the rule holds for the whole process.
        expect_no_lost_additions(pair, *small,
                                 [&] { large = register_bytes(pair.client.pd.get(), pages); });
        EXPECT_EQ(link.reach(*large), (Reach{3 * page, CopyReason::overlap}));
    });
}

TEST_F(Hazard, TheNicWritesThroughAMappedRegionThatRemains) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4 * page);
        auto large = register_moved(pd, pages);
        const auto small = register_moved(pd, pages.subspan(page, 8));
        expect_no_lost_additions(pair, *small, [&] { large.reset(); });
        pair.expect_reachable(pages.subspan(page, 8), remote(*small));
        EXPECT_TRUE(zeroes_when_dropped(pages.subspan(2 * page)));
    });
}

TEST_F(Hazard, AnImplicitRegionCoversEverything) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const Pages pages(2 * page);
        const Pages earlier(3 * page);
        auto moved = register_moved(pd, earlier);
        auto implicit = own(ibv_reg_mr(pd, nullptr, SIZE_MAX, full_access | IBV_ACCESS_ON_DEMAND));
        EXPECT_EQ(link.reach(*register_bytes(pd, pages)), (Reach{0, CopyReason::overlap}));
        moved.reset();
        EXPECT_FALSE(zeroes_when_dropped(earlier)) << "moved back under the implicit region";
        implicit.reset();
        EXPECT_TRUE(zeroes_when_dropped(earlier));
    });
}

TEST_F(Hazard, ParentAndChildWriteAfterFork) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(mebibyte);
        const auto region = register_moved(pd, pages);
        for (unsigned round = 0; round != 5; ++round) {
            fill(pages, round);
            const pid_t child = start_child([&] {
                EXPECT_TRUE(holds(pages, round));
                EXPECT_TRUE(zeroes_when_dropped(pages));
            });
            fill(pages, 99);
            EXPECT_TRUE(succeeds(child));
            EXPECT_TRUE(holds(pages, 99));
        }
        pair.expect_reachable(pages, remote(*region));
    });
}

TEST_F(Hazard, TheProgramsOwnForkHandlersWrite) {
    EXPECT_TRUE(succeeds(start_child([&] {
        static const Pages pages(2 * page);
        ::pthread_atfork([] { pages[0] = 1; }, nullptr, [] { pages[1] = 1; });
        const Endpoint endpoint;
        const auto region = register_moved(endpoint.pd.get(), pages);
        EXPECT_TRUE(succeeds(start_child([] { EXPECT_EQ(pages[0] + pages[1], 2); })));
        EXPECT_EQ(pages[1], 0);
    })));
}

TEST_F(Hazard, ForkFindsNoDescriptorFree) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const Pages pages(2 * page);
        const auto region = register_moved(pd, pages);
        const rlimit few{100, 100};
        ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
        fill(pages, 1);
        for (int round = 0; round != 2; ++round) {
            while (::dup(STDERR_FILENO) >= 0) {
            }
            EXPECT_TRUE(succeeds(start_child([&] { fill(pages, 2); })));
            EXPECT_TRUE(holds(pages, 1));
        }
    });
}

Bytes whole_heap() {
    std::ifstream maps("/proc/self/maps");
    std::string line;
    while (std::getline(maps, line) && !line.ends_with("[heap]")) {
    }
    return {reinterpret_cast<std::uint8_t*>(std::stoull(line, nullptr, 16)),
            static_cast<std::uint8_t*>(::sbrk(0))};
}

TEST_F(Hazard, TheRegionHoldsTheHeapThatForkingUses) {
    if (is_sanitized) GTEST_SKIP() << "the sanitizer's allocator has no [heap]";
    isolated([&](const Connection&, ibv_pd* pd) {
        std::vector<std::uint8_t> block(page);
        const auto region = register_moved(pd, whole_heap());
        fill(block, 1);
        for (int round = 0; round != 10; ++round) {
            ASSERT_TRUE(succeeds(start_child([&] { fill(block, 2); })));
            ASSERT_TRUE(holds(block, 1));
        }
    });
}

TEST_F(Hazard, TheAddressIsReusedWhileARegionLives) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4 * page);
        auto stale = register_moved(pd, pages);
        ASSERT_NE(::mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                  MAP_FAILED);
        const Bytes reused = pages.first(3 * page);
        pair.expect_reachable(reused, remote(*register_bytes(pd, reused)));
        fill(pages, 5);
        stale.reset();
        EXPECT_TRUE(holds(pages, 5));
    });
}

TEST_F(Hazard, MovedPagesAreRemappedAndGrown) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4 * page);
        const Pages elsewhere(6 * page);
        fill(pages, 6);
        auto stale = register_moved(pd, pages);
        ASSERT_NE(::mremap(&pages[2 * page], 2 * page, elsewhere.size(),
                           MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere.data()),
                  MAP_FAILED);
        pair.expect_reachable(elsewhere, remote(*register_moved(pd, elsewhere)));
        fill(elsewhere, 7);
        stale.reset();
        EXPECT_TRUE(holds(pages.first(2 * page), 6));
        EXPECT_TRUE(holds(elsewhere, 7));
        EXPECT_TRUE(zeroes_when_dropped(elsewhere));
    });
}

TEST_F(Hazard, MadviseWorksAgainAfterTheLastDeregistration) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const std::size_t descriptors = count_in_proc(::getpid(), "fd");
        const Pages pages(4 * page);
        auto first = register_moved(pd, pages);
        auto second = register_moved(pd, pages);
        first.reset();
        EXPECT_FALSE(zeroes_when_dropped(pages));
        fill(pages, 8);
        second.reset();
        EXPECT_TRUE(holds(pages, 8));
        EXPECT_TRUE(zeroes_when_dropped(pages));
        EXPECT_EQ(::madvise(pages.data(), pages.size(), MADV_FREE), 0);
        EXPECT_EQ(count_in_proc(::getpid(), "fd"), descriptors);
    });
}

TEST_F(Hazard, ClosingTheDeviceMovesForgottenRegionsBack) {
    isolated([&](const Connection&, ibv_pd*) {
        const Pages pages(4 * page);
        auto context = open_device();
        ASSERT_NE(register_moved(ibv_alloc_pd(context.get()), pages).release(), nullptr);
        context.reset();
        EXPECT_TRUE(zeroes_when_dropped(pages));
    });
}

TEST_F(Hazard, TheRegionHoldsTheHeapThatMovingUses) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        std::vector<std::unique_ptr<std::uint8_t[]>> blocks(2000);
        for (auto& block : blocks) block = std::make_unique<std::uint8_t[]>(200);
        const auto [low, high] = std::minmax_element(blocks.begin(), blocks.end());
        const Bytes heap(low->get(), high->get());
        // The holes are where the provider's own allocations will go.
        for (std::size_t at = 100; at < blocks.size() - 1; ++at) {
            if (at % 50 != 0) blocks[at].reset();
        }
        auto region = register_bytes(pd, heap);
        EXPECT_NE(link.reach(*region).mapped_bytes, 0U);
        const Bytes kept(blocks[1000].get(), 200);
        pair.expect_reachable(kept, remote(*region, kept.data() - heap.data()));
        fill(kept, 9);
        region.reset();
        EXPECT_TRUE(holds(kept, 9));
    });
}

TEST_F(Hazard, ALargeSparseRangeIsCopied) {
    isolated([&](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4096 * mebibyte, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
        const auto region = register_bytes(pd, pages);
        EXPECT_EQ(link.reach(*region), (Reach{0, CopyReason::too_large}));
        pair.expect_reachable(pages.last(page), remote(*region, pages.size() - page));
    });
}

TEST_F(Hazard, AProgramThatRegistersConstantlyIsCopied) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const Pages pages(8 * mebibyte);
        register_moved(pd, pages);
        EXPECT_TRUE(eventually([&] {
            return link.reach(*register_bytes(pd, pages)) ==
                   Reach{0, CopyReason::frequent_registration};
        }));
    });
}

TEST_F(Hazard, MovingLeavesTheProgramHalfItsDescriptors) {
    isolated([&](const Connection&, ibv_pd* pd) {
        const rlimit few{100, 100};
        ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
        const Pages pages(202 * page);
        std::vector<Owned<ibv_mr>> regions;
        for (std::size_t index = 0; index != 200; ++index) {
            regions.push_back(register_bytes(pd, pages.subspan(index * page, page)));
        }
        EXPECT_LE(count_in_proc(::getpid(), "fd"), 55U);
        EXPECT_EQ(link.reach(*register_bytes(pd, pages.last(2 * page))),
                  (Reach{0, CopyReason::out_of_resources}));
    });
}

}  // namespace
}  // namespace uroce::test
