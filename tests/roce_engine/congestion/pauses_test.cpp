// Priorities, the pauses that a link obeys, and those that it sends.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

constexpr std::uint8_t priority_3_class = 26 << 2;
constexpr std::uint16_t ten_microseconds = 1953;  // in quanta, at 100 Gb/s

class Pauses : public Script {
protected:
    Pauses() {
        change([](CongestionSettings& settings) { settings.lossless = only_priority(3); });
        attributes.path.traffic_class = priority_3_class;
    }

    void pause(const wire::Pause& asked) {
        Bytes frame(wire::least_frame_bytes);
        wire::write_pause(frame.data(), config_for(2).mac, asked);
        give_frames({frame});
    }
    void pause(unsigned priority, std::uint16_t quanta) {
        pause(wire::Pause::of(only_priority(priority), quanta));
    }

    // The quanta for priority 3 of each pause that leaves in `duration`.
    std::vector<unsigned> pauses_sent(Time duration = 2us) {
        sent(duration);
        std::vector<unsigned> quanta;
        for (const Bytes& frame : frames) {
            const auto one = wire::parse_pause(*wire::EthernetFrame::parse(frame));
            if (one && contains(one->priorities, 3)) quanta.push_back(one->quanta[3]);
        }
        return quanta;
    }
};

TEST_F(Pauses, OnlyThePausedPriorityWaitsAndOnlyForItsTime) {
    Qp& lossless = open();
    attributes.path.traffic_class = 0;
    attributes.send_psn = 100;
    Qp& lossy = open();
    pause(3, ten_microseconds);
    pause(0, ten_microseconds);
    lossless.post(work(1, WorkOpcode::send, 8));
    lossy.post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(9us), "send_only 100");
    EXPECT_EQ(sent(2us), "send_only 0");
    EXPECT_EQ(counters().priorities[3].rx_pause, 1U);
    EXPECT_EQ(counters().priorities[3].rx_pause_duration, 9U);
    EXPECT_EQ(counters().priorities[0].rx_pause, 1U);
    EXPECT_EQ(counters().priorities[0].rx_pause_duration, 0U);
}

TEST_F(Pauses, ANewTimeReplacesTheOldAndZeroResumes) {
    Qp& qp = open();
    pause(3, wire::longest_pause_quanta);
    qp.post(work(1, WorkOpcode::send, 8));
    pause(3, ten_microseconds);
    EXPECT_EQ(sent(11us), "send_only 0");
    pause(3, wire::longest_pause_quanta);
    qp.post(work(2, WorkOpcode::send, 8));
    EXPECT_EQ(sent(100us), "");
    pause(3, 0);
    EXPECT_EQ(sent(), "send_only 1");
}

TEST_F(Pauses, AcksReadResponsesAndDatagramsWaitToo) {
    Qp& reliable = open();
    Qp& datagrams = open({.type = QpType::ud});
    pause(3, ten_microseconds);
    give(reliable, {.code = Code::read_request, .remote = source.remote(), .length = 8});
    give(reliable, {.code = Code::write_only, .psn = 1});
    datagrams.post(work(1, WorkOpcode::send, 8));
    host.engine.send_management({attributes.path, {}});
    EXPECT_EQ(sent(9us), "");
    EXPECT_EQ(sent(), "send_only 0, send_only 0, response_only 0, ack 1");
}

TEST_F(Pauses, OneLongerThanTheAckTimeoutCostsNoRetry) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");
    for (const Time end = network.now() + 20 * ack_timeout; network.now() < end;) {
        pause(3, wire::longest_pause_quanta);
        ASSERT_EQ(sent(200us), "");
    }
    pause(3, 0);
    EXPECT_EQ(sent(ack_timeout - slack), "");
    EXPECT_EQ(counters().local_ack_timeout_err, 0U);
    EXPECT_EQ(sent(3 * slack), "send_only 0");  // so it really was lost
}

TEST_F(Pauses, ALossIsRetriedThoughPausesKeepComing) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::send, 8));
    const auto pause_half_of = [this](Time duration) {
        for (const Time end = network.now() + duration; network.now() < end;) {
            pause(3, 5 * ten_microseconds);
            sent(100us);
        }
    };
    EXPECT_EQ(sent(), "send_only 0");
    pause_half_of(2 * ack_timeout - 200us);
    EXPECT_EQ(counters().local_ack_timeout_err, 0U);
    pause_half_of(2 * ack_timeout);
    EXPECT_EQ(counters().retransmitted_packets, 1U);
}

