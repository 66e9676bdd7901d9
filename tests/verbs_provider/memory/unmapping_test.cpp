// A key never reaches memory that was mapped after its region's own had gone.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"
#include "tests/verbs_provider/support/sleeper.hpp"

namespace uroce::test {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

Bytes whole_pages_in(void* block, std::size_t size) {
    void* aligned = std::align(page, page, block, size);
    return {static_cast<std::uint8_t*>(aligned), size / page * page};
}

void map_at(Bytes place, int how = MAP_FIXED_NOREPLACE) {
    check(::mmap(place.data(), place.size(), read_write, anonymous | how, -1, 0) == place.data(),
          "mapping the place again");
}

class Unmapping : public testing::Test, protected Connection {
protected:
    // Leaves the connection working.
    ibv_wc_status run(const Endpoint& requester, const ibv_send_wr& request) const {
        const ibv_wc_status status = requester.run(request);
        if (status != IBV_WC_SUCCESS) reconnect();
        return status;
    }

    static Remote remote_at(const ibv_mr& region, Bytes place) {
        return {reinterpret_cast<std::uintptr_t>(place.data()), region.rkey};
    }

    // `place` lies in the region, and holds new memory.
    void expect_revoked(const ibv_mr& region, Bytes place) const {
        fill(place, 7);
        const Remote target = remote_at(region, place);
        EXPECT_EQ(run(client, work(IBV_WR_RDMA_WRITE, client.sge(0, page), target)),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(run(client, work(IBV_WR_RDMA_READ, client.sge(0, page), target)),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(run(client, work(IBV_WR_ATOMIC_FETCH_AND_ADD, client.sge(0, 8), target)),
                  IBV_WC_REM_ACCESS_ERR);
        const ibv_sge local{target.address, page, region.lkey};
        for (const auto opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}) {
            EXPECT_EQ(run(server, work(opcode, local, remote(*client.mr))), IBV_WC_LOC_PROT_ERR);
        }
        EXPECT_TRUE(holds(place, 7));
    }

    void expect_kept(const ibv_mr& region, Bytes place) const {
        expect_reachable(place, remote_at(region, place));
    }

    // `replace` puts new memory in the place of the middle pages of a region.
    void expect_only_the_middle_revoked(const std::function<void(Bytes)>& replace) const {
        const auto region = register_bytes(pd, pages);
        replace(middle);
        expect_revoked(*region, middle.first(page));
        expect_revoked(*region, middle.last(page));
        expect_kept(*region, pages.first(2 * page));
        expect_kept(*region, pages.last(2 * page));
    }

    ibv_pd* pd = server.pd.get();
    const Pages pages{8 * page};
    const Bytes middle = pages.subspan(2 * page, 4 * page);
};

TEST_F(Unmapping, ByMunmap) {
    expect_only_the_middle_revoked([](Bytes place) {
        ASSERT_EQ(::munmap(place.data(), place.size() - 1), 0);
        map_at(place);
    });
}

TEST_F(Unmapping, BySyscall) {
    expect_only_the_middle_revoked([](Bytes place) {
        ASSERT_EQ(::syscall(SYS_munmap, place.data(), place.size()), 0);
        ASSERT_NE(::syscall(SYS_mmap, place.data(), place.size(), read_write,
                            anonymous | MAP_FIXED_NOREPLACE, -1, 0),
                  -1);
    });
}

TEST_F(Unmapping, ByMappingOverIt) {
    expect_only_the_middle_revoked([](Bytes place) { map_at(place, MAP_FIXED); });
}

TEST_F(Unmapping, ByRemappingOverIt) {
    if (::dlsym(RTLD_DEFAULT, "ucm_init") != nullptr) {
        GTEST_SKIP() << "UCX 1.13 drops mremap's last argument";
    }
    expect_only_the_middle_revoked([](Bytes place) {
        void* other = ::mmap(nullptr, page, read_write, anonymous, -1, 0);
        ASSERT_EQ(::mremap(other, page, place.size(), MREMAP_MAYMOVE | MREMAP_FIXED, place.data()),
                  place.data());
    });
}

// The pages behind it leave it no room to grow in place.
TEST_F(Unmapping, ByARemappingThatMoves) {
    expect_only_the_middle_revoked([](Bytes place) {
        void* moved = ::mremap(place.data(), place.size(), mebibyte, MREMAP_MAYMOVE);
        ASSERT_NE(moved, MAP_FAILED);
        map_at(place);
        ::munmap(moved, mebibyte);
    });
}

TEST_F(Unmapping, ByShrinkingAndGrowingAgain) {
    expect_only_the_middle_revoked([](Bytes place) {
        std::uint8_t* before = place.data() - page;
        ASSERT_EQ(::mremap(before, page + place.size(), page, 0), before);
        ASSERT_EQ(::mremap(before, page, page + place.size(), 0), before);
    });
}

TEST_F(Unmapping, ByAttachingAndDetachingSegments) {
    const auto attach = [](Bytes place, int flags) {
        const int segment = ::shmget(IPC_PRIVATE, place.size(), 0600);
        EXPECT_EQ(::shmat(segment, place.data(), flags), place.data());
        ::shmctl(segment, IPC_RMID, nullptr);
    };
    expect_only_the_middle_revoked([&](Bytes place) { attach(place, SHM_REMAP); });
    expect_only_the_middle_revoked([&](Bytes place) {
        ASSERT_EQ(::shmdt(place.data()), 0);
        attach(place, 0);
    });
}

TEST_F(Unmapping, ByDlclose) {
    void* library = ::dlopen(UNLOADABLE_LIBRARY, RTLD_NOW);
    ASSERT_NE(library, nullptr);
    const Bytes data(static_cast<std::uint8_t*>(::dlsym(library, "page_of_data")), page);
    const auto region = register_bytes(pd, data);
    ::dlclose(::dlopen(UNLOADABLE_LIBRARY, RTLD_NOW));
    expect_kept(*region, data);
    ::dlclose(library);
    library = ::dlopen(UNLOADABLE_LIBRARY, RTLD_NOW);
    EXPECT_EQ(run(client, work(IBV_WR_RDMA_WRITE, client.sge(0, page), remote(*region))),
              IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(*static_cast<char*>(::dlsym(library, "page_of_data")), 1);
    ::dlclose(library);
}

#ifdef __x86_64__
TEST_F(Unmapping, ByAnInstructionOfTheProgramsOwnIsNoticedAtTheNextMapping) {
    expect_only_the_middle_revoked([](Bytes place) {
        long call = SYS_munmap;
        asm volatile("syscall"
                     : "+a"(call)
                     : "D"(place.data()), "S"(place.size())
                     : "rcx", "r11", "memory");
        map_at(place);
    });
}
#endif

TEST_F(Unmapping, OfSharedMemory) {
    const UniqueFd file(::memfd_create("test", 0));
    ASSERT_EQ(::ftruncate(file.get(), page), 0);
    const Pages shared(page, MAP_SHARED, file.get());
    const auto region = register_bytes(pd, shared);
    map_at(shared, MAP_FIXED);
    expect_revoked(*region, shared);
}

// The C library makes these calls from within, where no import can be redirected.
class UnmappingByMalloc : public Unmapping {
    void SetUp() override {
        if (is_sanitized || ::dlsym(RTLD_DEFAULT, "mallctl") != nullptr) {
            GTEST_SKIP() << "the allocator is not the C library's";
        }
    }
};

TEST_F(UnmappingByMalloc, OfALargeBlock) {
    constexpr std::size_t size = 64 * mebibyte;
    void* block = std::malloc(size);
    const Bytes place = whole_pages_in(block, size).first(page);
    const auto region = register_bytes(pd, place);
    std::free(block);
    map_at(place);
    expect_revoked(*region, place);
    ::munmap(place.data(), place.size());
}

TEST_F(UnmappingByMalloc, OfTheTopOfTheHeap) {
    std::array<void*, 1024> blocks{};
    const auto allocate = [&] {
        std::ranges::generate(blocks, [] { return std::malloc(4 * page); });
    };
    const auto release = [&] { std::ranges::for_each(blocks, std::free); };
    // A region made now would be allocated above the blocks, and keep the heap from shrinking.
    const auto region = register_bytes(pd, pages);
    allocate();
    const Bytes place = whole_pages_in(blocks[blocks.size() / 2], 4 * page).first(page);
    ASSERT_EQ(ibv_rereg_mr(region.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, place.data(),
                           place.size(), 0),
              0);
    release();
    ::malloc_trim(0);
    ASSERT_LT(::sbrk(0), place.data()) << "the heap did not shrink";
    allocate();
    ASSERT_GT(::sbrk(0), place.data());
    const Remote target = remote(*region);
    EXPECT_EQ(client.run(work(IBV_WR_RDMA_WRITE, client.sge(0, 8), target)), IBV_WC_REM_ACCESS_ERR);
    release();
}

TEST_F(Unmapping, ThatFailsOrGrowsInPlaceRevokesNothing) {
    const Bytes front = pages.first(4 * page);
    const auto region = register_bytes(pd, front);
    EXPECT_EQ(::munmap(&front[1], page), -1);
    EXPECT_EQ(errno, EINVAL);
    EXPECT_EQ(::mmap(front.data(), page, read_write, MAP_SHARED | MAP_FIXED, -1, 0), MAP_FAILED);
    EXPECT_EQ(errno, EBADF);
    EXPECT_EQ(::mmap(front.data(), page, read_write, anonymous | MAP_FIXED_NOREPLACE, -1, 0),
              MAP_FAILED);
    EXPECT_EQ(::mremap(front.data(), front.size(), pages.size(), 0), MAP_FAILED);
    constexpr std::size_t all_addresses = (std::size_t{1} << 47) - mebibyte;
    EXPECT_EQ(::mremap(front.data(), front.size(), all_addresses, MREMAP_MAYMOVE), MAP_FAILED);
    ASSERT_EQ(::munmap(&pages[front.size()], pages.size() - front.size()), 0);
    EXPECT_EQ(::mremap(front.data(), front.size(), pages.size(), MREMAP_MAYMOVE), front.data());
    expect_kept(*region, front);
}

TEST_F(Unmapping, InAForkedChildRevokesNothing) {
    const auto region = register_bytes(pd, pages);
    EXPECT_TRUE(succeeds(start_child([&] { map_at(pages, MAP_FIXED); })));
    expect_kept(*region, pages);
}

TEST_F(Unmapping, ReachesEveryRegionAndWindowThereButNoLaterOne) {
    const auto large = register_bytes(pd, pages);
    const auto small = register_bytes(pd, middle.first(page));
    const auto of_another_device = register_bytes(client.pd.get(), pages);
    const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
    const Remote target = remote_at(*large, middle);
    ibv_mw_bind bind{.send_flags = IBV_SEND_SIGNALED,
                     .bind_info = {large.get(), target.address, page, IBV_ACCESS_REMOTE_WRITE}};
    must(ibv_bind_mw(server.qp.get(), window.get(), &bind));
    next_completion(server.cq.get());

    map_at(middle, MAP_FIXED);
    const auto later = register_bytes(pd, middle);
    expect_revoked(*large, middle);
    expect_revoked(*small, middle);
    const Remote through_window{target.address, window->rkey};
    EXPECT_EQ(run(client, work(IBV_WR_RDMA_WRITE, client.sge(0, 8), through_window)),
              IBV_WC_REM_ACCESS_ERR);
    const Remote backwards = remote_at(*of_another_device, middle);
    EXPECT_EQ(run(server, work(IBV_WR_RDMA_WRITE, server.sge(0, 8), backwards)),
              IBV_WC_REM_ACCESS_ERR);
    expect_kept(*later, middle);
}

TEST_F(Unmapping, FailsAReceiveThatWasPostedBefore) {
    const auto region = register_bytes(pd, pages);
    must(post_receive(server.qp.get(), part_of(*region, 0, page)));
    map_at(pages, MAP_FIXED);
    fill(pages, 7);
    EXPECT_NE(client.run(work(IBV_WR_SEND, client.sge(0, page))), IBV_WC_SUCCESS);
    EXPECT_EQ(next_completion(server.cq.get()).status, IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(holds(pages, 7));
}

TEST_F(Unmapping, IsUndoneOnlyByGivingTheRegionARangeAgain) {
    const auto region = register_bytes(pd, pages);
    map_at(middle, MAP_FIXED);
    EXPECT_EQ(
        ibv_rereg_mr(region.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, full_access),
        IBV_REREG_MR_ERR_INPUT);
    expect_revoked(*region, middle);
    ASSERT_EQ(ibv_rereg_mr(region.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, middle.data(),
                           middle.size(), 0),
              0);
    expect_kept(*region, middle);
    map_at(middle, MAP_FIXED);
    expect_revoked(*region, middle);
}

TEST_F(Unmapping, StopsWritesThatAreArriving) {
    const Pages large(2 * mebibyte);
    fill(client.bytes(0, large.size()), 1);
    for (int round = 0; round != 20; ++round) {
        const auto region = register_bytes(pd, large);
        const ibv_sge data = client.sge(0, large.size());
        for (int count = 0; count != 8; ++count) {
            must(post(client.qp.get(), work(IBV_WR_RDMA_WRITE, data, remote(*region))));
        }
        next_completion(client.cq.get());
        map_at(large, MAP_FIXED);
        for (int count = 1; count != 8; ++count) next_completion(client.cq.get());
        ASSERT_EQ(std::ranges::count(large, 0), large.size());
        reconnect();
    }
}

// Threads free registered blocks under the allocator's locks while others register, and fork.
TEST_F(Unmapping, FromManyThreadsNeverDeadlocks) {
    std::atomic<int> rounds = 0;
    const auto churn = [&] {
        for (; rounds < 2000; ++rounds) {
            constexpr std::size_t size = 40 * mebibyte;
            void* block = std::malloc(size);
            const auto region = register_bytes(pd, {static_cast<std::uint8_t*>(block), size});
            std::free(block);
            ::malloc_trim(0);
        }
    };
    if (is_sanitized) GTEST_SKIP() << "the sanitizer's allocator is not safe to fork under";
    const std::array threads{std::jthread(churn), std::jthread(churn), std::jthread(churn)};
    do {
        ASSERT_TRUE(succeeds(start_child([&] { map_at(pages, MAP_FIXED); })));
    } while (rounds < 2000);
}

TEST_F(Unmapping, ThatWaitsForASuspendedLinkHoldsUpNoOtherThread) {
    const LinkProcess suspended("suspended");
    const Endpoint endpoint(IBV_QPT_RC, suspended);
    const auto region = register_bytes(endpoint.pd.get(), pages);
    ::kill(suspended.pid(), SIGSTOP);
    ::waitpid(suspended.pid(), nullptr, WUNTRACED);
    const Sleeper waiter([&] { map_at(pages, MAP_FIXED); });
    const Pages other(page);
    const auto healthy = register_bytes(pd, other);
    map_at(other, MAP_FIXED);
    expect_revoked(*healthy, other);
    EXPECT_FALSE(waiter.has_returned());
    ::kill(suspended.pid(), SIGCONT);
}

// As systemd's MemoryDenyWriteExecute has it, from before the provider loads.
TEST_F(Unmapping, InAProgramThatMayNotMakeCodeWritable) {
    constexpr int set_mdwe = 65, get_mdwe = 66;
    if (::prctl(get_mdwe, 0UL, 0UL, 0UL, 0UL) < 0) GTEST_SKIP() << "the kernel is older than 6.3";
    if (::dlsym(RTLD_DEFAULT, "ucm_init") != nullptr) GTEST_SKIP() << "UCX cannot hook there";
    EXPECT_TRUE(succeeds(start_child([] {
        ASSERT_EQ(::prctl(set_mdwe, 1UL, 0UL, 0UL, 0UL), 0);
        ::execl("/proc/self/exe", "test", "--gtest_filter=Unmapping.ByMunmap", nullptr);
        FAIL() << "cannot run the test again";
    })));
}

TEST_F(Unmapping, LeavesAloneADescriptorThatTheProgramHasReused) {
    EXPECT_TRUE(succeeds(start_child([&] {
        const Endpoint endpoint;
        const auto region = register_bytes(endpoint.pd.get(), pages);
        std::array<int, 2> ends{};
        ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
        const int reader = ::fcntl(ends[0], F_DUPFD, 200);
        for (int fd = 3; fd != reader; ++fd) ::dup2(ends[1], fd);
        map_at(pages, MAP_FIXED);
        const pid_t child = start_child([&] {
            for (int fd = 3; fd != reader; ++fd) EXPECT_GE(::fcntl(fd, F_GETFD), 0);
        });
        ::_exit(!succeeds(child) || is_readable(reader) ? 1 : 0);
    })));
}

// UCX takes over the same functions as it loads, here after the provider. A second run of these
// tests has it loaded first.
TEST_F(Unmapping, IsHeardOfByUcxToo) {
    if (is_sanitized) GTEST_SKIP() << "UCX's hooks and the sanitizer's do not mix";
    EXPECT_TRUE(succeeds(start_child([] {
        void* ucx = ::dlopen("libucs.so.0", RTLD_NOW);
        ASSERT_NE(ucx, nullptr) << ::dlerror();
        using Handler = void (*)(int, void*, void*);
        const auto subscribe = reinterpret_cast<int (*)(int, int, Handler, void*)>(
            ::dlsym(ucx, "ucm_set_event_handler"));
        constexpr int vm_unmapped = 1 << 17;
        static int heard = 0;
        ASSERT_EQ(subscribe(
                      vm_unmapped, 0, [](int, void*, void*) { ++heard; }, nullptr),
                  0);

        const Connection pair;
        const Pages place(page);
        const auto region = register_bytes(pair.server.pd.get(), place);
        heard = 0;
        ASSERT_EQ(::munmap(place.data(), page), 0);
        EXPECT_EQ(heard, 1);
        map_at(place);
        EXPECT_EQ(pair.client.run(work(IBV_WR_RDMA_WRITE, pair.client.sge(0, 8), remote(*region))),
                  IBV_WC_REM_ACCESS_ERR);
    })));
}

}  // namespace
}  // namespace uroce::test
