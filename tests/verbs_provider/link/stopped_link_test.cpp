// What a program sees when its link is killed or stopped.
#include <fcntl.h>

#include <numeric>
#include <set>

#include "tests/verbs_provider/support/endpoint.hpp"
#include "tests/verbs_provider/support/sleeper.hpp"

namespace uroce::test {
namespace {

using Ids = std::vector<std::uint64_t>;

Ids ids_from(std::uint64_t first, std::size_t count) {
    Ids ids(count);
    std::iota(ids.begin(), ids.end(), first);
    return ids;
}

// Everything that the CQ has to give, all of which must be flushed work of that QP.
Ids flushed(ibv_cq* cq, std::uint32_t qpn) {
    Ids ids;
    for (ibv_wc done{}; ids.size() < 1000 && ibv_poll_cq(cq, 1, &done) == 1;) {
        EXPECT_EQ(done.status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(done.qp_num, qpn);
        ids.push_back(done.wr_id);
    }
    return ids;
}

int post_send(const Endpoint& from, ibv_qp* qp, std::uint64_t id, std::size_t bytes = 16,
              unsigned flags = IBV_SEND_SIGNALED) {
    const ibv_sge message = from.sge(0, bytes);
    ibv_send_wr request = work(IBV_WR_SEND, message);
    request.wr_id = id;
    request.send_flags = flags;
    return post(qp, request);
}

// An errno, or 0 after an event, which is acknowledged.
int wait_for_cq_event(ibv_comp_channel* channel) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel, &cq, &context) != 0) return errno;
    ibv_ack_cq_events(cq, 1);
    return 0;
}

// Every test ends by destroying its objects, which must succeed.
class StoppedLink : public testing::TestWithParam<int> {
protected:
    void stop() { link.stop(GetParam()); }

    LinkProcess link{"doomed"};
    Connection ends{IBV_QPT_RC, link};
    const Endpoint& client = ends.client;
    const Endpoint& server = ends.server;
};

TEST_P(StoppedLink, IsFatalOnce) {
    stop();
    EXPECT_EQ(next_event(client.context.get()).event_type, IBV_EVENT_DEVICE_FATAL);
    ibv_async_event event{};
    EXPECT_EQ(ibv_get_async_event(client.context.get(), &event), -1);
    EXPECT_EQ(wait_for_cq_event(client.channel.get()), EIO);
    EXPECT_EQ(refusal(ibv_alloc_pd(client.context.get())), EIO);
}

TEST_P(StoppedLink, FlushesWhatIsLeftAfterWhatHadCompleted) {
    must(post_receive(server.qp.get(), server.sge(0, 16), 7));
    ends.send();
    // The server has no more receives, so these sends wait.
    for (const auto id : ids_from(0, 10)) must(post_send(client, client.qp.get(), id, 16, 0));
    for (const auto id : ids_from(10, 10)) {
        must(post_receive(client.qp.get(), client.sge(0, 16), id));
    }
    stop();
    EXPECT_EQ(flushed(client.cq.get(), client.qp->qp_num), ids_from(0, 20));
    const ibv_wc received = next_completion(server.cq.get());
    EXPECT_EQ(received.status, IBV_WC_SUCCESS);
    EXPECT_EQ(received.wr_id, 7);
    EXPECT_TRUE(is_empty(server.cq.get()));
}

TEST_P(StoppedLink, FlushesWhatIsPostedLater) {
    stop();
    for (const auto id : ids_from(0, std::size_t{3} * usual_capacity.max_send_wr)) {
        must(post_send(client, client.qp.get(), id));
        ASSERT_EQ(flushed(client.cq.get(), client.qp->qp_num), Ids{id});
    }
}

TEST_P(StoppedLink, FlushesMoreThanASmallExtendedCqHolds) {
    ibv_cq_init_attr_ex attributes{.cqe = 4, .wc_flags = IBV_WC_EX_WITH_QP_NUM};
    ibv_cq_ex* cq = ibv_create_cq_ex(client.context.get(), &attributes);
    const auto owner = own(ibv_cq_ex_to_cq(cq));
    const auto qp =
        client.create_qp({.recv_cq = owner.get(), .cap = usual_capacity, .qp_type = IBV_QPT_UD});
    bring_up(qp.get(), {}, 0, IBV_QPS_INIT);
    for (const auto id : ids_from(0, 50)) must(post_receive(qp.get(), client.sge(0, 64), id));
    stop();
    Ids ids;
    ibv_poll_cq_attr nothing{};
    ASSERT_EQ(ibv_start_poll(cq, &nothing), 0);
    do {
        EXPECT_EQ(cq->status, IBV_WC_WR_FLUSH_ERR);
        EXPECT_EQ(ibv_wc_read_qp_num(cq), qp->qp_num);
        ids.push_back(cq->wr_id);
    } while (ids.size() < 100 && ibv_next_poll(cq) == 0);
    ibv_end_poll(cq);
    EXPECT_EQ(ids, ids_from(0, 50));
}

