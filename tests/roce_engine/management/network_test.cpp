// Whole engines in virtual time, whose QPs are connected with nothing but packets between them.
#include "program.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::cm::test {
namespace {

using namespace std::chrono_literals;
using abi::QpState;
using uroce::test::address_of;
using uroce::test::Buffer;
using uroce::test::Qp;

constexpr std::uint16_t port = 7174;

// An engine with its connection manager, and a program that does what librdmacm would.
class Machine final : IdsHost, DatagramSender {
public:
    Machine(sim::Network& network, unsigned number)
        : host(network, uroce::test::config_for(number)),
          manager_(*this, *this, describe(host.engine.config()), Randomness(number)),
          program(manager_, now_) {
        host.management_hook = [this](const ManagementDatagram& arrived) {
            inbox_.push_back(arrived);
        };
    }

    bool has_work() const { return !inbox_.empty() || (unconfirmed_ && !qp.events.empty()); }
    Time next_deadline() const { return manager_.next_deadline(); }

    void work() {
        now_ = host.network.now();
        for (const ManagementDatagram& arrived : std::exchange(inbox_, {})) {
            manager_.handle(arrived, now_);
        }
        manager_.handle_timeout(now_);
        while (const auto event = program.take()) react(*event);
        if (has_work()) {
            EXPECT_EQ(qp.events.front(), abi::AsyncEventType::communication_established);
            program.must(abi::CmNotify{id});
            react(program.expect(Type::established));
        }
    }

    void dial(const Gid& source, const Gid& destination) {
        id = program.must(program.binding({source})).id;
        program.must(abi::CmResolveAddress{id, source, {destination, port}, 2000});
    }

    bool saw(Type type) const { return std::ranges::count(story, type) != 0; }

    uroce::test::Host host;
    Qp& qp = host.make_qp();
    Handle id = 0;
    Types story;

private:
    static abi::LinkInfo describe(const EngineConfig& config) {
        abi::LinkInfo link{.max_path_mtu_bytes = config.max_path_mtu};
        for (const auto& address : config.addresses) link.addresses[link.address_count++] = address;
        return link;
    }

    void send(const ManagementDatagram& datagram) override {
        host.engine.send_management(datagram);
    }
    Reachability resolve(const AddressPair& pair) override {
        return host.engine.resolve(pair, now_);
    }
    void wake(Handle) override {}
    void lull(Handle) override {}

    void move_qp(std::initializer_list<QpState> states) {
        for (const QpState state : states) {
            const abi::CmQpChange change = program.must(abi::CmQpAttributes{id, state});
            const auto refusal = qp.modify(change.attributes, change.mask);
            EXPECT_FALSE(refusal) << refusal.value().explanation;
        }
    }

    void react(const CmEvent& event) {
        story.push_back(event.type);
        id = event.id;
        const abi::CmParameters offer{.qpn = qp.number(),
                                      .responder_resources = 1,
                                      .initiator_depth = 1,
                                      .retry_count = 7,
                                      .rnr_retry = 7};
        if (event.type == Type::address_resolved) {
            program.must(abi::CmResolveRoute{id});
        } else if (event.type == Type::route_resolved) {
            program.must(abi::CmConnect{id, offer});
        } else if (event.type == Type::connect_request) {
            move_qp({QpState::init, QpState::rtr});
            program.must(abi::CmAccept{id, offer});
            unconfirmed_ = true;
        } else if (event.type == Type::connect_response) {
            move_qp({QpState::init, QpState::rtr, QpState::rts});
            program.must(abi::CmAccept{id});
        } else if (event.type == Type::established) {
            move_qp({QpState::rts});
            unconfirmed_ = false;
        }
    }

    Time now_{};
    std::vector<ManagementDatagram> inbox_;
    bool unconfirmed_ = false;
    Manager manager_;

public:
    Program program;
};

class OnTheNetwork : public testing::TestWithParam<int> {
protected:
    // False if `done` does not hold within a virtual minute.
    bool run_until(const std::function<bool()>& done) {
        const Time end = network.now() + 1min;
        for (;;) {
            client.work();
            server.work();
            if (done() || network.now() >= end) return done();
            network.step(std::min({client.next_deadline(), server.next_deadline(), end}));
        }
    }

    // Writes to the peer and reads the same bytes back.
    void move_data(Machine& from, Machine& to) {
        constexpr std::size_t bytes = 5000;
        Buffer& source = from.host.make_buffer(bytes);
        Buffer& echo = from.host.make_buffer(bytes);
        const Buffer& target = to.host.make_buffer(bytes);
        for (std::size_t at = 0; at < bytes; ++at) source.bytes[at] = std::byte(at % 251 + 1);
        from.qp.post({1, abi::WorkOpcode::write, {source.whole()}, target.remote(), 0});
        from.qp.post({2, abi::WorkOpcode::read, {echo.whole()}, target.remote()});
        std::optional<abi::Completion> completion;
        ASSERT_TRUE(run_until([&] { return completion || (completion = from.qp.send_cq.poll()); }));
        EXPECT_EQ(completion.value().status, abi::CompletionStatus::success);
        EXPECT_EQ(echo.bytes, source.bytes);
    }

    sim::Network network{static_cast<std::uint64_t>(GetParam())};
    Machine client{network, 1};
    Machine server{network, 2};
};

TEST_P(OnTheNetwork, QpsConnectMoveDataAndPartDespiteAFifthOfFramesLost) {
    const bool ipv6 = GetParam() % 2 != 0;
    network.impairments = {.drop = 0.2, .duplicate = 0.05, .reorder = 0.05};
    server.program.listen({any_ipv6, port});
    client.dial(address_of(1, ipv6), address_of(2, ipv6));
    ASSERT_TRUE(run_until([&] { return client.saw(Type::connect_response); }));
    move_data(client, server);
    ASSERT_TRUE(server.saw(Type::established));  // by the RTU, or else by the data
    move_data(server, client);

    client.program.must(abi::CmDisconnect{client.id});
    EXPECT_TRUE(run_until(
        [&] { return client.saw(Type::time_wait_exit) && server.saw(Type::time_wait_exit); }));
    EXPECT_EQ(client.story,
              (Types{Type::address_resolved, Type::route_resolved, Type::connect_response,
                     Type::disconnected, Type::time_wait_exit}));
    EXPECT_EQ(server.story, (Types{Type::connect_request, Type::established, Type::disconnected,
                                   Type::time_wait_exit}));
}

INSTANTIATE_TEST_SUITE_P(Seeds, OnTheNetwork, testing::Range(0, 30));

using NobodyThere = OnTheNetwork;

TEST_P(NobodyThere, NoListenerIsRejectedAtOnce) {
    client.dial(address_of(1), address_of(2));
    EXPECT_TRUE(run_until([&] { return client.saw(Type::rejected); }));
    EXPECT_LT(network.now(), 1ms);
}

TEST_P(NobodyThere, NoHostIsAnErrorWithinTheTimeout) {
    client.dial(address_of(1), address_of(3));
    EXPECT_TRUE(run_until([&] { return client.saw(Type::address_error); }));
    EXPECT_LT(network.now(), 2s);
}

INSTANTIATE_TEST_SUITE_P(OneSeed, NobodyThere, testing::Values(0));

}  // namespace
}  // namespace uroce::cm::test
