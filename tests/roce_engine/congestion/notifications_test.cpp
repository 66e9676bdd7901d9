// Marks, the CNPs that they cause, and the rates that CNPs and programs set.
#include "tests/roce_engine/support/captures.hpp"
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

class Notifications : public Script {
protected:
    // An empty WRITE, or a datagram, that asks for no answer.
    void give_with_ecn(const Qp& qp, std::uint8_t ecn) {
        const Code code = qp.pair.type == QpType::ud ? Code::send_only : Code::write_only;
        Bytes frame = frame_for(qp, {.code = code, .psn = next_psn_++, .ack_request = false});
        frame[ip_at + 1] = std::byte{ecn};
        give_frames({resealed(frame)});
    }
    void give_marked(const Qp& qp) { give_with_ecn(qp, wire::ecn::congestion_experienced); }

    void give_cnp(const Qp& qp, std::uint8_t from_host = 2) {
        Bytes frame = frame_for(qp, {Code::send_only, 0, Bytes(wire::cnp_payload_bytes)});
        frame[bth_at] = std::byte{wire::cnp_opcode};
        frame[ip_at + 15] = std::byte{from_host};
        give_frames({resealed(frame)});
    }

    // A QP that needs no ACKs, with plenty to send.
    Qp& busy_qp() {
        Qp& qp = open({.type = QpType::uc, .depth = 256});
        for (unsigned id = 0; id < 200; ++id) qp.post(work(id, WorkOpcode::write, 64 * mtu));
        return qp;
    }

    static void limit(Qp& qp, std::uint32_t kbps, std::uint32_t burst_bytes = 0) {
        ASSERT_FALSE(qp.modify({.rate_limit_kbps = kbps, .max_burst_bytes = burst_bytes},
                               abi::qp_mask::rate_limit));
    }

    double gigabits_sent(Time duration) {
        sent(duration);
        double bytes = 0;
        for (const Bytes& frame : frames) bytes += static_cast<double>(frame.size()) + 24;
        return 8 * bytes / static_cast<double>(duration.count());
    }

private:
    std::uint32_t next_psn_ = 0;
};

TEST_F(Notifications, AMarkEarnsACnpButNotTooOften) {
    Qp& qp = open();
    give_with_ecn(qp, wire::ecn::capable);
    EXPECT_EQ(sent(), "");
    give_marked(qp);
    EXPECT_EQ(sent(3us), "cnp 0");
    EXPECT_EQ(packet(0).destination_qpn(), Qpn{peer_qpn});
    give_marked(qp);
    EXPECT_EQ(sent(), "");
    give_marked(qp);
    EXPECT_EQ(sent(), "cnp 0");
    EXPECT_EQ(counters().np_ecn_marked_roce_packets, 3U);
    EXPECT_EQ(counters().np_cnp_sent, 2U);
}

TEST_F(Notifications, ADatagramsCnpGoesToItsSender) {
    give_marked(open({.type = QpType::ud}));
    EXPECT_EQ(sent(), "cnp 0");
    EXPECT_EQ(packet(0).destination_qpn(), Qpn{peer_qpn});
    EXPECT_EQ(packet(0).destination(), address_of(2));
}

TEST_F(Notifications, OurCnpIsAConnectXs) {
    const auto path = hardware_folder() / "hw_cx4lx_cnp.pcap";
    if (!std::filesystem::exists(path))
        GTEST_SKIP() << "UROCE_HARDWARE_CAPTURES has no such capture";
    give_marked(open());
    sent();
    const Bytes theirs = read_capture(path).at(0);
    Bytes ours = frames.at(0);
    ASSERT_EQ(ours.size(), theirs.size());
    // The MACs, the IP identification, the IP addresses and the QP number.
    using Field = std::pair<std::size_t, std::size_t>;
    for (const auto& [at, length] :
         {Field{0, 12}, {ip_at + 4, 2}, {ip_at + 12, 8}, {bth_at + 5, 3}}) {
        std::copy_n(&theirs[at], length, &ours[at]);
    }
    EXPECT_EQ(resealed(ours), theirs);
}

