// The stock librdmacm on top of the provider. test_librdmacm.py runs this with two links, `left`
// and `right`, on one cable.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

namespace {

constexpr const char* left = "198.18.0.1";
constexpr const char* right = "198.18.0.2";
constexpr int patience_ms = 60'000;

struct Address {
    Address(const char* text, std::uint16_t port = 0) {
        const addrinfo hints{.ai_flags = AI_NUMERICHOST};
        addrinfo* found = nullptr;
        if (::getaddrinfo(text, std::to_string(port).c_str(), &hints, &found) != 0) std::abort();
        std::memcpy(&storage, found->ai_addr, found->ai_addrlen);
        ::freeaddrinfo(found);
    }
    operator sockaddr*() { return reinterpret_cast<sockaddr*>(&storage); }

    sockaddr_storage storage{};
};

int error_of(int result) {
    return result == 0 ? 0 : errno;
}

std::uint16_t port_of(rdma_cm_id* id) {
    return ntohs(rdma_get_src_port(id));
}

std::string link_of(const rdma_cm_id* id) {
    return id->verbs == nullptr ? "" : id->verbs->device->name;
}

std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

// A channel, which destroys its ids when it goes.
class Channel {
public:
    Channel() : raw(rdma_create_event_channel()) {
        if (raw == nullptr) throw std::system_error(errno, std::generic_category(), "no channel");
    }
    Channel(const Channel&) = delete;
    ~Channel() {
        for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
        rdma_destroy_event_channel(raw);
    }

    rdma_cm_id* make() {
        EXPECT_EQ(rdma_create_id(raw, &ids_.emplace_back(), nullptr, RDMA_PS_TCP), 0);
        return ids_.back();
    }

    void destroy(rdma_cm_id* id) {
        std::erase(ids_, id);
        EXPECT_EQ(rdma_destroy_id(id), 0);
    }

    rdma_cm_id* listen(Address address) {
        rdma_cm_id* id = make();
        EXPECT_EQ(error_of(rdma_bind_addr(id, address)), 0);
        EXPECT_EQ(error_of(rdma_listen(id, 0)), 0);
        return id;
    }

    rdma_cm_id* route(Address destination, sockaddr* source = nullptr) {
        rdma_cm_id* id = make();
        EXPECT_EQ(error_of(rdma_resolve_addr(id, source, destination, patience_ms)), 0);
        expect(RDMA_CM_EVENT_ADDR_RESOLVED);
        EXPECT_EQ(error_of(rdma_resolve_route(id, patience_ms)), 0);
        expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
        return id;
    }

    bool readable(int timeout_ms = 0) const {
        pollfd watched{raw->fd, POLLIN, 0};
        return ::poll(&watched, 1, timeout_ms) == 1;
    }

    // Returns whose event it was.
    rdma_cm_id* expect(rdma_cm_event_type type, int status = 0) {
        rdma_cm_event* event = nullptr;
        if (!readable(patience_ms) || rdma_get_cm_event(raw, &event) != 0) {
            throw std::runtime_error(std::string("no ") + rdma_event_str(type));
        }
        const rdma_cm_event seen = *event;
        const auto* text = static_cast<const char*>(seen.param.conn.private_data);
        private_text = text != nullptr ? text : "";
        rdma_ack_cm_event(event);
        if (seen.event == RDMA_CM_EVENT_TIMEWAIT_EXIT) return expect(type, status);
        if (seen.event == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back(seen.id);
        EXPECT_STREQ(rdma_event_str(seen.event), rdma_event_str(type));
        EXPECT_EQ(seen.status, status);
        return seen.id;
    }

    rdma_event_channel* raw;
    std::string private_text;

private:
    std::vector<rdma_cm_id*> ids_;
};

// For ids whose QP is the program's own business. None is needed to connect.
rdma_conn_param offer(const char* text = "") {
    static std::uint32_t last_qpn = 0x100;
    return {.private_data = text,
            .private_data_len = static_cast<std::uint8_t>(std::strlen(text)),
            .qp_num = ++last_qpn};
}

void connect(rdma_cm_id* id, const char* text = "") {
    rdma_conn_param parameters = offer(text);
    EXPECT_EQ(error_of(rdma_connect(id, &parameters)), 0);
}

rdma_cm_id* accept_next(Channel& channel) {
    rdma_cm_id* id = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    rdma_conn_param parameters = offer();
    EXPECT_EQ(error_of(rdma_accept(id, &parameters)), 0);
    return id;
}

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
        for (char state = 0; state != 'S' && result == -1; std::this_thread::yield()) {
            std::string ignored;
            std::ifstream("/proc/self/task/" + std::to_string(task_) + "/stat") >> ignored >>
                ignored >> state;
        }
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

TEST_F(Librdmacm, SignalsInterruptTheWaitUnlessTheyAskForARestart) {
    static std::atomic<bool> handled;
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

void uroce(const std::string& arguments) {
    EXPECT_EQ(std::system(("\"$UROCE\" " + arguments + " >/dev/null").c_str()), 0) << arguments;
}

void restart_right() {
    uroce("link add right --cable cable --address 198.18.0.2/24");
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
    uroce("fault left --drop 0.01");
    uroce("link del right");
    uroce("fault left --clear");
    restart_right();
    for (int ended = 0; ended < connections; ++ended) client.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Librdmacm, ARestartedLinkServesNewIds) {
    rdma_cm_id* old = server.listen(right);
    uroce("link del right");
    restart_right();
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL), old);
    ibv_pd* pd = ibv_alloc_pd(server.listen(right)->verbs);
    ASSERT_NE(pd, nullptr);
    EXPECT_EQ(ibv_dealloc_pd(pd), 0);
}

// Last, since it stops the links.
TEST_F(Librdmacm, AStoppedLinkIsARemovedDevice) {
    rdma_cm_id* everywhere = server.listen("0.0.0.0");
    rdma_cm_id* bound = server.listen(right);
    uroce("link del right");
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL), bound);
    EXPECT_EQ(error_of(rdma_listen(bound, 1)), ENODEV);

    connect(client.route({left, port_of(everywhere)}));
    server.destroy(server.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
    uroce("link del left");
    EXPECT_EQ(server.expect(RDMA_CM_EVENT_DEVICE_REMOVAL), everywhere);
    EXPECT_FALSE(server.readable());
}

}  // namespace
