#include "tests/verbs_provider/support/endpoint.hpp"

#include <poll.h>

namespace uroce::test {
namespace {

int path_mask(ibv_qp_type type) {
    if (type == IBV_QPT_UD) return 0;
    const int connected = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    const bool responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
    return connected | (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
}

int sending_mask(ibv_qp_type type) {
    if (type == IBV_QPT_UD || type == IBV_QPT_UC) return IBV_QP_SQ_PSN;
    if (type == IBV_QPT_XRC_RECV) return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
    return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
}

}  // namespace

void must(int error) {
    errno = error;
    check(error == 0, "a verb");
}

Owned<ibv_context> open_device(const LinkProcess& link) {
    const std::unique_ptr<ibv_device*[], void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                      ibv_free_device_list);
    for (std::size_t at = 0; list[at] != nullptr; ++at) {
        if (link.name() == ibv_get_device_name(list[at])) return own(ibv_open_device(list[at]));
    }
    throw std::runtime_error(link.name() + " is not among the devices");
}

Owned<ibv_mr> register_bytes(ibv_pd* pd, Bytes bytes, unsigned access) {
    return own(ibv_reg_mr(pd, bytes.data(), bytes.size(), access));
}

ibv_sge part_of(const ibv_mr& region, std::size_t offset, std::size_t length) {
    return {remote(region, offset).address, static_cast<std::uint32_t>(length), region.lkey};
}

Remote remote(const ibv_mr& region, std::size_t offset) {
    return {reinterpret_cast<std::uintptr_t>(region.addr) + offset, region.rkey};
}

ibv_ah_attr address_of(ibv_context* context, std::uint8_t gid_index) {
    ibv_ah_attr address{
        .grh = {.sgid_index = gid_index, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    check(ibv_query_gid(context, 1, gid_index, &address.grh.dgid) == 0, "ibv_query_gid");
    return address;
}

ibv_send_wr work(ibv_wr_opcode opcode, const ibv_sge& local, Remote target) {
    ibv_send_wr request{.sg_list = const_cast<ibv_sge*>(&local),
                        .num_sge = 1,
                        .opcode = opcode,
                        .send_flags = IBV_SEND_SIGNALED};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        request.wr.atomic = {.remote_addr = target.address, .compare_add = 1, .rkey = target.key};
    } else {
        request.wr.rdma = {target.address, target.key};
    }
    return request;
}

int post(ibv_qp* qp, ibv_send_wr request) {
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp, &request, &refused);
}

int post_receive(ibv_qp* qp, ibv_sge local, std::uint64_t id) {
    ibv_recv_wr request{.wr_id = id, .sg_list = &local, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(qp, &request, &refused);
}

int post_receive(ibv_srq* srq, ibv_sge local, std::uint64_t id) {
    ibv_recv_wr request{.wr_id = id, .sg_list = &local, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(srq, &request, &refused);
}

ibv_wc next_completion(ibv_cq* cq) {
    ibv_wc completion{};
    if (!eventually([&] { return ibv_poll_cq(cq, 1, &completion) == 1; })) {
        throw std::runtime_error("no completion came");
    }
    return completion;
}

bool is_empty(ibv_cq* cq) {
    ibv_wc completion{};
    return ibv_poll_cq(cq, 1, &completion) == 0;
}

bool is_readable(int fd) {
    pollfd watched{.fd = fd, .events = POLLIN};
    return ::poll(&watched, 1, 0) == 1;
}

ibv_async_event next_event(ibv_context* context) {
    if (!eventually([&] { return is_readable(context->async_fd); })) {
        throw std::runtime_error("no asynchronous event came");
    }
    ibv_async_event event{};
    check(ibv_get_async_event(context, &event) == 0, "ibv_get_async_event");
    ibv_ack_async_event(&event);
    return event;
}

void bring_up(ibv_qp* qp, const ibv_ah_attr& peer, std::uint32_t peer_qpn, ibv_qp_state state) {
    ibv_device_attr device{};
    must(ibv_query_device(qp->context, &device));
    ibv_qp_attr attributes{
        .path_mtu = IBV_MTU_4096,
        .qkey = qkey,
        .dest_qp_num = peer_qpn,
        .qp_access_flags = full_access & ~IBV_ACCESS_MW_BIND,
        .ah_attr = peer,
        .max_rd_atomic = static_cast<std::uint8_t>(device.max_qp_init_rd_atom),
        .max_dest_rd_atomic = static_cast<std::uint8_t>(device.max_qp_rd_atom),
        .min_rnr_timer = 1,
        .port_num = 1,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    const auto step = [&](ibv_qp_state next, int mask) {
        attributes.qp_state = next;
        if (next <= state) must(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask));
    };
    step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                           (qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    step(IBV_QPS_RTR, path_mask(qp->qp_type));
    step(IBV_QPS_RTS, sending_mask(qp->qp_type));
}

void connect(ibv_qp* one, ibv_qp* other) {
    bring_up(one, address_of(other->context), other->qp_num);
    bring_up(other, address_of(one->context), one->qp_num);
}

int set_state(ibv_qp* qp, ibv_qp_state state) {
    ibv_qp_attr attributes{.qp_state = state};
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
}

ibv_qp_attr attributes_of(ibv_qp* qp) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    must(ibv_query_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_CAP, &creation));
    return attributes;
}

Endpoint::Endpoint(ibv_qp_type type, const LinkProcess& link)
    : context(open_device(link)),
      pd(own(ibv_alloc_pd(context.get()))),
      channel(own(ibv_create_comp_channel(context.get()))),
      cq(own(ibv_create_cq(context.get(), 1024, this, channel.get(), 0))),
      mr(register_bytes(pd.get(), buffer)),
      qp(create_qp({.cap = usual_capacity, .qp_type = type})) {}

Owned<ibv_qp> Endpoint::create_qp(ibv_qp_init_attr attributes) const {
    if (attributes.send_cq == nullptr) attributes.send_cq = cq.get();
    if (attributes.recv_cq == nullptr) attributes.recv_cq = cq.get();
    return own(ibv_create_qp(pd.get(), &attributes));
}

Owned<ibv_srq> Endpoint::create_srq(std::uint32_t entries) const {
    ibv_srq_init_attr attributes{.attr = {.max_wr = entries, .max_sge = 1}};
    return own(ibv_create_srq(pd.get(), &attributes));
}

ibv_wc_status Endpoint::run(const ibv_send_wr& request) const {
    must(post(qp.get(), request));
    return next_completion(qp->send_cq).status;
}

Connection::Connection(ibv_qp_type type, const LinkProcess& link)
    : client(type, link), server(type, link) {
    connect(client.qp.get(), server.qp.get());
}

void Connection::reconnect() const {
    must(set_state(client.qp.get(), IBV_QPS_RESET));
    must(set_state(server.qp.get(), IBV_QPS_RESET));
    connect(client.qp.get(), server.qp.get());
}

void Connection::send(unsigned flags) const {
    const ibv_sge message = client.sge(0, 16);
    ibv_send_wr request = work(IBV_WR_SEND, message);
    request.send_flags |= flags;
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
}

void Connection::expect_reachable(Bytes bytes, Remote target) const {
    static unsigned seed = 1000;
    const Bytes local = client.bytes(0, bytes.size());
    fill(bytes, ++seed);
    ASSERT_EQ(client.run(work(IBV_WR_RDMA_READ, client.sge(0, local.size()), target)),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(local, seed));
    fill(local, ++seed);
    ASSERT_EQ(client.run(work(IBV_WR_RDMA_WRITE, client.sge(0, local.size()), target)),
              IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(bytes, seed));
}

}  // namespace uroce::test
