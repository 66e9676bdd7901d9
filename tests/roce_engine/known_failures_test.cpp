// Each test is a failure that another RoCE stack has shipped.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using KnownFailure = Script;
using KnownFailureOfTwoHosts = TwoHosts;

TEST_F(KnownFailure, PadIsCoveredByACrcThatIsNotOurs) {
    Qp& qp = open();
    for (const std::uint32_t length : {1U, 2U, 3U, mtu + 1}) {
        qp.post(work(1, WorkOpcode::send, length));
        sent();
        const Bytes& frame = frames.at(length / mtu);
        ASSERT_EQ(frame.size(), extensions_at + 4 + wire::icrc_bytes);
        EXPECT_EQ(frame[bth_at + 1] >> 4 & std::byte{3}, std::byte(4 - length % 4));
        EXPECT_EQ(wire::load<std::uint32_t>(&frame[extensions_at + 4]),
                  reference_icrc({&frame[ip_at], &frame[extensions_at + 4]}));
    }
    Bytes changed_pad = frame_for(qp, {Code::write_only, 0, pattern(1), target.remote()});
    changed_pad[changed_pad.size() - wire::icrc_bytes - 1] = std::byte{1};
    give_frames({changed_pad});
    EXPECT_EQ(counters().rx_icrc_encapsulated, 1U);
}

TEST_F(KnownFailure, WriteCutInsideItsRethPlacesNothing) {
    Qp& qp = open();
    Bytes frame = frame_for(qp, {Code::write_only, 0, pattern(64), target.remote()});
    frame.resize(extensions_at + 12 + wire::icrc_bytes);
    give_frames({resealed(frame)});
    EXPECT_EQ(sent(), "");
    EXPECT_EQ(counters().rx_malformed, 1U);
    EXPECT_EQ(slice(target.bytes, 0, 64), Bytes(64));
}

TEST_F(KnownFailure, MiddleOfMtuLessFourPlacesNothing) {
    Qp& qp = open();
    give_all(qp, {{Code::write_first, 0, pattern(mtu), target.remote(), 3 * mtu},
                  {Code::write_middle, 1, pattern(mtu - 4)}});
    EXPECT_EQ(sent(), "nak 0x61 1");
    EXPECT_EQ(slice(target.bytes, mtu, mtu), Bytes(mtu));
}

TEST_F(KnownFailure, WriteReadWriteWithOnlyTheLastAckRetriesTheRead) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::write, 8));
    qp.post(work(2, WorkOpcode::read, 8));
    qp.post(work(3, WorkOpcode::write, 8));
    EXPECT_EQ(sent(), "write_only 0, read 1 of 8, write_only 2");
    give(qp, ack(2));
    EXPECT_EQ(completed(qp.send_cq), "1 success");
    EXPECT_EQ(sent(), "read 1 of 8, write_only 2");
    EXPECT_EQ(counters().implied_nak_seq_err, 1U);
    give_all(qp, {{Code::read_response_only, 1, pattern(8)}, ack(2)});
    EXPECT_EQ(completed(qp.send_cq), "2 success, 3 success");
}

TEST_F(KnownFailure, ReadLosingPacketTwoThenThreeAsksOnlyForTheRemainder) {
    Qp& qp = open();
    const auto part = [](Code code, std::uint32_t psn) {
        return Incoming{code, psn, pattern(mtu, psn * mtu)};
    };
    qp.post(work(1, WorkOpcode::read, 4 * mtu));
    EXPECT_EQ(sent(), "read 0 of 4096");
    give_all(qp, {part(Code::read_response_first, 0), part(Code::read_response_middle, 2),
                  part(Code::read_response_last, 3)});
    EXPECT_EQ(sent(), "read 1 of 3072");
    EXPECT_EQ(packet(0).reth().address, 0x1000 + mtu);
    // Hardware resumes with FIRST, and rxe with MIDDLE.
    give_all(qp, {part(Code::read_response_first, 1), part(Code::read_response_last, 3)});
    EXPECT_EQ(sent(), "read 2 of 2048");
    EXPECT_EQ(packet(0).reth().address, 0x1000 + 2 * mtu);
    give_all(qp, {part(Code::read_response_middle, 2), part(Code::read_response_last, 3)});
    EXPECT_EQ(completed(qp.send_cq), "1 success");
    EXPECT_EQ(slice(target.bytes, 0, 4 * mtu), pattern(4 * mtu));
}

