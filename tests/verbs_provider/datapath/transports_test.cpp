// Each operation of each transport, by ibv_post_send and by the ibv_wr_* calls.
#include <arpa/inet.h>
#include <fcntl.h>

#include <cstring>

#include "common/os/unique_fd.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

std::uint64_t& word_at(const Endpoint& endpoint, std::size_t offset) {
    return *reinterpret_cast<std::uint64_t*>(&endpoint.buffer[offset]);
}

class Connected : public testing::TestWithParam<ibv_qp_type>, protected Connection {
protected:
    Connected() : Connection(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(RcAndUc, Connected, testing::Values(IBV_QPT_RC, IBV_QPT_UC));

TEST_P(Connected, SendGathersAndCarriesAnImmediate) {
    fill(client.bytes(0, 9000), 1);
    must(post_receive(server.qp.get(), server.sge(0, 10000), 42));
    const std::array pieces{client.sge(0, 1001), client.sge(1001, 7999)};
    ibv_send_wr request = work(IBV_WR_SEND_WITH_IMM, pieces[0]);
    request.num_sge = 2;
    request.imm_data = htonl(0xfeed);
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);

    const ibv_wc received = next_completion(server.cq.get());
    EXPECT_EQ(received.wr_id, 42U);
    EXPECT_EQ(received.opcode, IBV_WC_RECV);
    EXPECT_EQ(received.byte_len, 9000U);
    EXPECT_EQ(received.qp_num, server.qp->qp_num);
    EXPECT_EQ(received.wc_flags, IBV_WC_WITH_IMM);
    EXPECT_EQ(ntohl(received.imm_data), 0xfeedU);
    EXPECT_TRUE(holds(server.bytes(0, 9000), 1));
}

TEST_P(Connected, InlineDataIsTakenAtPostingAndNeedsNoKey) {
    std::array<std::uint8_t, 50> data{};
    fill(data, 2);
    const ibv_sge unregistered{reinterpret_cast<std::uintptr_t>(data.data()), data.size(), 0};
    ibv_send_wr request = work(IBV_WR_RDMA_WRITE_WITH_IMM, unregistered, remote(*server.mr, 7));
    request.send_flags = IBV_SEND_INLINE;
    must(post_receive(server.qp.get(), server.sge(0, 0)));
    must(post(client.qp.get(), request));
    data = {};
    EXPECT_EQ(next_completion(server.cq.get()).opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    EXPECT_TRUE(holds(server.bytes(7, data.size()), 2));
    EXPECT_TRUE(is_empty(client.cq.get()));
}

TEST(Uc, RefusesReads) {
    const Connection pair(IBV_QPT_UC);
    EXPECT_EQ(post(pair.client.qp.get(), work(IBV_WR_RDMA_READ, pair.client.sge(0, 8))), EINVAL);
}

class Rc : public testing::Test, protected Connection {};

TEST_F(Rc, Atomics) {
    word_at(server, 0) = 41;
    const ibv_sge result = client.sge(0, 8);
    EXPECT_EQ(client.run(work(IBV_WR_ATOMIC_FETCH_AND_ADD, result, remote(*server.mr))),
              IBV_WC_SUCCESS);
    EXPECT_EQ(word_at(client, 0), 41U);

    ibv_send_wr swap = work(IBV_WR_ATOMIC_CMP_AND_SWP, result, remote(*server.mr));
    swap.wr.atomic.compare_add = 42;
    swap.wr.atomic.swap = 7;
    EXPECT_EQ(client.run(swap), IBV_WC_SUCCESS);
    EXPECT_EQ(word_at(server, 0), 7U);

    EXPECT_EQ(client.run(work(IBV_WR_ATOMIC_WRITE, result, remote(*server.mr, 8))), IBV_WC_SUCCESS);
    EXPECT_EQ(word_at(server, 8), 42U);
    EXPECT_EQ(post(client.qp.get(), work(IBV_WR_ATOMIC_WRITE, client.sge(0, 4))), EINVAL);
}

TEST_F(Rc, AFencedWriteSendsWhatTheReadBrought) {
    fill(server.bytes(0, mebibyte), 3);
    const ibv_sge local = client.sge(0, mebibyte);
    ibv_send_wr write = work(IBV_WR_RDMA_WRITE, local, remote(*server.mr, mebibyte));
    write.send_flags |= IBV_SEND_FENCE;
    ibv_send_wr read = work(IBV_WR_RDMA_READ, local, remote(*server.mr));
    read.send_flags = 0;
    read.next = &write;
    EXPECT_EQ(client.run(read), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.bytes(mebibyte, mebibyte), 3));
}

Owned<ibv_qp> extended_qp(const Endpoint& endpoint, ibv_qp_type type, std::uint64_t operations) {
    ibv_qp_init_attr_ex attributes{
        .send_cq = endpoint.cq.get(),
        .recv_cq = endpoint.cq.get(),
        .cap = {8, 8, 2, 2, 32},
        .qp_type = type,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = endpoint.pd.get(),
        .send_ops_flags = operations};
    return own(ibv_create_qp_ex(endpoint.context.get(), &attributes));
}

class Builders : public testing::Test, protected Connection {
protected:
    Builders() {
        EXPECT_EQ(ibv_qp_to_qp_ex(client.qp.get()), nullptr);
        client.qp =
            extended_qp(client, IBV_QPT_RC,
                        IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                            IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
        reconnect();
        qp = ibv_qp_to_qp_ex(client.qp.get());
    }

    void add_write(std::uint64_t id) const {
        qp->wr_id = id;
        ibv_wr_rdma_write(qp, server.mr->rkey, remote(*server.mr).address);
        ibv_wr_set_sge(qp, client.mr->lkey, client.sge(0, 8).addr, 8);
    }

    ibv_qp_ex* qp;
};

TEST_F(Builders, PostABatchInOrder) {
    const Remote counter = remote(*server.mr, 64);
    const std::uint64_t start = 100;
    std::array<char, 6> text{"hello"};
    const std::array pieces{ibv_data_buf{text.data(), 2}, ibv_data_buf{&text[2], 4}};
    const std::array halves{client.sge(8, 4), client.sge(12, 4)};
    must(post_receive(server.qp.get(), server.sge(0, 16)));

    ibv_wr_start(qp);
    ibv_wr_atomic_write(qp, counter.key, counter.address, &start);
    ibv_wr_atomic_fetch_add(qp, counter.key, counter.address, 5);
    ibv_wr_set_sge(qp, client.mr->lkey, client.sge(0, 8).addr, 8);
    ibv_wr_rdma_read(qp, counter.key, counter.address);
    ibv_wr_set_sge_list(qp, halves.size(), halves.data());
    ibv_wr_send(qp);
    ibv_wr_set_inline_data_list(qp, pieces.size(), pieces.data());
    ASSERT_EQ(ibv_wr_complete(qp), 0);

    for (const auto opcode :
         {IBV_WC_ATOMIC_WRITE, IBV_WC_FETCH_ADD, IBV_WC_RDMA_READ, IBV_WC_SEND}) {
        EXPECT_EQ(next_completion(client.cq.get()).opcode, opcode);
    }
    EXPECT_EQ(word_at(client, 0), 100U);
    EXPECT_EQ(word_at(client, 8), 105U);
    EXPECT_STREQ(reinterpret_cast<const char*>(server.buffer.data()), "hello");
}

TEST_F(Builders, PostNothingOfABatchThatFailsOrIsAborted) {
    ibv_wr_start(qp);
    add_write(1);
    ibv_wr_abort(qp);

    ibv_wr_start(qp);
    for (int count = 0; count != 9; ++count) add_write(2);
    EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);

