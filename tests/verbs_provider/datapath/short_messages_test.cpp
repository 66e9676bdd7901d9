// Short messages travel in the memory that program and NIC share, and no program can tell.
#include <csignal>
#include <thread>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

constexpr std::size_t size = 200;

// Keeps a thread inside ibv_poll_cq, so that the NIC leaves the device's short receives to it.
class Attendant {
public:
    explicit Attendant(const Endpoint& end)
        : cq_(own(ibv_create_cq(end.context.get(), 1, nullptr, nullptr, 0))),
          thread_([this](const std::stop_token& stop) {
              while (!stop.stop_requested()) EXPECT_TRUE(is_empty(cq_.get()));
          }) {}

    // Runs `work` while the thread is stopped, as it would be if it had lost its core.
    void hold_during(const std::function<void()>& work) {
        std::signal(SIGUSR1, [](int /*signal*/) {
            for (held = true; held;) ::sched_yield();
        });
        ::pthread_kill(thread_.native_handle(), SIGUSR1);
        EXPECT_TRUE(eventually([] { return held.load(); }));
        work();
        held = false;
    }

private:
    static inline std::atomic<bool> held;
    Owned<ibv_cq> cq_;
    std::jthread thread_;
};

class ShortMessages : public testing::Test, protected Connection {
protected:
    ibv_wc_status write(const ibv_sge& local) const {
        return client.run(work(IBV_WR_RDMA_WRITE, local, remote(*server.mr)));
    }
};

// With no receive the SEND is retried, each time with the bytes that it had when it was posted.
TEST_F(ShortMessages, AreTakenAsTheyArePosted) {
    fill(client.bytes(0, size), 1);
    must(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, size))));
    fill(client.bytes(0, size), 2);
    must(post_receive(server.qp.get(), server.sge(0, size)));
    EXPECT_EQ(next_completion(server.cq.get()).byte_len, size);
    EXPECT_TRUE(holds(server.bytes(0, size), 1));
}

TEST_F(ShortMessages, MayBeFilledUntilTheirBatchIsComplete) {
    ibv_qp_init_attr_ex attributes{
        .send_cq = client.cq.get(),
        .recv_cq = client.cq.get(),
        .cap = usual_capacity,
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = client.pd.get(),
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
    client.qp = own(ibv_create_qp_ex(client.context.get(), &attributes));
    reconnect();
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(client.qp.get());
    ibv_wr_start(qp);
    ibv_wr_rdma_write(qp, server.mr->rkey, remote(*server.mr).address);
    ibv_wr_set_sge(qp, client.mr->lkey, client.sge(0, size).addr, size);
    fill(client.bytes(0, size), 1);
    must(ibv_wr_complete(qp));
    EXPECT_EQ(next_completion(client.cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.bytes(0, size), 1));
}

TEST_F(ShortMessages, BehindAFenceSendWhatAReadBrought) {
    fill(server.bytes(0, size), 1);
    const ibv_sge local = client.sge(0, size);
    std::array requests{work(IBV_WR_RDMA_READ, local, remote(*server.mr)),
                        work(IBV_WR_RDMA_WRITE, local, remote(*server.mr, page)),
                        work(IBV_WR_RDMA_WRITE, local, remote(*server.mr, 2 * page))};
    requests[0].next = &requests[1];
    requests[1].next = &requests[2];
    requests[1].send_flags |= IBV_SEND_FENCE;
    must(post(client.qp.get(), requests[0]));
    for (std::size_t at = 0; at != requests.size(); ++at) {
        EXPECT_EQ(next_completion(client.cq.get()).status, IBV_WC_SUCCESS);
        EXPECT_TRUE(holds(server.bytes(at * page, size), 1));
    }
}

TEST_F(ShortMessages, KeepTheirOwnBytesOnADeepQueue) {
    constexpr std::uint32_t depth = 1000;
    client.qp = client.create_qp({.cap = {depth, 1, 2, 1, 0}, .qp_type = IBV_QPT_RC});
    server.qp = server.create_qp({.cap = {1, depth, 1, 1, 0}, .qp_type = IBV_QPT_RC});
    connect(client.qp.get(), server.qp.get());
    fill(client.bytes(0, depth * size), 1);
    for (std::uint32_t at = 0; at != depth * size; at += size) {
        std::array halves{client.sge(at, 77), client.sge(at + 77, size - 77)};
        ibv_send_wr request = work(IBV_WR_SEND, halves[0]);
        request.num_sge = halves.size();
        must(post(client.qp.get(), request));
    }
    for (std::uint32_t at = 0; at != depth * size; at += size)
        must(post_receive(server.qp.get(), server.sge(at, size)));
    for (std::uint32_t count = 0; count != depth; ++count)
        ASSERT_EQ(next_completion(server.cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(server.bytes(0, depth * size), 1));
}

TEST_F(ShortMessages, NeedAKeyOfTheirOwnDomain) {
    const auto other_pd = own(ibv_alloc_pd(client.context.get()));
    const auto foreign = register_bytes(other_pd.get(), client.bytes(0, page));
    EXPECT_EQ(write(part_of(*foreign, 0, size)), IBV_WC_LOC_PROT_ERR);
}

TEST_F(ShortMessages, FailAndDoNotCrashOnMemoryThatIsOutOfReach) {
    const Pages pages(3 * page);
    const auto guarded = register_bytes(client.pd.get(), pages.first(page));
    const auto unmapped = register_bytes(client.pd.get(), pages.subspan(page, page));
    const ibv_sge stale = part_of(*register_bytes(client.pd.get(), pages.last(page)), 0, size);
    ASSERT_EQ(::mprotect(pages.data(), page, PROT_NONE), 0);
    ASSERT_EQ(::munmap(&pages[page], page), 0);
    ASSERT_EQ(::mprotect(&pages[2 * page], page, PROT_NONE), 0);
    for (const ibv_sge& local : {part_of(*guarded, 0, size), part_of(*unmapped, 0, size), stale,
                                 client.sge(Endpoint::buffer_bytes - 1, size)}) {
        EXPECT_EQ(write(local), IBV_WC_LOC_PROT_ERR);
        reconnect();
    }
}

TEST_F(ShortMessages, FailAndDoNotCrashOnAReadOnlyReceive) {
    const Attendant attendant(server);
    ASSERT_EQ(::mprotect(server.buffer.data(), page, PROT_READ), 0);
    must(post_receive(server.qp.get(), server.sge(0, size)));
    must(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, size))));
    EXPECT_EQ(next_completion(server.cq.get()).status, IBV_WC_LOC_PROT_ERR);
}

