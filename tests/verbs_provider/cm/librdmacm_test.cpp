// The stock librdmacm on top of the provider. test_librdmacm.py runs these in one process.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <list>
#include <optional>
#include <thread>

#include "channel.hpp"

namespace uroce::test {
namespace {

class Librdmacm : public testing::Test {
protected:
    Channel server;
    Channel client;
};

TEST_F(Librdmacm, AWildcardListensOnEveryLink) {
    rdma_cm_id* listener = server.listen("::");
    EXPECT_EQ(link_of(listener), "");
    for (const auto& [address, link] :
         {std::pair{left, "left"}, {right, "right"}, {"fd00:198:18::2", "right"}}) {
        rdma_cm_id* active = client.route({address, port_of(listener)});
        connect(active, address);
        rdma_cm_id* passive = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
        EXPECT_EQ(server.private_text, address);
        EXPECT_EQ(link_of(passive), link);
        EXPECT_EQ(rdma_get_dst_port(passive), rdma_get_src_port(active));
        EXPECT_EQ(std::memcmp(rdma_get_local_addr(passive), Address(address, port_of(listener)),
                              sizeof(sockaddr_in6)),
                  0);
    }
    EXPECT_EQ(entries_in("/proc/self/task"), 1);
}

TEST_F(Librdmacm, TheBoundAddressPicksTheLinkAndOtherwiseTheFirstThatReaches) {
    EXPECT_EQ(link_of(client.route(right)), "left");
    EXPECT_EQ(link_of(client.route(left, Address(right))), "right");
    EXPECT_EQ(link_of(client.route("127.0.0.1")), "left");
    EXPECT_EQ(error_of(rdma_bind_addr(client.make(), Address("198.18.0.3"))), EADDRNOTAVAIL);
    EXPECT_EQ(error_of(rdma_bind_addr(client.make(), Address("127.0.0.1"))), 0);

    rdma_cm_id* id = client.make();
    ASSERT_EQ(rdma_bind_addr(id, Address("0.0.0.0", 7000)), 0);
    ASSERT_EQ(rdma_resolve_addr(id, nullptr, Address(right), patience_ms), 0);
    client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(port_of(id), 7000);
    EXPECT_EQ(error_of(rdma_bind_addr(client.make(), Address(right, 7000))), 0);
}

TEST_F(Librdmacm, AWildcardThatConflictsOnOneLinkHoldsNoOther) {
    const std::uint16_t port = port_of(server.listen(right));
    EXPECT_EQ(error_of(rdma_bind_addr(client.make(), Address("0.0.0.0", port))), EADDRINUSE);
    EXPECT_EQ(error_of(rdma_bind_addr(client.make(), Address(left, port))), 0);
}

TEST_F(Librdmacm, OptionsTakeEffect) {
    const auto set = [](rdma_cm_id* id, int name, auto value) {
        return error_of(rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value));
    };
    for (int count = 0; count < 2; ++count) {
        rdma_cm_id* id = server.make();
        EXPECT_EQ(set(id, RDMA_OPTION_ID_REUSEADDR, 1), 0);
        EXPECT_EQ(set(id, RDMA_OPTION_ID_AFONLY, 1), 0);
        EXPECT_EQ(error_of(rdma_bind_addr(id, Address("::", 7000))), 0);
    }
    server.listen({right, 7000});

    rdma_cm_id* active = client.make();
    EXPECT_EQ(set(active, RDMA_OPTION_ID_TOS, 104), EINVAL);  // it is one byte
    EXPECT_EQ(set(active, 99, 1), ENOSYS);
    EXPECT_EQ(set(active, RDMA_OPTION_ID_TOS, std::uint8_t{104}), 0);
    ASSERT_EQ(rdma_resolve_addr(active, nullptr, Address(right, 7000), patience_ms), 0);
    client.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    EXPECT_EQ(set(active, RDMA_OPTION_ID_ACK_TIMEOUT, std::uint8_t{11}), 0);
    ASSERT_EQ(rdma_resolve_route(active, patience_ms), 0);
    connect(active);
    rdma_cm_id* passive = server.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_EQ(passive->route.path_rec->traffic_class, 104);
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS};
    int mask = 0;
    ASSERT_EQ(rdma_init_qp_attr(passive, &attributes, &mask), 0);
    EXPECT_EQ(attributes.timeout, 11);
}

TEST_F(Librdmacm, ARejectionCarriesItsReason) {
    connect(client.route({right, port_of(server.listen(right))}));
    ASSERT_EQ(rdma_reject(server.expect(RDMA_CM_EVENT_CONNECT_REQUEST), "full", 4), 0);
    client.expect(RDMA_CM_EVENT_REJECTED, 28);
    EXPECT_EQ(client.private_text, "full");
}