    ibv_wr_start(qp);
    add_write(3);
    ibv_wr_set_inline_data(qp, client.buffer.data(), page);
    EXPECT_EQ(ibv_wr_complete(qp), EINVAL);

    ibv_wr_start(qp);
    add_write(4);
    ASSERT_EQ(ibv_wr_complete(qp), 0);
    EXPECT_EQ(next_completion(client.cq.get()).wr_id, 4U);
}

TEST_F(Builders, RefuseOperationsThatTheTransportLacks) {
    EXPECT_THROW(extended_qp(client, IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE), std::system_error);
    EXPECT_THROW(extended_qp(client, IBV_QPT_RC, IBV_QP_EX_WITH_TSO), std::system_error);
}

class Ud : public testing::Test, protected Connection {
protected:
    Ud() : Connection(IBV_QPT_UD) {}

    static void send_datagram(const Endpoint& from, ibv_ah_attr to, std::uint32_t qpn,
                              std::uint32_t key = qkey) {
        const auto ah = own(ibv_create_ah(from.pd.get(), &to));
        const ibv_sge payload = from.sge(page, 100);
        ibv_send_wr request = work(IBV_WR_SEND, payload);
        request.wr.ud = {ah.get(), qpn, key};
        EXPECT_EQ(from.run(request), IBV_WC_SUCCESS);
    }

