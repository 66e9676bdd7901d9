// A region over many files is mapped, as the hugepages of DPDK and SPDK need.
#include <fcntl.h>
#include <sys/resource.h>

#include <fstream>

#include "host_abi/control_client.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

UniqueFd one_page(int fd) {
    check(fd >= 0 && ::ftruncate(fd, page) == 0, "a file");
    return UniqueFd(fd);
}

UniqueFd map_new_file(const Pages& pages, std::size_t index,
                      int fd = ::memfd_create("many-files", 0)) {
    UniqueFd file = one_page(fd);
    check(::mmap(&pages[index * page], page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                 0) != MAP_FAILED,
          "mmap");
    return file;
}

class ManyFiles : public testing::Test {
protected:
    std::size_t files_in_nic() const {
        std::ifstream maps("/proc/" + std::to_string(link.pid()) + "/maps");
        std::size_t count = 0;
        for (std::string line; std::getline(maps, line);) {
            if (line.find("many-files") != std::string::npos) ++count;
        }
        return count;
    }

    // In pieces that start and end inside files, so that packets cross the seams.
    static void expect_all_reachable(const Connection& through, Bytes bytes, const ibv_mr& region) {
        constexpr std::size_t step = mebibyte + 777;
        for (std::size_t offset = 0; offset < bytes.size(); offset += step) {
            through.expect_reachable(bytes.subspan(offset, std::min(step, bytes.size() - offset)),
                                     remote(region, offset));
        }
    }

    const LinkProcess& link = LinkProcess::shared();
    const Connection pair;
    ibv_pd* pd = pair.server.pd.get();
};

TEST_F(ManyFiles, AreAllMappedAndAllLetGo) {
    for (const std::size_t count : {16, 17, 32, 33, 600}) {
        const Pages pages(count * page);
        std::vector<UniqueFd> files;
        for (std::size_t index = 0; index != count; ++index)
            files.push_back(map_new_file(pages, index));
        const Bytes bytes = pages.subspan(5, pages.size() - 11);
        auto region = register_bytes(pd, bytes);
        EXPECT_EQ(link.reach(*region), (Reach{bytes.size(), CopyReason::none}));
        const std::uint64_t mapped = link.counter("bytes_mapped");
        expect_all_reachable(pair, bytes, *region);
        EXPECT_EQ(link.counter("bytes_mapped") - mapped, 2 * bytes.size());
        ASSERT_EQ(ibv_rereg_mr(region.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0),
                  0);
        EXPECT_EQ(files_in_nic(), count);
        region.reset();
        EXPECT_EQ(files_in_nic(), 0U);
    }
}

TEST_F(ManyFiles, ThousandsNeedFewDescriptors) {
    constexpr std::size_t count = 4000;
    const auto name = [parent = ::getpid()](std::size_t index) {
        return "/uroce-many-files-" + std::to_string(parent) + "-" + std::to_string(index);
    };
    EXPECT_TRUE(succeeds(start_child([&] {
        const Connection own;
        const Pages pages(count * page);
        for (std::size_t index = 0; index != count; ++index) {
            map_new_file(pages, index, ::shm_open(name(index).c_str(), O_RDWR | O_CREAT, 0600));
        }
        const rlim_t few = count_in_proc(::getpid(), "fd") + 20;
        const rlimit limit{few, few};
        ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
        const auto region = register_bytes(own.server.pd.get(), pages);
        EXPECT_EQ(link.reach(*region), (Reach{pages.size(), CopyReason::none}));
        expect_all_reachable(own, pages, *region);
    })));
    for (std::size_t index = 0; index != count; ++index) ::shm_unlink(name(index).c_str());
}

TEST_F(ManyFiles, MayHavePrivatePagesBetweenThem) {
    const Pages pages(301 * page);
    std::vector<UniqueFd> files;
    for (std::size_t index = 0; index != 300; ++index) {
        if (index % 3 != 0) files.push_back(map_new_file(pages, index));
    }
    const auto region = register_bytes(pd, pages);
    EXPECT_EQ(link.reach(*region), (Reach{200 * page, CopyReason::private_memory}));
    const std::uint64_t mapped = link.counter("bytes_mapped");
    expect_all_reachable(pair, pages, *region);
    EXPECT_EQ(link.counter("bytes_mapped") - mapped, 400 * page);
}

TEST_F(ManyFiles, AreLetGoIfRegisteringFailsHalfway) {
    const Pages pages(100 * page);
    std::vector<UniqueFd> files;
    for (std::size_t index = 0; index != 99; ++index) files.push_back(map_new_file(pages, index));
    ASSERT_EQ(::mprotect(&pages[99 * page], page, PROT_NONE), 0);
    EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), pages.size(), full_access)), EFAULT);
    EXPECT_EQ(files_in_nic(), 0U);
}

TEST_F(ManyFiles, BeyondTheQuotaAreCopied) {
    std::size_t most_mappings = 0;
    std::ifstream("/proc/sys/vm/max_map_count") >> most_mappings;
    const std::size_t count = most_mappings / 4 + 100;
    if (count > 20'000) GTEST_SKIP() << "vm.max_map_count is too high to reach quickly";
    // Mappings of the same page do not merge.
    const UniqueFd file = one_page(::memfd_create("many-files", 0));
    const Pages pages(count * page);
    for (std::size_t index = 0; index != count; ++index)
        map_new_file(pages, index, ::dup(file.get()));
    const auto region = register_bytes(pd, pages);
    const Reach reach = link.reach(*region);
    EXPECT_EQ(reach.copy_reason, CopyReason::out_of_resources);
    EXPECT_GE(reach.mapped_bytes / page, most_mappings / 4 - 2);
    EXPECT_LE(reach.mapped_bytes / page, most_mappings / 4);
    pair.expect_reachable(pages.last(page), remote(*region, pages.size() - page));
}

TEST_F(ManyFiles, StagedSpansMustFitTheirRegion) {
    const UniqueFd file = one_page(::memfd_create("many-files", 0));
    const int socket = pair.server.context->cmd_fd;
    const auto stage = [&](abi::Handle staged, std::uint64_t offset) {
        return abi::call(socket, abi::StageSpans{staged, 0, {}, 1, {{{offset, page, 0}}}},
                         std::array{file.get()});
    };
    const auto refusal_of = [&](std::uint64_t length, std::uint32_t access) {
        const abi::RegisterRegion request{.pd = pd->handle,
                                          .length = length,
                                          .access = access,
                                          .staged = stage(0, page).reply.handle};
        const auto answer = abi::call(socket, request);
        if (answer.error == 0) must(abi::call(socket, abi::Destroy{answer.reply.handle}).error);
        return answer.error;
    };
    EXPECT_EQ(refusal_of(2 * page, 0), 0);
    EXPECT_EQ(refusal_of(2 * page - 1, 0), EINVAL);
    EXPECT_EQ(refusal_of(2 * page, abi::access::local_write), EINVAL);
    EXPECT_EQ(stage(stage(0, page).reply.handle, 2 * page - 1).error, EINVAL);
    EXPECT_EQ(stage(0, UINT64_MAX).error, EINVAL);
    EXPECT_EQ(stage(pd->handle, 0).error, EINVAL);
}

}  // namespace
}  // namespace uroce::test
