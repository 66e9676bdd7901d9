// UC, UD and multicast.
#include <cerrno>

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using Uc = Script;
using Ud = Script;
using Multicast = TwoHosts;

TEST_F(Uc, ASendCompletesOnceItHasLeftAndIsNeverRepeated) {
    Qp& qp = open({QpType::uc});
    qp.post(work(1, WorkOpcode::send, mtu + 1));
    EXPECT_EQ(sent(1s), "send_first 0, send_last 1");
    EXPECT_EQ(packet(0).opcode(), 0x20);
    EXPECT_EQ(completed(qp.send_cq), "1 success");
}

TEST_F(Uc, AGapDropsUntilTheNextFirstAndTheReceiveIsReused) {
    Qp& qp = open({QpType::uc});
    for (const int id : {1, 2}) qp.post_receive(id, {target.whole()});
    give_all(qp, {{Code::send_first, 0, pattern(mtu, 9)},
                  {Code::send_middle, 2, pattern(mtu)},
                  {Code::send_last, 3, pattern(8)}});
    EXPECT_EQ(completed(qp.receive_cq), "");
    give_all(qp, {{Code::send_first, 9, pattern(mtu)}, {Code::send_last, 10, pattern(8, mtu)}});
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
    EXPECT_EQ(slice(target.bytes, 0, mtu + 8), pattern(mtu + 8));
    EXPECT_EQ(sent(), "");
}

TEST_F(Uc, ARefusedMessageIsDroppedAndTheQpStaysUp) {
    Qp& qp = open({QpType::uc});
    give_all(qp, {{Code::write_only, 0, pattern(8), {target.address(), target.key() ^ 1}},
                  {Code::send_only, 1},
                  {Code::read_request, 2, {}, source.remote()},
                  {Code::write_only, 3, pattern(4, 1), target.remote()}});
    EXPECT_EQ(sent(), "");
    EXPECT_EQ(qp.pair.state(), QpState::rts);
    EXPECT_EQ(slice(target.bytes, 0, 4), pattern(4, 1));
    EXPECT_EQ(slice(target.bytes, 4, 4), Bytes(4));
}

TEST_F(Uc, AMessageTooLargeForItsReceiveIsDroppedAndTheNextIsDelivered) {
    Qp& qp = open({QpType::uc});
    qp.post_receive(1, {target.sge(0, mtu + 8)});
    give_all(qp, {{Code::send_first, 0, pattern(mtu, 9)},
                  {Code::send_middle, 1, pattern(mtu)},
                  {Code::send_last, 2, pattern(8)}});
    EXPECT_EQ(completed(qp.receive_cq), "");
    EXPECT_EQ(counters().resp_local_length_error, 1U);

    give(qp, {Code::send_only, 3, pattern(8)});
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
    EXPECT_EQ(slice(target.bytes, 0, 8), pattern(8));
    EXPECT_EQ(qp.pair.state(), QpState::rts);
}

TEST_F(Ud, AReceiveBeginsWithFortyBytesThatEndInTheIpHeader) {
    for (const std::uint32_t header : {20, 40}) {
        attributes.path.source_index = header == 40 ? 1 : 0;
        Qp& qp = open({QpType::ud});
        qp.post_receive(1, {target.sge(0, 48)});
        const Bytes frame = frame_for(qp, {Code::send_only, 1234, pattern(8)});
        give_frames({frame});
        const abi::Completion completion = qp.receive_cq.poll().value();
        EXPECT_EQ(completion.length, 48U);
        EXPECT_EQ(completion.flags, abi::completion_flag::grh);
        EXPECT_EQ(completion.source_qpn, peer_qpn);
        EXPECT_EQ(slice(target.bytes, 40 - header, header), slice(frame, ip_at, header));
        EXPECT_EQ(slice(target.bytes, 40, 8), pattern(8));
        EXPECT_EQ(sent(), "");  // though the packet asked for an ACK
    }
}

TEST_F(Ud, AWrongQkeyOrNoReceiveIsACountedDrop) {
    Qp& qp = open({QpType::ud});
    give(qp, {Code::send_only});
    qp.post_receive(1, {target.whole()});
    give(qp, {.code = Code::send_only, .qkey = 5});
    EXPECT_EQ(completed(qp.receive_cq), "");
    EXPECT_EQ(counters().out_of_buffer, 1U);
    EXPECT_EQ(counters().rx_bad_qkey, 1U);
}

TEST_F(Ud, ADatagramTooLargeForItsReceiveIsDroppedAndTheNextIsDelivered) {
    Qp& qp = open({QpType::ud});
    qp.post_receive(1, {target.sge(0, 47)});
    give(qp, {Code::send_only, 0, pattern(8)});
    EXPECT_EQ(completed(qp.receive_cq), "");
    EXPECT_EQ(slice(target.bytes, 0, 48), Bytes(48));
    EXPECT_EQ(counters().resp_local_length_error, 1U);

    give(qp, {Code::send_only, 1, pattern(7)});
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
    EXPECT_EQ(slice(target.bytes, 40, 7), pattern(7));
    EXPECT_EQ(qp.pair.state(), QpState::rts);
}