    std::uint8_t first_ipv6_index() const {
        std::uint8_t index = 0;
        while (address_of(client.context.get(), index).grh.dgid.raw[10] == 0xff) ++index;
        return index;
    }
};

TEST_F(Ud, AReplyFindsTheSenderOverIpv4AndIpv6) {
    for (const std::uint8_t index : {std::uint8_t{0}, first_ipv6_index()}) {
        fill(client.bytes(page, 100), index);
        must(post_receive(server.qp.get(), server.sge(0, 200)));
        ibv_ah_attr there = address_of(server.context.get(), index);
        there.grh.traffic_class = 0x20;
        send_datagram(client, there, server.qp->qp_num);
        ibv_wc received = next_completion(server.cq.get());
        EXPECT_EQ(received.byte_len, grh_bytes + 100);
        EXPECT_TRUE(holds(server.bytes(grh_bytes, 100), index));
        EXPECT_EQ(received.sl, index == 0 ? 10 : 9);  // the kind of headers, as mlx5 reports it

        auto* header = reinterpret_cast<ibv_grh*>(server.buffer.data());
        ibv_ah_attr back{};
        ASSERT_EQ(ibv_init_ah_from_wc(server.context.get(), 1, &received, header, &back), 0);
        EXPECT_EQ(back.grh.sgid_index, index);
        EXPECT_EQ(back.grh.traffic_class & ~3, 0x20);
        EXPECT_EQ(refusal(ibv_create_ah_from_wc(server.pd.get(), &received, header, 1)), 0);
        must(post_receive(client.qp.get(), client.sge(0, 200)));
        send_datagram(server, back, received.src_qp);
        EXPECT_EQ(next_completion(client.cq.get()).src_qp, server.qp->qp_num);
    }
}

TEST_F(Ud, AWrongQkeyIsDroppedAndCounted) {
    const auto violations = [&] {
        ibv_port_attr port{};
        must(ibv_query_port(server.context.get(), 1, &port));
        return port.qkey_viol_cntr;
    };
    const std::uint32_t before = violations();
    must(post_receive(server.qp.get(), server.sge(0, 200)));
    send_datagram(client, address_of(server.context.get()), server.qp->qp_num, qkey + 1);
    EXPECT_TRUE(eventually([&] { return violations() == before + 1; }));
    EXPECT_TRUE(is_empty(server.cq.get()));
}

TEST_F(Ud, NeedsAnAddressHandle) {
    EXPECT_EQ(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, 8))), EINVAL);
}

TEST_F(Ud, MulticastReachesEveryMember) {
    ibv_ah_attr group = address_of(client.context.get());
    ::inet_pton(AF_INET6, "::ffff:239.1.2.3", &group.grh.dgid);
    const Endpoint other(IBV_QPT_UD);
    bring_up(other.qp.get(), {}, 0);
    for (const Endpoint* member : {&std::as_const(server), &other}) {
        must(ibv_attach_mcast(member->qp.get(), &group.grh.dgid, 0));
        must(post_receive(member->qp.get(), member->sge(0, 200)));
    }
    fill(client.bytes(page, 100), 4);
    send_datagram(client, group, 0xffffff);
    for (const Endpoint* member : {&std::as_const(server), &other}) {
        EXPECT_EQ(next_completion(member->cq.get()).status, IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(member->bytes(grh_bytes, 100), 4));
        EXPECT_EQ(ibv_destroy_qp(member->qp.get()), EBUSY);
        EXPECT_EQ(ibv_detach_mcast(member->qp.get(), &group.grh.dgid, 0), 0);
    }
    EXPECT_EQ(ibv_detach_mcast(server.qp.get(), &group.grh.dgid, 0), EINVAL);
    const ibv_gid unicast = address_of(client.context.get()).grh.dgid;
    EXPECT_EQ(ibv_attach_mcast(server.qp.get(), &unicast, 0), EINVAL);
}

