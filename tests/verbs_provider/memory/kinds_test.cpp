// Every kind of memory can be registered, and its bytes arrive whether it is mapped or copied.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdlib>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

UniqueFd sized(int fd, std::size_t size) {
    check(fd >= 0 && ::ftruncate(fd, static_cast<off_t>(size)) == 0, "a file");
    return UniqueFd(fd);
}

UniqueFd memory_file(std::size_t size) {
    return sized(::memfd_create("test", 0), size);
}

UniqueFd ordinary_file(std::size_t size) {
    return sized(::open((runtime_folder() + "/data").c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600),
                 size);
}

// The parameter is the value of UROCE_MEMORY.
class MemoryKind : public testing::TestWithParam<std::string> {
protected:
    MemoryKind() { ::setenv("UROCE_MEMORY", GetParam().c_str(), 1); }
    ~MemoryKind() override { ::unsetenv("UROCE_MEMORY"); }

    static Reach unless_forced(const Reach& reach) {
        return GetParam() == "copy" ? Reach{0, CopyReason::forced} : reach;
    }

    Owned<ibv_mr> expect_served(Bytes bytes, const Reach& reach) {
        fill(bytes, 1);
        auto region = register_bytes(pd, bytes);
        EXPECT_TRUE(holds(bytes, 1));
        EXPECT_EQ(link.reach(*region), unless_forced(reach));
        pair.expect_reachable(bytes, remote(*region));
        return region;
    }

    const Reach copied{0, CopyReason::private_memory};
    const LinkProcess& link = LinkProcess::shared();
    const Connection pair;
    ibv_pd* pd = pair.server.pd.get();
};

INSTANTIATE_TEST_SUITE_P(Each, MemoryKind, testing::Values("map", "copy"),
                         [](const auto& way) { return way.param; });

TEST_P(MemoryKind, Heap) {
    for (const std::size_t size : {std::size_t{100}, 2 * page, mebibyte}) {
        const std::unique_ptr<void, void (*)(void*)> block(std::malloc(size), std::free);
        expect_served({static_cast<std::uint8_t*>(block.get()), size}, copied);
    }
}

TEST_P(MemoryKind, CountersTellWhichWayBytesWent) {
    const UniqueFd file = memory_file(16 * page);
    const Pages pages(16 * page, MAP_SHARED, file.get());
    const auto region = register_bytes(pd, pages);
    const std::uint64_t mapped = link.counter("bytes_mapped");
    const std::uint64_t copied_bytes = link.counter("bytes_copied");
    pair.expect_reachable(pages, remote(*region));
    // A READ and a WRITE, with the client's side of each copied.
    const std::uint64_t expected = GetParam() == "map" ? 2 * pages.size() : 0;
    EXPECT_EQ(link.counter("bytes_mapped") - mapped, expected);
    EXPECT_EQ(link.counter("bytes_copied") - copied_bytes, 4 * pages.size() - expected);
}

TEST_P(MemoryKind, Stack) {
    alignas(page) std::array<std::uint8_t, 3 * page> bytes{};
    expect_served(bytes, copied);
}

TEST_P(MemoryKind, StaticZeroed) {
    alignas(page) static std::array<std::uint8_t, 5 * page> bytes;
    expect_served(bytes, copied);
}

TEST_P(MemoryKind, StaticInitialised) {
    alignas(page) static std::array<std::uint8_t, 2 * page> bytes{1};
    expect_served(bytes, copied);
}

TEST_P(MemoryKind, UnalignedLeavesItsNeighboursAlone) {
    const Pages pages(5 * page);
    std::fill(pages.begin(), pages.end(), 0xee);
    expect_served(pages.subspan(13, 4 * page + 100), copied);
    const auto untouched = [](Bytes edge) {
        return std::all_of(edge.begin(), edge.end(), [](auto byte) { return byte == 0xee; });
    };
    EXPECT_TRUE(untouched(pages.first(13)));
    EXPECT_TRUE(untouched(pages.subspan(4 * page + 113)));
}

