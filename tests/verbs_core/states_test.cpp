// The QP state machine, and what it says when it refuses.
#include <cerrno>

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

namespace mask = abi::qp_mask;

class States : public Script {
protected:
    // What a new QP is told when it asks to go from `from` to `to` with `attributes`.
    std::string refusal(QpState from, QpState to, std::uint32_t bits, QpType type = QpType::rc) {
        Qp& qp = host.make_qp({type});
        abi::QpAttributes good = usual_attributes();
        good.path.destination = address_of(2);
        qp.bring_up(good, from);
        if (from > QpState::rts) qp.move_to(from);
        attributes.state = to;
        const std::optional<Refusal> refused = qp.modify(attributes, mask::state | bits);
        EXPECT_EQ(qp.pair.state(), refused ? from : to);
        if (!refused) return "";
        EXPECT_EQ(refused->error, (bits & mask::alternate_path) != 0 ? EOPNOTSUPP : EINVAL);
        return refused->explanation;
    }
    std::string refusal_of_rtr() {
        return refusal(QpState::init, QpState::rtr,
                       mask::path | mask::path_mtu | mask::destination_qpn | mask::receive_psn |
                           mask::responder_resources | mask::min_rnr_timer);
    }
};

testing::AssertionResult says(const std::string& text, const char* words) {
    return testing::AssertionResult(text.find(words) != std::string::npos) << text;
}

TEST_F(States, OnlyTheTransitionsOfVerbsExist) {
    using enum QpState;
    const std::map<QpState, std::vector<QpState>> onward{{reset, {init}},   {init, {init, rtr}},
                                                         {rtr, {rts}},      {rts, {rts, sqd}},
                                                         {sqd, {rts, sqd}}, {error, {}}};
    for (const auto& [from, targets] : onward) {
        for (const QpState to : {reset, init, rtr, rts, sqd, sqe, error}) {
            const bool exists =
                to == reset || to == error || std::count(targets.begin(), targets.end(), to) != 0;
            EXPECT_NE(says(refusal(from, to, 0), "cannot go"), exists)
                << static_cast<int>(from) << " to " << static_cast<int>(to);
        }
    }
    EXPECT_EQ(refusal(reset, rts, 0), "a QP cannot go from RESET to RTS");
    EXPECT_EQ(refusal(reset, QpState{9}, 0), "there is no such QP state");
}

TEST_F(States, MissingAndSurplusAttributesAreNamed) {
    EXPECT_EQ(
        refusal(QpState::reset, QpState::init, mask::port),
        "to go from RESET to INIT, this QP also needs IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX");
    EXPECT_TRUE(
        says(refusal(QpState::reset, QpState::init, mask::port | mask::pkey_index, QpType::ud),
             "needs IBV_QP_QKEY"));
    EXPECT_EQ(refusal(QpState::rtr, QpState::rts, mask::send_psn | mask::timeout, QpType::uc),
              "going from RTR to RTS, this QP does not take IBV_QP_TIMEOUT");
    EXPECT_TRUE(says(refusal(QpState::rts, QpState::rts, 1U << 30), "bit 30"));
    EXPECT_TRUE(says(refusal(QpState::rts, QpState::rts, mask::alternate_path), "alternate"));
    EXPECT_TRUE(says(refusal(QpState::rts, QpState::rts, mask::current_state), "cur_qp_state"));
}

TEST_F(States, AValueOutOfRangeIsNamed) {
    attributes.min_rnr_timer = 32;
    EXPECT_EQ(refusal_of_rtr(), "IBV_QP_MIN_RNR_TIMER is 32, and must be 0 to 31");
    attributes.port = 2;
    EXPECT_EQ(refusal(QpState::init, QpState::init, mask::port), "IBV_QP_PORT is 2, and must be 1");
}

TEST_F(States, ABadPathGetsItsCauseAndItsFix) {
    EXPECT_EQ(refusal_of_rtr(), "");
    attributes.path_mtu_bytes = 1000;
    EXPECT_TRUE(says(refusal_of_rtr(), "256, 512"));
    attributes.path = {};
    EXPECT_TRUE(says(refusal_of_rtr(), "-g 0"));
    attributes.path = {address_of(2, true)};
    EXPECT_TRUE(says(refusal_of_rtr(), "one IP version"));
    attributes.path = {{0xff, 0x0e}, 0, 1};
    EXPECT_TRUE(says(refusal_of_rtr(), "multicast"));
    attributes.path.source_index = 2;
    EXPECT_TRUE(says(refusal_of_rtr(), "GID index 2 is empty"));
}

TEST_F(States, APathMtuAboveThePortsNamesTheMtuThatWouldDo) {
    EngineConfig config = config_for(3);
    config.max_path_mtu = wire::path_mtu_for(1500);
    Host narrow(network, config);
    attributes.path_mtu_bytes = 2048;
    try {
        narrow.make_qp().bring_up(attributes);
        FAIL();
    } catch (const std::runtime_error& error) {
        EXPECT_TRUE(says(error.what(), "above the port's 1024"));
        EXPECT_TRUE(says(error.what(), "--mtu 2136"));
    }
    EXPECT_EQ(wire::path_mtu_for(2136), 2048U);
    EXPECT_EQ(wire::path_mtu_for(2135), 1024U);
}

TEST_F(States, NothingIsReceivedBeforeRtrOrSentBeforeRts) {
    Qp& qp = open({}, QpState::init);
    qp.post_receive(1, {});
    give(qp, {Code::send_only});
    qp.bring_up(attributes, QpState::rtr);
    qp.post({2});
    EXPECT_EQ(sent(), "");
    give(qp, {Code::send_only});
    qp.bring_up(attributes);
    EXPECT_EQ(sent(), "ack 0, send_only 0");
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
}

TEST_F(States, ResetForgetsAllWorkAndTheQpServesAgain) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::read, 8));
    for (const int id : {2, 3}) qp.post_receive(id, {target.whole()});
    sent();
    give(qp, {Code::send_first, 0, pattern(mtu)});
    qp.move_to(QpState::reset);
    EXPECT_EQ(sent(1s), "");

    attributes.send_psn = 50;
    attributes.receive_psn = 70;
    qp.bring_up(attributes);
    qp.post({4});
    qp.post_receive(5, {});
    give(qp, {Code::send_only, 70});
    EXPECT_EQ(sent(), "ack 70, send_only 50");
    give(qp, ack(50));
    EXPECT_EQ(completed(qp.send_cq), "4 success");
    EXPECT_EQ(completed(qp.receive_cq), "5 success");
    EXPECT_EQ(qp.pair.query().send_psn, 51U);
    EXPECT_EQ(qp.pair.query().receive_psn, 71U);
}

TEST_F(States, ARemovedQpIsSilentAndDeaf) {
    Qp& qp = open();
    qp.post({1});
    sent();
    qp.post({2});
    give(qp, {Code::write_only, 0});
    host.engine.registry().remove(qp.pair);
    give(qp, {Code::write_only, 1});
    EXPECT_EQ(sent(1s), "");
    EXPECT_EQ(counters().rx_no_qp, 1U);
}

}  // namespace
}  // namespace uroce::test
