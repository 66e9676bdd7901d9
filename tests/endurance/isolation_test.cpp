// What one program or user cannot take from another: its share of the link, and its connections.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <deque>

#include "host_abi/cm.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/runtime_dir.hpp"
#include "tests/endurance/watching.hpp"

namespace uroce::test {
namespace {

constexpr uid_t guest = 65534;

UniqueFd own_pidfd() {
    return UniqueFd(static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0)));
}

bool a_newcomer_is_served() {
    Program verifier(keep_verifying);
    return verifier.advances() && verifier.ends_well();
}

// A link that may have few descriptors, so that a process can use up its share.
LinkProcess small_link(std::vector<std::string> options = {}) {
    return LinkProcess("small", std::move(options), {}, [] {
        const rlimit limit{1024, 1024};
        ::setrlimit(RLIMIT_NOFILE, &limit);
    });
}

// Holds all the channels that it can get, and takes a step when it has them.
void hoard_channels(const LinkProcess& link, Progress& progress) {
    ibv_context* context = open_device(link).release();
    while (ibv_create_comp_channel(context) != nullptr) {
    }
    EXPECT_EQ(errno, ENOMEM);
    progress.step();
    EXPECT_TRUE(eventually([&] { return progress.ending.load(); }));
}

TEST(Quotas, AProcessCannotTakeAllOfTheDescriptors) {
    const LinkProcess link = small_link();
    Program hoarder([&](Progress& progress) { hoard_channels(link, progress); });
    ASSERT_TRUE(eventually([&] { return hoarder.progress().steps != 0; }));
    std::vector<UniqueFd> idle_sockets(900);
    for (UniqueFd& socket : idle_sockets) socket = abi::RuntimeDir().connect(link.name());
    EXPECT_TRUE(a_newcomer_is_served());
    EXPECT_TRUE(hoarder.ends_well());
}

TEST(Quotas, OpeningTheDeviceAgainGivesNoMoreRoom) {
    const LinkProcess link("queues", {}, {"UROCE_HUGEPAGES=off"});
    const std::array contexts{open_device(link), open_device(link)};
    ibv_device_attr device{};
    must(ibv_query_device(contexts[0].get(), &device));
    std::vector<Owned<ibv_cq>> cqs;
    while (ibv_cq* cq = ibv_create_cq(contexts[0].get(), device.max_cqe, {}, nullptr, 0))
        cqs.emplace_back(cq);
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_EQ(cqs.size(), 63U) << "each is a little over 256 MiB, of 16 GiB";
    EXPECT_EQ(refusal(ibv_create_cq(contexts[1].get(), device.max_cqe, {}, nullptr, 0)), ENOMEM);
    EXPECT_TRUE(a_newcomer_is_served());
    cqs.pop_back();
    EXPECT_EQ(refusal(ibv_create_cq(contexts[1].get(), device.max_cqe, {}, nullptr, 0)), 0);
}

TEST(AnotherProgramsQp, CannotBeOfferedToAPeer) {
    const LinkProcess link("offered");
    Program verifier(keep_verifying);
    ASSERT_TRUE(verifier.advances());
    const UniqueFd socket = abi::RuntimeDir().connect(link.name());
    must(abi::call(socket.get(), abi::OpenCm{}, std::array{own_pidfd().get()}).error);
    const abi::CmParameters theirs{.qpn = verifier.progress().qpn};
    EXPECT_EQ(abi::call(socket.get(), abi::CmConnect{0, theirs}).error, EPERM);
    EXPECT_EQ(abi::call(socket.get(), abi::CmAccept{0, theirs}).error, EPERM);
    EXPECT_TRUE(verifier.ends_well());
}

TEST(AnXrcDomain, NeedsItsFileReallyOpened) {
    const LinkProcess link("named");
    const auto context = open_device(link);
    const UniqueFd path(::open(runtime_folder().c_str(), O_PATH));
    ibv_xrcd_init_attr attributes{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, path.get(),
                                  O_CREAT};
    EXPECT_EQ(refusal(ibv_open_xrcd(context.get(), &attributes)), EBADF);
}

class Guests : public testing::Test {
protected:
    void SetUp() override {
        if (::geteuid() != 0) GTEST_SKIP() << "being two users needs root";
        ::chmod(runtime_folder().c_str(), 0755);
    }

    static void become_guest() {
        check(::setgroups(0, nullptr) == 0 && ::setgid(guest) == 0 && ::setuid(guest) == 0,
              "setuid");
        ::prctl(PR_SET_DUMPABLE, 1);
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    }

    static bool as_guest(const std::function<void()>& body) {
        return succeeds(start_child([&] {
            become_guest();
            body();
        }));
    }

    const std::vector<std::string> admitted{"--group", std::to_string(guest)};
};

TEST_F(Guests, CannotConnectToTheRemotePeerOfAnotherUser) {
    const LinkProcess link("claimed", admitted);
    const Endpoint own(IBV_QPT_RC, link);
    ibv_ah_attr elsewhere = address_of(own.context.get());
    const std::array<std::uint8_t, 4> address{198, 18, 0, 9};
    std::ranges::copy(address, &elsewhere.grh.dgid.raw[12]);
    const auto guest_connects = [&](std::uint32_t qpn, int expected) {
        return as_guest([&] {
            const Endpoint theirs(IBV_QPT_RC, link);
            int error = 0;
            try {
                bring_up(theirs.qp.get(), elsewhere, qpn);
            } catch (const std::system_error& failure) {
                error = failure.code().value();
            }
            EXPECT_EQ(error, expected);
        });
    };
    bring_up(own.qp.get(), elsewhere, 77);
    EXPECT_TRUE(guest_connects(77, EADDRINUSE));
    EXPECT_TRUE(guest_connects(78, 0));
    must(set_state(own.qp.get(), IBV_QPS_ERR));
    EXPECT_TRUE(guest_connects(77, 0));
}

TEST_F(Guests, CannotPassAnotherFileForTheirMemory) {
    const LinkProcess link("deputy", admitted);
    EXPECT_TRUE(as_guest([&] {
        std::array<int, 2> ends{};
        check(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "socketpair");
        const auto open_with = [&](const char* path, const char* maps_path = "/proc/self/maps") {
            const UniqueFd file(::open(path, O_RDWR));
            const UniqueFd maps(::open(maps_path, O_RDONLY));
            check(file && maps, path);
            return abi::call(abi::RuntimeDir().connect(link.name()).get(), abi::OpenDevice{},
                             std::array{own_pidfd().get(), file.get(), ends[0], maps.get()})
                .error;
        };
        EXPECT_EQ(open_with("/proc/self/oom_score_adj"), EINVAL);
        EXPECT_EQ(open_with("/proc/self/mem", "/proc/self/status"), EINVAL);
        EXPECT_EQ(open_with("/proc/self/mem"), 0);
    }));
}

TEST_F(Guests, LeaveHalfOfTheLinkHoweverManyProcessesTheyHave) {
    const LinkProcess link = small_link(admitted);
    std::deque<Program> hoarders;
    for (unsigned count = 0; count != 2; ++count) {
        const Program& hoarder = hoarders.emplace_back([&](Progress& progress) {
            become_guest();
            hoard_channels(link, progress);
        });
        ASSERT_TRUE(eventually([&] { return hoarder.progress().steps != 0; }));
    }
    EXPECT_TRUE(as_guest([&] { EXPECT_THROW(open_device(link), std::system_error); }));
    EXPECT_TRUE(a_newcomer_is_served());
    for (Program& hoarder : hoarders) EXPECT_TRUE(hoarder.ends_well());
}

}  // namespace
}  // namespace uroce::test
