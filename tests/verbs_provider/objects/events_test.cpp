// Completion channels and asynchronous events.
#include <fcntl.h>

#include <atomic>
#include <thread>

#include "tests/verbs_provider/support/endpoint.hpp"
#include "tests/verbs_provider/support/sleeper.hpp"

namespace uroce::test {
namespace {

ibv_cq* next_cq_event(ibv_comp_channel* channel) {
    check(eventually([&] { return is_readable(channel->fd); }), "no completion event came");
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    check(ibv_get_cq_event(channel, &cq, &context) == 0, "ibv_get_cq_event");
    EXPECT_EQ(context, cq->cq_context);
    return cq;
}

class Events : public testing::Test, protected Connection {
protected:
    // Any event for the message has been written by the time that this returns.
    void deliver_and_leave(unsigned flags = 0) const {
        must(post_receive(server.qp.get(), server.sge(0, 16)));
        send(flags);
        client.run(work(IBV_WR_RDMA_READ, client.sge(0, 1), remote(*server.mr)));
    }

    void deliver(unsigned flags = 0) const {
        deliver_and_leave(flags);
        next_completion(server.cq.get());
    }

    ibv_cq* take_cq_event() const {
        ibv_cq* cq = next_cq_event(server.channel.get());
        ibv_ack_cq_events(cq, 1);
        return cq;
    }