// Drops the first response that has `psn`.
void lose_response(sim::Network& network, std::uint32_t psn) {
    network.filter = [psn, lost = false](const Engine&, Bytes& frame) mutable {
        const auto packet = packet_in(frame);
        return !packet || !packet->traits().is_response() || packet->psn() != Psn(psn) ||
               std::exchange(lost, true);
    };
}

TEST_F(KnownFailureOfTwoHosts, OneResponseOfALongReadLostCostsOneRetry) {
    attributes.retry_count = 1;
    connect(client, server, attributes);
    Buffer& local = a.make_buffer(64 * mtu);
    const Buffer& remote = patterned_buffer(b, 64 * mtu);
    lose_response(network, 5);
    client.post({1, WorkOpcode::read, {local.whole()}, remote.remote()});
    network.run_for(1ms);
    EXPECT_EQ(completed(client.send_cq), "1 success");
    EXPECT_EQ(a.engine.counters().retransmitted_packets, 1U);
    EXPECT_EQ(local.bytes, remote.bytes);
}

TEST_F(KnownFailureOfTwoHosts, AckOfAnAddLostAddsOnce) {
    connect(client, server);
    Buffer& result = a.make_buffer(8);
    Buffer& word = b.make_buffer(8);
    word.bytes[0] = std::byte{41};
    lose_response(network, 0);
    client.post({1, WorkOpcode::fetch_add, {result.whole()}, {word.address(), word.key(), 0, 1}});
    network.run_for(2 * ack_timeout);
    EXPECT_EQ(completed(client.send_cq), "1 success");
    EXPECT_EQ(b.engine.counters().duplicate_request, 1U);
    EXPECT_EQ(wire::load<std::uint64_t>(word.bytes.data()), 42U);
    EXPECT_EQ(wire::load<std::uint64_t>(result.bytes.data()), 41U);
}

TEST_F(KnownFailure, RnrDelayLongerThanTheAckTimeoutIsWaitedInFull) {
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::send, 8));
    sent();
    give(qp, nak(0x20 | 26, 0));
    qp.post(work(2, WorkOpcode::send, 8));
    EXPECT_EQ(sent(81920us - 1ns), "");
    EXPECT_EQ(sent(slack), "send_only 0, send_only 1");
    EXPECT_EQ(counters().local_ack_timeout_err, 0U);
}

TEST_F(KnownFailureOfTwoHosts, LosslessTransferLastingManyTimeoutsIsNotRetransmitted) {
    attributes.timeout = 8;  // 1 ms
    network.gigabits_per_second = 1;
    connect(client, server, attributes);
    const Buffer& local = a.make_buffer(1 << 21);
    const Buffer& remote = b.make_buffer(1 << 21);
    for (const WorkOpcode opcode : {WorkOpcode::write, WorkOpcode::read}) {
        client.post({1, opcode, {local.whole()}, remote.remote()});
        network.run_for(15ms);
        EXPECT_EQ(completed(client.send_cq), "");
        network.run_for(5ms);
        EXPECT_EQ(completed(client.send_cq), "1 success");
    }
    EXPECT_EQ(a.engine.counters().retransmitted_packets, 0U);
}

