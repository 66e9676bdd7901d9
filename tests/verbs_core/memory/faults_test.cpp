// Copied memory: few calls, the last byte last, and faults that fail only their own request.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

class Copied : public Script {
protected:
    Copied() { host.memory.unmapped = std::span(holed.bytes).subspan(hole, 8); }

    static constexpr std::uint32_t hole = mtu + 8;
    Buffer& sound = patterned_buffer(host, 16 * mtu, {Reach::copied});
    Buffer& holed = host.make_buffer(4 * mtu, {Reach::copied});
};

TEST_F(Copied, ABurstCostsOneCallEachWay) {
    Qp& qp = open();
    for (const int id : {1, 2})
        qp.post({static_cast<std::uint64_t>(id), WorkOpcode::send, {sound.whole()}});
    sent();
    EXPECT_EQ(frames.size(), 32U);
    EXPECT_EQ(host.memory.calls, 1U);
    give_all(qp, {{Code::write_only, 0, pattern(8), sound.remote()},
                  {Code::write_only, 1, pattern(8), sound.remote(64)}});
    EXPECT_EQ(host.memory.calls, 2U);
    EXPECT_EQ(counters().bytes_copied, 32 * mtu + 16);
    EXPECT_EQ(counters().bytes_mapped, 0U);
}

// A program may poll on a counter there, and must never see a part of its new value.
TEST_F(Copied, AMessagesLastAlignedWordLandsLastAndWhole) {
    std::string copies;
    host.memory.before_write = [&](const Copy& copy) {
        copies += ' ' + std::to_string(copy.remote - sound.region.address) + '+' +
                  std::to_string(copy.length);
    };
    const auto copies_of = [&](std::uint32_t offset, std::uint32_t length) {
        give(open(), {Code::write_only, 0, pattern(length, 3), sound.remote(offset)});
        EXPECT_EQ(slice(sound.bytes, offset, length), pattern(length, 3));
        return std::exchange(copies, {});
    };
    ASSERT_EQ(sound.region.address % 8, 0U);
    EXPECT_EQ(copies_of(8, 8), " 8+8");
    EXPECT_EQ(copies_of(4, 4), " 4+4");
    EXPECT_EQ(copies_of(3, 1), " 3+1");
    EXPECT_EQ(copies_of(0, 100), " 0+96 96+4");
    EXPECT_EQ(copies_of(4, 100), " 4+92 96+8");
    EXPECT_EQ(copies_of(7, 2), " 7+1 8+1");
}

TEST_F(Copied, MorePiecesThanOneCallTakesStillArrive) {
    Qp& qp = open({.depth = 512});
    std::vector<Incoming> burst;
    for (std::uint32_t i = 0; i != 400; ++i) {
        qp.post_receive(i, {sound.sge(8 * i, 3), sound.sge(8 * i + 3, 5)});
        burst.push_back({Code::send_only, i, pattern(8, 8 * i + 1)});
    }
    give_all(qp, burst);
    EXPECT_EQ(qp.receive_cq.drain().size(), 400U);
    EXPECT_EQ(slice(sound.bytes, 0, 3200), pattern(3200, 1));
}

TEST_F(Copied, MorePiecesThanOneCallTakesStillLeave) {
    Qp& qp = open();
    Work send;
    for (std::uint32_t i = 0; i != 20; ++i) send.sges.push_back(sound.sge(2 * i, 2));
    for (int i = 0; i != 30; ++i) qp.post(send);
    sent();
    ASSERT_EQ(frames.size(), 30U);
    for (const Bytes& frame : frames) EXPECT_EQ(slice(frame, extensions_at, 40), pattern(40));
}

TEST_F(Copied, AFaultInASendsSourceFailsThatRequestAndNoOtherQp) {
    Qp& qp = open();
    Qp& other = open();
    qp.post({1, WorkOpcode::send, {sound.sge(0, 8)}});
    qp.post({2, WorkOpcode::send, {holed.whole()}});
    qp.post({3});
    other.post({4, WorkOpcode::write, {sound.sge(0, 8)}});
    EXPECT_EQ(sent(), "send_only 0, send_first 1, write_only 0");
    EXPECT_EQ(slice(frames[2], extensions_at + wire::reth_bytes, 8), pattern(8));
    give(qp, ack(0));
    give(other, ack(0));
    EXPECT_EQ(completed(qp.send_cq), "1 success, 2 local_protection_error, 3 flushed");
    EXPECT_EQ(completed(other.send_cq), "4 success");
}

