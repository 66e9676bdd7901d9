#include "tests/endurance/conversation.hpp"

#include <arpa/inet.h>

namespace uroce::test {
namespace {

constexpr std::uint32_t depth = 32;
constexpr std::size_t most_bytes = 40 * page;
constexpr int patience_ms = 30'000;

sockaddr_in parse(const char* address) {
    return {AF_INET, 0, {::inet_addr(address)}};
}

sockaddr* generic(sockaddr_in& address) {
    return reinterpret_cast<sockaddr*>(&address);
}

void create_qp(rdma_cm_id* id) {
    std::uint8_t ack_timeout = 15;
    check(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1) == 0,
          "rdma_set_option");
    ibv_qp_init_attr attributes{.cap = {depth, depth, 1, 1}, .qp_type = IBV_QPT_RC};
    check(rdma_create_qp(id, nullptr, &attributes) == 0, "rdma_create_qp");
}

void insist(bool holds, const char* what) {
    if (!holds) throw std::runtime_error(what);
}

}  // namespace

Conversation::Conversation(const char* client_address, const char* server_address) {
    check(channel_ != nullptr, "rdma_create_event_channel");
    for (rdma_cm_id** id : {&listener_, &client.id})
        check(rdma_create_id(channel_, id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    sockaddr_in source = parse(client_address);
    sockaddr_in destination = parse(server_address);
    check(rdma_bind_addr(listener_, generic(destination)) == 0 && rdma_listen(listener_, 1) == 0,
          "rdma_listen");
    destination.sin_port = rdma_get_src_port(listener_);

    check(rdma_resolve_addr(client.id, generic(source), generic(destination), patience_ms) == 0,
          "rdma_resolve_addr");
    await(RDMA_CM_EVENT_ADDR_RESOLVED);
    check(rdma_resolve_route(client.id, patience_ms) == 0, "rdma_resolve_route");
    await(RDMA_CM_EVENT_ROUTE_RESOLVED);
    create_qp(client.id);
    rdma_conn_param offer{
        .responder_resources = 8, .initiator_depth = 8, .retry_count = 7, .rnr_retry_count = 7};
    check(rdma_connect(client.id, &offer) == 0, "rdma_connect");
    server.id = await(RDMA_CM_EVENT_CONNECT_REQUEST);
    create_qp(server.id);
    check(rdma_accept(server.id, &offer) == 0, "rdma_accept");
    await(RDMA_CM_EVENT_ESTABLISHED);
    await(RDMA_CM_EVENT_ESTABLISHED);
    register_anew(0);
}

Conversation::~Conversation() {
    rdma_disconnect(client.id);
    for (End* end : {&client, &server}) {
        rdma_destroy_qp(end->id);
        end->region.reset();
        rdma_destroy_id(end->id);
    }
    rdma_destroy_id(listener_);
    rdma_destroy_event_channel(channel_);
}

rdma_cm_id* Conversation::await(rdma_cm_event_type type) {
    rdma_cm_event* event = nullptr;
    check(rdma_get_cm_event(channel_, &event) == 0, "rdma_get_cm_event");
    const rdma_cm_event seen = *event;
    rdma_ack_cm_event(event);
    insist(seen.event == type, rdma_event_str(seen.event));
    return seen.id;
}

void Conversation::register_anew(unsigned seed) {
    const std::size_t size = most_bytes - std::size_t{seed} * 7919 % (most_bytes / 2);
    unsigned kind = seed;
    for (End* end : {&client, &server}) {
        end->region.reset();
        end->memory.emplace(size);
        const unsigned copied = kind % 2 != 0 ? IBV_ACCESS_ON_DEMAND : 0;
        end->region = register_bytes(end->id->pd, *end->memory, full_access | copied);
        kind /= 2;
    }
}

void Conversation::complete_one() const {
    const ibv_wc_status status = next_completion(client.id->send_cq).status;
    insist(status == IBV_WC_SUCCESS, ibv_wc_status_str(status));
}

std::size_t Conversation::verify(unsigned seed) {
    const std::size_t size = 1 + std::size_t{seed} * 104729 % client.memory->size();
    const ibv_sge local = part_of(*client.region, 0, size);
    const Bytes near = client.memory->first(size);
    const Bytes far = server.memory->first(size);
    seed *= 3;
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND}) {
        const bool reads = opcode == IBV_WR_RDMA_READ;
        fill(reads ? far : near, ++seed);
        if (opcode == IBV_WR_SEND)
            must(post_receive(server.id->qp, part_of(*server.region, 0, size)));
        must(post(client.id->qp, work(opcode, local, remote(*server.region))));
        complete_one();
        insist(holds(reads ? near : far, seed), "a byte is wrong");
    }
    insist(next_completion(server.id->recv_cq).byte_len == size, "a receive has the wrong length");
    return 3 * size;
}

void Conversation::stream() {
    const ibv_sge local = part_of(*client.region, 0, client.memory->size());
    for (std::uint32_t count = 0; count != depth; ++count) {
        const ibv_wr_opcode opcode = count % 2 == 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
        must(post(client.id->qp, work(opcode, local, remote(*server.region))));
    }
    for (std::uint32_t count = 0; count != depth; ++count) complete_one();
}

}  // namespace uroce::test
