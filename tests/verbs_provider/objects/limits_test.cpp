// Each advertised limit can be reached, and one more is refused.
#include <cstring>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

ibv_device_attr_ex advertised(ibv_context* context) {
    ibv_device_attr_ex attributes{};
    must(ibv_query_device_ex(context, nullptr, &attributes));
    return attributes;
}

class Sizes : public testing::Test, protected Connection {
protected:
    const ibv_device_attr device = advertised(client.context.get()).orig_attr;
    const std::uint32_t max_wr = device.max_qp_wr;
    const std::uint32_t max_sge = device.max_sge;
};

// The other tests of this folder use each of these. A new flag needs a new test.
TEST_F(Sizes, OnlyTestedCapabilitiesAreAdvertised) {
    EXPECT_EQ(device.device_cap_flags,
              IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
                  IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                  IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                  IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC);
    EXPECT_EQ(device.sys_image_guid, ibv_get_device_guid(client.context->device));
}

TEST_F(Sizes, QueuesBeyondTheLimitsAreRefused) {
    for (const ibv_qp_cap& cap : {ibv_qp_cap{.max_send_wr = max_wr + 1},
                                  {.max_recv_wr = max_wr + 1},
                                  {.max_send_sge = max_sge + 1},
                                  {.max_recv_sge = max_sge + 1},
                                  {.max_inline_data = 1025}}) {
        ibv_qp_init_attr attributes{{}, client.cq.get(), client.cq.get(), {}, cap, IBV_QPT_RC};
        EXPECT_EQ(refusal(ibv_create_qp(client.pd.get(), &attributes)), EINVAL);
    }
    for (const int entries : {0, -1, device.max_cqe + 1}) {
        EXPECT_EQ(refusal(ibv_create_cq(client.context.get(), entries, {}, nullptr, 0)), EINVAL);
        EXPECT_EQ(ibv_resize_cq(client.cq.get(), entries), EINVAL);
    }
    EXPECT_THROW(client.create_srq(device.max_srq_wr + 1), std::system_error);
}

TEST_F(Sizes, TheDeepestQpsFillTheLargestCq) {
    const auto cq = own(ibv_create_cq(client.context.get(), device.max_cqe, {}, nullptr, 0));
    std::vector<ibv_recv_wr> receives(max_wr);
    for (std::size_t at = 1; at != receives.size(); ++at) receives[at - 1].next = &receives[at];
    std::vector<Owned<ibv_qp>> qps(cq->cqe / max_wr);
    for (auto& qp : qps) {
        qp = client.create_qp(
            {.recv_cq = cq.get(), .cap = {1, max_wr, 1, 1, 0}, .qp_type = IBV_QPT_RC});
        bring_up(qp.get(), {}, 0, IBV_QPS_INIT);
        ibv_recv_wr* refused = nullptr;
        must(ibv_post_recv(qp.get(), receives.data(), &refused));
        must(set_state(qp.get(), IBV_QPS_ERR));
    }
    std::vector<ibv_wc> batch(max_wr);
    int polled = 0;
    EXPECT_TRUE(eventually([&] {
        polled += ibv_poll_cq(cq.get(), static_cast<int>(batch.size()), batch.data());
        return polled == device.max_cqe;
    }));
    EXPECT_FALSE(is_readable(client.context->async_fd));
}

TEST_F(Sizes, TheDeepestQueuesHoldWhatTheyPromise) {
    const auto srq = server.create_srq(device.max_srq_wr);
    const ibv_sge buffer = server.sge(0, 8);
    for (int count = 0; count != device.max_srq_wr; ++count) must(post_receive(srq.get(), buffer));
    EXPECT_EQ(post_receive(srq.get(), buffer), ENOMEM);

    client.qp = client.create_qp({.cap = {.max_send_wr = max_wr}, .qp_type = IBV_QPT_RC});
    reconnect();
    const ibv_sge result = client.sge(0, 8);
    std::vector<ibv_send_wr> reads(max_wr, work(IBV_WR_RDMA_READ, result, remote(*server.mr)));
    for (std::size_t at = 1; at != reads.size(); ++at) {
        reads[at - 1].next = &reads[at];
        reads[at - 1].send_flags = 0;
    }
    EXPECT_EQ(client.run(reads.front()), IBV_WC_SUCCESS);
}

TEST_F(Sizes, TheMostSgesAndInlineBytes) {
    client.qp = client.create_qp({.cap = {1, 1, max_sge, 1, 1024}, .qp_type = IBV_QPT_RC});
    reconnect();
    std::vector<ibv_sge> pieces;
    for (std::size_t at = 0; at != max_sge; ++at) pieces.push_back(client.sge(32 * at, 32));
    ibv_send_wr request = work(IBV_WR_RDMA_WRITE, pieces.front(), remote(*server.mr));
    request.num_sge = device.max_sge_rd;
    request.send_flags |= IBV_SEND_INLINE;
    fill(client.bytes(0, 1024), 1);
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.bytes(0, 1024), 1));
    fill(server.bytes(0, 1024), 2);
    request.opcode = IBV_WR_RDMA_READ;
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(client.bytes(0, 1024), 2));
}