// A region stays its parent's memory, as it does on hardware.
TEST_F(ShortMessages, OfAForkedChildHoldItsParentsBytes) {
    fill(client.bytes(0, size), 1);
    EXPECT_TRUE(succeeds(start_child([&] {
        fill(client.bytes(0, size), 2);
        EXPECT_EQ(write(client.sge(0, size)), IBV_WC_SUCCESS);
    })));
    EXPECT_TRUE(holds(server.bytes(0, size), 1));
}

TEST_F(ShortMessages, ReachAProgramThatWatchesItsBuffer) {
    const std::atomic_ref last(server.buffer[size - 1]);
    std::optional<Attendant> attendant;
    for (std::uint8_t round = 1; round != 200; ++round) {
        if (round == 100) attendant.emplace(server);
        std::ranges::fill(client.bytes(0, size), round);
        must(post_receive(server.qp.get(), server.sge(0, size)));
        ASSERT_EQ(client.run(work(IBV_WR_SEND, client.sge(0, size))), IBV_WC_SUCCESS);
        ASSERT_TRUE(eventually([&] { return last == round; }));
        ASSERT_EQ(std::ranges::count(server.bytes(0, size), round), size);
        next_completion(server.cq.get());
    }
}

TEST_F(ShortMessages, NeverLandAfterTheirQpIsReset) {
    for (unsigned round = 1; round != 50; ++round) {
        Attendant attendant(server);
        reconnect();
        fill(client.bytes(0, size), round);
        must(post_receive(server.qp.get(), server.sge(0, size)));
        attendant.hold_during([&] {
            EXPECT_EQ(client.run(work(IBV_WR_SEND, client.sge(0, size))), IBV_WC_SUCCESS);
            ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
            EXPECT_EQ(ibv_modify_qp(server.qp.get(), &reset, IBV_QP_STATE), 0);
            EXPECT_TRUE(holds(server.bytes(0, size), round));
        });
    }
}

TEST_F(ShortMessages, HaveLandedWhenAnyThreadPollsThem) {
    const Attendant attendant(server);
    for (unsigned round = 0; round != 2000; ++round) {
        const std::size_t length = 1 + round % 300;
        fill(client.bytes(0, length), round);
        must(post_receive(server.qp.get(), server.sge(3, length)));
        must(post(client.qp.get(), work(IBV_WR_SEND, client.sge(0, length))));
        ASSERT_EQ(next_completion(server.cq.get()).byte_len, length);
        ASSERT_TRUE(holds(server.bytes(3, length), round));
        next_completion(client.cq.get());
    }
}

}  // namespace
}  // namespace uroce::test
