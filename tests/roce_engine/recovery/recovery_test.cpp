// What makes a loss cheaper than plain go-back-N: a narrower window, and one early retry.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

constexpr std::uint8_t sequence_error = wire::syndrome::sequence_error;
constexpr Time early = ack_timeout / 16;

class Recovery : public Script {
protected:
    Recovery() : Script(config()) {}

    static EngineConfig config() {
        EngineConfig config = config_for(1);
        config.window_packets = 4;
        config.congestion.lossless = only_priority(0);
        return config;
    }

    void send(Qp& qp, std::uint32_t psn) {
        qp.post({psn});
        EXPECT_EQ(sent(), "send_only " + std::to_string(psn));
    }

    void send_and_lose(Qp& qp, std::uint32_t psn) {
        send(qp, psn);
        give(qp, nak(sequence_error, psn));
        EXPECT_EQ(sent(), "send_only " + std::to_string(psn));
    }

    Qp& after_a_loss() {
        Qp& qp = open();
        send_and_lose(qp, 0);
        return qp;
    }

    // Gives the QP more than it may send, and acknowledges what it does. Returns how many packets.
    std::uint32_t round_trip(Qp& qp) {
        for (; posted_ - acknowledged_ < 5; ++posted_) qp.post({.id = posted_, .flags = 0});
        sent();
        const auto packets = static_cast<std::uint32_t>(frames.size());
        EXPECT_TRUE(packet(packets - 1).ack_requested());
        acknowledged_ += packets;
        give(qp, ack(acknowledged_ - 1));
        return packets;
    }

private:
    std::uint32_t posted_ = 1;
    std::uint32_t acknowledged_ = 1;
};

TEST_F(Recovery, ANakNarrowsTheWindowToAQuarter) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::write, 8 * mtu));
    EXPECT_EQ(sent(), "write_first 0, write_middle 1, write_middle 2, write_middle 3");
    give(qp, nak(sequence_error, 1));
    EXPECT_EQ(sent(), "write_middle 1");
    EXPECT_TRUE(packet(0).ack_requested());
}

TEST_F(Recovery, ATimeoutNarrowsTheWindowToo) {
    open().post(work(1, WorkOpcode::write, 2 * mtu));
    EXPECT_EQ(sent(), "write_first 0, write_last 1");
    EXPECT_EQ(sent(ack_timeout + slack), "write_first 0");
}

TEST_F(Recovery, AnAckPastAReadThatTheWindowHeldBackIsNoNewLoss) {
    Qp& qp = open();
    qp.post(work(0, WorkOpcode::read, 8));
    qp.post(work(1, WorkOpcode::read, 8));
    qp.post(work(2, WorkOpcode::write, 8));
    EXPECT_EQ(sent(), "read 0 of 8, read 1 of 8, write_only 2");
    give(qp, {Code::read_response_only, 1, pattern(8)});
    EXPECT_EQ(sent(), "read 0 of 8");

    give_all(qp, {{Code::read_response_only, 0, pattern(8)}, ack(2)});
    EXPECT_EQ(sent(), "read 1 of 8, write_only 2");
    give(qp, ack(2));
    EXPECT_EQ(sent(), "");
    EXPECT_EQ(counters().implied_nak_seq_err, 1U);

    give_all(qp, {{Code::read_response_only, 1, pattern(8)}, ack(2)});
    EXPECT_EQ(completed(qp.send_cq), "0 success, 1 success, 2 success");
}

TEST_F(Recovery, TheWindowWidensUntilItIsFullAgain) {
    Qp& qp = after_a_loss();
    give(qp, ack(0));
    std::uint32_t packets = 0;
    for (const std::uint32_t window : {2, 3, 4}) {
        while (packets < 64 * (window - 1)) {
            ASSERT_EQ(round_trip(qp), window) << packets;
            packets += window;
        }
    }
    for (int round = 0; round != 50; ++round) ASSERT_EQ(round_trip(qp), 4U);
}

TEST_F(Recovery, AnEarlyRetryComesOnceAndCostsNoRetryCount) {
    attributes.retry_count = 2;
    Qp& qp = after_a_loss();
    EXPECT_EQ(sent(early - slack), "");
    EXPECT_EQ(sent(2 * slack), "send_only 0");
    EXPECT_EQ(counters().roce_adp_retrans, 1U);
    EXPECT_EQ(qp.pair.counters.roce_adp_retrans, 1U);

    EXPECT_EQ(sent(ack_timeout - 2 * slack), "");
    EXPECT_EQ(counters().local_ack_timeout_err, 0U);
    EXPECT_EQ(sent(4 * slack), "send_only 0");
    give(qp, ack(0));
    EXPECT_EQ(completed(qp.send_cq), "0 success");
}

TEST_F(Recovery, AnEarlyRetryKeepsForALaterLossWhoseNakIsLost) {
    Qp& qp = after_a_loss();
    give(qp, ack(0));
    EXPECT_EQ(sent(1s), "");
    send(qp, 1);
    EXPECT_EQ(sent(early + slack), "send_only 1");
}

TEST_F(Recovery, ALossWithinAWindowOfTheLastEarnsNoEarlyRetry) {
    Qp& qp = after_a_loss();
    EXPECT_EQ(sent(early + slack), "send_only 0");
    give(qp, ack(0));
    send_and_lose(qp, 1);
    EXPECT_EQ(sent(ack_timeout - slack), "");
}

TEST_F(Recovery, APauseCallsOffAnEarlyRetry) {
    after_a_loss();
    Bytes pause(wire::least_frame_bytes);
    wire::write_pause(pause.data(), config_for(2).mac, wire::Pause::of(only_priority(0), 1000));
    give_frames({pause});
    EXPECT_EQ(sent(ack_timeout), "");
    EXPECT_EQ(sent(2 * early), "send_only 0");
    EXPECT_EQ(counters().roce_adp_retrans, 0U);
}

}  // namespace
}  // namespace uroce::test
