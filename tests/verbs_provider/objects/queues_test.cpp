// The room in work queues, QP states, shared receive queues and completion queues.
#include <chrono>
#include <set>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

class Queues : public testing::Test, protected Connection {
protected:
    // Leaves completions with ids `first` onwards in the server's CQ.
    void deliver(std::uint64_t first, std::uint64_t count) const {
        for (std::uint64_t id = first; id != first + count; ++id) {
            must(post_receive(server.qp.get(), server.sge(0, 16), id));
            send();
        }
    }

    void replace_server_qp(ibv_qp_init_attr attributes) {
        attributes.cap = usual_capacity;
        attributes.qp_type = IBV_QPT_RC;
        server.qp = server.create_qp(attributes);
        reconnect();
    }
};

TEST_F(Queues, ARateLimitHoldsWorkBackUntilItIsLifted) {
    ibv_qp_rate_limit_attr limit{.rate_limit = 1};  // a packet every few seconds
    must(ibv_modify_qp_rate_limit(client.qp.get(), &limit));
    EXPECT_EQ(attributes_of(client.qp.get()).rate_limit, 1U);
    must(post(client.qp.get(),
              work(IBV_WR_RDMA_WRITE, client.sge(0, mebibyte), remote(*server.mr))));
    const Connection unlimited;
    EXPECT_EQ(unlimited.client.run(work(IBV_WR_RDMA_WRITE, unlimited.client.sge(0, 2 * mebibyte),
                                        remote(*unlimited.server.mr))),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(is_empty(client.cq.get()));

    ibv_qp_attr lifted{.rate_limit = 0};
    must(ibv_modify_qp(client.qp.get(), &lifted, IBV_QP_RATE_LIMIT));
    EXPECT_EQ(next_completion(client.cq.get()).status, IBV_WC_SUCCESS);

    must(set_state(client.qp.get(), IBV_QPS_RESET));
    EXPECT_EQ(ibv_modify_qp_rate_limit(client.qp.get(), &limit), EINVAL);
}

TEST_F(Queues, SpareRoomIsGrantedAndUsable) {
    ibv_qp_init_attr asked{.send_cq = client.cq.get(),
                           .recv_cq = client.cq.get(),
                           .cap = {5, 3, 2, 1, 0},
                           .qp_type = IBV_QPT_RC};
    client.qp = own(ibv_create_qp(client.pd.get(), &asked));
    const ibv_qp_cap& granted = asked.cap;
    EXPECT_EQ(granted.max_send_wr, 8U);
    EXPECT_EQ(granted.max_recv_wr, 4U);
    ASSERT_GT(granted.max_inline_data, 0U);
    EXPECT_EQ(attributes_of(client.qp.get()).cap.max_inline_data, granted.max_inline_data);
    reconnect();

    fill(client.bytes(0, granted.max_inline_data), 1);
    ibv_sge data = client.sge(0, granted.max_inline_data);
    ibv_send_wr request = work(IBV_WR_RDMA_WRITE, data, remote(*server.mr));
    request.send_flags |= IBV_SEND_INLINE;
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.bytes(0, data.length), 1));
    ++data.length;
    EXPECT_EQ(post(client.qp.get(), request), EINVAL);
}

