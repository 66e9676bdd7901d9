// What is sent again under selective repeat, and what programs see meanwhile.
#include "pair.hpp"

namespace uroce::test {
namespace {

class Repair : public SelectivePair {
protected:
    std::uint64_t sent_again() const {
        return a.engine.counters().retransmitted_packets +
               b.engine.counters().retransmitted_packets;
    }

    void lose_for_now(const std::string& name) { to_lose.assign(1000, name); }

    void TearDown() override {
        EXPECT_EQ(a.hold_quota->used_bytes() + b.hold_quota->used_bytes(), 0U);
    }
};

TEST_F(Repair, SendsOnlyTheLostPacketsOfAWrite) {
    agree();
    to_lose = {"write_first 0", "write_middle 7", "write_middle 7", "write_middle 200"};
    post(1, WorkOpcode::write, 256);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(remote_target.bytes, local_source.bytes);
    EXPECT_EQ(sent_again(), 4U);
}

TEST_F(Repair, SendsOnlyTheLostPacketsOfASend) {
    agree();
    to_lose = {"send_first 0", "send_last 3"};
    for (const std::uint32_t i : {0, 1}) {
        server.post_receive(i, {remote_target.sge(i * 4 * mtu, 4 * mtu)});
        post(i, WorkOpcode::send, 4, i * 4);
    }
    EXPECT_EQ(finish(2), "0 success, 1 success");
    EXPECT_EQ(completed(server.receive_cq), "0 success, 1 success");
    EXPECT_EQ(slice(remote_target.bytes, 0, 8 * mtu), pattern(8 * mtu));
    EXPECT_EQ(sent_again(), 2U);
}

TEST_F(Repair, SendsOnlyTheLostRequestsAndResponsesOfReads) {
    agree();
    to_lose = {"read 16 of 16384", "response_first 0", "response_middle 100"};
    for (std::uint32_t i = 0; i != 16; ++i) post(i, WorkOpcode::read, 16, i * 16);
    finish(16);
    EXPECT_EQ(local_target.bytes, remote_source.bytes);
    EXPECT_EQ(sent_again(), 3U);
    EXPECT_EQ(b.engine.counters().rx_read_requests, 16U);
}

TEST_F(Repair, OfALostTailDoesNotWaitForTheTimeout) {
    network.delay = 15ms;
    attributes.timeout = 0;
    agree();
    for (const auto& [opcode, tail] : {std::pair(WorkOpcode::write, "write_last 1"),
                                       std::pair(WorkOpcode::read, "response_last 3")}) {
        to_lose = {tail};
        const Time start = network.now();
        post(1, opcode, 2);
        EXPECT_EQ(finish(1), "1 success");
        EXPECT_TRUE(to_lose.empty());
        EXPECT_LT(network.now() - start, 70ms) << tail;
    }
}

TEST_F(Repair, OfALostReportSendsNoDataAgain) {
    agree();
    to_lose = {"report"};
    post(1, WorkOpcode::write, 1);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(sent_again(), 0U);
    EXPECT_EQ(a.engine.counters().selective_queries, 1U);
    EXPECT_EQ(a.engine.counters().local_ack_timeout_err, 0U);
}

TEST_F(Repair, LetsNothingOvertakeAGap) {
    agree();
    lose_for_now("write_middle 1");
    server.post_receive(7, {remote_target.sge(8 * mtu, mtu)});
    post(1, WorkOpcode::write, 4);
    post(2, WorkOpcode::write, 1, 4);
    post(3, WorkOpcode::send, 1, 8);
    network.run_for(1ms);
    EXPECT_EQ(slice(remote_target.bytes, mtu, 8 * mtu), Bytes(8 * mtu));
    EXPECT_EQ(completed(server.receive_cq) + completed(client.send_cq), "");
    EXPECT_GT(b.hold_quota->used_bytes(), 4 * mtu);

    to_lose.clear();
    EXPECT_EQ(finish(3), "1 success, 2 success, 3 success");
    EXPECT_EQ(completed(server.receive_cq), "7 success");
    EXPECT_EQ(slice(remote_target.bytes, 0, 5 * mtu), pattern(5 * mtu));
}

TEST_F(Repair, CarriesOutAnAtomicOnce) {
    agree();
    to_lose = {"atomic_ack 0", "report", "report", "fetch_add 1"};
    for (std::uint32_t i = 0; i != 3; ++i) {
        client.post({.id = i,
                     .opcode = WorkOpcode::fetch_add,
                     .sges = {local_target.sge(8 * i, 8)},
                     .remote = {remote_target.address(), remote_target.key(), 0, 5}});
    }
    EXPECT_EQ(finish(3), "0 success, 1 success, 2 success");
    EXPECT_TRUE(to_lose.empty());
    EXPECT_EQ(wire::load<std::uint64_t>(remote_target.bytes.data()), 15U);
    for (std::uint32_t i = 0; i != 3; ++i)
        EXPECT_EQ(wire::load<std::uint64_t>(&local_target.bytes[8 * i]), 5 * i);
}

// The server's program writes data and then a flag, and the client reads the flag and then the
// data.
TEST_F(Repair, NeverGivesALaterReadOlderBytes) {
    agree();
    to_lose = {"response_only 0"};
    watch = [this](const std::string& name, Bytes& /*frame*/) {
        if (name == "response_last 8") std::ranges::fill(remote_source.bytes, std::byte{1});
    };
    post(1, WorkOpcode::read, 1);
    post(2, WorkOpcode::read, 8, 1);
    EXPECT_EQ(finish(2), "1 success, 2 success");
    EXPECT_EQ(slice(local_target.bytes, 0, 9 * mtu), Bytes(9 * mtu, std::byte{1}));
    EXPECT_EQ(b.engine.counters().selective_read_restarts, 1U);
}

TEST_F(Repair, OfAReadWhoseRegionHasGoneFailsOnlyTheRequester) {
    agree();
    to_lose = {"response_first 0"};
    watch = [this](const std::string& name, Bytes& /*frame*/) {
        if (name == "response_last 1") remote_source.region.revoke(0, buffer_bytes);
    };
    post(1, WorkOpcode::read, 2);
    EXPECT_EQ(finish(1), "1 remote_access_error");
    EXPECT_EQ(server.pair.state(), QpState::rts);
}

TEST_F(Repair, KeepsAnAtomicWithinTheDepthThatWasGranted) {
    attributes.initiator_depth = 1;
    agree();
    for (std::uint32_t i = 0; i != 2; ++i) post(i, WorkOpcode::read, 1, i);
    client.post({2, WorkOpcode::fetch_add, {local_target.sge(0, 8)}, remote_target.remote()});
    network.run_until([this] { return !from_client.empty(); });
    EXPECT_EQ(from_client, (std::vector<std::string>{"read 0 of 1024", "read 1 of 1024"}));
    EXPECT_EQ(finish(3), "0 success, 1 success, 2 success");
}

TEST_F(Repair, OfASendThatMustWaitForAReadIsNoSignOfCongestion) {
    network.delay = 100us;
    agree();
    to_lose.assign(20, "response_only 0");
    post(1, WorkOpcode::read, 1);
    post(2, WorkOpcode::send, 1);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_GT(count(from_client, "send_only 1"), 10U);
    EXPECT_GE(client.pair.selective->outflow.window.packets(), PathWindow::first_packets);
}

TEST_F(Repair, TakesNoReportFromAnotherQpOfThePeer) {
    agree();
    watch = [](const std::string& name, Bytes& frame) {
        if (name != "report") return;
        frame[bth_at + 11] ^= std::byte{1};
        frame = resealed(frame);
    };
    post(1, WorkOpcode::write, 1);
    EXPECT_EQ(finish(1), "1 retries_exceeded");
}

TEST_F(Repair, AfterAnRnrNakWaitsAndSendsOnePacket) {
    attributes.min_rnr_timer = 14;  // 1.28 ms
    agree();
    post(1, WorkOpcode::send, 4);
    post(2, WorkOpcode::write, 8, 4);
    network.run_for(1ms);
    EXPECT_EQ(sent_again(), 0U);
    server.post_receive(7, {remote_target.sge(0, 4 * mtu)});
    EXPECT_EQ(finish(2), "1 success, 2 success");
    EXPECT_EQ(sent_again(), 1U);
    EXPECT_EQ(slice(remote_target.bytes, 0, 12 * mtu), pattern(12 * mtu));
}

TEST_F(Repair, FindsAHeldPacketThatWasRefusedThoughItsNakIsLost) {
    attributes.timeout = 0;
    agree();
    to_lose = {"write_only 0", "nak 0x2c 1"};
    post(1, WorkOpcode::write, 1);
    post(2, WorkOpcode::send, 1);
    EXPECT_EQ(finish(1), "1 success");
    server.post_receive(7, {remote_target.whole()});
    EXPECT_EQ(finish(1), "2 success");
    EXPECT_TRUE(to_lose.empty());
}

TEST_F(Repair, IgnoresASequenceNakWhateverItsReservedBit) {
    agree();
    watch = [](const std::string& name, Bytes& frame) {
        if (name != "nak 0x2c 0") return;
        frame[extensions_at] = std::byte{0x80 | wire::syndrome::sequence_error};
        frame = resealed(frame);
    };
    post(1, WorkOpcode::send, 1);
    network.run_for(50us);
    server.post_receive(7, {remote_target.whole()});
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(a.engine.counters().packet_seq_err, 0U);
}

TEST_F(Repair, RunsOutOfRnrRetries) {
    attributes.rnr_retry = 2;
    agree();
    post(1, WorkOpcode::send, 1);
    post(2, WorkOpcode::write, 1);
    EXPECT_EQ(finish(2), "1 rnr_retries_exceeded, 2 flushed");
    EXPECT_EQ(count(from_client, "send_only 0"), 3U);
    server.move_to(QpState::error);
}

TEST_F(Repair, GivesUpOnAPeerThatHasGoneWhileResponsesFillTheWindow) {
    agree();
    for (int i = 0; i != 2; ++i) {
        server.post({.opcode = WorkOpcode::write});
        network.run_for(1ms);
    }
    server.post({.opcode = WorkOpcode::read,
                 .sges = {remote_target.whole()},
                 .remote = local_source.remote()});
    network.run_until([this] { return client.pair.owes_responses(); });
    server.move_to(QpState::error);
    network.run_for(1ms);
    post(1, WorkOpcode::write, 1);
    EXPECT_EQ(finish(1), "1 retries_exceeded");
}

TEST_F(Repair, NamesAPathThatLosesOnlyLongPackets) {
    agree();
    watch = [](const std::string& /*name*/, Bytes& frame) {
        if (frame.size() > mtu) frame.resize(mtu);
    };
    post(1, WorkOpcode::write, 1);
    EXPECT_EQ(finish(1), "1 retries_exceeded");
    EXPECT_EQ(client.pair.failure, abi::QpFailure::long_packets_lost);
}

TEST_F(Repair, HoldsNoMoreThanTheClientsQuota) {
    constexpr std::uint64_t limit = 8 * mtu;
    b.hold_quota = std::make_shared<HoldQuota>(limit);
    Qp& frugal = b.make_qp();
    connect(client, frugal);
    std::uint64_t most = 0;
    watch = [&](const std::string& /*name*/, Bytes& /*frame*/) {
        most = std::max(most, b.hold_quota->used_bytes());
    };
    to_lose = {"write_middle 100"};
    post(1, WorkOpcode::write, 256);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(remote_target.bytes, local_source.bytes);
    EXPECT_GT(most, limit / 2);
    EXPECT_LE(most, limit);
    EXPECT_GT(b.engine.counters().selective_hold_overflows, 0U);
}

TEST_F(Repair, GivesBackWhatAQpHoldsWhenItIsDestroyed) {
    agree();
    lose_for_now("write_first 0");
    post(1, WorkOpcode::write, 8);
    network.run_for(1ms);
    EXPECT_GT(b.hold_quota->used_bytes(), 0U);
    b.engine.registry().remove(server.pair);
}

template <std::uint32_t EngineConfig::*limit, std::uint32_t packets>
class LimitedServer : public SelectivePair {
protected:
    LimitedServer() : SelectivePair(config()) {}

    static EngineConfig config() {
        EngineConfig config = selective_config(2);
        config.*limit = packets * mtu;
        return config;
    }
};

using ANarrowWindow = LimitedServer<&EngineConfig::window_bytes, 1>;
using AShortSpan = LimitedServer<&EngineConfig::span_bytes, 8>;

TEST_F(ANarrowWindow, DoesNotHoldBackTheRefusalOfARepair) {
    agree();
    to_lose = {"response_first 0"};
    post(1, WorkOpcode::read, 2);
    network.run_until([this] { return to_lose.empty(); });
    remote_source.region.revoke(0, buffer_bytes);
    EXPECT_EQ(finish(1), "1 remote_access_error");
}

TEST_F(AShortSpan, LimitsThePeerToo) {
    agree();
    to_lose.assign(1000, "write_first 0");
    post(1, WorkOpcode::write, 16);
    network.run_for(1ms);
    EXPECT_EQ(count(from_client, "write_middle 7"), 1U);
    EXPECT_EQ(count(from_client, "write_middle 8"), 0U);
}

}  // namespace
}  // namespace uroce::test
