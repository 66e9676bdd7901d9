// What is recorded of each QP and priority: traffic, recovery, and why a QP failed.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using abi::QpFailure;
using Traffic = Script;

class Failing : public Script {
protected:
    Qp& after_a_send() {
        Qp& qp = open();
        qp.post(work(1, WorkOpcode::send, 8));
        sent();
        return qp;
    }

    static void expect_failure(const Qp& qp, QpFailure failure) {
        EXPECT_EQ(qp.pair.failure, failure);
        EXPECT_EQ(qp.failures, 1U);
    }
};

TEST_F(Traffic, IsCountedForItsQpAndItsPriority) {
    const Qp& bystander = open();
    attributes.path.traffic_class = 26 << 2;
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::send, 8));
    sent();
    give(qp, nak(wire::syndrome::sequence_error, 0));
    EXPECT_EQ(sent(), "send_only 0");

    EXPECT_EQ(qp.pair.traffic.tx_packets, 2U);
    EXPECT_EQ(qp.pair.traffic.tx_bytes, 2 * frames.at(0).size());
    EXPECT_EQ(qp.pair.traffic.rx_packets, 1U);
    EXPECT_EQ(qp.pair.traffic.rx_bytes, 62U);
    EXPECT_EQ(qp.pair.counters.packet_seq_err, 1U);
    EXPECT_EQ(qp.pair.counters.retransmitted_packets, 1U);
    EXPECT_EQ(bystander.pair.traffic.tx_packets + bystander.pair.traffic.rx_packets, 0U);
    EXPECT_EQ(counters().priorities[3].tx_bytes, qp.pair.traffic.tx_bytes);
    EXPECT_EQ(counters().priorities[0].tx_packets, 0U);
    EXPECT_EQ(counters().priorities[0].rx_bytes, 62U);  // the scripted peer sends with DSCP 0
}

TEST_F(Failing, OfLongPacketsAloneIsToldFromAPeerThatHasGone) {
    for (const bool peer_answers : {true, false}) {
        attributes.retry_count = 1;
        Qp& qp = open();
        qp.post(work(1, WorkOpcode::write, mtu));
        EXPECT_EQ(sent(), "write_only 0");
        EXPECT_EQ(sent(ack_timeout + slack), "write_only 16777215, write_only 0");
        EXPECT_EQ(packet(0).payload_bytes() + packet(0).reth().length, 0U);
        if (peer_answers) give(qp, ack(0xffffff));
        sent(ack_timeout + slack);
        expect_failure(qp,
                       peer_answers ? QpFailure::long_packets_lost : QpFailure::retries_exceeded);
    }
    EXPECT_EQ(counters().req_long_packets_lost, 1U);
}

TEST_F(Failing, IsNotBroughtOnByTheAnswerToTheShortProbe) {
    attributes.retry_count = 1;
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::read, mtu));
    qp.post(work(2, WorkOpcode::write, 8));
    sent();
    EXPECT_EQ(sent(ack_timeout + slack), "write_only 16777215, read 0 of 1024, write_only 1");
    give_all(qp, {ack(1), {Code::read_response_only, 0, pattern(mtu)}, ack(1)});
    EXPECT_EQ(qp.pair.failure, QpFailure::none);
    EXPECT_EQ(qp.pair.requester.unacknowledged, Psn(2));
}

TEST_F(Failing, EachFatalNakIsItsOwnCause) {
    for (const auto& [syndrome, failure] : {std::pair{0x61, QpFailure::remote_invalid_request},
                                            {0x62, QpFailure::remote_access_error},
                                            {0x63, QpFailure::remote_operation_error}}) {
        Qp& qp = after_a_send();
        give(qp, nak(static_cast<std::uint8_t>(syndrome), 0));
        expect_failure(qp, failure);
    }
    EXPECT_EQ(counters().qp_failures, 3U);
}

TEST_F(Failing, SilenceIsRetriesExceededUntilTheQpIsReset) {
    Qp& qp = after_a_send();
    sent(1s);
    expect_failure(qp, QpFailure::retries_exceeded);
    qp.move_to(QpState::reset);
    EXPECT_EQ(qp.pair.failure, QpFailure::none);
}

TEST_F(Failing, OnlyTheFirstCauseIsKept) {
    Qp& qp = open();
    qp.post_receive(1, {target.sge(0, 4)});
    give(qp, {Code::send_only, 0, pattern(8)});  // fails the receive, and is then refused
    expect_failure(qp, QpFailure::receive_too_small);
}

TEST_F(Failing, APeersWrongKeyIsAccessRefused) {
    Qp& qp = open();
    give(qp, {Code::write_only, 0, pattern(8)});
    expect_failure(qp, QpFailure::access_refused);
}

TEST_F(Failing, AFullCqIsAnOverrun) {
    Qp& qp = open({.receive_cq = &host.make_cq(2)});
    for (std::uint32_t psn = 0; psn < 8; ++psn) {
        qp.post_receive(psn, {});
        give(qp, {Code::send_only, psn});
    }
    expect_failure(qp, QpFailure::cq_overrun);
}

TEST_F(Failing, AQpThatItsProgramStopsHasNotFailed) {
    Qp& qp = after_a_send();
    qp.post_receive(2, {});
    qp.move_to(QpState::error);
    EXPECT_EQ(qp.failures, 0U);
    EXPECT_EQ(counters().qp_failures, 0U);
}

}  // namespace
}  // namespace uroce::test