TEST_F(KnownFailureOfTwoHosts, PortAcceptingPartOfAMultiSgeBurstKeepsTheBytesRight) {
    connect(client, server);
    network.impairments.refuse = 1;
    const Buffer& from = patterned_buffer(a, 20000, {Reach::mixed});
    const Buffer& to = b.make_buffer(20000);
    client.post({1,
                 WorkOpcode::write,
                 {from.sge(0, 1), from.sge(1, 7000), from.sge(7001, 0), from.sge(7001, 12999)},
                 to.remote()});
    network.run_for(2ms);
    EXPECT_EQ(completed(client.send_cq), "1 success");
    EXPECT_EQ(to.bytes, from.bytes);
    EXPECT_EQ(a.engine.counters().retransmitted_packets, 0U);
}

TEST_F(KnownFailureOfTwoHosts, SourceDeregisteredInTheMiddleOfAReadIsAnError) {
    connect(client, server);
    const Buffer& local = a.make_buffer(512 * mtu);
    Buffer& remote = patterned_buffer(b, 512 * mtu);
    client.post({1, WorkOpcode::read, {local.whole()}, remote.remote()});
    ASSERT_TRUE(network.run_until([&] { return local.bytes[0] != std::byte{}; }));
    b.engine.registry().keys().remove(remote.region.grant);
    network.run_for(1s);
    EXPECT_EQ(completed(client.send_cq), "1 remote_access_error");
    EXPECT_EQ(a.engine.counters().retransmitted_packets, 0U);
}

TEST_F(KnownFailureOfTwoHosts, WriteWithABadRkeyFailsAtOnce) {
    connect(client, server);
    const Buffer& remote = b.make_buffer(8);
    client.post(
        {1, WorkOpcode::write, {a.make_buffer(8).whole()}, {remote.address(), remote.key() ^ 1}});
    network.run_for(20us);
    EXPECT_EQ(completed(client.send_cq), "1 remote_access_error");
    EXPECT_EQ(server.events, Events{Event::qp_access_error});
    EXPECT_EQ(client.pair.state(), QpState::error);
    EXPECT_EQ(server.pair.state(), QpState::error);
    EXPECT_EQ(a.engine.counters().req_remote_access_errors, 1U);
    EXPECT_EQ(b.engine.counters().resp_remote_access_errors, 1U);
}

TEST_F(KnownFailure, MisalignedAtomicGetsAnOrdinaryNak) {
    Qp& qp = open();
    give(qp, {Code::fetch_add, 0, {}, {target.address(4), target.key(), 0, 1}});
    EXPECT_EQ(sent(), "nak 0x61 0");
    EXPECT_EQ(packet(0).opcode(), 0x11);
    EXPECT_EQ(slice(target.bytes, 0, 16), Bytes(16));
}

TEST_F(KnownFailureOfTwoHosts, ShortestRnrDelayWithADeepQueueAndSingleReceivesProgresses) {
    attributes.min_rnr_timer = 1;
    connect(client, server, attributes);
    const abi::Sge from = a.make_buffer(8).whole();
    const abi::Sge to = b.make_buffer(8).whole();
    for (std::uint64_t id = 0; id != 64; ++id) client.post({id, WorkOpcode::send, {from}});
    for (std::uint64_t id = 0; id != 64; ++id) {
        server.post_receive(id, {to});
        network.run_for(40us);
        ASSERT_EQ(completed(server.receive_cq), std::to_string(id) + " success");
        ASSERT_EQ(completed(client.send_cq), std::to_string(id) + " success");
    }
}

TEST_F(KnownFailure, PortBlockedLongerThanTheAckTimeoutSpendsNoRetries) {
    attributes.retry_count = 1;
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::send, 8));
    sent();
    network.detach(host.engine);
    for (int i = 0; i != 20; ++i) {
        network.run_for(ack_timeout);
        host.engine.handle_timeouts(network.now());
    }
    network.attach(host.engine);
    EXPECT_EQ(sent(), "send_only 0");
    give(qp, ack(0));
    EXPECT_EQ(completed(qp.send_cq), "1 success");
}