TEST_F(Queues, AFullQueueRefusesUntilWorkCompletes) {
    // With no receives posted, the sends stay in their queue.
    const ibv_sge message = client.sge(0, 8);
    for (std::uint32_t count = 0; count != usual_capacity.max_send_wr; ++count) {
        must(post(client.qp.get(), work(IBV_WR_SEND, message)));
        must(post_receive(client.qp.get(), message));
    }
    EXPECT_EQ(post(client.qp.get(), work(IBV_WR_SEND, message)), ENOMEM);
    EXPECT_EQ(post_receive(client.qp.get(), message), ENOMEM);
    must(post_receive(server.qp.get(), server.sge(0, 8)));
    EXPECT_EQ(next_completion(client.cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_EQ(post(client.qp.get(), work(IBV_WR_SEND, message)), 0);
}

TEST_F(Queues, ASendSlotIsFreeOnceItsCompletionHasBeenPolled) {
    const auto cq = own(ibv_create_cq(client.context.get(), 64, nullptr, nullptr, 0));
    client.qp =
        client.create_qp({.send_cq = cq.get(), .cap = usual_capacity, .qp_type = IBV_QPT_RC});
    reconnect();
    // Each is complete in the NIC before the next is posted.
    const auto post_until_refused = [&](unsigned flags) {
        const ibv_sge data = client.sge(0, 8);
        ibv_send_wr request = work(IBV_WR_RDMA_WRITE, data, remote(*server.mr));
        int posted = 0;
        for (; posted != 100; ++posted) {
            request.send_flags = posted % 4 == 3 ? unsigned{IBV_SEND_SIGNALED} : flags;
            if (post(client.qp.get(), request) != 0) break;
            for (int turns = 0; turns != 2; ++turns) {
                server.run(work(IBV_WR_RDMA_READ, server.sge(8, 8), remote(*client.mr)));
            }
        }
        EXPECT_EQ(post(client.qp.get(), request), ENOMEM);
        return posted;
    };
    EXPECT_EQ(post_until_refused(IBV_SEND_SIGNALED), 64);
    for (int count = 0; count != 3; ++count) next_completion(cq.get());
    EXPECT_EQ(post_until_refused(IBV_SEND_SIGNALED), 3);
    EXPECT_FALSE(is_readable(client.context->async_fd));

    reconnect();
    EXPECT_EQ(post_until_refused(0), 64);
    EXPECT_EQ(next_completion(cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_EQ(post_until_refused(0), 4);
    client.qp.reset();
}

TEST_F(Queues, AReceiveSlotIsFreeOnceItsCompletionHasBeenPolled) {
    deliver(0, usual_capacity.max_recv_wr);
    EXPECT_EQ(post_receive(server.qp.get(), server.sge(0, 16)), ENOMEM);
    next_completion(server.cq.get());
    EXPECT_EQ(post_receive(server.qp.get(), server.sge(0, 16)), 0);
    EXPECT_EQ(post_receive(server.qp.get(), server.sge(0, 16)), ENOMEM);
}

TEST_F(Queues, ASharedSlotIsFreeOnceItsCompletionIsPolledOrItsQpHasGone) {
    const auto srq = server.create_srq(4);
    replace_server_qp({.srq = srq.get()});
    const auto room = [&] {
        int posted = 0;
        while (post_receive(srq.get(), server.sge(0, mebibyte)) == 0) ++posted;
        return posted;
    };
    EXPECT_EQ(room(), 4);
    for (int count = 0; count != 3; ++count) send();
    EXPECT_EQ(room(), 0);
    next_completion(server.cq.get());
    EXPECT_EQ(room(), 1);
    reconnect();
    EXPECT_EQ(room(), 2);

    // This message stops after its first packets, and its receive never completes.
    ibv_qp_rate_limit_attr limit{.rate_limit = 1};
    must(ibv_modify_qp_rate_limit(client.qp.get(), &limit));
    must(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, mebibyte))));
    ASSERT_TRUE(eventually([&] { return attributes_of(server.qp.get()).rq_psn != 0; }));
    server.qp.reset();
    EXPECT_EQ(room(), 1);
}

TEST_F(Queues, AListIsPostedUpToItsFirstBadRequest) {
    const ibv_sge data = client.sge(0, 8);
    ibv_send_wr good = work(IBV_WR_RDMA_WRITE, data, remote(*server.mr));
    for (const int sges : {-1, 100}) {
        ibv_send_wr bad = work(IBV_WR_SEND, data);
        bad.num_sge = sges;
        good.next = &bad;
        ibv_send_wr* refused = nullptr;
        EXPECT_EQ(ibv_post_send(client.qp.get(), &good, &refused), EINVAL);
        EXPECT_EQ(refused, &bad);
        EXPECT_EQ(next_completion(client.cq.get()).opcode, IBV_WC_RDMA_WRITE);
    }
    EXPECT_EQ(post(client.qp.get(), work(IBV_WR_TSO, data)), EINVAL);
}

TEST_F(Queues, PostingNeedsTheRightState) {
    const auto qp = client.create_qp({.qp_type = IBV_QPT_RC});
    EXPECT_EQ(post_receive(qp.get(), client.sge(0, 8)), EINVAL);
    EXPECT_EQ(set_state(qp.get(), IBV_QPS_RTS), EINVAL);
    bring_up(qp.get(), address_of(client.context.get()), qp->qp_num, IBV_QPS_RTR);
    EXPECT_EQ(post_receive(qp.get(), client.sge(0, 8)), 0);
    EXPECT_EQ(post(qp.get(), work(IBV_WR_SEND, client.sge(0, 8))), EINVAL);
}

TEST_F(Queues, TheAssumedStateIsChecked) {
    ibv_qp_attr change{.qp_state = IBV_QPS_RTS, .cur_qp_state = IBV_QPS_RTS};
    EXPECT_EQ(ibv_modify_qp(client.qp.get(), &change, IBV_QP_STATE | IBV_QP_CUR_STATE), 0);
    change.cur_qp_state = IBV_QPS_RTR;
    EXPECT_EQ(ibv_modify_qp(client.qp.get(), &change, IBV_QP_STATE | IBV_QP_CUR_STATE), EINVAL);
}

TEST_F(Queues, PostsToAQpInErrorAreFlushed) {
    must(set_state(client.qp.get(), IBV_QPS_ERR));
    must(post_receive(client.qp.get(), client.sge(0, 8), 1));
    EXPECT_EQ(next_completion(client.cq.get()).status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(client.run(work(IBV_WR_SEND, client.sge(0, 8))), IBV_WC_WR_FLUSH_ERR);
}

TEST_F(Queues, ResetAndDestroyHideOnlyThatQpsCompletions) {
    const auto bystander = server.create_qp({.qp_type = IBV_QPT_RC});
    must(set_state(bystander.get(), IBV_QPS_ERR));
    deliver(0, 3);
    must(post_receive(server.qp.get(), server.sge(0, 16), 3));
    must(post_receive(bystander.get(), server.sge(0, 8), 77));
    reconnect();
    EXPECT_EQ(next_completion(server.cq.get()).wr_id, 77U);

    deliver(10, 2);
    EXPECT_EQ(next_completion(server.cq.get()).wr_id, 10U);
    server.qp.reset();
    EXPECT_TRUE(is_empty(server.cq.get()));
}

// A program that waits for events polls nothing between a reset and its next completion.
TEST_F(Queues, AResetGivesBackTheRoomOfItsCompletions) {
    const auto cq = own(ibv_create_cq(server.context.get(), 4, nullptr, nullptr, 0));
    const auto bystander = server.create_qp({.recv_cq = cq.get(), .qp_type = IBV_QPT_RC});
    const auto qp = server.create_qp({.recv_cq = cq.get(), .qp_type = IBV_QPT_RC});
    const auto flush = [&](ibv_qp* flushed, std::uint64_t id) {
        must(set_state(flushed, IBV_QPS_RESET));
        bring_up(flushed, {}, 0, IBV_QPS_INIT);
        must(post_receive(flushed, server.sge(0, 8), id));
        must(set_state(flushed, IBV_QPS_ERR));
    };
    flush(bystander.get(), 77);
    for (std::uint64_t id = 1; id <= 10; ++id) flush(qp.get(), id);
    ASSERT_FALSE(is_readable(server.context->async_fd)) << "the CQ overran";
    EXPECT_EQ(next_completion(cq.get()).wr_id, 77U);
    EXPECT_EQ(next_completion(cq.get()).wr_id, 10U);
    EXPECT_TRUE(is_empty(cq.get()));
}

TEST_F(Queues, ASharedQueueKeepsItsReceivesWhenResized) {
    const auto srq = server.create_srq(4);
    replace_server_qp({.srq = srq.get()});
    EXPECT_EQ(post_receive(server.qp.get(), server.sge(0, 16)), EINVAL);
    std::uint64_t posted = 0;
    const auto fill_up = [&] {
        while (post_receive(srq.get(), server.sge(0, 16), posted) == 0) ++posted;
    };
    fill_up();
    EXPECT_EQ(posted, 4U);

    ibv_srq_attr size{.max_wr = 2};
    EXPECT_EQ(ibv_modify_srq(srq.get(), &size, IBV_SRQ_MAX_WR), EINVAL);
    size.max_wr = 16;
    must(ibv_modify_srq(srq.get(), &size, IBV_SRQ_MAX_WR));
    fill_up();
    EXPECT_EQ(posted, 16U);
    for (std::uint64_t id = 0; id != posted; ++id) {
        send();
        EXPECT_EQ(next_completion(server.cq.get()).wr_id, id);
    }
    server.qp.reset();
}

TEST_F(Queues, ACompletionQueueKeepsItsEntriesWhenResized) {
    const auto cq = own(ibv_create_cq(server.context.get(), 4, nullptr, nullptr, 0));
    replace_server_qp({.recv_cq = cq.get()});
    deliver(0, 3);
    EXPECT_EQ(next_completion(cq.get()).wr_id, 0U);
    deliver(3, 2);
    EXPECT_EQ(ibv_resize_cq(cq.get(), 2), EINVAL);
    must(ibv_resize_cq(cq.get(), 20));
    EXPECT_GE(cq->cqe, 20);
    deliver(5, 16);
    for (std::uint64_t id = 1; id != 21; ++id) EXPECT_EQ(next_completion(cq.get()).wr_id, id);
    server.qp.reset();
}

TEST_F(Queues, ExtendedPollingReadsFieldsAndTimestamps) {
    ibv_cq_init_attr_ex attributes{.cqe = 8,
                                   .wc_flags = std::uint64_t{IBV_WC_STANDARD_FLAGS} |
                                               IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                               IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
    ibv_cq_ex* cq = ibv_create_cq_ex(server.context.get(), &attributes);
    const auto owner = own(ibv_cq_ex_to_cq(cq));
    replace_server_qp({.recv_cq = owner.get()});
    const auto device_clock = [&] {
        ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
        must(ibv_query_rt_values_ex(server.context.get(), &values));
        return values.raw_clock.tv_sec * 1'000'000'000UL + values.raw_clock.tv_nsec;
    };
    ibv_poll_cq_attr nothing{};
    EXPECT_EQ(ibv_start_poll(cq, &nothing), ENOENT);
    ibv_end_poll(cq);

    deliver(1, 1);
    const std::uint64_t between = device_clock();
    // The NIC reads its clock once a turn, and the turn that takes this message may have begun.
    deliver(2, 2);
    ASSERT_EQ(ibv_start_poll(cq, &nothing), 0);
    EXPECT_EQ(cq->wr_id, 1U);
    EXPECT_EQ(cq->status, IBV_WC_SUCCESS);
    EXPECT_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
    EXPECT_EQ(ibv_wc_read_byte_len(cq), 16U);
    EXPECT_EQ(ibv_wc_read_qp_num(cq), server.qp->qp_num);
    EXPECT_LE(ibv_wc_read_completion_ts(cq), between);
    ASSERT_EQ(ibv_next_poll(cq), 0);
    ASSERT_EQ(ibv_next_poll(cq), 0);
    EXPECT_GE(ibv_wc_read_completion_ts(cq), between);
    const std::chrono::nanoseconds wallclock(ibv_wc_read_completion_wallclock_ns(cq));
    EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - wallclock),
              std::chrono::minutes(10));
    // With a difference that never varies, wall-clock times are in the order of the device's.
    std::set<std::uint64_t> readings;
    for (int count = 0; count != 10'000; ++count) {
        readings.insert(ibv_wc_read_completion_wallclock_ns(cq));
    }
    EXPECT_EQ(readings.size(), 1U);
    EXPECT_EQ(ibv_next_poll(cq), ENOENT);
    ibv_end_poll(cq);
    server.qp.reset();
}

}  // namespace
}  // namespace uroce::test