TEST_P(StoppedLink, FlushesAnSrqThroughOneOfItsQps) {
    const auto srq = server.create_srq(8);
    const auto other_cq = own(ibv_create_cq(server.context.get(), 8, nullptr, nullptr, 0));
    const auto user = [&](ibv_cq* cq) {
        return server.create_qp(
            {.recv_cq = cq, .srq = srq.get(), .cap = usual_capacity, .qp_type = IBV_QPT_RC});
    };
    auto destroyed = user(server.cq.get());
    const auto first = user(server.cq.get());
    const auto second = user(other_cq.get());
    for (const auto id : ids_from(0, 5)) must(post_receive(srq.get(), server.sge(0, 16), id));
    ibv_srq_attr larger{.max_wr = 64};
    must(ibv_modify_srq(srq.get(), &larger, IBV_SRQ_MAX_WR));
    stop();
    destroyed.reset();
    EXPECT_EQ(flushed(server.cq.get(), first->qp_num), ids_from(0, 5));
    EXPECT_TRUE(is_empty(other_cq.get()));
    EXPECT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
}

TEST_P(StoppedLink, FlushesXrcQueues) {
    ibv_xrcd_init_attr opening{.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                               .fd = -1,
                               .oflags = O_CREAT};
    const auto domain = own(ibv_open_xrcd(server.context.get(), &opening));
    ibv_srq_init_attr_ex sharing{.attr = {.max_wr = 4, .max_sge = 1},
                                 .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                              IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                 .srq_type = IBV_SRQT_XRC,
                                 .pd = server.pd.get(),
                                 .xrcd = domain.get(),
                                 .cq = server.cq.get()};
    const auto srq = own(ibv_create_srq_ex(server.context.get(), &sharing));
    const auto sender = client.create_qp({.cap = usual_capacity, .qp_type = IBV_QPT_XRC_SEND});
    bring_up(sender.get(), address_of(client.context.get()), 0xabcdef);
    for (const auto id : ids_from(0, 4)) {
        must(post_receive(srq.get(), server.sge(0, 16), id));
        must(post_send(client, sender.get(), id));
    }
    stop();
    EXPECT_EQ(flushed(server.cq.get(), 0), ids_from(0, 4));
    EXPECT_EQ(flushed(client.cq.get(), sender->qp_num), ids_from(0, 4));
}

TEST_P(StoppedLink, WakesEveryThreadThatWaits) {
    must(post_receive(server.qp.get(), server.sge(0, 16), 1));
    must(ibv_req_notify_cq(server.cq.get(), 1));
    must(ibv_req_notify_cq(client.cq.get(), 0));
    const Sleeper with_work([&] {
        EXPECT_EQ(wait_for_cq_event(server.channel.get()), 0);
        EXPECT_EQ(flushed(server.cq.get(), server.qp->qp_num), Ids{1});
        EXPECT_EQ(wait_for_cq_event(server.channel.get()), EIO);
    });
    const Sleeper without([&] { EXPECT_EQ(wait_for_cq_event(client.channel.get()), EIO); });
    const Sleeper watcher([&] {
        ibv_async_event event{};
        EXPECT_EQ(ibv_get_async_event(client.context.get(), &event), 0);
        EXPECT_EQ(event.event_type, IBV_EVENT_DEVICE_FATAL);
    });
    stop();
}

TEST_P(StoppedLink, CanBeOpenedAgainAfterARestart) {
    stop();
    const LinkProcess again("doomed");
    const Connection fresh(IBV_QPT_RC, again);
    must(post_receive(fresh.server.qp.get(), fresh.server.sge(0, 16)));
    fresh.send();
    const auto by_old_pointer = own(ibv_open_device(client.context->device));
    EXPECT_EQ(refusal(ibv_alloc_pd(by_old_pointer.get())), 0);
}

