// An object costs the same however many others there are. These count work, and `./dev bench` has
// the times.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <fstream>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace {
std::size_t files_examined = 0;
}

// The provider's calls come here too.
extern "C" int fstat(int fd, struct stat* status) noexcept {
    ++files_examined;
    return static_cast<int>(::syscall(SYS_fstat, fd, status));
}

namespace uroce::test {
namespace {

std::size_t bytes_read_by(pid_t process) {
    std::string label;
    std::size_t bytes = 0;
    std::ifstream("/proc/" + std::to_string(process) + "/io") >> label >> bytes;
    return bytes;
}

std::size_t page_faults() {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

TEST(Cost, OfARegionDoesNotGrowWithTheRegionsBeforeIt) {
    const Endpoint end;
    constexpr std::size_t each = 4 * page;
    const Pages pool(1500 * each);
    std::vector<Owned<ibv_mr>> regions;
    const auto bytes_read_to_register = [&](std::size_t count) {
        const std::size_t before = bytes_read_by(::getpid());
        for (std::size_t done = 0; done != count; ++done) {
            const Bytes buffer = pool.subspan(regions.size() * each, each - 1);
            regions.push_back(register_bytes(end.pd.get(), buffer));
        }
        return bytes_read_by(::getpid()) - before;
    };
    const std::size_t mappings = mappings_named(" ").size();
    const std::size_t first = bytes_read_to_register(150);
    bytes_read_to_register(1200);
    EXPECT_LE(bytes_read_to_register(150), 2 * first);
    EXPECT_LE(mappings_named(" ").size(), mappings + 50);
}

TEST(Cost, OfARegionDoesNotGrowWithTheFilesThatAreOpen) {
    constexpr std::size_t count = 6000;
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < 2 * count + 100) GTEST_SKIP() << "ulimit -Hn is too low";
    limit.rlim_cur = limit.rlim_max;
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);

    const Endpoint end;
    std::vector<UniqueFd> files;
    const auto open_file = [&] {
        const int fd = files.emplace_back(::memfd_create("test", 0)).get();
        check(::ftruncate(fd, page) == 0, "a memfd");
        return fd;
    };
    const auto expect_mapped = [&](int fd) {
        const Pages pages(page, MAP_SHARED, fd);
        const auto region = register_bytes(end.pd.get(), pages);
        EXPECT_EQ(LinkProcess::shared().reach(*region).mapped_bytes, page);
    };
    while (files.size() != count) open_file();
    expect_mapped(files.back().get());

    const std::string name = "/uroce-test-" + std::to_string(::getpid());
    const auto named_file = [&] {
        ::shm_unlink(name.c_str());
        UniqueFd file(::shm_open(name.c_str(), O_RDWR | O_CREAT, 0600));
        check(::ftruncate(file.get(), page) == 0, "shm_open");
        return file;
    };
    files_examined = 0;
    constexpr std::size_t rounds = 50;
    for (std::size_t round = 0; round != rounds; ++round) {
        expect_mapped(files[round * 7919 % count].get());
        expect_mapped(open_file());
        const Pages of_a_closed_file(page, MAP_SHARED, named_file().get());
        register_bytes(end.pd.get(), of_a_closed_file);
        register_bytes(end.pd.get(), Pages(page, MAP_SHARED | MAP_ANONYMOUS));
    }
    EXPECT_GT(files_examined, 0U);
    EXPECT_LT(files_examined, rounds * 200);

    const UniqueFd locked(::fcntl(named_file().get(), F_DUPFD, 2 * count));
    ASSERT_EQ(::lockf(locked.get(), F_LOCK, 0), 0);
    const Pages of_the_locked_file(page, MAP_SHARED, locked.get());
    for (int round = 0; round != 2; ++round) register_bytes(end.pd.get(), of_the_locked_file);
    EXPECT_TRUE(succeeds(start_child([&] { EXPECT_NE(::lockf(locked.get(), F_TLOCK, 0), 0); })));
    ::shm_unlink(name.c_str());
}

class CostOfAQp : public testing::Test {
protected:
    static constexpr std::size_t count = 10'000, sample = 100;

    void make_failed_qps(const ibv_qp_init_attr& attributes, std::size_t receives) {
        while (qps.size() != count) {
            ibv_qp* qp = qps.emplace_back(end.create_qp(attributes)).get();
            bring_up(qp, {}, 0, IBV_QPS_INIT);
            for (std::size_t id = 0; id != receives; ++id) {
                must(post_receive(qp, end.sge(0, 64), qps.size() * receives + id));
            }
            must(set_state(qp, IBV_QPS_ERR));
        }
    }

    const LinkProcess link{"costs", {}, {"UROCE_HUGEPAGES=off"}};
    const Endpoint end{IBV_QPT_RC, link};
    const Owned<ibv_cq> cq = own(ibv_create_cq(end.context.get(), 1 << 17, nullptr, nullptr, 0));
    const Owned<ibv_srq> srq = end.create_srq(1);
    std::vector<Owned<ibv_qp>> qps;
};

TEST_F(CostOfAQp, DoesNotGrowWithUnreadEvents) {
    make_failed_qps({.srq = srq.get(), .qp_type = IBV_QPT_UD}, 0);
    const std::size_t before = bytes_read_by(link.pid());
    for (std::size_t at = 0; at != count; at += count / sample) qps[at].reset();
    constexpr std::size_t events_of_1000_qps = 1024 * sizeof(abi::Event);
    EXPECT_LT((bytes_read_by(link.pid()) - before) / sample, 2 * events_of_1000_qps);

    std::erase(qps, nullptr);
    const std::size_t kept = 2000;
    qps.resize(kept);
    for (const auto& qp : qps) ASSERT_EQ(next_event(end.context.get()).element.qp, qp.get());
    EXPECT_FALSE(is_readable(end.context->async_fd));
}

// With the rings' pages dropped from this process, a pass over the CQ shows as page faults.
TEST_F(CostOfAQp, DoesNotGrowWithUnpolledFlushes) {
    constexpr std::size_t receives = 8;
    make_failed_qps({.recv_cq = cq.get(), .cap = {1, receives, 1, 1, 0}, .qp_type = IBV_QPT_UD},
                    receives);
    qps.pop_back();
    const std::vector<Bytes> rings = mappings_named("uroce-rings");
    std::size_t faults = 0;
    for (std::size_t at = 0; at < qps.size(); at += count / sample) {
        for (const Bytes arena : rings) ::madvise(arena.data(), arena.size(), MADV_DONTNEED);
        const std::size_t before = page_faults();
        qps[at].reset();
        faults += page_faults() - before;
    }
    EXPECT_LT(faults / sample, 20U);

    for (std::size_t at = 0; at != qps.size(); ++at) {
        for (std::size_t id = 0; qps[at] && id != receives; ++id) {
            ASSERT_EQ(next_completion(cq.get()).wr_id, (at + 1) * receives + id);
        }
    }
    EXPECT_TRUE(is_empty(cq.get()));
}

}  // namespace
}  // namespace uroce::test