TEST_P(MemoryKind, SharedAndSmallerThanAPage) {
    const UniqueFd file = memory_file(2 * page);
    const Pages pages(2 * page, MAP_SHARED, file.get());
    expect_served(pages.subspan(page - 7, 100), {100, CopyReason::none});
}

TEST_P(MemoryKind, Overlapping) {
    const UniqueFd file = memory_file(8 * page);
    const Pages pages(8 * page, MAP_SHARED, file.get());
    auto first = expect_served(pages.first(4 * page), {4 * page, CopyReason::none});
    const auto second = expect_served(pages.subspan(2 * page), {6 * page, CopyReason::none});
    const auto inner = expect_served(pages.subspan(page + 1, 10), {10, CopyReason::none});
    pair.expect_reachable(pages.first(4 * page), remote(*first));
    first.reset();
    pair.expect_reachable(pages.subspan(2 * page), remote(*second));
    pair.expect_reachable(pages.subspan(page + 1, 10), remote(*inner));
}

TEST_P(MemoryKind, PrivateFile) {
    const UniqueFd file = ordinary_file(2 * page);
    expect_served(Pages(2 * page, MAP_PRIVATE, file.get()), copied);
    std::uint64_t on_disk = 1;
    ASSERT_EQ(::pread(file.get(), &on_disk, sizeof on_disk, 0), 8);
    EXPECT_EQ(on_disk, 0U);
}

TEST_P(MemoryKind, SharedFile) {
    const UniqueFd file = ordinary_file(2 * page);
    struct statfs system {};
    ASSERT_EQ(::fstatfs(file.get(), &system), 0);
    expect_served(Pages(2 * page, MAP_SHARED, file.get()), system.f_type == TMPFS_MAGIC
                                                               ? Reach{2 * page, CopyReason::none}
                                                               : Reach{0, CopyReason::on_disk});
}

TEST_P(MemoryKind, MemfdAtAnOffset) {
    const UniqueFd file = memory_file(8 * page);
    const Pages pages(4 * page, MAP_SHARED, file.get(), 2 * page);
    expect_served(pages.subspan(5, 3 * page), {3 * page, CopyReason::none});
}

TEST_P(MemoryKind, LockedFileKeepsItsLock) {
    const UniqueFd file = memory_file(2 * page);
    ASSERT_EQ(::lockf(file.get(), F_LOCK, 0), 0);
    expect_served(Pages(2 * page, MAP_SHARED, file.get()), {0, CopyReason::no_descriptor});
    EXPECT_TRUE(succeeds(start_child([&] { EXPECT_NE(::lockf(file.get(), F_TLOCK, 0), 0); })));
}

// Whether this is mapped depends on privilege.
TEST_P(MemoryKind, SharedAnonymousStaysShared) {
    const Pages pages(2 * page, MAP_SHARED | MAP_ANONYMOUS);
    const auto region = register_bytes(pd, pages);
    pair.expect_reachable(pages, remote(*region));
    ASSERT_TRUE(succeeds(start_child([&] { fill(pages, 7); })));
    EXPECT_TRUE(holds(pages, 7));
}

TEST_P(MemoryKind, Hugetlb) {
    constexpr std::size_t size = 2 * mebibyte;
    if (free_hugepages() == 0) GTEST_SKIP() << "no hugepage is free";
    expect_served(Pages(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB), copied);
    ASSERT_TRUE(eventually([] { return free_hugepages() != 0; }));
    const UniqueFd file = sized(::memfd_create("test", MFD_HUGETLB), size);
    const Pages pages(size, MAP_SHARED, file.get());
    expect_served(pages.subspan(page + 3, mebibyte), {mebibyte, CopyReason::none});
}

TEST_P(MemoryKind, MoreAreasThanARequestCarries) {
    const UniqueFd file = memory_file(40 * page);
    const Pages pages(20 * page);
    for (std::size_t index = 0; index != 20; ++index) {
        ASSERT_NE(::mmap(&pages[index * page], page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                         file.get(), static_cast<off_t>(2 * index * page)),
                  MAP_FAILED);
    }
    expect_served(pages, {20 * page, CopyReason::none});
}

