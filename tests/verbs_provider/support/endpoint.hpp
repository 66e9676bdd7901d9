// Short ways to say what every verbs program says. Whatever is not under test throws on failure.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <memory>

#include "tests/verbs_provider/support/link_process.hpp"
#include "tests/verbs_provider/support/process.hpp"

namespace uroce::test {

inline constexpr unsigned full_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                        IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                        IBV_ACCESS_MW_BIND;
inline constexpr std::uint32_t qkey = 0x1234;
inline constexpr std::uint32_t grh_bytes = 40;

struct Destroy {
    void operator()(ibv_context* it) const { EXPECT_EQ(ibv_close_device(it), 0); }
    void operator()(ibv_pd* it) const { EXPECT_EQ(ibv_dealloc_pd(it), 0); }
    void operator()(ibv_td* it) const { EXPECT_EQ(ibv_dealloc_td(it), 0); }
    void operator()(ibv_xrcd* it) const { EXPECT_EQ(ibv_close_xrcd(it), 0); }
    void operator()(ibv_mr* it) const { EXPECT_EQ(ibv_dereg_mr(it), 0); }
    void operator()(ibv_mw* it) const { EXPECT_EQ(ibv_dealloc_mw(it), 0); }
    void operator()(ibv_dm* it) const { EXPECT_EQ(ibv_free_dm(it), 0); }
    void operator()(ibv_ah* it) const { EXPECT_EQ(ibv_destroy_ah(it), 0); }
    void operator()(ibv_comp_channel* it) const { EXPECT_EQ(ibv_destroy_comp_channel(it), 0); }
    void operator()(ibv_cq* it) const { EXPECT_EQ(ibv_destroy_cq(it), 0); }
    void operator()(ibv_srq* it) const { EXPECT_EQ(ibv_destroy_srq(it), 0); }
    void operator()(ibv_qp* it) const { EXPECT_EQ(ibv_destroy_qp(it), 0); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Destroy>;

template <typename Object>
Owned<Object> own(Object* created) {
    check(created != nullptr, "a verb that creates an object");
    return Owned<Object>(created);
}

// The errno of a verb that creates an object, or 0 if it did.
template <typename Object>
int refusal(Object* created) {
    return Owned<Object>(created) ? 0 : errno;
}

// Throws if a verb that returns an errno did.
void must(int error);

Owned<ibv_context> open_device(const LinkProcess& link = LinkProcess::shared());
Owned<ibv_mr> register_bytes(ibv_pd* pd, Bytes bytes, unsigned access = full_access);
ibv_sge part_of(const ibv_mr& region, std::size_t offset, std::size_t length);
ibv_ah_attr address_of(ibv_context* context, std::uint8_t gid_index = 0);

struct Remote {
    std::uint64_t address;
    std::uint32_t key;
};
Remote remote(const ibv_mr& region, std::size_t offset = 0);

// A signalled request. It points at `local`, so post it in the same statement or keep that alive.
ibv_send_wr work(ibv_wr_opcode opcode, const ibv_sge& local, Remote target = {});
int post(ibv_qp* qp, ibv_send_wr request);
int post_receive(ibv_qp* qp, ibv_sge local, std::uint64_t id = 0);
int post_receive(ibv_srq* srq, ibv_sge local, std::uint64_t id = 0);

ibv_wc next_completion(ibv_cq* cq);
bool is_empty(ibv_cq* cq);
bool is_readable(int fd);
// Acknowledged already.
ibv_async_event next_event(ibv_context* context);

// Takes a QP from RESET as far as `state`.
void bring_up(ibv_qp* qp, const ibv_ah_attr& peer, std::uint32_t peer_qpn,
              ibv_qp_state state = IBV_QPS_RTS);
void connect(ibv_qp* one, ibv_qp* other);
int set_state(ibv_qp* qp, ibv_qp_state state);
ibv_qp_attr attributes_of(ibv_qp* qp);

inline constexpr ibv_qp_cap usual_capacity{64, 64, 2, 2, 64};

// An open device with one of everything.
struct Endpoint {
    static constexpr std::size_t buffer_bytes = 4 * mebibyte + 24;

    explicit Endpoint(ibv_qp_type type = IBV_QPT_RC,
                      const LinkProcess& link = LinkProcess::shared());

    // On this endpoint's domain and CQ, unless `attributes` names a CQ.
    Owned<ibv_qp> create_qp(ibv_qp_init_attr attributes) const;
    Owned<ibv_srq> create_srq(std::uint32_t entries) const;

    Bytes bytes(std::size_t offset, std::size_t size) const { return buffer.subspan(offset, size); }
    ibv_sge sge(std::size_t offset, std::size_t size) const { return part_of(*mr, offset, size); }

    // Posts one request and waits for its completion.
    ibv_wc_status run(const ibv_send_wr& request) const;

    Owned<ibv_context> context;
    Owned<ibv_pd> pd;
    Owned<ibv_comp_channel> channel;
    Owned<ibv_cq> cq;
    Pages buffer{buffer_bytes};
    Owned<ibv_mr> mr;
    Owned<ibv_qp> qp;
};

struct Connection {
    explicit Connection(ibv_qp_type type = IBV_QPT_RC,
                        const LinkProcess& link = LinkProcess::shared());

    // Resets and connects the QPs, as after an error.
    void reconnect() const;
    // Sends a message from client to server, and takes the client's completion.
    void send(unsigned flags = 0) const;
    // Checks that the client can read and then write `bytes`, which the server has registered.
    void expect_reachable(Bytes bytes, Remote target) const;

    Endpoint client;
    Endpoint server;
};

}  // namespace uroce::test