TEST_F(KnownFailure, PostsToAQpInErrorAreFlushedOnBothQueues) {
    Qp& qp = open();
    qp.move_to(QpState::error);
    qp.post({.id = 1, .flags = 0});
    qp.post_receive(2, {target.whole()});
    qp.post(work(3, WorkOpcode::read, 8));
    qp.post_receive(4, {});
    EXPECT_EQ(completed(qp.send_cq), "1 flushed, 3 flushed");
    EXPECT_EQ(completed(qp.receive_cq), "2 flushed, 4 flushed");
    EXPECT_EQ(sent(), "");
    EXPECT_EQ(counters().req_cqe_flush_error, 2U);
    EXPECT_EQ(counters().resp_cqe_flush_error, 2U);
}

TEST_F(KnownFailure, ErrorAtEachStepOfADeliveryGivesAtMostOneSuccess) {
    const std::vector<Incoming> steps{{Code::send_first, 0, pattern(mtu)},
                                      {Code::send_middle, 1, pattern(mtu)},
                                      {Code::send_last, 2, pattern(1)},
                                      {Code::send_first, 3, pattern(mtu)},
                                      {Code::send_last, 4, pattern(1)}};
    for (std::size_t stop = 0; stop != steps.size(); ++stop) {
        Qp& qp = open();
        qp.post_receive(1, {target.whole()});
        qp.post_receive(2, {target.whole()});
        for (std::size_t i = 0; i != steps.size(); ++i) {
            if (i == stop) qp.move_to(QpState::error);
            give(qp, steps[i]);
        }
        EXPECT_EQ(completed(qp.receive_cq),
                  stop < 3 ? "1 flushed, 2 flushed" : "1 success, 2 flushed");
    }
}

TEST_F(KnownFailure, QpOnAnSrqGoingToErrorRaisesOneLastWqeReached) {
    Srq& srq = host.make_srq();
    Qp& qp = open({.srq = &srq});
    srq.post_receive(1, {target.whole()});
    srq.post_receive(2, {target.whole()});
    give(qp, {Code::send_first, 0, pattern(mtu)});
    qp.move_to(QpState::error);
    qp.move_to(QpState::error);
    qp.post({3});
    EXPECT_EQ(qp.events, Events{Event::last_wqe_reached});
    EXPECT_EQ(completed(qp.receive_cq), "1 flushed");
}

TEST_F(KnownFailure, SendAfterADelayedWriteCompletesOnceTheWriteHasLanded) {
    Qp& qp = open();
    const Buffer& slow = host.make_buffer(64, {Reach::copied});
    qp.post_receive(1, {target.whole()});
    const Incoming send{Code::send_only, 1, pattern(8)};
    give(qp, send);
    EXPECT_EQ(completed(qp.receive_cq), "");

    host.memory.before_write = [&](const Copy&) {
        EXPECT_EQ(completed(qp.receive_cq), "");
        EXPECT_EQ(target.bytes[0], std::byte{});
    };
    give_all(qp, {{Code::write_only, 0, pattern(64), slow.remote()}, send});
    EXPECT_EQ(slow.bytes, pattern(64));
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
}

TEST_F(KnownFailureOfTwoHosts, PingPongOnOneCqCompletesTheSendBeforeTheReply) {
    Cq& cq = a.make_cq();
    Qp& pinger = a.make_qp({.send_cq = &cq, .receive_cq = &cq});
    connect(pinger, server);
    network.run_for(1ms);
    // The reply is posted before the port has let the ACK out.
    network.impairments.refuse = 0.9;
    for (int round = 0; round != 50; ++round) {
        server.post_receive(0, {});
        pinger.post_receive(2, {});
        pinger.post({1});
        ASSERT_TRUE(network.run_until([&] { return server.receive_cq.poll().has_value(); }));
        server.post({.flags = 0});
        network.run_for(1ms);
        ASSERT_EQ(completed(cq), "1 success, 2 success");
    }
}

}  // namespace
}  // namespace uroce::test
