// Asynchronous events and completion events.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using AsyncEvent = Script;
using CompletionEvent = Script;

TEST_F(AsyncEvent, CommunicationEstablishedComesOnceAndOnlyInRtr) {
    Qp& waiting = open({}, QpState::rtr);
    Qp& running = open();
    give_all(waiting, {{Code::write_only, 0}, {Code::write_only, 1}});
    give(running, {Code::write_only, 0});
    EXPECT_EQ(waiting.events, Events{Event::communication_established});
    EXPECT_EQ(running.events, Events{});
    EXPECT_EQ(sent(), "ack 1, ack 0");
}

TEST_F(AsyncEvent, SqDrainedComesWhenStartedRequestsHaveEnded) {
    Qp& qp = open();
    qp.post({1});
    sent();
    ASSERT_FALSE(qp.modify({.state = QpState::sqd, .notify_drained = 1},
                           abi::qp_mask::state | abi::qp_mask::notify_drained));
    qp.post({2});
    EXPECT_EQ(sent(ack_timeout + slack), "send_only 0");
    EXPECT_EQ(qp.pair.query().draining, 1);
    EXPECT_EQ(qp.events, Events{});
    give(qp, ack(0));
    EXPECT_EQ(qp.events, Events{Event::sq_drained});
    EXPECT_EQ(qp.pair.query().draining, 0);
    EXPECT_EQ(sent(), "");
    qp.move_to(QpState::rts);
    EXPECT_EQ(sent(), "send_only 1");
}

TEST_F(AsyncEvent, SqDrainedComesOnlyIfAskedFor) {
    Qp& qp = open();
    qp.move_to(QpState::sqd);
    EXPECT_EQ(qp.events, Events{});
}

TEST_F(AsyncEvent, SrqLimitReachedComesOnce) {
    Srq& srq = host.make_srq();
    Qp& qp = open({.srq = &srq});
    for (const int id : {1, 2, 3}) srq.post_receive(id, {});
    srq.queue.limit = 2;
    give(qp, {Code::send_only, 0});
    EXPECT_EQ(srq.events, Events{});
    give_all(qp, {{Code::send_only, 1}, {Code::send_only, 2}});
    EXPECT_EQ(srq.events, Events{Event::srq_limit_reached});
}

TEST_F(AsyncEvent, AnAccessErrorOnAnSrqQpIsFollowedByLastWqeReached) {
    Qp& qp = open({.srq = &host.make_srq()});
    give(qp, {Code::write_only, 0, pattern(8)});
    EXPECT_EQ(qp.events, (Events{Event::qp_access_error, Event::last_wqe_reached}));
}

TEST_F(AsyncEvent, AnOverrunIsACqErrorAndFatalToEachQpThatMeetsIt) {
    Cq& cq = host.make_cq(2);
    Qp& first = open({.receive_cq = &cq});
    Qp& second = open({.receive_cq = &cq});
    for (std::uint32_t i = 0; i != 4; ++i) {
        first.post_receive(i, {});
        give(first, {Code::send_only, i});
    }
    EXPECT_EQ(completed(cq), "0 success, 1 success");
    EXPECT_EQ(first.events, Events{Event::qp_fatal});
    EXPECT_EQ(first.pair.state(), QpState::error);

    second.post_receive(9, {});
    give(second, {Code::send_only, 0});
    EXPECT_EQ(second.events, Events{Event::qp_fatal});
    EXPECT_EQ(cq.events, Events{Event::cq_error});
    EXPECT_EQ(completed(cq), "");
}

TEST_F(CompletionEvent, ComesOnceForEachArming) {
    Qp& qp = open();
    for (std::uint32_t psn = 0; psn != 4; ++psn) {
        if (psn == 1) qp.receive_cq.arm(abi::Arm::any);
        qp.post_receive(1, {});
        give(qp, {Code::send_only, psn});
        EXPECT_EQ(qp.receive_cq.notifications, std::min(psn, 1U));
    }
}

TEST_F(CompletionEvent, SolicitedOnlyWaitsForASolicitedMessageOrAnError) {
    Qp& qp = open();
    Cq& cq = qp.receive_cq;
    for (const int id : {1, 2, 3}) qp.post_receive(id, {});
    cq.arm(abi::Arm::solicited);
    give(qp, {Code::send_only, 0});
    EXPECT_EQ(cq.notifications, 0U);
    give(qp, {.code = Code::send_only, .psn = 1, .solicited = true});
    EXPECT_EQ(cq.notifications, 1U);
    cq.arm(abi::Arm::solicited);
    qp.move_to(QpState::error);
    EXPECT_EQ(cq.notifications, 2U);
}

TEST_F(CompletionEvent, OnlyTheLastPacketOfAMessageSolicits) {
    Work send = work(1, WorkOpcode::send, mtu + 1);
    send.flags |= abi::send_flag::solicited;
    open().post(send);
    sent();
    EXPECT_FALSE(packet(0).solicited());
    EXPECT_TRUE(packet(1).solicited());
}

}  // namespace
}  // namespace uroce::test