TEST_F(Ud, ADatagramTooLargeLeavesASharedReceiveForTheOtherQps) {
    Srq& srq = host.make_srq();
    Qp& flooded = open({.type = QpType::ud, .srq = &srq});
    Qp& other = open({.type = QpType::ud, .srq = &srq});
    srq.post_receive(1, {target.sge(0, 48)});
    give(flooded, {Code::send_only, 0, pattern(9)});
    give(other, {Code::send_only, 0, pattern(8)});
    EXPECT_EQ(completed(other.receive_cq), "1 success");
    EXPECT_EQ(flooded.pair.state(), QpState::rts);
}

TEST_F(Ud, EachSendHasItsOwnDestinationAndAQkeyWithBit31MeansTheQps) {
    Qp& qp = open({QpType::ud});
    qp.post({.datagram = {attributes.path, 7, 0x1234}});
    qp.post({.datagram = {attributes.path, 8, 0x80001234}});
    qp.post({.datagram = {{address_of(2, true), 0, 1}, 8, 1}});
    EXPECT_EQ(sent(), "send_only 0, send_only 1, send_only 2");
    EXPECT_EQ(packet(0).qkey(), 0x1234U);
    EXPECT_EQ(packet(0).source_qpn(), qp.pair.number);
    EXPECT_EQ(packet(0).destination_qpn(), Qpn{7});
    EXPECT_EQ(packet(1).qkey(), default_qkey);
    EXPECT_EQ(packet(1).destination_qpn(), Qpn{8});
    EXPECT_EQ(packet(2).destination(), address_of(2, true));
}

TEST_F(Ud, ASendErrorStopsOnlyTheSendQueue) {
    Qp& qp = open({QpType::ud});
    qp.post(work(1, WorkOpcode::send, 4096));
    qp.post(work(2, WorkOpcode::send, 4097));
    EXPECT_EQ(sent(), "send_only 0");
    qp.post(work(3, WorkOpcode::send, 8));
    EXPECT_EQ(completed(qp.send_cq), "1 success, 2 local_length_error, 3 flushed");
    EXPECT_EQ(qp.pair.state(), QpState::sqe);

    qp.post_receive(4, {target.whole()});
    give(qp, {Code::send_only});
    EXPECT_EQ(completed(qp.receive_cq), "4 success");
    qp.move_to(QpState::rts);
    qp.post(work(5, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 1");
}

const Gid group{0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9};

Qp& join(Host& host, bool block_own = false) {
    Qp& qp = host.make_qp({.type = QpType::ud, .block_own_multicast = block_own});
    qp.bring_up(usual_attributes());
    for (const int id : {1, 2}) qp.post_receive(id, {host.make_buffer(64).whole()});
    EXPECT_EQ(host.engine.registry().attach(qp.pair, group), 0);
    return qp;
}

TEST_F(Multicast, ReachesEachMemberOnceHereAndThere) {
    Qp& sender = join(a, true);
    Qp& beside = join(a);
    Qp& there = join(b);
    Qp& gone = join(b);
    EXPECT_EQ(b.engine.registry().attach(there.pair, group), 0);
    EXPECT_EQ(b.engine.registry().detach(gone.pair, group), 0);
    network.filter = [](const Engine&, Bytes& frame) {
        EXPECT_EQ(wire::load<MacAddress>(frame.data()), (MacAddress{0x33, 0x33, 0, 0, 0, 9}));
        EXPECT_EQ(packet_in(frame).value().destination_qpn(), Qpn{0xffffff});
        return true;
    };
    sender.post({.datagram = {{group}, 5, default_qkey}});
    network.run_for(1ms);
    EXPECT_EQ(completed(sender.receive_cq), "");
    EXPECT_EQ(completed(beside.receive_cq), "1 success");
    EXPECT_EQ(completed(there.receive_cq), "1 success");
    EXPECT_EQ(completed(gone.receive_cq), "");
}

TEST_F(Multicast, OnlyADatagramQpJoinsAndOnlyAGroup) {
    Qp& qp = join(a);
    EXPECT_EQ(a.engine.registry().attach(client.pair, group), EINVAL);
    EXPECT_EQ(a.engine.registry().attach(qp.pair, address_of(2)), EINVAL);
    a.engine.registry().detach_from_all(qp.pair);
    EXPECT_EQ(a.engine.registry().detach(qp.pair, group), EINVAL);
}

}  // namespace
}  // namespace uroce::test