// Every SGE names the same piece of device memory, which is also the largest allocation.
TEST_F(Sizes, TheLongestMessage) {
    ibv_port_attr port{};
    must(ibv_query_port(client.context.get(), 1, &port));
    ibv_alloc_dm_attr size{.length = advertised(client.context.get()).max_dm_size + 1};
    EXPECT_EQ(refusal(ibv_alloc_dm(client.context.get(), &size)), ENOMEM);
    ASSERT_EQ(--size.length, port.max_msg_sz / max_sge);

    struct Side {
        Owned<ibv_dm> memory;
        Owned<ibv_mr> region;
        std::vector<ibv_sge> pieces;
    };
    const auto prepare = [&](Endpoint& endpoint) {
        endpoint.qp = endpoint.create_qp({.cap = {1, 1, max_sge, max_sge}, .qp_type = IBV_QPT_RC});
        Side side{own(ibv_alloc_dm(endpoint.context.get(), &size))};
        side.region = own(ibv_reg_dm_mr(endpoint.pd.get(), side.memory.get(), 0, size.length,
                                        IBV_ACCESS_ZERO_BASED | IBV_ACCESS_LOCAL_WRITE));
        side.pieces.assign(max_sge, part_of(*side.region, 0, size.length));
        return side;
    };
    const Side from = prepare(client);
    Side to = prepare(server);
    reconnect();
    fill(client.bytes(0, page), 3);
    must(ibv_memcpy_to_dm(from.memory.get(), size.length - page, client.buffer.data(), page));

    ibv_recv_wr receive{.sg_list = to.pieces.data(), .num_sge = device.max_sge};
    ibv_recv_wr* refused = nullptr;
    must(ibv_post_recv(server.qp.get(), &receive, &refused));
    ibv_send_wr request = work(IBV_WR_SEND, from.pieces.front());
    request.num_sge = device.max_sge;
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
    EXPECT_EQ(next_completion(server.cq.get()).byte_len, port.max_msg_sz);
    must(ibv_memcpy_from_dm(server.buffer.data(), to.memory.get(), size.length - page, page));
    EXPECT_TRUE(holds(server.bytes(0, page), 3));
}

// On a link of their own, where this process has nothing else. Closing frees what they made.
class Counts : public testing::Test {
protected:
    template <typename Create>
    static int how_many(Create&& create) {
        int count = 0;
        while (create() != nullptr) ++count;
        EXPECT_EQ(errno, ENOMEM);
        return count;
    }

    const LinkProcess link{"counted", {}, {"UROCE_HUGEPAGES=off"}};
    const Owned<ibv_context> context = open_device(link);
    const ibv_device_attr device = advertised(context.get()).orig_attr;
    ibv_pd* pd = ibv_alloc_pd(context.get());
    ibv_cq* cq = ibv_create_cq(context.get(), 1, nullptr, nullptr, 0);
};

TEST_F(Counts, DomainsAndQueues) {
    EXPECT_EQ(how_many([&] { return ibv_alloc_pd(context.get()); }), device.max_pd - 1);
    EXPECT_EQ(how_many([&] { return ibv_create_cq(context.get(), 1, nullptr, nullptr, 0); }),
              device.max_cq - 1);
    ibv_srq_init_attr srq{.attr = {.max_wr = 1, .max_sge = 1}};
    EXPECT_EQ(how_many([&] { return ibv_create_srq(pd, &srq); }), device.max_srq);
    ibv_qp_init_attr qp{.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC};
    EXPECT_EQ(how_many([&] { return ibv_create_qp(pd, &qp); }), device.max_qp);
}

TEST_F(Counts, Keys) {
    if (!wants_slow_tests()) {
        GTEST_SKIP() << "a million registrations are slow: set UROCE_SLOW_TESTS=1";
    }
    static std::uint64_t word = 0;
    EXPECT_EQ(how_many([&] { return ibv_reg_mr(pd, &word, sizeof word, 0); }), device.max_mr);
    EXPECT_EQ(refusal(ibv_alloc_mw(pd, IBV_MW_TYPE_2)), ENOMEM);
}

TEST_F(Counts, MulticastGroupsAndMembers) {
    ibv_qp_init_attr datagrams{.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD};
    const auto join = [](ibv_qp* qp, int number) {
        ibv_gid group{{0xff, 0x0e}};
        std::memcpy(&group.raw[12], &number, sizeof number);
        return ibv_attach_mcast(qp, &group, 0) == 0 ? qp : nullptr;
    };
    ibv_qp* first = ibv_create_qp(pd, &datagrams);
    int groups = 0;
    EXPECT_EQ(how_many([&] { return join(first, groups++); }), device.max_mcast_grp);
    EXPECT_EQ(how_many([&] { return join(ibv_create_qp(pd, &datagrams), 0); }),
              device.max_mcast_qp_attach - 1);
}

}  // namespace
}  // namespace uroce::test