INSTANTIATE_TEST_SUITE_P(Signals, StoppedLink, testing::Values(SIGKILL, SIGTERM),
                         [](const auto& test) { return ::sigabbrev_np(test.param); });

// Messages of many lengths on several QPs, so that the SRQ's receives complete out of order.
void kill_under_load(int signal, std::uint64_t after_completions) {
    LinkProcess link("doomed");
    const Endpoint end(IBV_QPT_RC, link);
    const auto srq = end.create_srq(64);
    std::array<Owned<ibv_qp>, 4> qps;
    for (auto& qp : qps) {
        qp = end.create_qp({.srq = srq.get(), .cap = usual_capacity, .qp_type = IBV_QPT_RC});
        bring_up(qp.get(), address_of(end.context.get()), qp->qp_num);
    }
    constexpr std::size_t longest = 100'000;
    std::set<std::uint64_t> outstanding;
    std::uint64_t id = 0;
    std::uint64_t completed = 0;
    const auto take_completions = [&] {
        for (ibv_wc done{}; ibv_poll_cq(end.cq.get(), 1, &done) == 1; ++completed) {
            ASSERT_EQ(outstanding.erase(done.wr_id), 1) << done.wr_id << " completed twice";
        }
    };
    const auto post_all = [&] {
        while (post_receive(srq.get(), end.sge(longest, longest), ++id) == 0)
            outstanding.insert(id);
        for (const auto& qp : qps) {
            const std::size_t bytes = qp == qps.front() ? longest : 1;
            while (post_send(end, qp.get(), ++id, bytes) == 0) outstanding.insert(id);
        }
    };
    ASSERT_TRUE(eventually([&] {
        take_completions();
        post_all();
        return completed > after_completions;
    }));
    ::kill(link.pid(), signal);
    EXPECT_TRUE(eventually([&] {
        take_completions();
        return outstanding.empty();
    })) << outstanding.size()
        << " never completed";
    link.stop(SIGKILL);
    take_completions();
}

TEST(KilledLink, CompletesEachRequestOnceWheneverItDies) {
    for (std::uint64_t round = 0; round < 5 && !HasFailure(); ++round) {
        for (const int signal : {SIGKILL, SIGTERM}) kill_under_load(signal, round * 317);
    }
}

// A signal seldom falls between those stores, so this undoes the last of them. `id` is the first
// receive of its queue, and has completed.
void undo_completion(std::uint64_t id, bool and_its_release) {
    for (const auto arena : mappings_named("uroce-rings")) {
        for (std::uint64_t& word :
             std::span(reinterpret_cast<std::uint64_t*>(arena.data()), arena.size() / 8)) {
            if (word != id) continue;
            if (auto& entry = reinterpret_cast<abi::CompletionEntry&>(word); entry.prepared == 1) {
                entry.sequence = 0;
            } else if (and_its_release) {
                reinterpret_cast<abi::WorkRingHeader*>(&word)[-1].consumer = 0;
            }
        }
    }
}

TEST(KilledLink, HasItsHalfWrittenCompletionFinished) {
    constexpr std::uint64_t id = 0x1d1d1d1d1d1d1d1d;
    for (const bool before_release : {false, true}) {
        LinkProcess link("doomed");
        const Connection ends(IBV_QPT_RC, link);
        const Endpoint& server = ends.server;
        for (const auto each : {id, id + 1}) {
            must(post_receive(server.qp.get(), server.sge(0, 16), each));
        }
        ends.send();
        link.stop(SIGKILL);
        undo_completion(id, before_release);
        const ibv_wc received = next_completion(server.cq.get());
        EXPECT_EQ(received.wr_id, id);
        EXPECT_EQ(received.status, IBV_WC_SUCCESS);
        EXPECT_EQ(flushed(server.cq.get(), server.qp->qp_num), Ids{id + 1});
    }
}

TEST(KilledLink, CannotBeFeignedByAnotherProgram) {
    const auto context = open_device();
    void* pulse = mappings_named("uroce-pulse").at(0).data();
    EXPECT_EQ(::mprotect(pulse, page, PROT_READ | PROT_WRITE), -1);
    EXPECT_EQ(errno, EACCES);
}

TEST(ClosedDevice, IsNotFatalToTheThreadThatWatchesIt) {
    auto context = open_device();
    const Sleeper watcher([watched = context.get()] {
        ibv_async_event event{};
        EXPECT_EQ(ibv_get_async_event(watched, &event), -1);
    });
    context.reset();
}

}  // namespace
}  // namespace uroce::test
