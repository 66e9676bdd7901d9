// Registering memory changes nothing about how it behaves for the program.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

bool is_zeroed(Bytes bytes) {
    return std::ranges::all_of(bytes, [](auto byte) { return byte == 0; });
}

std::size_t address_space_in_use() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * page;
}

// Each runs in a process of its own, which has no history of threads or registrations.
class RegisteredMemory : public testing::Test {
protected:
    static void isolated(const std::function<void(const Connection&, ibv_pd*)>& body) {
        LinkProcess::shared();
        EXPECT_TRUE(succeeds(start_child([&] {
            const Connection pair;
            body(pair, pair.server.pd.get());
        })));
    }
};

// jemalloc hands large blocks back with MADV_DONTNEED, and then takes them to be zeroed.
TEST_F(RegisteredMemory, ComesBackZeroedFromJemallocsCalloc) {
    if (::dlsym(RTLD_DEFAULT, "mallctl") == nullptr) GTEST_SKIP() << "jemalloc is not preloaded";
    isolated([](const Connection&, ibv_pd* pd) {
        constexpr std::size_t size = 24 * mebibyte;
        const Bytes block(static_cast<std::uint8_t*>(std::malloc(size)), size);
        fill(block, 1);
        const auto region = register_bytes(pd, block);
        std::free(block.data());
        const Bytes fresh(static_cast<std::uint8_t*>(std::calloc(size, 1)), size);
        EXPECT_TRUE(is_zeroed(fresh));
        std::free(fresh.data());
    });
}

TEST_F(RegisteredMemory, IsZeroedWhenDroppedAndStaysRegistered) {
    isolated([](const Connection& pair, ibv_pd* pd) {
        const Pages pages(16 * page);
        const auto region = register_bytes(pd, pages);
        fill(pages, 1);
        ASSERT_EQ(::madvise(pages.data(), pages.size(), MADV_DONTNEED), 0);
        EXPECT_TRUE(is_zeroed(pages));
        EXPECT_EQ(::madvise(pages.data(), pages.size(), MADV_FREE), 0);
        pair.expect_reachable(pages, remote(*region));
    });
}

TEST_F(RegisteredMemory, CanBeGrownAsPartOfItsMapping) {
    isolated([](const Connection&, ibv_pd* pd) {
        const Pages pages(16 * page);
        fill(pages, 1);
        const auto region = register_bytes(pd, pages.subspan(4 * page, 4 * page));
        void* grown = ::mremap(pages.data(), pages.size(), 64 * mebibyte, MREMAP_MAYMOVE);
        ASSERT_NE(grown, MAP_FAILED);
        EXPECT_TRUE(holds({static_cast<std::uint8_t*>(grown), pages.size()}, 1));
    });
}

TEST_F(RegisteredMemory, ReceivesADirectReadThatWasInFlight) {
    constexpr std::size_t size = 32 * mebibyte;
    const UniqueFd file(::open(TEST_FOLDER, O_TMPFILE | O_RDWR | O_DIRECT, 0600));
    if (!file) GTEST_SKIP() << "the build folder's file system has no O_DIRECT";
    const Pages source(size);
    fill(source, 1);
    ASSERT_EQ(::write(file.get(), source.data(), size), size);
    isolated([&](const Connection&, ibv_pd* pd) {
        aio_context_t context = 0;
        ASSERT_EQ(::syscall(SYS_io_setup, 1, &context), 0);
        // The disk may win the race, so there are several.
        for (int round = 0; round != 8; ++round) {
            const Pages pages(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE);
            iocb request{.aio_lio_opcode = IOCB_CMD_PREAD,
                         .aio_fildes = static_cast<std::uint32_t>(file.get()),
                         .aio_buf = reinterpret_cast<std::uintptr_t>(pages.data()),
                         .aio_nbytes = size};
            std::array requests{&request};
            ASSERT_EQ(::syscall(SYS_io_submit, context, 1, requests.data()), 1);
            const auto region = register_bytes(pd, pages.last(size / 4));
            io_event done{};
            ASSERT_EQ(::syscall(SYS_io_getevents, context, 1, 1, &done, nullptr), 1);
            EXPECT_EQ(done.res, size);
            ASSERT_EQ(std::memcmp(pages.data(), source.data(), size), 0);
        }
    });
}

// The thread stores each count in the first word and then in the last.
TEST_F(RegisteredMemory, IsCopiedAtOneMomentByFork) {
    isolated([](const Connection&, ibv_pd* pd) {
        const Pages pages(16 * mebibyte);
        fill(pages, 1);
        const auto region = register_bytes(pd, pages);
        const std::atomic_ref first(*reinterpret_cast<std::uint64_t*>(pages.data()));
        const std::atomic_ref last(*reinterpret_cast<std::uint64_t*>(pages.last(8).data()));
        first = last = 0;
        const std::jthread writer([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) last = ++first;
        });
        ASSERT_TRUE(eventually([&] { return last != 0; }));
        for (int round = 0; round != 10; ++round) {
            ASSERT_TRUE(succeeds(start_child([&] { EXPECT_LE(first - last, 1U); })));
        }
    });
}

TEST_F(RegisteredMemory, IsCopiedByForkWithLittleAddressSpaceLeft) {
    if (is_sanitized) GTEST_SKIP() << "the sanitizer needs address space of its own";
    isolated([](const Connection& pair, ibv_pd* pd) {
        const Pages pages(32 * mebibyte);
        const Pages flag_page(page, MAP_SHARED | MAP_ANONYMOUS);
        fill(pages, 1);
        const auto region = register_bytes(pd, pages);
        const rlimit little{address_space_in_use() + 4 * mebibyte, RLIM_INFINITY};
        ASSERT_EQ(::setrlimit(RLIMIT_AS, &little), 0);
        const std::atomic_ref has_written(flag_page[0]);
        const pid_t child = start_child([&] {
            ASSERT_TRUE(eventually([&] { return has_written != 0; }));
            EXPECT_TRUE(holds(pages, 1));
        });
        fill(pages, 2);
        pair.expect_reachable(pages.first(mebibyte), remote(*region));
        has_written = 1;
        EXPECT_TRUE(succeeds(child));
    });
}

TEST_F(RegisteredMemory, StaysSparse) {
    isolated([](const Connection& pair, ibv_pd* pd) {
        const Pages pages(4096 * mebibyte, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
        const auto region = register_bytes(pd, pages);
        pair.expect_reachable(pages.last(page), remote(*region, pages.size() - page));
        unsigned char resident = 1;
        ASSERT_EQ(::mincore(&pages[pages.size() / 2], page, &resident), 0);
        EXPECT_EQ(resident & 1, 0);
    });
}

}  // namespace
}  // namespace uroce::test