TEST_P(MemoryKind, ReadOnly) {
    const UniqueFd file = memory_file(2 * page);
    for (const int sharing : {MAP_PRIVATE, MAP_SHARED}) {
        const Pages pages(2 * page, sharing, file.get());
        fill(pages, sharing);
        ASSERT_EQ(::mprotect(pages.data(), pages.size(), PROT_READ), 0);
        for (const std::size_t size : {pages.size(), std::size_t{8}}) {
            EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), size, full_access)), EFAULT);
        }
        const auto region = register_bytes(pd, pages, IBV_ACCESS_REMOTE_READ);
        const Reach mapped{pages.size(), CopyReason::none};
        EXPECT_EQ(link.reach(*region), unless_forced(sharing == MAP_SHARED ? mapped : copied));
        const ibv_sge local = pair.client.sge(0, pages.size());
        EXPECT_EQ(pair.client.run(work(IBV_WR_RDMA_READ, local, remote(*region))), IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(pair.client.bytes(0, pages.size()), sharing));
    }
}

TEST_P(MemoryKind, UnmappedOrInaccessibleIsRefused) {
    const Pages pages(3 * page);
    const auto expect_refused = [&] {
        EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), pages.size(), 0)), EFAULT);
        EXPECT_EQ(refusal(ibv_reg_mr(pd, &pages[page - 4], 8, 0)), EFAULT);
    };
    ASSERT_EQ(::mprotect(&pages[page], page, PROT_NONE), 0);
    expect_refused();
    ASSERT_EQ(::munmap(&pages[page], page), 0);
    expect_refused();
}

TEST_P(MemoryKind, BeyondTheEndOfItsFileIsRefused) {
    for (const UniqueFd& file : {memory_file(mebibyte), ordinary_file(mebibyte)}) {
        for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
            const Pages pages(2 * mebibyte, sharing, file.get());
            for (const unsigned access : {full_access, 0U}) {
                EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), pages.size(), access)), EFAULT);
                EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), mebibyte + 1, access)), EFAULT);
                EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), mebibyte, access)), 0);
            }
        }
    }
}

TEST_P(MemoryKind, TruncatedFileFailsTheRequestAndNotTheNic) {
    const UniqueFd file = memory_file(4 * page);
    const Pages pages(4 * page, MAP_SHARED, file.get());
    const auto region = register_bytes(pd, pages);
    ASSERT_EQ(::ftruncate(file.get(), 0), 0);
    for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
        const ibv_sge local = pair.client.sge(0, opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : page);
        EXPECT_NE(pair.client.run(work(opcode, local, remote(*region))), IBV_WC_SUCCESS) << opcode;
        pair.reconnect();
    }
    pair.expect_reachable(pair.server.bytes(0, page), remote(*pair.server.mr));
}

// An unprivileged NIC is then refused process_vm_readv, and must use the descriptor it was given.
TEST(CopiedMemory, IsReachedInAProgramThatForbidsTracing) {
    LinkProcess::shared();
    EXPECT_TRUE(succeeds(start_child([] {
        const Connection pair;
        ASSERT_EQ(::prctl(PR_SET_DUMPABLE, 0UL), 0);
        pair.expect_reachable(pair.server.bytes(3, mebibyte), remote(*pair.server.mr, 3));
    })));
}

void expect_ring_pages(const LinkProcess& link, const std::string& kind) {
    const Connection pair(IBV_QPT_RC, link);
    pair.expect_reachable(pair.server.bytes(0, page), remote(*pair.server.mr));
    EXPECT_EQ(link.ring_pages(), kind);
}

TEST(RingPages, Ordinary) {
    expect_ring_pages(LinkProcess("ordinary", {}, {"UROCE_HUGEPAGES=off"}), "ordinary");
}

TEST(RingPages, Huge) {
    const LinkProcess& link = LinkProcess::shared();
    if (free_hugepages() < 2) GTEST_SKIP() << "two hugepages are not free";
    expect_ring_pages(link, "huge");
}

}  // namespace
}  // namespace uroce::test
