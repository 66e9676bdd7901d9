// Streams under selective repeat on whole paths, in virtual time.
#include <numeric>

#include "pair.hpp"

namespace uroce::test {
namespace {

class APath : public testing::Test {
protected:
    static constexpr std::uint32_t message_bytes = 64 << 10;

    void lay(double megabits, Time round_trip, double queue_in_round_trips = 1) {
        const double bytes_per_trip = megabits / 8e3 * static_cast<double>(round_trip.count());
        network.delay = round_trip / 2;
        network.bottleneck = {
            {megabits * 1e6, static_cast<std::uint32_t>(queue_in_round_trips * bytes_per_trip)}};
    }

    void add_qps(unsigned count, std::uint32_t path_mtu = mtu) {
        abi::QpAttributes attributes = usual_attributes();
        attributes.timeout = 14;
        attributes.path_mtu_bytes = path_mtu;
        for (unsigned i = 0; i != count; ++i) {
            qps.push_back(&a.make_qp());
            connect(*qps.back(), b.make_qp(), attributes);
        }
    }

    // Keeps every QP's queue full, and returns each one's share of the bottleneck.
    std::vector<double> stream(Time duration, WorkOpcode opcode = WorkOpcode::write) {
        const double share_of_message = 8e9 * message_bytes /
                                        static_cast<double>(duration.count()) /
                                        network.bottleneck->bits_per_second;
        std::vector<double> shares(qps.size());
        for (const Time end = network.now() + duration; network.now() < end; network.run_for(1ms)) {
            for (std::size_t i = 0; i != qps.size(); ++i) {
                for (const abi::Completion& completion : qps[i]->send_cq.drain()) {
                    EXPECT_EQ(completion.status, Status::success);
                    shares[i] += share_of_message;
                }
                while (qps[i]->post({0, opcode, {local.whole()}, remote.remote()})) continue;
            }
        }
        return shares;
    }

    static double repeated_share(const Host& sender) {
        const Counters& counters = sender.engine.counters();
        return static_cast<double>(counters.retransmitted_packets) /
               static_cast<double>(counters.port_xmit_packets);
    }

    static double sum(const std::vector<double>& shares) {
        return std::accumulate(shares.begin(), shares.end(), 0.0);
    }

    const PathWindow& window() const { return qps[0]->pair.selective->outflow.window; }

    sim::Network network{1};
    Host a{network, selective_config(1)};
    Host b{network, selective_config(2)};
    Buffer& local = a.make_buffer(message_bytes);
    Buffer& remote = b.make_buffer(message_bytes);
    std::vector<Qp*> qps;
};

TEST_F(APath, ThatIsLongAndLossyIsFilledByWritesAndByReads) {
    lay(200, 30ms);
    network.impairments.drop = 0.005;
    add_qps(1);
    for (const WorkOpcode opcode : {WorkOpcode::write, WorkOpcode::read}) {
        stream(1s, opcode);
        EXPECT_GT(stream(1s, opcode)[0], 0.75);
    }
    EXPECT_LT(repeated_share(a), 0.02);
    EXPECT_LT(repeated_share(b), 0.02);
    EXPECT_EQ(a.engine.counters().local_ack_timeout_err, 0U);
}

TEST_F(APath, ThatLosesOneInTwentyByChanceIsNotTakenToBeFull) {
    lay(100, 30ms);
    network.impairments.drop = 0.05;
    add_qps(1);
    stream(1s);
    EXPECT_GT(stream(2s)[0], 0.25);
}

TEST_F(APath, ThatReordersCausesFewRepairs) {
    lay(1000, 100us, 100);
    network.impairments = {.reorder = 0.05, .max_lateness = 5ms};
    add_qps(1);
    EXPECT_GT(stream(500ms)[0], 0.5);
    EXPECT_LT(repeated_share(a), 0.005);
}

TEST_F(APath, IsSharedWithQpsThatComeLater) {
    lay(100, 10ms);
    add_qps(2);
    stream(1s);
    add_qps(6);
    stream(2s);
    const std::vector<double> shares = stream(3s);
    const double squares = std::inner_product(shares.begin(), shares.end(), shares.begin(), 0.0);
    EXPECT_GT(sum(shares) * sum(shares) / (8 * squares), 0.9);
    EXPECT_GT(sum(shares), 0.85);
    EXPECT_LT(repeated_share(a), 0.05);
}

TEST_F(APath, WithAShortQueueIsNotOverrunByBursts) {
    lay(200, 30ms, 0.1);
    add_qps(1);
    stream(1s);
    EXPECT_GT(stream(2s)[0], 0.5);
    EXPECT_LT(repeated_share(a), 0.02);
}

TEST_F(APath, ThatSlowsDownNarrowsTheWindow) {
    lay(200, 10ms);
    add_qps(1);
    stream(1s);
    lay(20, 10ms);
    stream(1s);
    const std::uint64_t before = a.engine.counters().retransmitted_packets;
    EXPECT_GT(stream(2s)[0], 0.8);
    EXPECT_LT(window().packets(), 60U);
    EXPECT_LT(a.engine.counters().retransmitted_packets - before, 100U);
}

TEST_F(APath, ThatSpeedsUpIsSoonFilled) {
    lay(20, 10ms);
    add_qps(1);
    stream(1s);
    lay(400, 10ms);
    stream(1s);
    EXPECT_GT(stream(200ms)[0], 0.8);
}

TEST_F(APath, ThatNeverLosesIsNotQueuedWithoutEnd) {
    lay(400, 20ms, 20);
    add_qps(1);
    stream(2s);
    EXPECT_LT(window().round_trip().smoothed(), 45ms);
}

TEST_F(APath, WithMoreGapsThanAReportHoldsIsRepaired) {
    lay(200, 30ms, 4);
    add_qps(1, 256);
    stream(600ms);
    network.impairments.drop = 1;
    stream(30ms);
    network.impairments.drop = 0.1;
    stream(500ms);
    network.impairments.drop = 0;
    stream(3s);
    EXPECT_GT(stream(200ms)[0], 0.3);
}

TEST_F(APath, ThatMarksNarrowsTheWindowOncePerRoundTrip) {
    lay(100, 10ms, 20);
    add_qps(1);
    stream(300ms);
    const double before = window().packets();
    network.filter = [](const Engine& /*sender*/, Bytes& frame) {
        frame[ip_at + 1] |= std::byte{wire::ecn::congestion_experienced};
        frame = resealed(frame);
        return true;
    };
    network.run_until([this] { return a.engine.counters().rp_cnp_handled >= 10; });
    EXPECT_NEAR(window().packets(), 0.7 * before, 2);
    stream(2s);
    EXPECT_LT(window().packets(), 8U);
    EXPECT_EQ(qps[0]->pair.pacer.bits_per_second(), 0);
}

TEST(Pacing, OwesNothingForWhatWasSentBeforeThePathGrewLong) {
    Outflow outflow({1024, 1024}, {});
    outflow.stamp({}, 100'000, {});
    outflow.window.handle_answer(1ms, 11ms);
    EXPECT_GT(outflow.window.pace(), 0);
    EXPECT_GT(outflow.allowance(0, 11ms), 0U);
}

}  // namespace
}  // namespace uroce::test
