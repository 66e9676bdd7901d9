// The states that servers put their process in, and programs that the link reaches only through
// /proc/PID/mem.
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <fstream>
#include <thread>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

constexpr uid_t nobody = 65534;

void become_nobody() {
    check(::setgroups(0, nullptr) == 0 && ::setgid(nobody) == 0 && ::setuid(nobody) == 0,
          "dropping root");
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void expect_memory_works(const Connection& pair) {
    ibv_pd* pd = pair.server.pd.get();
    const Pages pages(8 * page);
    const auto region = register_bytes(pd, pages);
    pair.expect_reachable(pages, remote(*region));
    pair.expect_reachable(pages,
                          remote(*register_bytes(pd, pages, full_access | IBV_ACCESS_ON_DEMAND)));

    const UniqueFd file(::memfd_create("test", 0));
    ASSERT_EQ(::ftruncate(file.get(), 2 * page), 0);
    const Pages shared(4 * page, MAP_SHARED, file.get());
    pair.expect_reachable(shared.first(2 * page),
                          remote(*register_bytes(pd, shared.first(2 * page))));
    EXPECT_EQ(refusal(ibv_reg_mr(pd, shared.data(), shared.size(), full_access)), EFAULT);
    ASSERT_EQ(::mprotect(pages.data(), page, PROT_READ), 0);
    EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), pages.size(), full_access)), EFAULT);
}

// The server's CQ has a completion before it is armed.
void expect_event_for_an_earlier_completion(const Connection& pair) {
    must(post_receive(pair.server.qp.get(), pair.server.sge(0, 16)));
    pair.send();
    pair.client.run(work(IBV_WR_RDMA_READ, pair.client.sge(0, 1), remote(*pair.server.mr)));
    must(ibv_req_notify_cq(pair.server.cq.get(), 0));
    EXPECT_TRUE(is_readable(pair.server.channel->fd));
}