TEST_F(Librdmacm, TheDescriptorIsReadableExactlyWhileAnEventWaits) {
    ::fcntl(client.raw->fd, F_SETFL, O_NONBLOCK);
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(error_of(rdma_get_cm_event(client.raw, &event)), EAGAIN);
    const std::array ids{client.make(), client.make(), client.make()};
    for (rdma_cm_id* id : ids) ASSERT_EQ(rdma_resolve_addr(id, nullptr, Address(left), 100), 0);
    client.destroy(ids[0]);
    EXPECT_EQ(client.expect(RDMA_CM_EVENT_ADDR_RESOLVED), ids[1]);
    EXPECT_TRUE(client.readable());
    ASSERT_EQ(rdma_migrate_id(ids[2], server.raw), 0);
    EXPECT_FALSE(client.readable());
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_ADDR_RESOLVED), ids[2]);
    EXPECT_FALSE(server.readable());
    ASSERT_EQ(rdma_resolve_route(ids[2], 100), 0);
    EXPECT_TRUE(server.readable());
    client.destroy(ids[2]);
    EXPECT_FALSE(server.readable());
}

// A thread that is blocked in rdma_get_cm_event.
class Waiter {
public:
    explicit Waiter(rdma_event_channel* channel)
        : thread([this, channel] {
              task_ = ::gettid();
              rdma_cm_event* event = nullptr;
              result = error_of(rdma_get_cm_event(channel, &event));
              if (result == 0) rdma_ack_cm_event(event);
          }) {
        until_blocked();
    }

    void until_blocked() const {
        while (state_of(task_) != 'S' && result == -1) std::this_thread::yield();
    }

private:
    std::atomic<pid_t> task_ = 0;

public:
    std::atomic<int> result = -1;
    std::thread thread;
};

TEST_F(Librdmacm, AWaitingThreadOutlastsItsChannelAndCanBeCancelled) {
    std::optional<Channel> channel(std::in_place);
    channel->listen(left);
    Waiter waiter(channel->raw);
    channel.reset();
    client.route(left);
    ::pthread_cancel(waiter.thread.native_handle());
    waiter.thread.join();
    EXPECT_EQ(waiter.result, -1);
    client.route(left);
}

// As rping's event thread does, while its main thread cleans up. The suspended link holds that
// thread inside rdma_destroy_id, from where it goes straight on to close the channel.
TEST_F(Librdmacm, AThreadThatBeginsToWaitJustBeforeItsChannelClosesGetsNoError) {
    client.listen(left);
    std::optional<Channel> channel(std::in_place);
    channel->listen(left);
    rdma_event_channel* raw = channel->raw;
    const pid_t link = suspend_left();
    std::atomic<pid_t> closer_task = 0;
    std::thread closer([&] {
        closer_task = ::gettid();
        channel.reset();
    });
    while (closer_task == 0 || state_of(closer_task) != 'S') std::this_thread::yield();
    Waiter waiter(raw);
    ::kill(link, SIGCONT);
    closer.join();
    waiter.until_blocked();
    ::pthread_cancel(waiter.thread.native_handle());
    waiter.thread.join();
    EXPECT_EQ(waiter.result, -1);
}

TEST_F(Librdmacm, SignalsInterruptTheWaitUnlessTheyAskForARestart) {
    static std::atomic<bool> handled;
    // As many servers have for SIGINT. It must not make other signals interrupt.
    struct sigaction interrupting {};
    interrupting.sa_handler = [](int) {};
    ::sigaction(SIGUSR2, &interrupting, nullptr);
    for (const int flags : {0, SA_RESTART}) {
        struct sigaction action {};
        action.sa_handler = [](int) { handled = true; };
        action.sa_flags = flags;
        ::sigaction(SIGUSR1, &action, nullptr);
        Channel channel;
        Waiter waiter(channel.raw);
        handled = false;
        ::pthread_kill(waiter.thread.native_handle(), SIGUSR1);
        while (!handled) std::this_thread::yield();
        waiter.until_blocked();
        ASSERT_EQ(rdma_resolve_addr(channel.make(), nullptr, Address(left), 100), 0);
        waiter.thread.join();
        EXPECT_EQ(waiter.result, flags == 0 ? EINTR : 0);
    }
}

TEST_F(Librdmacm, AHandlerThatIsInstalledDuringAWaitInterruptsIt) {
    std::signal(SIGUSR1, SIG_IGN);
    std::signal(SIGUSR2, SIG_IGN);
    Channel channel;
    Waiter waiter(channel.raw);
    struct sigaction action {};
    action.sa_handler = [](int) {};
    ::sigaction(SIGUSR1, &action, nullptr);
    ::pthread_kill(waiter.thread.native_handle(), SIGUSR1);
    waiter.thread.join();
    EXPECT_EQ(waiter.result, EINTR);
}

TEST_F(Librdmacm, AForkedChildHasItsOwnIdsAndItsDeathDisconnectsThemAll) {
    constexpr int connections = 600;
    rdma_cm_id* listener = server.listen(right);
    const pid_t child = ::fork();
    if (child == 0) {
        ::alarm(patience_ms / 1000);
        const Address target(right, port_of(listener));
        EXPECT_EQ(error_of(rdma_destroy_id(listener)), EACCES);
        Channel own;
        for (int count = 0; count < connections && !HasFailure(); ++count) {
            connect(own.route(target));
            EXPECT_EQ(rdma_establish(own.expect(RDMA_CM_EVENT_CONNECT_RESPONSE)), 0);
        }
        ::raise(SIGKILL);
    }
    for (int count = 0; count < connections; ++count) {
        accept_next(server);
        server.expect(RDMA_CM_EVENT_ESTABLISHED);
    }
    for (int count = 0; count < connections; ++count) server.expect(RDMA_CM_EVENT_DISCONNECTED);
    ::waitpid(child, nullptr, 0);
}

