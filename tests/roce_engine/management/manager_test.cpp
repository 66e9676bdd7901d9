// Ports, address resolution, channels, and the limits on them.
#include <set>

#include "two_managers.hpp"

namespace uroce::cm::test {
namespace {

using abi::QpType;

class Ports : public TwoManagers {
protected:
    int bind(const Gid& address, const abi::CmOptions& options = {}, QpType type = QpType::rc) {
        const auto bound =
            server.program.attempt(server.program.binding({address, port}, type, options));
        last = bound.reply.id;
        return bound.error;
    }

    Handle last = 0;
};

TEST_F(Ports, ConflictWhereTheirAddressesOverlap) {
    EXPECT_EQ(bind(server.ipv4), 0);
    const Handle first = last;
    EXPECT_EQ(bind(server.ipv4), EADDRINUSE);
    EXPECT_EQ(bind(any_ipv4), EADDRINUSE);
    EXPECT_EQ(bind(any_ipv6), EADDRINUSE);
    EXPECT_EQ(bind(any_ipv6, {.ipv6_only = 1}), 0);
    EXPECT_EQ(bind(server.ipv6), EADDRINUSE);
    EXPECT_EQ(bind(server.ipv4, {}, QpType::ud), 0);
    EXPECT_EQ(bind(client.ipv4), EADDRNOTAVAIL);
    server.program.must(abi::CmDestroy{first});
    EXPECT_EQ(bind(any_ipv4), 0);
}

TEST_F(Ports, AreSharedByReuseUntilOneListens) {
    EXPECT_EQ(bind(server.ipv4, {.reuse_address = 1}), 0);
    const Handle first = last;
    EXPECT_EQ(bind(server.ipv4), EADDRINUSE);
    EXPECT_EQ(bind(server.ipv4, {.reuse_address = 1}), 0);
    EXPECT_EQ(server.program.error_of(abi::CmListen{first}), EADDRINUSE);
    server.program.must(abi::CmDestroy{last});
    server.program.must(abi::CmListen{first});
    EXPECT_EQ(bind(server.ipv4, {.reuse_address = 1}), EADDRINUSE);
}

TEST_F(Ports, OfTheIpv6WildcardTakeIpv4UnlessToldNotTo) {
    for (const std::uint8_t ipv6_only : {std::uint8_t{1}, std::uint8_t{0}}) {
        bind(any_ipv6);
        server.program.must(abi::CmSetOptions{last, {.ipv6_only = ipv6_only}});
        server.program.must(abi::CmListen{last});
        send_req();
        to_server<Req>();
        EXPECT_EQ(server.program.take_all(), ipv6_only ? Types{} : Types{Type::connect_request});
        server.program.must(abi::CmDestroy{last});
    }
}

TEST_F(Ports, ThatAreEphemeralAreDistinctAndHighWhileTheyLast) {
    std::set<std::uint16_t> ports;
    for (int count = 0; count < 32768; ++count) {
        ports.insert(server.program.must(server.program.binding({server.ipv4})).port);
    }
    EXPECT_EQ(ports.size(), 32768U);
    EXPECT_EQ(*ports.begin(), 32768);
    const std::uint16_t next = server.program.must(server.program.binding({server.ipv4})).port;
    EXPECT_TRUE(next >= 1024 && next < 32768) << next;
}

class Resolving : public TwoManagers {
protected:
    void start(Reachability neighbours, std::uint32_t timeout_ms) {
        client.neighbours = neighbours;
        active = client.program.must(client.program.binding({any_ipv4})).id;
        client.program.must(
            abi::CmResolveAddress{active, client.ipv4, {server.ipv4, port}, timeout_ms});
    }
};

TEST_F(Resolving, EndsSoonAfterTheNeighbourAnswers) {
    start(Reachability::pending, 2000);
    pass(500ms);
    EXPECT_EQ(client.program.error_of(abi::CmResolveRoute{active}), EINVAL);
    client.neighbours = Reachability::resolved;
    pass(10ms);
    client.program.expect(Type::address_resolved);
    EXPECT_EQ(client.program.must(abi::CmQuery{active}).source.ip, client.ipv4);
    EXPECT_EQ(next_deadline(), never);
}

TEST_F(Resolving, FailsWithinTheTimeoutAndMayBeTriedAgain) {
    start(Reachability::pending, 500);
    pass(499ms);
    client.program.expect(Type::address_error, -ETIMEDOUT);
    client.neighbours = Reachability::resolved;
    client.program.must(abi::CmResolveAddress{active, client.ipv4, {server.ipv4, port}, 500});
    client.program.expect(Type::address_resolved);
}

TEST_F(Resolving, DoesNotWaitOutALongTimeoutForAnAbsentHost) {
    start(Reachability::unreachable, 600'000);
    pass(4s);
    client.program.expect(Type::address_error, -EHOSTUNREACH);
}

TEST_F(Resolving, StopsWhenTheIdIsDestroyed) {
    start(Reachability::pending, 500);
    client.program.must(abi::CmDestroy{active});
    pass(1s);
    EXPECT_EQ(client.program.take_all(), Types{});
}

TEST_F(Listening, BeyondTheBacklogMakesClientsTryAgain) {
    server.program.listen({any_ipv4, port}, QpType::rc, 2);
    request(3);
    EXPECT_TRUE(server.outbox.empty());
    EXPECT_EQ(server.program.take_all(), Types(2, Type::connect_request));
    pass(100ms);
    request(0);
    EXPECT_EQ(server.program.take_all(), Types(1, Type::connect_request));
}

TEST_F(Listening, ThatEndsRejectsTheRequestsThatItNeverRead) {
    listener = server.program.listen({any_ipv4, port});
    request(2);
    passive = server.program.expect(Type::connect_request).id;
    server.program.must(abi::CmDestroy{listener});
    EXPECT_TRUE(server.awake.empty());
    to_client<Rej>();
    client.program.expect(Type::rejected, 28);
    server.program.must(abi::CmAccept{passive, server_qp});
    EXPECT_EQ(server.manager.id_count(), 1U);
}

TEST_F(Listening, MovesToAnotherChannelWithItsUnreadRequests) {
    listener = server.program.listen({any_ipv4, port});
    request(2);
    const Handle old_channel = server.program.channel;
    EXPECT_EQ(server.awake, std::set{old_channel});
    server.program.channel = server.program.must(abi::CmCreateChannel{}).handle;
    server.program.must(abi::CmMigrate{listener, server.program.channel});
    server.program.must(abi::CmDestroyChannel{old_channel});
    server.program.expect(Type::connect_request);
    EXPECT_EQ(server.awake, std::set{server.program.channel});
    passive = server.program.expect(Type::connect_request).id;
    EXPECT_TRUE(server.awake.empty());
    server.program.must(abi::CmAccept{passive, server_qp});
}

TEST_F(Listening, KeepsNoMoreOfAFloodThanItsBacklog) {
    server.program.listen({any_ipv4, port});
    send_req();
    Req flood = client.sent_message<Req>();
    for (flood.local_id = 1; flood.local_id <= 20'000; ++flood.local_id) {
        flood.qpn = flood.local_id;
        server.receive(flood, client.ipv4);
    }
    EXPECT_EQ(server.manager.connection_count(), abi::max_cm_backlog);
    EXPECT_EQ(server.manager.counters().requests_dropped, 20'000 - abi::max_cm_backlog);
}

TEST_F(Listening, RemembersOnlySoManyRejectedRequests) {
    server.program.listen({any_ipv4, port});
    send_req();
    Req flood = client.sent_message<Req>();
    for (flood.local_id = 1; flood.local_id <= max_finished_connections + 100; ++flood.local_id) {
        server.receive(flood, client.ipv4);
        server.program.must(abi::CmDestroy{server.program.expect(Type::connect_request).id});
        server.outbox.clear();
    }
    EXPECT_EQ(server.manager.connection_count(), max_finished_connections);
}

using Sessions = TwoManagers;

TEST_F(Sessions, CannotNameEachOthersIdsOrChannels) {
    establish();
    Program other(server.manager, now);
    EXPECT_EQ(other.error_of(abi::CmDisconnect{passive}), EINVAL);
    EXPECT_EQ(other.error_of(abi::CmDestroy{listener}), EINVAL);
    EXPECT_EQ(other.error_of(abi::CmTakeEvent{server.program.channel}), EINVAL);
    EXPECT_EQ(other.error_of(server.program.binding({any_ipv4})), EINVAL);
    EXPECT_EQ(server.program.error_of(abi::CmMigrate{passive, other.channel}), EINVAL);
    EXPECT_TRUE(server.outbox.empty());
}

TEST_F(Sessions, JoinGroupsAndLeavingWithdrawsTheEvent) {
    const Gid group = ip("239.1.2.3");
    const Handle id = client.program.must(client.program.binding({client.ipv4}, QpType::ud)).id;
    EXPECT_EQ(client.program.error_of(abi::CmJoin{id, server.ipv4, 1}), EINVAL);
    client.program.must(abi::CmJoin{id, group, 1});
    client.program.must(abi::CmJoin{id, group, 2});
    client.program.must(abi::CmLeave{id, 1});
    EXPECT_EQ(client.awake, std::set{client.program.channel});
    const CmEvent joined = client.program.expect(Type::multicast_join);
    EXPECT_EQ(joined.group, 2U);
    EXPECT_EQ(joined.path.destination, group);
    EXPECT_EQ(joined.parameters.qpn, 0xffffffU);
}

// Forty connections are made and ended over a wire that loses, repeats and delays datagrams.
class BadWire : public TwoManagers, public testing::WithParamInterface<int> {
protected:
    static constexpr std::uint32_t connection_count = 40;

    void transmit(Host& sender) {
        for (; !sender.outbox.empty(); sender.outbox.pop_front()) {
            for (int copies = chance(10) ? 2 : 1; copies > 0; --copies) {
                const Time delay = chance(20) ? Time(random() % 300'000'000) : 10us;
                if (!chance(20))
                    wire.emplace(now + delay, std::pair(&sender, sender.outbox.front()));
            }
        }
    }

    // Either side may be the one to disconnect, or both.
    void react(Host& host) {
        while (const auto event = host.program.take()) {
            stories[{&host, event->id}].push_back(event->type);
            if (event->type == Type::connect_request) {
                host.program.must(abi::CmAccept{event->id, {.qpn = event->parameters.qpn + 100}});
            } else if (event->type == Type::connect_response) {
                host.program.must(abi::CmAccept{event->id});
                if (chance(50)) host.program.must(abi::CmDisconnect{event->id});
            } else if (event->type == Type::established) {
                host.program.must(abi::CmDisconnect{event->id});
            }
        }
        transmit(host);
    }

    bool chance(unsigned percent) { return random() % 100 < percent; }

    std::mt19937_64 random{static_cast<std::uint64_t>(GetParam())};
    std::multimap<Time, std::pair<Host*, ManagementDatagram>> wire;
    std::map<std::pair<Host*, Handle>, Types> stories;
};

TEST_P(BadWire, EveryConnectionIsMadeOnceAndEndedOnce) {
    server.program.listen({any_ipv4, port});
    for (std::uint32_t qpn = 1; qpn <= connection_count; ++qpn) send_req({.qpn = qpn});
    react(client);
    while (!wire.empty() || next_deadline() != never) {
        pass(std::min(wire.empty() ? never : wire.begin()->first, next_deadline()) - now);
        for (; !wire.empty() && wire.begin()->first <= now; wire.erase(wire.begin())) {
            const auto& [sender, datagram] = wire.begin()->second;
            (sender == &client ? server : client).receive(datagram, *sender);
        }
        react(client);
        react(server);
    }
    const Types client_story{Type::connect_response, Type::disconnected, Type::time_wait_exit};
    const Types server_story{Type::connect_request, Type::established, Type::disconnected,
                             Type::time_wait_exit};
    EXPECT_EQ(stories.size(), 2 * connection_count);
    for (const auto& [who, story] : stories) {
        EXPECT_EQ(story, who.first == &client ? client_story : server_story);
    }
    EXPECT_GT(client.manager.counters().retransmits, 0U);
    EXPECT_EQ(client.manager.connection_count() + server.manager.connection_count(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, BadWire, testing::Range(0, 50));

}  // namespace
}  // namespace uroce::cm::test
