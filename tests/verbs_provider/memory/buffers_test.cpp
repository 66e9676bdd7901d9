// The buffers of ibv_alloc_buf are mapped, and cost the program one descriptor between them.
#include <sys/stat.h>

#include <deque>
#include <filesystem>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/buffer_verbs.hpp"

namespace uroce::test {
namespace {

struct Buffer : Bytes {
    Buffer(ibv_pd* domain, std::size_t size) : pd(domain) {
        void* start = verbs.allocate(pd, size, &handle);
        check(start != nullptr, "ibv_alloc_buf");
        Bytes::operator=({static_cast<std::uint8_t*>(start), size});
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { verbs.free(handle); }

    Owned<ibv_mr> register_part(Bytes part) const {
        return own(verbs.register_part(pd, handle, part.data(), part.size(), full_access));
    }

    const BufferVerbs verbs;
    ibv_pd* pd;
    ibv_buf* handle = nullptr;
};

// Returns -1 if it is not open.
int buffers_descriptor() {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        if (read_symlink(entry).string().starts_with("/memfd:uroce-buffers")) {
            return std::stoi(entry.path().filename());
        }
    }
    return -1;
}

std::size_t resident_bytes(int fd) {
    struct stat status {};
    check(::fstat(fd, &status) == 0, "fstat");
    return static_cast<std::size_t>(status.st_blocks) * S_BLKSIZE;
}

class Buffers : public testing::Test {
protected:
    const LinkProcess& link = LinkProcess::shared();
    const Connection pair;
    const BufferVerbs verbs;
    ibv_pd* pd = pair.server.pd.get();
};

TEST_F(Buffers, CarryBytesThatAreAllMapped) {
    constexpr std::size_t size = mebibyte + 5;
    const Buffer source(pair.client.pd.get(), size);
    const Buffer target(pd, size);
    const auto from = source.register_part(source);
    const auto to = target.register_part(target);
    const std::uint64_t mapped = link.counter("bytes_mapped");
    const std::uint64_t copied = link.counter("bytes_copied");
    fill(source, 3);
    ASSERT_FALSE(holds(target, 3));
    ASSERT_EQ(pair.client.run(work(IBV_WR_RDMA_WRITE, part_of(*from, 0, size), remote(*to))),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(target, 3));
    EXPECT_EQ(link.counter("bytes_mapped") - mapped, 2 * size);
    EXPECT_EQ(link.counter("bytes_copied"), copied);
}

TEST_F(Buffers, AreMappedByEachVerbThatRegisters) {
    struct Attributes {  // ibv_mr_init_attr
        std::size_t length;
        int access;
        std::uint64_t mask, iova;
        void* address;
        int fd;
        std::uint64_t fd_offset;
        void* dma_handle;
        ibv_buf* buffer;
    };
    const auto register_ex =
        verb_at<ibv_mr*(ibv_pd*, ibv_mr_init_attr*)>("ibv_reg_mr_ex", "IBVERBS_1.15");
    const Buffer buffer(pd, 4 * page);
    const Bytes part = buffer.subspan(page + 3, 2 * page);
    constexpr std::uint64_t address_and_buffer = 2 | 32;
    Attributes attributes{.length = part.size(),
                          .access = full_access,
                          .mask = address_and_buffer,
                          .address = part.data(),
                          .buffer = buffer.handle};
    for (const auto& region :
         {buffer.register_part(part), register_bytes(pd, part),
          own(register_ex(pd, reinterpret_cast<ibv_mr_init_attr*>(&attributes)))}) {
        EXPECT_EQ(link.reach(*region), (Reach{part.size(), CopyReason::none}));
        pair.expect_reachable(part, remote(*region));
    }
}

TEST_F(Buffers, RefuseWhatTheRealLibraryRefuses) {
    const Buffer buffer(pd, 100);
    const auto other = own(ibv_alloc_pd(pair.server.context.get()));
    const auto refusal_of = [&](ibv_pd* domain, std::ptrdiff_t offset, std::size_t length) {
        return refusal(
            verbs.register_part(domain, buffer.handle, buffer.data() + offset, length, 0));
    };
    EXPECT_EQ(refusal_of(pd, 1, 99), 0);
    EXPECT_EQ(refusal_of(pd, 1, 100), EINVAL);
    EXPECT_EQ(refusal_of(pd, -1, 2), EINVAL);
    EXPECT_EQ(refusal_of(other.get(), 0, 100), EINVAL);
    EXPECT_EQ(verbs.export_dma_buf(buffer.handle), -1);
    EXPECT_EQ(errno, ENODATA);
    ibv_buf* handle = nullptr;
    EXPECT_EQ(verbs.allocate(pd, SIZE_MAX, &handle), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_NO_THROW(Buffer(pd, 0));
}

TEST_F(Buffers, ShareOneDescriptorAndGiveTheirMemoryBack) {
    const std::size_t before = count_in_proc(::getpid(), "fd");
    std::deque<Buffer> buffers;
    for (unsigned seed = 0; seed != 200; ++seed) fill(buffers.emplace_back(pd, page), seed);
    EXPECT_EQ(count_in_proc(::getpid(), "fd"), before + 1);
    const std::size_t resident = resident_bytes(buffers_descriptor());
    while (buffers.size() != 1) buffers.pop_front();
    EXPECT_LT(resident_bytes(buffers_descriptor()), resident);
    EXPECT_TRUE(holds(buffers.front(), 199));
    buffers.clear();
    EXPECT_EQ(buffers_descriptor(), -1);
}

TEST_F(Buffers, OutliveAChildThatFreesThemAndAllocatesItsOwn) {
    auto inherited = std::make_unique<Buffer>(pd, page);
    fill(*inherited, 1);
    ASSERT_TRUE(succeeds(start_child([&] {
        // It is left allocated, so that its bytes would show in the parent's next buffer.
        ibv_buf* handle = nullptr;
        fill({static_cast<std::uint8_t*>(verbs.allocate(pd, page, &handle)), page}, 2);
        inherited.reset();
    })));
    EXPECT_TRUE(holds(*inherited, 1));
    EXPECT_FALSE(holds(Buffer(pd, page), 2));
}

TEST_F(Buffers, LeaveAloneAFileThatTookTheirDescriptor) {
    auto first = std::make_unique<Buffer>(pd, page);
    const int number = buffers_descriptor();
    const UniqueFd file(::memfd_create("test", 0));
    ASSERT_EQ(::write(file.get(), "kept", 4), 4);
    const UniqueFd usurper(::dup2(file.get(), number));
    const Buffer second(pd, page);
    EXPECT_EQ(link.reach(*second.register_part(second)), (Reach{page, CopyReason::none}));
    first.reset();
    EXPECT_NE(resident_bytes(number), 0U);
}

}  // namespace
}  // namespace uroce::test