TEST_F(Copied, AFaultInAnUnreliableSendIsNoSuccess) {
    for (const QpType type : {QpType::uc, QpType::ud}) {
        Qp& qp = open({type});
        qp.post(work(1, WorkOpcode::send, 8));
        qp.post({.id = 2, .sges = {holed.sge(hole, 8)}, .datagram = to_peer()});
        qp.post(work(3, WorkOpcode::send, 8));
        EXPECT_EQ(sent(), "send_only 0");
        EXPECT_EQ(completed(qp.send_cq), "1 success, 2 local_protection_error, 3 flushed");
    }
}

TEST_F(Copied, AFaultInAReadsDestinationFailsTheRead) {
    for (const std::uint32_t length : {mtu, 2 * mtu}) {
        Qp& qp = open();
        qp.post({1});
        qp.post({2, WorkOpcode::read, {holed.sge(hole, length)}});
        qp.post({3});
        sent();
        give_all(qp, {{Code::read_response_first, 1, pattern(mtu)}, ack(2)});
        EXPECT_EQ(completed(qp.send_cq), "1 success, 2 local_protection_error, 3 flushed");
    }
}

TEST_F(Copied, AFaultInAReceiveIsNakedNotAcknowledged) {
    Qp& qp = open();
    qp.post_receive(1, {sound.sge(0, 8)});
    qp.post_receive(2, {holed.sge(hole, 8)});
    qp.post_receive(3, {target.whole()});
    give_all(qp, {{Code::send_only, 0, pattern(8)},
                  {Code::send_only, 1, pattern(8)},
                  {Code::send_only, 2, pattern(8)}});
    EXPECT_EQ(sent(), "nak 0x63 1");
    EXPECT_EQ(completed(qp.receive_cq), "1 success, 2 local_protection_error, 3 flushed");
    EXPECT_EQ(target.bytes[0], std::byte{});
}

TEST_F(Copied, NothingAfterAFaultyWriteTakesEffect) {
    Qp& qp = open();
    Qp& other = open();
    qp.post_receive(1, {});
    give_frames({frame_for(qp, {Code::write_only, 0, pattern(8), holed.remote(hole)}),
                 frame_for(other, {Code::write_only, 0, pattern(8), holed.remote()}),
                 frame_for(qp, {Code::send_only, 1}),
                 frame_for(qp, {Code::read_request, 2, {}, source.remote(), 8}),
                 frame_for(qp, {Code::fetch_add, 3, {}, {target.address(), target.key(), 0, 1}})});
    EXPECT_EQ(sent(), "ack 0, nak 0x62 0");
    EXPECT_EQ(completed(qp.receive_cq), "1 flushed");
    EXPECT_EQ(qp.events, Events{Event::qp_access_error});
    EXPECT_EQ(target.bytes[0], std::byte{});
    EXPECT_EQ(slice(holed.bytes, 0, 8), pattern(8));
}

TEST_F(Copied, AFaultInAReadsSourceOrAnAtomicsWordIsAnAccessError) {
    Qp& qp = open();
    give_all(qp, {{Code::read_request, 0, {}, holed.remote(), 3 * mtu}, {Code::write_only, 3}});
    EXPECT_EQ(sent(), "response_first 0, nak 0x62 1");
    EXPECT_EQ(qp.events, Events{Event::qp_access_error});
    give(open(), {Code::fetch_add, 0, {}, holed.remote(hole)});
    EXPECT_EQ(sent(), "nak 0x62 0");
}

TEST_F(Copied, MappedPagesThatAreLostAreCopiedInstead) {
    target.lost = true;
    give(open(), {Code::write_only, 0, pattern(8), target.remote()});
    EXPECT_EQ(sent(), "ack 0");
    EXPECT_EQ(slice(target.bytes, 0, 8), pattern(8));
    EXPECT_EQ(counters().bytes_copied, 8U);
}

}  // namespace
}  // namespace uroce::test