void expect_protections_hold(const Connection& pair) {
    const auto everything = own(
        ibv_reg_mr(pair.server.pd.get(), nullptr, SIZE_MAX, full_access | IBV_ACCESS_ON_DEMAND));
    const Pages pages(3 * page);
    const Bytes guarded = pages.subspan(page, page);
    const auto status_of = [&](ibv_wr_opcode opcode, Bytes bytes) {
        const Remote target{reinterpret_cast<std::uintptr_t>(bytes.data()), everything->rkey};
        const ibv_wc_status status =
            pair.client.run(work(opcode, pair.client.sge(0, bytes.size()), target));
        pair.reconnect();
        return status;
    };
    for (const int protection : {PROT_READ, PROT_READ | PROT_EXEC, PROT_NONE}) {
        SCOPED_TRACE(protection);
        fill(guarded, 1);
        ASSERT_EQ(::mprotect(guarded.data(), page, protection), 0);
        EXPECT_EQ(status_of(IBV_WR_RDMA_WRITE, guarded), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(status_of(IBV_WR_RDMA_WRITE, pages.subspan(page - 8, 16)), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(status_of(IBV_WR_ATOMIC_FETCH_AND_ADD, guarded.first(8)), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(status_of(IBV_WR_RDMA_READ, pages),
                  protection == PROT_NONE ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
        EXPECT_EQ(status_of(IBV_WR_RDMA_WRITE, pages.last(page)), IBV_WC_SUCCESS);
        ASSERT_EQ(::mprotect(guarded.data(), page, PROT_READ | PROT_WRITE), 0);
        EXPECT_TRUE(holds(guarded, 1));
    }
    EXPECT_EQ(status_of(IBV_WR_RDMA_WRITE, pages), IBV_WC_SUCCESS);
}

void in_a_child(const std::function<void()>& body) {
    LinkProcess::shared();
    EXPECT_TRUE(succeeds(start_child(body)));
}

TEST(Process, OfTheLinksOwnerHasItsProtectionsRespected) {
    expect_protections_hold(Connection());
}

TEST(Process, ThatHasClosedItsStandardStreamsGetsNoneOfOursInTheirPlace) {
    in_a_child([] {
        const UniqueFd output(::dup(STDOUT_FILENO));
        for (const int fd : {0, 1, 2}) ::close(fd);
        const Connection pair;
        ibv_alloc_dm_attr size{.length = page};
        const auto device_memory = own(ibv_alloc_dm(pair.server.context.get(), &size));
        const auto is_open = [](int fd) { return ::fcntl(fd, F_GETFD) >= 0; };
        const std::array open{is_open(0), is_open(1), is_open(2)};
        ::dup2(output.get(), STDOUT_FILENO);
        ASSERT_EQ(open, (std::array{false, false, false}));
        expect_memory_works(pair);
    });
}

TEST(Process, WhoseMainThreadHasExitedWorks) {
    in_a_child([] {
        auto* early = new Connection;
        std::thread([early] {
            try {
                EXPECT_TRUE(eventually([] {
                    std::string pid, name, state;
                    std::ifstream("/proc/self/stat") >> pid >> name >> state;
                    return state == "Z";
                }));
                expect_memory_works(*early);
                const Connection late;
                expect_memory_works(late);
                expect_protections_hold(late);
                expect_event_for_an_earlier_completion(late);
            } catch (const std::exception& error) {
                ADD_FAILURE() << error.what();
            }
            std::fflush(nullptr);
            ::_exit(testing::Test::HasFailure() ? 1 : 0);
        }).detach();
        ::syscall(SYS_exit, 0);
    });
}

TEST(Process, ThatIsNotDumpableWorksAndStaysSo) {
    in_a_child([] {
        ASSERT_EQ(::prctl(PR_SET_DUMPABLE, 0UL), 0);
        const Connection pair;
        EXPECT_EQ(::prctl(PR_GET_DUMPABLE), 0);
        expect_memory_works(pair);
        expect_protections_hold(pair);
    });
}

class RootsProcess : public testing::Test {
protected:
    void SetUp() override {
        if (::geteuid() != 0) GTEST_SKIP() << "it needs root";
    }

    static void as_guest(const std::function<void(const LinkProcess&)>& body) {
        ASSERT_EQ(::chmod(runtime_folder().c_str(), 0755), 0);
        const LinkProcess link("hospitable", {"--group", std::to_string(nobody)});
        EXPECT_TRUE(succeeds(start_child([&] { body(link); })));
    }
};

TEST_F(RootsProcess, WorksAfterDroppingRoot) {
    as_guest([](const LinkProcess& link) {
        const Connection early(IBV_QPT_RC, link);
        become_nobody();
        const Connection late(IBV_QPT_RC, link);
        EXPECT_EQ(::prctl(PR_GET_DUMPABLE), 0);
        expect_memory_works(early);
        expect_memory_works(late);
    });
}

TEST_F(RootsProcess, WorksAfterChroot) {
    const std::string jail = runtime_folder() + "/jail";
    ::mkdir(jail.c_str(), 0755);
    in_a_child([&] {
        const Connection pair;
        ASSERT_EQ(::chroot(jail.c_str()), 0);
        become_nobody();
        expect_memory_works(pair);
        expect_event_for_an_earlier_completion(pair);
    });
}

TEST_F(RootsProcess, AsAGuestHasItsProtectionsRespected) {
    as_guest([](const LinkProcess& link) {
        become_nobody();
        ::prctl(PR_SET_DUMPABLE, 1UL);
        expect_protections_hold(Connection(IBV_QPT_RC, link));
    });
}

TEST_F(RootsProcess, AsAGuestGetsTheEventForAnEarlierCompletion) {
    as_guest([](const LinkProcess& link) {
        become_nobody();
        ::prctl(PR_SET_DUMPABLE, 1UL);
        expect_event_for_an_earlier_completion(Connection(IBV_QPT_RC, link));
    });
}

// The link is the first process of the namespace, from which this one cannot be seen.
TEST_F(RootsProcess, InAnotherPidNamespaceHasItsProtectionsRespected) {
    if (is_sanitized) GTEST_SKIP() << "the leak checker needs the /proc of its own namespace";
    if (!succeeds(start_child([] { ::_exit(::unshare(CLONE_NEWPID)); }))) {
        GTEST_SKIP() << "cannot make a PID namespace";
    }
    in_a_child([] {
        ASSERT_EQ(::unshare(CLONE_NEWPID), 0);
        const LinkProcess link("contained");
        expect_protections_hold(Connection(IBV_QPT_RC, link));
    });
}

}  // namespace
}  // namespace uroce::test