TEST_F(Pauses, ABacklogPutsOffRetriesButNotTheRenewalOfItsPause) {
    open().post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");
    host.engine.handle_receive_fill(0.6);
    sent();
    ASSERT_FALSE(host.engine.wants_to_transmit());
    host.engine.handle_transmit_timeouts(network.now() + 2 * ack_timeout);
    EXPECT_TRUE(host.engine.wants_to_transmit());
    EXPECT_EQ(counters().local_ack_timeout_err, 0U);
}

TEST_F(Pauses, AQpThatIsResetWhileHeldSendsNothingLater) {
    Qp& paused = open();
    Qp& paced = open();
    ASSERT_FALSE(paced.modify({.rate_limit_kbps = 100'000}, abi::qp_mask::rate_limit));
    paced.post(work(1, WorkOpcode::write, 2 * mtu));
    EXPECT_EQ(sent(), "write_first 0");
    pause(3, ten_microseconds);
    paused.post(work(1, WorkOpcode::send, 8));
    give(paused, {.code = Code::write_only});
    EXPECT_EQ(sent(), "");
    paused.move_to(QpState::reset);
    paced.move_to(QpState::reset);
    EXPECT_EQ(sent(2 * ack_timeout), "");
    EXPECT_FALSE(paced.pair.pacer.is_pacing());
}

TEST_F(Pauses, AQpThatIsStoppedWhileHeldAnswersNoRead) {
    Qp& qp = open();
    pause(3, ten_microseconds);
    give(qp, {.code = Code::read_request, .remote = source.remote(), .length = 2 * mtu});
    give(qp, {.code = Code::read_request, .psn = 2, .remote = source.remote(), .length = 8});
    EXPECT_EQ(sent(), "");
    qp.move_to(QpState::error);
    EXPECT_EQ(sent(20us), "");
}

TEST_F(Pauses, EachKindIsObeyedOnlyWhereItIsChosen) {
    Qp& qp = open();
    pause(wire::Pause::of_whole_port(ten_microseconds));
    qp.post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");

    change([](CongestionSettings& settings) {
        settings.global_pause = true;
        settings.lossless = all_priorities;
    });
    pause(3, ten_microseconds);
    qp.post(work(2, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 1");
    pause(wire::Pause::of_whole_port(ten_microseconds));
    qp.post(work(3, WorkOpcode::send, 8));
    EXPECT_EQ(sent(9us), "");
    EXPECT_EQ(sent(), "send_only 2");
    EXPECT_EQ(counters().rx_global_pause, 2U);
}

TEST_F(Pauses, ThePriorityComesFromTheDefaultTheMapOrTheServiceLevel) {
    const auto is_held = [&] {
        Qp& qp = open();
        pause(3, ten_microseconds);
        qp.post(work(1, WorkOpcode::send, 8));
        const bool held = sent(9us).empty();
        sent();
        return held;
    };
    attributes.path.traffic_class = 0;
    EXPECT_FALSE(is_held());
    change([](CongestionSettings& settings) { settings.default_dscp = 26; });
    EXPECT_TRUE(is_held());
    EXPECT_EQ(packet(0).traffic_class(), priority_3_class | wire::ecn::capable);
    change([](CongestionSettings& settings) { settings.priority_of_dscp[26] = 5; });
    EXPECT_FALSE(is_held());
    change([](CongestionSettings& settings) { settings.trust = Trust::vlan_priority; });
    attributes.path.service_level = 3;
    EXPECT_TRUE(is_held());
}

TEST_F(Pauses, AFillingRingIsPausedUntilItHasDrained) {
    using Quanta = std::vector<unsigned>;
    host.engine.handle_receive_fill(0.4);
    EXPECT_EQ(pauses_sent(), Quanta{});
    host.engine.handle_receive_fill(0.6);
    EXPECT_EQ(pauses_sent(), Quanta{0xffff});
    host.engine.handle_receive_fill(0.4);
    EXPECT_EQ(pauses_sent(wire::pause_time(0xf000, 100e9)), Quanta{0xffff});
    host.engine.handle_receive_fill(0.1);
    EXPECT_EQ(pauses_sent(1ms), Quanta{0});
    EXPECT_EQ(counters().priorities[3].tx_pause, 3U);
    EXPECT_EQ(counters().priorities[0].tx_pause, 0U);

    change([](CongestionSettings& settings) { settings.port_sends_pauses = true; });
    host.engine.handle_receive_fill(1);
    EXPECT_EQ(pauses_sent(), Quanta{});
}

}  // namespace
}  // namespace uroce::test
