// Once a program has been told that its memory is free, the NIC neither reads nor writes it.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

constexpr std::byte reused{0xdd};

void reuse(Buffer& buffer) {
    std::ranges::fill(buffer.bytes, reused);
}

// The client reads from a server whose program reuses the buffer as soon as it sees an error.
class StoppingDuringARead : public TwoHosts {
protected:
    // One request, whose responses take several bursts.
    static constexpr std::uint32_t length = 200 * mtu;

    StoppingDuringARead() {
        attributes.initiator_depth = 1;
        connect(client, server, attributes);
        server.post_receive(9, {b.make_buffer(4).whole()});
        network.run_for(1ms);
        client.post({1, WorkOpcode::read, {local.whole()}, remote.remote()});
    }

    void await_the_first_response() {
        ASSERT_TRUE(network.run_until([&] { return b.engine.counters().bytes_mapped != 0; }));
        ASSERT_LT(b.engine.counters().bytes_mapped, length);
    }

    // Returns how the server's receive ended.
    std::string reuse_on_error() {
        std::string receive;
        EXPECT_TRUE(network.run_until([&] {
            receive = completed(server.receive_cq);
            return !receive.empty();
        }));
        reuse(remote);
        network.run_for(1s);
        return receive;
    }

    Buffer& local = a.make_buffer(length);
    Buffer& remote = patterned_buffer(b, length);
};

TEST_F(StoppingDuringARead, ASendWithABadKeyFailsThePeersRead) {
    await_the_first_response();
    server.post({2, WorkOpcode::send, {{remote.address(), 8, remote.key() ^ 1}}});
    EXPECT_EQ(reuse_on_error(), "9 flushed");
    EXPECT_EQ(completed(server.send_cq), "2 local_protection_error");
    EXPECT_EQ(completed(client.send_cq), "1 remote_operation_error");
}

TEST_F(StoppingDuringARead, ARefusedWriteStopsTheQpOnlyOnceTheReadIsAnswered) {
    client.post({2, WorkOpcode::write, {local.sge(0, 8)}, {remote.address(), remote.key() ^ 1}});
    EXPECT_EQ(reuse_on_error(), "9 flushed");
    EXPECT_EQ(completed(client.send_cq), "1 success, 2 remote_access_error");
    EXPECT_TRUE(local.bytes == pattern(length));
    EXPECT_EQ(server.events, Events{Event::qp_access_error});
}

TEST_F(StoppingDuringARead, AReceiveFailsOnlyOnceTheReadIsAnswered) {
    client.post({2, WorkOpcode::send, {local.sge(0, 8)}});
    EXPECT_EQ(reuse_on_error(), "9 local_length_error");
    EXPECT_EQ(completed(client.send_cq), "1 success, 2 remote_invalid_request");
    EXPECT_TRUE(local.bytes == pattern(length));
}

TEST_F(StoppingDuringARead, AWriteToUnreachableMemoryStopsTheQpOnlyOnceTheReadIsAnswered) {
    const Buffer& gone = b.make_buffer(8, {Reach::copied});
    b.memory.unmapped = gone.bytes;
    client.post({2, WorkOpcode::write, {local.sge(0, 8)}, gone.remote()});
    EXPECT_EQ(reuse_on_error(), "9 flushed");
    EXPECT_EQ(completed(client.send_cq), "1 success, 2 remote_access_error");
    EXPECT_TRUE(local.bytes == pattern(length));
}

class Stopping : public Script {
protected:
    Stopping() { host.memory.unmapped = gone.bytes; }

    Incoming read(std::uint32_t psn) const {
        return {Code::read_request, psn, {}, copied.remote(), 8};
    }

    // The program has a core of its own, so it may see a completion before the engine's call ends.
    void reuse_on_a_completion(const Cq& cq) {
        host.memory.before_call = [&] {
            if (cq.queue.unpolled() != 0) reuse(copied);
        };
    }

    Bytes payload(std::size_t frame) const {
        const auto bytes = packet(frame).payload();
        return {bytes.begin(), bytes.end()};
    }

    Buffer& copied = patterned_buffer(host, 8, {Reach::copied});
    Buffer& gone = host.make_buffer(8, {Reach::copied});
};

TEST_F(Stopping, AFatalNakEndsTheAnswersToReadsButNotAnEarlierAtomicsResult) {
    Qp& qp = open();
    qp.post({1});
    sent();
    give_all(qp, {{Code::fetch_add, 0, {}, target.remote()}, read(1), nak(0x62, 0)});
    EXPECT_EQ(sent(), "atomic_ack 0, nak 0x63 1");
}

