// The engine as a whole: who transmits next, management datagrams, counters and allocation.
#include <cstdlib>
#include <set>

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

std::size_t allocations = 0;

using Scheduler = Script;
using Management = TwoHosts;
using Counting = Script;
using PacketPath = TwoHosts;

TEST_F(Scheduler, ALongTransferStarvesNeitherOtherQpsNorAcks) {
    const Buffer& large = host.make_buffer(200 * mtu);
    open().post({1, WorkOpcode::write, {large.whole()}});
    give(open(), {Code::read_request, 0, {}, large.remote(), 200 * mtu});
    ASSERT_TRUE(network.step(never));
    ASSERT_EQ(frames.size(), max_burst_frames);

    open().post({2});
    give(open(), {Code::write_only, 0});
    sent();
    EXPECT_EQ(describe(packet(0)), "ack 0");
    EXPECT_EQ(describe(packet(1 + 2 * packets_per_turn)), "send_only 0");
}

TEST_F(Scheduler, AnIdleEngineAsksForNothing) {
    Qp& qp = open();
    qp.post({1});
    sent();
    give(qp, ack(0));
    EXPECT_EQ(sent(2 * ack_timeout), "");
    EXPECT_FALSE(host.engine.wants_to_transmit());
    EXPECT_EQ(host.engine.next_deadline(), never);
}

TEST_F(Management, ADatagramWaitsForItsNeighbourAndTellsWhereItCameFrom) {
    std::vector<ManagementDatagram> received;
    b.management_hook = [&](const ManagementDatagram& datagram) { received.push_back(datagram); };
    network.filter = [](const Engine&, Bytes& frame) {
        const auto packet = packet_in(frame);
        EXPECT_TRUE(!packet || (packet->qkey() == 0x80010000 && packet->source_qpn() == Qpn{1}));
        return true;
    };
    ManagementDatagram datagram{{address_of(2, true), 0, 1}};
    datagram.mad.back() = std::byte{7};
    a.engine.send_management(datagram);
    network.run_for(1ms);
    ASSERT_EQ(received.size(), 1U);
    EXPECT_EQ(received[0].mad, datagram.mad);
    EXPECT_EQ(received[0].path.destination, address_of(1, true));
    EXPECT_EQ(received[0].path.source_index, 1);
}

TEST_F(Management, ADatagramHasItsPeersQpBothWays) {
    std::vector<Qpn> sources;
    b.management_hook = [&](const ManagementDatagram& it) { sources.push_back(it.peer_qpn); };
    network.filter = [](const Engine&, Bytes& frame) {
        if (const auto packet = packet_in(frame)) {
            EXPECT_EQ(packet->destination_qpn(), Qpn{77});
            frame[bth_at + 7] = std::byte{1};
            frame[extensions_at + 7] = std::byte{78};
            frame = resealed(frame);
        }
        return true;
    };
    a.engine.send_management({.path = {address_of(2)}, .peer_qpn = Qpn{77}});
    network.run_for(1ms);
    EXPECT_EQ(sources, std::vector{Qpn{78}});
}

TEST_F(Management, OnlyTheConnectionManagersDatagramsMayBePadded) {
    std::vector<std::byte> classes;
    b.management_hook = [&](const ManagementDatagram& it) { classes.push_back(it.mad[1]); };
    for (const std::byte of : {std::byte{0x32}, std::byte{0x07}})
        a.engine.send_management({{address_of(2)}, {std::byte{1}, of}, 512});
    network.run_for(1ms);
    EXPECT_EQ(classes, std::vector{std::byte{0x07}});
}

TEST_F(Counting, PortCountersAreOfWholeFrames) {
    Qp& qp = open();
    const Counters before = counters();
    qp.post(work(1, WorkOpcode::send, 8));
    sent();
    give(qp, ack(0));
    EXPECT_EQ(counters().port_xmit_packets, 1U);
    EXPECT_EQ(counters().port_xmit_bytes, 66U);
    EXPECT_EQ(counters().port_rcv_packets - before.port_rcv_packets, 1U);
    EXPECT_EQ(counters().port_rcv_bytes - before.port_rcv_bytes, 62U);
    EXPECT_EQ(counters().bytes_mapped, 8U);

    const auto named = counters().named();
    const std::map<std::string, std::uint64_t> by_name(named.begin(), named.end());
    EXPECT_EQ(by_name.size(), named.size());
    EXPECT_EQ(by_name.at("port_xmit_bytes"), 66U);
}

TEST_F(Counting, ANewLinkDoesNotRepeatItsPredecessorsQpNumbers) {
    std::set<std::uint32_t> numbers;
    for (unsigned seed = 3; seed != 9; ++seed) {
        Host restarted(network, config_for(seed));
        for (int i = 0; i != 100; ++i) numbers.insert(restarted.make_qp({.depth = 1}).number());
    }
    EXPECT_EQ(numbers.size(), 600U);
}

// The lab's network allocates, so this test carries the frames itself, and loses some.
TEST_F(PacketPath, AllocatesNothing) {
    connect(client, server);
    const Buffer& local = a.make_buffer(8 * mtu, {Reach::mixed});
    const Buffer& remote = b.make_buffer(8 * mtu, {Reach::mixed});
    for (std::uint64_t id = 0; id != 28; ++id) {
        const auto opcode = static_cast<WorkOpcode>(id % 7);
        client.post({id,
                     opcode,
                     {abi::is_atomic(opcode) ? local.sge(0, 8) : local.whole()},
                     remote.remote()});
        server.post_receive(id, {remote.whole()});
    }
    client.post({28, WorkOpcode::write, {local.whole()}, remote.remote(1)});
    Bytes buffer(wire::max_frame_bytes);
    Random random(1);

    const std::size_t before = allocations;
    for (Time now{}; now < 1s; now += 20us) {
        for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
            from->engine.handle_timeouts(now);
            Frame frame{buffer.data(), 0};
            if (from->engine.poll_frames({&frame, 1}, now) == 0) continue;
            if (server.pair.state() == QpState::error || !random.chance(0.05)) {
                to->engine.handle_frames({&frame, 1}, now);
            }
        }
    }
    // The one is this test's own record of the access error.
    EXPECT_EQ(allocations - before, 1U);
    EXPECT_EQ(server.events, Events{Event::qp_access_error});
    EXPECT_TRUE(completed(client.send_cq).ends_with("27 success, 28 remote_access_error"));
    EXPECT_GT(a.engine.counters().retransmitted_packets, 0U);
}

}  // namespace
}  // namespace uroce::test

void* operator new(std::size_t bytes) {
    ++uroce::test::allocations;
    if (void* memory = std::malloc(bytes)) return memory;
    throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
    std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
    std::free(memory);
}