    void expect_server_event(ibv_event_type type) const {
        const ibv_async_event event = next_event(server.context.get());
        EXPECT_EQ(event.event_type, type);
        EXPECT_EQ(event.element.qp, server.qp.get());
    }
};

TEST_F(Events, EachRequestGivesOneEvent) {
    deliver();
    EXPECT_FALSE(is_readable(server.channel->fd));
    must(ibv_req_notify_cq(server.cq.get(), 0));
    deliver();
    deliver();
    take_cq_event();
    EXPECT_FALSE(is_readable(server.channel->fd));
}

TEST_F(Events, SolicitedOnlyWaitsForASolicitedMessage) {
    must(ibv_req_notify_cq(server.cq.get(), 1));
    deliver();
    EXPECT_FALSE(is_readable(server.channel->fd));
    deliver(IBV_SEND_SOLICITED);
    take_cq_event();

    must(ibv_req_notify_cq(server.cq.get(), 0));
    must(ibv_req_notify_cq(server.cq.get(), 1));
    deliver();
    take_cq_event();
}

TEST_F(Events, ARequestIsAnsweredAtOnceForACompletionThatNoEventHasAnnounced) {
    deliver_and_leave();
    must(ibv_req_notify_cq(server.cq.get(), 0));
    take_cq_event();

    must(ibv_req_notify_cq(server.cq.get(), 0));
    EXPECT_FALSE(is_readable(server.channel->fd));
    next_completion(server.cq.get());
}

TEST_F(Events, SuchARequestIsAnsweredWhileAnotherCqsEventIsUnread) {
    const auto other =
        own(ibv_create_cq(server.context.get(), 4, nullptr, server.channel.get(), 0));
    const auto qp = server.create_qp({.recv_cq = other.get(), .qp_type = IBV_QPT_UD});
    bring_up(qp.get(), {}, 0, IBV_QPS_INIT);
    must(post_receive(qp.get(), server.sge(0, 64)));
    must(ibv_req_notify_cq(other.get(), 0));
    must(set_state(qp.get(), IBV_QPS_ERR));
    deliver_and_leave();

    must(ibv_req_notify_cq(server.cq.get(), 0));
    must(ibv_req_notify_cq(server.cq.get(), 0));
    EXPECT_EQ(take_cq_event(), other.get());
    ASSERT_TRUE(is_readable(server.channel->fd));
    EXPECT_EQ(take_cq_event(), server.cq.get());
    EXPECT_FALSE(is_readable(server.channel->fd));
}

TEST_F(Events, SuchARequestForSolicitedOnlyLooksAtTheKind) {
    deliver_and_leave();
    must(ibv_req_notify_cq(server.cq.get(), 1));
    EXPECT_FALSE(is_readable(server.channel->fd));
    deliver_and_leave(IBV_SEND_SOLICITED);
    take_cq_event();
    deliver_and_leave(IBV_SEND_SOLICITED);
    must(ibv_req_notify_cq(server.cq.get(), 1));
    EXPECT_TRUE(is_readable(server.channel->fd));
}

TEST_F(Events, SuchARequestIsAnsweredOnceThoughOtherQpsGo) {
    const auto destroy_a_qp = [&] { server.create_qp({.qp_type = IBV_QPT_RC}); };
    deliver_and_leave();
    destroy_a_qp();
    must(ibv_req_notify_cq(server.cq.get(), 0));
    ASSERT_TRUE(is_readable(server.channel->fd));
    deliver_and_leave();
    take_cq_event();
    destroy_a_qp();
    must(ibv_req_notify_cq(server.cq.get(), 0));
    EXPECT_FALSE(is_readable(server.channel->fd));
}

TEST_F(Events, ARequestSurvivesAResize) {
    must(ibv_req_notify_cq(server.cq.get(), 0));
    must(ibv_resize_cq(server.cq.get(), 5000));
    deliver();
    take_cq_event();
}

// Arming races with the completion. A program that then finds the CQ empty must get an event.
TEST_F(Events, NoneIsMissed) {
    ibv_cq* cq = client.cq.get();
    for (int round = 0; round != 5000; ++round) {
        must(post(client.qp.get(), work(IBV_WR_RDMA_WRITE, client.sge(0, 8), remote(*server.mr))));
        for (std::atomic<int> delay = round % 1000; delay > 0;) --delay;
        must(ibv_req_notify_cq(cq, 0));
        while (is_empty(cq)) {
            ibv_ack_cq_events(next_cq_event(client.channel.get()), 1);
            must(ibv_req_notify_cq(cq, 0));
        }
    }
}

TEST_F(Events, DescriptorsHonourNonblocking) {
    ASSERT_EQ(::fcntl(server.channel->fd, F_SETFL, O_NONBLOCK), 0);
    ASSERT_EQ(::fcntl(server.context->async_fd, F_SETFL, O_NONBLOCK), 0);
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    EXPECT_EQ(ibv_get_cq_event(server.channel.get(), &cq, &context), -1);
    EXPECT_EQ(errno, EAGAIN);
    ibv_async_event event{};
    EXPECT_EQ(ibv_get_async_event(server.context.get(), &event), -1);
    EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Events, AWaitingThreadSleepsAndCanBeCancelled) {
    static std::atomic<pid_t> waiter;
    waiter = 0;
    const auto wait = [](void* channel) -> void* {
        waiter = ::gettid();
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        ibv_get_cq_event(static_cast<ibv_comp_channel*>(channel), &cq, &context);
        return nullptr;
    };
    pthread_t thread{};
    must(::pthread_create(&thread, nullptr, wait, server.channel.get()));
    EXPECT_TRUE(eventually([] { return is_asleep(waiter); }));
    void* result = nullptr;
    must(::pthread_cancel(thread));
    must(::pthread_join(thread, &result));
    EXPECT_EQ(result, PTHREAD_CANCELED);
}

TEST_F(Events, DestroyWaitsForAcknowledgements) {
    must(ibv_req_notify_cq(server.cq.get(), 0));
    deliver();
    ibv_cq* cq = next_cq_event(server.channel.get());
    server.qp.reset();
    Sleeper destroyer([&] { server.cq.reset(); });
    // The NIC still has the CQ, and so has not given its ring to another.
    EXPECT_EQ(ibv_resize_cq(cq, 8), 0);
    EXPECT_TRUE(is_empty(cq));
    EXPECT_FALSE(destroyer.has_returned());
    ibv_ack_cq_events(cq, 1);
}

TEST_F(Events, ABusyCqIsRefusedWithoutWaitingForAcknowledgements) {
    must(ibv_req_notify_cq(server.cq.get(), 0));
    deliver();
    ibv_cq* cq = next_cq_event(server.channel.get());
    EXPECT_EQ(ibv_destroy_cq(cq), EBUSY);
    ibv_ack_cq_events(cq, 1);
}

TEST_F(Events, DestroyWithdrawsUnreadEvents) {
    must(ibv_req_notify_cq(server.cq.get(), 0));
    deliver();
    ASSERT_TRUE(eventually([&] { return is_readable(server.channel->fd); }));
    server.qp.reset();
    server.cq.reset();
    EXPECT_FALSE(is_readable(server.channel->fd));
}

TEST_F(Events, QpAccessError) {
    EXPECT_EQ(client.run(work(IBV_WR_RDMA_WRITE, client.sge(0, 8), {0, 1})), IBV_WC_REM_ACCESS_ERR);
    expect_server_event(IBV_EVENT_QP_ACCESS_ERR);
}

TEST_F(Events, QpRequestError) {
    EXPECT_EQ(
        client.run(work(IBV_WR_ATOMIC_FETCH_AND_ADD, client.sge(0, 8), remote(*server.mr, 3))),
        IBV_WC_REM_INV_REQ_ERR);
    expect_server_event(IBV_EVENT_QP_REQ_ERR);
}

TEST_F(Events, CommunicationEstablished) {
    must(set_state(server.qp.get(), IBV_QPS_RESET));
    bring_up(server.qp.get(), address_of(client.context.get()), client.qp->qp_num, IBV_QPS_RTR);
    deliver();
    expect_server_event(IBV_EVENT_COMM_EST);
    EXPECT_FALSE(is_readable(server.context->async_fd));
}

TEST_F(Events, SendQueueDrained) {
    ibv_qp_attr drain{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    must(ibv_modify_qp(server.qp.get(), &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    expect_server_event(IBV_EVENT_SQ_DRAINED);

    must(post(server.qp.get(), work(IBV_WR_RDMA_WRITE, server.sge(0, 8), remote(*client.mr))));
    client.run(work(IBV_WR_RDMA_READ, client.sge(0, 1), remote(*server.mr)));
    EXPECT_TRUE(is_empty(server.cq.get()));
    must(set_state(server.qp.get(), IBV_QPS_RTS));
    EXPECT_EQ(next_completion(server.cq.get()).status, IBV_WC_SUCCESS);
}

TEST_F(Events, SharedQueueLimitOnceAndThenLastWqe) {
    const auto srq = server.create_srq(8);
    server.qp = server.create_qp({.srq = srq.get(), .qp_type = IBV_QPT_RC});
    reconnect();
    for (int count = 0; count != 4; ++count) must(post_receive(srq.get(), server.sge(0, 16)));
    ibv_srq_attr limit{.srq_limit = 9};
    EXPECT_EQ(ibv_modify_srq(srq.get(), &limit, IBV_SRQ_LIMIT), EINVAL);
    limit.srq_limit = 3;
    must(ibv_modify_srq(srq.get(), &limit, IBV_SRQ_LIMIT));
    for (int count = 0; count != 4; ++count) send();
    const ibv_async_event event = next_event(server.context.get());
    EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
    EXPECT_EQ(event.element.srq, srq.get());
    must(ibv_query_srq(srq.get(), &limit));
    EXPECT_EQ(limit.srq_limit, 0U);

    must(set_state(server.qp.get(), IBV_QPS_ERR));
    expect_server_event(IBV_EVENT_QP_LAST_WQE_REACHED);
    EXPECT_FALSE(is_readable(server.context->async_fd));
    server.qp.reset();
}

TEST_F(Events, CqOverrunFailsTheCqAndItsQp) {
    const auto tiny = own(ibv_create_cq(server.context.get(), 1, nullptr, nullptr, 0));
    server.qp =
        server.create_qp({.recv_cq = tiny.get(), .cap = usual_capacity, .qp_type = IBV_QPT_RC});
    reconnect();
    for (int count = 0; count <= tiny->cqe; ++count) {
        must(post_receive(server.qp.get(), server.sge(0, 16)));
        must(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, 16))));
    }
    const ibv_async_event event = next_event(server.context.get());
    EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
    EXPECT_EQ(event.element.cq, tiny.get());
    expect_server_event(IBV_EVENT_QP_FATAL);
    server.qp.reset();
}

TEST(LinkEvents, ThePortFollowsTheCable) {
    const std::string cable = runtime_folder() + "/cable";
    const LinkProcess near("near", {"--cable", cable, "--address", "198.18.0.1/24"});
    const auto context = open_device(near);
    LinkProcess far("far", {"--cable", cable, "--address", "198.18.0.2/24"});
    const ibv_async_event event = next_event(context.get());
    EXPECT_EQ(event.event_type, IBV_EVENT_PORT_ACTIVE);
    EXPECT_EQ(event.element.port_num, 1);
    far.stop();
    EXPECT_EQ(next_event(context.get()).event_type, IBV_EVENT_PORT_ERR);
    ibv_port_attr port{};
    must(ibv_query_port(context.get(), 1, &port));
    EXPECT_EQ(port.state, IBV_PORT_DOWN);
}

}  // namespace
}  // namespace uroce::test