TEST_F(Stopping, AnOverrunCqEndsTheAnswersToReads) {
    Qp& qp = open({.receive_cq = &host.make_cq(1)});
    for (const int id : {1, 2}) qp.post_receive(id, {});
    give_all(qp, {read(0), {Code::send_only, 1}, {Code::send_only, 2}});
    EXPECT_EQ(qp.events, Events{Event::qp_fatal});
    EXPECT_EQ(sent(), "nak 0x63 0");
}

TEST_F(Stopping, AFaultThatAReceiveHasReportedEndsTheAnswersToReads) {
    Qp& qp = open();
    qp.post_receive(1, {gone.whole()});
    give_all(qp, {read(0), {Code::send_only, 1, pattern(8)}});
    EXPECT_EQ(completed(qp.receive_cq), "1 local_protection_error");
    EXPECT_EQ(sent(), "nak 0x63 0");
}

TEST_F(Stopping, AProgramThatStopsItsQpEndsTheAnswersThatARefusalWaitsFor) {
    Qp& qp = open();
    give_all(qp, {read(0), {Code::write_only, 1, pattern(8)}});
    qp.move_to(QpState::error);
    EXPECT_EQ(sent(), "");
}

TEST_F(Stopping, NothingIsCarriedOutWhileARefusalWaits) {
    Qp& qp = open();
    give_all(qp, {read(0),
                  {Code::write_only, 1, pattern(8)},
                  {Code::write_only, 1, pattern(8), target.remote()}});
    EXPECT_EQ(qp.events, Events{});
    EXPECT_EQ(sent(), "response_only 0, nak 0x62 1");
    EXPECT_EQ(slice(target.bytes, 0, 8), Bytes(8));
}

// A NAK acknowledges all that is before it.
TEST_F(Stopping, NoRefusedDuplicateAcknowledgesAWriteThatDidNotLand) {
    give_all(open(), {{Code::write_only, 0, pattern(8), gone.remote()},
                      read(1),
                      {Code::read_request, 1, {}, {}, 8}});
    EXPECT_EQ(sent(), "nak 0x62 0");
}

TEST_F(Stopping, NothingLandsAfterAFaultHasBeenReported) {
    Qp& qp = open();
    qp.post({1, WorkOpcode::read, {gone.whole()}});
    sent();
    give_all(qp, {{Code::read_response_only, 0, pattern(8)},
                  {Code::fetch_add, 0, {}, {target.address(), target.key(), 0, 1}},
                  {Code::write_only, 1, pattern(8), target.remote(8)}});
    EXPECT_EQ(completed(qp.send_cq), "1 local_protection_error");
    EXPECT_EQ(slice(target.bytes, 0, 16), Bytes(16));
}

TEST_F(Stopping, AResponseIsReadBeforeAFailureInItsBurstIsReported) {
    Qp& qp = open();
    sent();  // so that the responder's turn comes first
    reuse_on_a_completion(qp.send_cq);
    give(qp, read(0));
    qp.post({1, WorkOpcode::send, {{0, 8, 0}}});
    EXPECT_EQ(sent(), "response_only 0");
    EXPECT_EQ(completed(qp.send_cq), "1 local_protection_error");
    EXPECT_EQ(payload(0), pattern(8));
}

TEST_F(Stopping, ASendIsReadBeforeItIsFlushedInItsOwnBurst) {
    Qp& qp = open();
    reuse_on_a_completion(qp.send_cq);
    qp.post({1, WorkOpcode::send, {copied.whole()}});
    give(qp, {Code::read_request, 0, {}, source.remote(), 8});
    host.engine.registry().keys().remove(source.region.grant);
    EXPECT_EQ(sent(), "send_only 0, nak 0x62 0");
    EXPECT_EQ(completed(qp.send_cq), "1 flushed");
    EXPECT_EQ(payload(0), pattern(8));
}

TEST_F(Stopping, AResponseIsReadBeforeTheInvalidationOfItsWindowCompletes) {
    Qp& qp = open();
    const auto key = static_cast<std::uint32_t>(host.make_window(Grant::Kind::window_type_2).key);
    qp.post({.opcode = WorkOpcode::bind_window,
             .flags = 0,
             .bind = {copied.address(), 8, key, key, copied.key(), remote_access}});
    sent();
    reuse_on_a_completion(qp.send_cq);
    give(qp, {Code::read_request, 0, {}, {copied.address(), key}, 8});
    qp.post({.id = 1, .opcode = WorkOpcode::local_invalidate, .immediate = key});
    EXPECT_EQ(sent(), "response_only 0");
    EXPECT_EQ(completed(qp.send_cq), "1 success");
    EXPECT_EQ(payload(0), pattern(8));
}

}  // namespace
}  // namespace uroce::test
