// The stock librdmacm in a process that is limited or confined, or that has much open.
// test_librdmacm.py gives each of these a process of its own.
#include <grp.h>
#include <sys/syscall.h>

#include <thread>

#include "../../roce_engine/management/instructions.hpp"
#include "channel.hpp"

namespace uroce::test {
namespace {

void drop_root() {
    constexpr uid_t nobody = 65534;
    ASSERT_TRUE(::setgroups(0, nullptr) == 0 && ::setgid(nobody) == 0 && ::setuid(nobody) == 0);
}

void make_qp(rdma_cm_id* id) {
    ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    ASSERT_EQ(error_of(rdma_create_qp(id, nullptr, &attributes)), 0);
}

// From a new channel, across the cable.
void expect_connection(Channel& server, rdma_cm_id* listener) {
    Channel client;
    rdma_cm_id* active = client.route({right, port_of(listener)}, Address(left));
    make_qp(active);
    connect(active);
    rdma_cm_id* passive = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    make_qp(passive);
    ASSERT_EQ(error_of(rdma_accept(passive, nullptr)), 0);
    client.expect(RDMA_CM_EVENT_ESTABLISHED);
    server.expect(RDMA_CM_EVENT_ESTABLISHED);
}

// librdmacm opens a device only when a request comes, which is after the listening.
TEST(AServer, DropsRootOnceItListens) {
    Channel server;
    rdma_cm_id* listener = server.listen({"0.0.0.0", 80});
    drop_root();
    expect_connection(server, listener);
}

TEST(AServer, DropsRootOnceItHasAChannel) {
    Channel server;
    drop_root();
    expect_connection(server, server.listen(right));
}

TEST(AServer, DropsRootBeforeAnything) {
    drop_root();
    Channel server;
    expect_connection(server, server.listen(right));
}

TEST(AServer, ForksAWorkerThatDropsRoot) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    ASSERT_TRUE(ibv_open_device(devices[0]) != nullptr && ibv_open_device(devices[1]) != nullptr);
    const pid_t worker = ::fork();
    if (worker == 0) {
        drop_root();
        Channel server;
        expect_connection(server, server.listen(right));
        ::_exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    ::waitpid(worker, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST(AServer, IsJailedOnceItHasTheDevices) {
    ASSERT_NE(rdma_get_devices(nullptr), nullptr);
    std::filesystem::create_directories("jail/tmp");
    ASSERT_TRUE(::chroot("jail") == 0 && ::chdir("/") == 0);
    drop_root();
    Channel server;
    expect_connection(server, server.listen("0.0.0.0"));
    int devices = 0;
    ibv_free_device_list(ibv_get_device_list(&devices));
    EXPECT_EQ(devices, 2);
}

TEST(AServer, GoesOnWithoutItsMainThread) {
    ASSERT_NE(rdma_get_devices(nullptr), nullptr);
    // A folder this deep is reached through /proc.
    const std::string deep = std::filesystem::absolute(std::string(200, 'd'));
    std::filesystem::create_directory_symlink(std::getenv("UROCE_RUNTIME_DIR"), deep);
    ::setenv("UROCE_RUNTIME_DIR", deep.c_str(), 1);
    ASSERT_NE(rdma_get_devices(nullptr), nullptr);
    std::thread([] {
        while (std::filesystem::exists("/proc/self/fd/0")) std::this_thread::yield();
        Channel server;
        expect_connection(server, server.listen(right));
        ::_exit(HasFailure() ? 1 : 0);
    }).detach();
    ::syscall(SYS_exit, 0);
}

// Prints how many it got, for the caller to judge.
TEST(Endpoints, AreMadeUntilDescriptorsRunOut) {
    rdma_addrinfo* address = nullptr;
    const rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
    ASSERT_EQ(rdma_getaddrinfo("127.0.0.1", "7471", &hints, &address), 0);
    unsigned count = 0;
    ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1}};
    for (rdma_cm_id* id = nullptr; count < 2000; ++count) {
        ibv_qp_init_attr copy = attributes;
        if (rdma_create_ep(&id, address, nullptr, &copy) != 0) break;
    }
    EXPECT_TRUE(errno == EMFILE || errno == ENOMEM) << std::strerror(errno);
    std::printf("%u endpoints\n", count);
}

rdma_cm_id* new_id(rdma_event_channel* channel, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = nullptr;
    EXPECT_EQ(rdma_create_id(channel, &id, nullptr, space), 0);
    return id;
}

TEST(Cost, OfClosingAChannelThatStillHasAnId) {
    expect_same_cost([](unsigned ids) {
        rdma_event_channel* crowded = rdma_create_event_channel();
        for (unsigned made = 0; made < ids; ++made) new_id(crowded);
        rdma_event_channel* closing = rdma_create_event_channel();
        new_id(closing);
        return [closing] { rdma_destroy_event_channel(closing); };
    });
}

TEST(Cost, OfDestroyingAnIdAmongOthersJoins) {
    const auto scenario = [](unsigned joins) {
        rdma_event_channel* channel = rdma_create_event_channel();
        rdma_cm_id* member = new_id(channel, RDMA_PS_UDP);
        EXPECT_EQ(rdma_bind_addr(member, Address(left)), 0);
        for (unsigned made = 0; made < joins; ++made)
            EXPECT_EQ(rdma_join_multicast(member, Address("239.198.18.1"), nullptr), 0);
        return [id = new_id(channel)] { rdma_destroy_id(id); };
    };
    expect_same_cost(scenario, 300);
}

// `left` is first, and has the subnet, so it would be chosen if it answered.
TEST(ASuspendedLink, IsPassedOverAndThenUsedAgain) {
    Channel channel;
    EXPECT_EQ(link_of(channel.route("127.0.0.1")), "left");
    const pid_t link = suspend_left();
    // So many that a wait for each would outlast the caller's patience.
    for (int count = 0; count < 100; ++count) EXPECT_EQ(link_of(channel.route(right)), "right");
    connect(channel.route({right, port_of(channel.listen("0.0.0.0"))}));
    channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);

    ASSERT_EQ(::kill(link, SIGCONT), 0);
    run_uroce("stat left");
    EXPECT_EQ(link_of(Channel().route(right)), "left");
}

}  // namespace
}  // namespace uroce::test
