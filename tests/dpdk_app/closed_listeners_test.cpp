// How long the ports of closed listeners are remembered.
#include "dpdk_app/cm/closed_listeners.hpp"

#include "tests/roce_engine/management/two_managers.hpp"

namespace uroce::cm::test {
namespace {

TEST(ClosedListeners, DoNotPileUp) {
    ClosedListeners closed;
    for (std::uint16_t port = 1; port != 30'000; ++port) closed.add(port, 1, port * 100ms);
    EXPECT_EQ(closed.size(), 50U);
}

TEST(ClosedListeners, AreRememberedFromTheLatestClose) {
    ClosedListeners closed;
    closed.add(80, 1, 0s);
    closed.add(80, 2, 4900ms);
    EXPECT_EQ(closed.miss(80, 9899ms), 2U);
    EXPECT_EQ(closed.miss(80, 9900ms), std::nullopt);
}

class RememberedListening : public Listening {
protected:
    RememberedListening() { server.manager.remember_listeners_in(closed); }

    ClosedListeners closed;
};

TEST_F(RememberedListening, MayResumeALittleLateWhileItsProgramLives) {
    establish();
    server.program.must(abi::CmDestroy{listener});
    pass(1s);
    request(1);
    EXPECT_TRUE(server.outbox.empty());
    listener = server.program.listen({any_ipv4, port});
    pass(100ms);
    request(0);
    server.program.expect(Type::connect_request);

    server.program.must(abi::CmDestroy{listener});
    request(1);
    pass(500ms);
    client.outbox.clear();
    request(1);
    EXPECT_EQ(server.sent_message<Rej>().reason, RejectReason::invalid_service_id);
}

TEST_F(RememberedListening, MayBeginALittleLateOnAPortThatWasChosenForIt) {
    const abi::CmBound bound = server.program.must(server.program.binding({any_ipv4, 0}));
    active = client.program.route({client.ipv4}, {server.ipv4, bound.port});
    client.program.must(abi::CmConnect{active, client_qp});
    request(0);
    EXPECT_TRUE(server.outbox.empty());
    server.program.must(abi::CmListen{bound.id});
    pass(100ms);
    request(0);
    server.program.expect(Type::connect_request);
}

TEST_F(RememberedListening, EndsAtOnceWithItsProgram) {
    establish();
    server.program.die();
    server.sent<Dreq>();
    request(1);
    EXPECT_EQ(server.sent_message<Rej>().reason, RejectReason::invalid_service_id);
}

}  // namespace
}  // namespace uroce::cm::test