TEST_F(Ud, AQpCanBlockItsOwnMulticast) {
    ibv_qp_init_attr_ex blocking{.send_cq = client.cq.get(),
                                 .recv_cq = client.cq.get(),
                                 .qp_type = IBV_QPT_UD,
                                 .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                 .pd = client.pd.get(),
                                 .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
    client.qp = own(ibv_create_qp_ex(client.context.get(), &blocking));
    reconnect();
    ibv_ah_attr group = address_of(client.context.get());
    ::inet_pton(AF_INET6, "::ffff:239.1.2.4", &group.grh.dgid);
    must(ibv_attach_mcast(client.qp.get(), &group.grh.dgid, 0));
    must(post_receive(client.qp.get(), client.sge(0, 200)));
    send_datagram(client, group, 0xffffff);
    send_datagram(server, group, 0xffffff);
    EXPECT_EQ(next_completion(client.cq.get()).src_qp, server.qp->qp_num);
    must(ibv_detach_mcast(client.qp.get(), &group.grh.dgid, 0));
}

ibv_xrcd* open_domain(const Endpoint& endpoint, int fd, int flags) {
    ibv_xrcd_init_attr attributes{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(endpoint.context.get(), &attributes);
}

TEST(Xrc, OneReceiverServesTheQueuesOfEveryDeviceInItsDomain) {
    const Endpoint sender(IBV_QPT_XRC_SEND);
    const Endpoint creator;
    const Endpoint joiner;
    const UniqueFd file(::open((runtime_folder() + "/xrcd").c_str(), O_CREAT | O_RDONLY, 0600));
    EXPECT_NE(refusal(open_domain(creator, file.get(), 0)), 0);
    const auto created = own(open_domain(creator, file.get(), O_CREAT | O_EXCL));
    EXPECT_NE(refusal(open_domain(joiner, file.get(), O_CREAT | O_EXCL)), 0);
    const auto joined = own(open_domain(joiner, file.get(), 0));

    ibv_qp_init_attr_ex receiving{
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = created.get()};
    auto receiver = own(ibv_create_qp_ex(creator.context.get(), &receiving));
    connect(sender.qp.get(), receiver.get());
    ibv_qp_open_attr opening{
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = receiver->qp_num,
        .xrcd = joined.get(),
        .qp_type = IBV_QPT_XRC_RECV};
    const auto opened = own(ibv_open_qp(joiner.context.get(), &opening));
    receiver.reset();
    EXPECT_EQ(ibv_close_xrcd(joined.get()), EBUSY);

    for (const auto& [owner, domain] :
         {std::pair{&creator, created.get()}, std::pair{&joiner, joined.get()}}) {
        ibv_srq_init_attr_ex sharing{.attr = {.max_wr = 4, .max_sge = 1},
                                     .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                  IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                     .srq_type = IBV_SRQT_XRC,
                                     .pd = owner->pd.get(),
                                     .xrcd = domain,
                                     .cq = owner->cq.get()};
        const auto srq = own(ibv_create_srq_ex(owner->context.get(), &sharing));
        must(post_receive(srq.get(), owner->sge(0, 100)));
        fill(sender.bytes(0, 100), 5);
        const ibv_sge payload = sender.sge(0, 100);
        for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_SEND}) {
            ibv_send_wr request = work(opcode, payload, remote(*owner->mr, page));
            must(ibv_get_srq_num(srq.get(), &request.qp_type.xrc.remote_srqn));
            EXPECT_EQ(sender.run(request), IBV_WC_SUCCESS);
        }
        EXPECT_EQ(next_completion(owner->cq.get()).qp_num, opened->qp_num);
        EXPECT_TRUE(holds(owner->bytes(0, 100), 5));
        EXPECT_TRUE(holds(owner->bytes(page, 100), 5));
    }
}

}  // namespace
}  // namespace uroce::test