TEST_F(Librdmacm, ChannelsLeaveNoDescriptorBehind) {
    client.route(left);
    const auto before = entries_in("/proc/self/fd");
    for (int count = 0; count < 50; ++count) Channel().listen("0.0.0.0");
    EXPECT_EQ(entries_in("/proc/self/fd"), before);
}

// As a daemon does with all that it has inherited.
TEST_F(Librdmacm, ADescriptorMayBeClosedBehindTheLibrarysBack) {
    rdma_event_channel* lost = rdma_create_event_channel();
    ::close(lost->fd);
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(error_of(rdma_get_cm_event(lost, &event)), EBADF);
    Channel next;
    EXPECT_EQ(next.raw->fd, lost->fd);
    next.route(left);
    std::free(lost);
}

void restart_right() {
    run_uroce("link add right --cable cable --address 198.18.0.2/24");
}

TEST_F(Librdmacm, AStoppingLinkDisconnectsEveryPeerDespiteLoss) {
    constexpr int connections = 1000;
    rdma_cm_id* listener = server.listen(right);
    for (int made = 0; made < connections; ++made) {
        connect(client.route({right, port_of(listener)}, Address(left)));
        accept_next(server);
        ASSERT_EQ(rdma_establish(client.expect(RDMA_CM_EVENT_CONNECT_RESPONSE)), 0);
        server.expect(RDMA_CM_EVENT_ESTABLISHED);
    }
    run_uroce("fault left --drop 0.01");
    run_uroce("link del right");
    run_uroce("fault left --clear");
    restart_right();
    for (int ended = 0; ended < connections; ++ended) client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Librdmacm, ARestartedLinkServesNewIds) {
    rdma_cm_id* old = server.listen(right);
    run_uroce("link del right");
    restart_right();
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL), old);
    ibv_pd* pd = ibv_alloc_pd(server.listen(right)->verbs);
    ASSERT_NE(pd, nullptr);
    EXPECT_EQ(ibv_dealloc_pd(pd), 0);
}

// The request comes before the server has looked at its channel, and must not be refused.
TEST_F(Librdmacm, AWildcardListenerServesARestartedLink) {
    rdma_cm_id* listener = client.listen("0.0.0.0");
    ASSERT_EQ(rdma_migrate_id(listener, server.raw), 0);
    const std::uint16_t port = port_of(listener);
    run_uroce("link del right");
    restart_right();
    connect(client.route({right, port}, Address(left)));
    EXPECT_FALSE(client.readable(300));
    EXPECT_EQ(link_of(server.expect(RDMA_CM_EVENT_CONNECT_REQUEST)), "right");
    EXPECT_FALSE(server.readable());
}

// More than Linux lets one file wake through a nested epoll set.
TEST_F(Librdmacm, EachOfManyChannelsInAnEpollSetHearsOfItsLinksEnd) {
    const int set = ::epoll_create1(EPOLL_CLOEXEC);
    std::list<Channel> channels(600);
    for (Channel& channel : channels) {
        epoll_event interest{EPOLLIN, {.ptr = &channel}};
        ASSERT_EQ(::epoll_ctl(set, EPOLL_CTL_ADD, channel.raw->fd, &interest), 0);
        channel.listen(right);
    }
    epoll_event ready{};
    EXPECT_EQ(::epoll_wait(set, &ready, 1, 0), 0);
    run_uroce("link del right");
    restart_right();
    for (std::size_t heard = 0; heard < channels.size(); ++heard) {
        ASSERT_EQ(::epoll_wait(set, &ready, 1, 0), 1);
        static_cast<Channel*>(ready.data.ptr)->expect(RDMA_CM_EVENT_DEVICE_REMOVAL);
    }
    EXPECT_EQ(::epoll_wait(set, &ready, 1, 0), 0);
    channels.front().route(left, Address(right));
    ::close(set);
}

// Last, since it stops the links.
TEST_F(Librdmacm, AStoppedLinkIsARemovedDevice) {
    rdma_cm_id* everywhere = server.listen("0.0.0.0");
    rdma_cm_id* bound = server.listen(right);
    run_uroce("link del right");
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL), bound);
    EXPECT_EQ(error_of(rdma_listen(bound, 1)), ENODEV);

    connect(client.route({left, port_of(everywhere)}));
    server.destroy(server.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
    run_uroce("link del left");
    // As with the kernel, a listener on a wildcard belongs to no device.
    rdma_cm_event* event = nullptr;
    ASSERT_EQ(::fcntl(server.raw->fd, F_SETFL, O_NONBLOCK), 0);
    EXPECT_EQ(error_of(rdma_get_cm_event(server.raw, &event)), EAGAIN);
    EXPECT_FALSE(server.readable());
}

}  // namespace
}  // namespace uroce::test