TEST_F(Notifications, AFillingRingMarksWhatIsCapableOfIt) {
    Qp& qp = open();
    const auto cnps_for_100 = [&](double fill, std::uint8_t ecn) {
        const std::uint64_t before = counters().np_cnp_sent;
        host.engine.handle_receive_fill(fill);
        for (unsigned i = 0; i < 100; ++i) {
            give_with_ecn(qp, ecn);
            sent(5us);
        }
        return counters().np_cnp_sent - before;
    };
    EXPECT_EQ(cnps_for_100(0.01, wire::ecn::capable), 0U);
    EXPECT_GT(cnps_for_100(0.3, wire::ecn::capable), 0U);
    EXPECT_EQ(cnps_for_100(0.9, wire::ecn::capable), 100U);
    EXPECT_EQ(cnps_for_100(0.9, wire::ecn::not_capable), 0U);
    EXPECT_EQ(counters().np_ecn_marked_roce_packets, 0U);
}

TEST_F(Notifications, WithoutDcqcnThereAreNone) {
    change([](CongestionSettings& settings) { settings.dcqcn.reset(); });
    Qp& qp = open();
    give_marked(qp);
    give_cnp(qp);
    qp.post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");
    EXPECT_FALSE(packet(0).ecn_capable());
    EXPECT_EQ(counters().rp_cnp_ignored, 1U);
}

TEST_F(Notifications, OnlyThePeersCnpCounts) {
    Qp& qp = open();
    give_cnp(qp, 3);
    EXPECT_FALSE(qp.pair.pacer.is_pacing());
    EXPECT_EQ(counters().rp_cnp_ignored, 1U);
}

TEST_F(Notifications, ACnpHalvesTheRateWhichThenRecovers) {
    change([](CongestionSettings& settings) { settings.link_bits_per_second = 10e9; });
    Qp& qp = busy_qp();
    give_cnp(qp);
    give_cnp(qp);  // too soon for another cut
    EXPECT_NEAR(gigabits_sent(300us), 5, 0.1);
    EXPECT_NEAR(gigabits_sent(300us), 7.5, 0.1);
    give_cnp(qp);  // alpha has fallen meanwhile, so this cut is slight
    EXPECT_NEAR(gigabits_sent(300us), 8.5, 0.2);
    EXPECT_EQ(counters().rp_cnp_handled, 3U);

    network.run_for(200ms);
    qp.post(work(1, WorkOpcode::write, 8));
    sent();
    EXPECT_FALSE(qp.pair.pacer.is_pacing());
}

TEST_F(Notifications, ARateLimitHoldsOneQpUntilItIsLifted) {
    Qp& qp = busy_qp();
    limit(qp, 1'000'000);
    EXPECT_NEAR(gigabits_sent(2ms), 1, 0.01);
    give_cnp(qp);  // whose rate is higher
    EXPECT_NEAR(gigabits_sent(2ms), 1, 0.01);

    limit(qp, 1);
    sent(1ms);
    open().post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(1ms), "send_only 0");
    limit(qp, 0);
    EXPECT_GT(gigabits_sent(10us), 10);
}

TEST_F(Notifications, ABurstIsAsLongAsItsLimit) {
    Qp& qp = open({.type = QpType::uc});
    limit(qp, 100'000, 8 * mtu);
    network.run_for(1s);
    qp.post(work(1, WorkOpcode::write, 64 * mtu));
    sent();
    EXPECT_EQ(frames.size(), 8U);
}

TEST_F(Notifications, ReadResponsesArePacedAndAcksAreNot) {
    Qp& qp = open();
    limit(qp, 100'000);
    give(qp, {.code = Code::read_request, .remote = source.remote(), .length = 2 * mtu});
    EXPECT_EQ(sent(80us), "response_first 0");
    EXPECT_EQ(sent(15us), "response_last 1");
    give(qp, {.code = Code::write_only, .psn = 2});
    EXPECT_EQ(sent(), "ack 2");
}

}  // namespace
}  // namespace uroce::test
