// Cables, topologies and the virtual host.
#include <gtest/gtest.h>

#include "tests/sim/fabric/cluster.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using sim::Topology;

// Broadcasts frames of one size back to back, and notes when any arrive.
struct Shouter : sim::Station {
    void handle_frames(std::span<const Frame> /*frames*/, Time now) override {
        arrivals.push_back(now);
    }
    std::size_t poll_frames(std::span<Frame> buffers, Time /*now*/) override {
        --unsent;
        std::memset(buffers[0].data, 0xff, frame_bytes);
        buffers[0].length = frame_bytes;
        return 1;
    }
    void handle_timeouts(Time /*now*/) override {}
    bool wants_to_transmit() const override { return unsent != 0; }
    Time next_deadline() const override { return never; }

    unsigned unsent = 0;
    std::uint32_t frame_bytes = 60;
    std::vector<Time> arrivals;
};

TEST(Fabric, ABusyWireHasExactlyItsRate) {
    sim::Fabric fabric({}, Topology::back_to_back());
    Shouter a, b;
    fabric.attach(0, a);
    fabric.attach(1, b);
    a.unsent = 10'000;
    fabric.run_for(1ms);
    ASSERT_EQ(b.arrivals.size(), 10'000U);
    EXPECT_EQ(b.arrivals.back(), 67'200ns + 1us);  // 6.72 ns each
}

TEST(Fabric, ASwitchStoresAndForwardsWithEachPortsRateAndCable) {
    sim::Fabric fabric(switch_from("port = [{rate = '10G', cable-delay = '3 us'}, {rate = '1G'}]"),
                       Topology::star(2));
    Shouter a, b;
    fabric.attach(0, a);
    fabric.attach(1, b);
    a.frame_bytes = 1250 - 24;
    a.unsent = 2;
    fabric.run_for(1ms);
    EXPECT_EQ(b.arrivals, (std::vector<Time>{1us + 3us + 10us + 1us, 25us}));
}

TEST(Fabric, ABroadcastReachesEveryOtherHostOfALeafSpineOnce) {
    sim::Fabric fabric({}, Topology::leaf_spine(3, 4, 2));
    std::array<Shouter, 6> hosts;
    for (unsigned i = 0; i < hosts.size(); ++i) {
        fabric.attach(i, hosts[i]);
        hosts[i].unsent = 1;
    }
    fabric.run_for(1ms);
    for (const Shouter& host : hosts) EXPECT_EQ(host.arrivals.size(), 5U);
    EXPECT_EQ(fabric.next_event(), never);
}

TEST(Fabric, FlowsSpreadOverTheSpinesInOrderAndAreNotFlooded) {
    Cluster cluster({}, Topology::leaf_spine(3, 4, 1));
    for (int flow = 0; flow < 64; ++flow) cluster.start_flow(0, 1, {.message_bytes = 65536}, 2);
    cluster.measure(2ms);
    EXPECT_EQ(cluster.hosts[1].counters().rx_write_requests, 128U);
    EXPECT_EQ(cluster.hosts[1].counters().out_of_sequence, 0U);
    EXPECT_LE(cluster.hosts[2].counters().port_rcv_packets, 2U);  // ARP requests
    for (unsigned spine = 3; spine < 7; ++spine) {
        EXPECT_GT(cluster.fabric.switches()[spine].counters(1).priorities[3].tx_frames, 100U);
    }
}

TEST(Fabric, AHeldPortPausesItsSenderAndAPulledCableFailsIt) {
    Cluster cluster(switch_from("pfc.xoff = '100 KB'"), Topology::star(2));
    const sim::WriteFlow& flow = cluster.start_flow(0, 1, {.timeout = 8, .retry_count = 1});
    cluster.measure(100us);
    cluster.fabric.hold(1, true);
    EXPECT_GT(cluster.measure(500us).pauses, 1U);
    cluster.fabric.hold(1, false);
    EXPECT_GT(cluster.measure(500us).total_rate(), 90e9);

    cluster.fabric.set_up(1, false);
    cluster.fabric.run_for(20ms);
    EXPECT_EQ(flow.failure(), Status::retries_exceeded);
    EXPECT_EQ(cluster.fabric.switches()[0].free_bytes(), sim::SwitchSettings{}.buffer_bytes);
}

TEST(VirtualHost, AFlowSendsItsMessagesInSpiteOfALoss) {
    Cluster cluster({}, Topology::star(2));
    unsigned seen = 0, timed = 0;
    cluster.fabric.filter = [&](unsigned host, sim::Bytes&) { return host != 0 || ++seen != 10; };
    sim::WriteFlow& flow = cluster.start_flow(0, 1, {.message_bytes = 10'000}, 50);
    flow.on_message = [&](Time took) { timed += took > 4us ? 1 : 0; };
    cluster.measure(1ms);
    EXPECT_TRUE(flow.is_idle());
    EXPECT_EQ(flow.acknowledged_bytes(), 500'000U);
    EXPECT_EQ(timed, 50U);
    EXPECT_EQ(cluster.hosts[0].counters().packet_seq_err, 1U);
}

TEST(VirtualHost, MarkedPacketsKeepAValidIcrc) {
    Cluster cluster(switch_from("ecn = {kmin = 0, kmax = 0}"), Topology::star(3), {DcqcnProfile{}});
    cluster.start_flow(1, 0, {}, 1);
    cluster.start_flow(2, 0, {}, 1);
    const Measurement m = cluster.measure(1ms);
    EXPECT_GT(m.marks, 10U);
    EXPECT_EQ(cluster.hosts[0].counters().np_ecn_marked_roce_packets, m.marks);
}

}  // namespace
}  // namespace uroce::test
