// Programs on one link have one address, and must still not get at each other's connections.
#include <gtest/gtest.h>

#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

class ThreePrograms : public testing::TestWithParam<bool> {
protected:
    static EngineConfig config() {
        EngineConfig chosen = config_for(1);
        chosen.loopback = GetParam();
        return chosen;
    }

    // The PSNs are all 0, so only the NIC stands in the way.
    void aim_at_server(Qp& qp) {
        abi::QpAttributes attributes = usual_attributes();
        attributes.path.destination = address_of(1);
        attributes.destination_qpn = server.number();
        qp.bring_up(attributes);
    }

    bool reaches_server(Qp& qp) {
        server.post_receive(0, {buffer.whole()});
        qp.post({.sges = {buffer.whole()}});
        network.run_for(1s);
        return !server.receive_cq.drain().empty();
    }

    sim::Network network;
    Host host{network, config()};
    Buffer& buffer = host.make_buffer(64);
    Qp& client = host.make_qp({.owner = {0, 1}});
    Qp& server = host.make_qp({.owner = {0, 2}});
    Qp& intruder = host.make_qp({.owner = {0, 3}});
};

TEST_P(ThreePrograms, OnlyTheChosenPeerIsHeard) {
    connect(client, server);
    aim_at_server(intruder);
    EXPECT_FALSE(reaches_server(intruder));
    EXPECT_EQ(intruder.send_cq.drain().at(0).status, Status::retries_exceeded);
    EXPECT_TRUE(reaches_server(client));
}

TEST_P(ThreePrograms, ComingFirstDoesNotHelp) {
    aim_at_server(intruder);
    intruder.post({.sges = {buffer.whole()}});
    network.run_for(100us);
    connect(client, server);
    EXPECT_FALSE(reaches_server(intruder));
}

TEST_P(ThreePrograms, AFormerPeerIsShutOut) {
    connect(intruder, server);
    ASSERT_TRUE(reaches_server(intruder));
    server.move_to(abi::QpState::reset);
    abi::QpAttributes attributes = usual_attributes();
    attributes.send_psn = 1;
    connect(client, server, attributes);
    EXPECT_FALSE(reaches_server(intruder));
    EXPECT_TRUE(reaches_server(client));
}

TEST_P(ThreePrograms, NoneMaySpeakAsTheConnectionManager) {
    abi::QpAttributes attributes = usual_attributes();
    attributes.qkey = management_qkey;
    EXPECT_THROW(host.make_qp({.type = abi::QpType::ud}).bring_up(attributes), std::runtime_error);
}

INSTANTIATE_TEST_SUITE_P(OnLoopback, ThreePrograms, testing::Bool(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace uroce::test
