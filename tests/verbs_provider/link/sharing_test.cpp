// Threads that share queues, children that share a device, and programs that share a link.
#include <sys/wait.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

constexpr std::uint64_t thread_count = 4;

void in_threads(const std::function<void(std::uint64_t)>& body) {
    std::vector<std::jthread> threads;
    for (std::uint64_t index = 0; index != thread_count; ++index) threads.emplace_back(body, index);
}

void create_and_destroy_objects(const Endpoint& endpoint) {
    for (int round = 0; round != 50; ++round) {
        const auto cq = own(ibv_create_cq(endpoint.context.get(), 1 << round % 8, {}, nullptr, 0));
        EXPECT_EQ(cq->cqe, 1 << round % 8);
        const auto qp = endpoint.create_qp({.send_cq = cq.get(), .qp_type = IBV_QPT_RC});
        must(set_state(qp.get(), IBV_QPS_ERR));
        must(post(qp.get(), work(IBV_WR_SEND, endpoint.sge(0, 8))));
        EXPECT_EQ(next_completion(cq.get()).qp_num, qp->qp_num);
    }
}

TEST(Threads, PostToOneQpAndPollOneCq) {
    constexpr std::uint64_t each = 2000;
    const Connection pair;
    std::vector<std::atomic<int>> seen(thread_count * each);
    std::atomic<std::uint64_t> completed = 0;
    const auto poll = [&] {
        std::array<ibv_wc, 4> batch{};
        const int count = ibv_poll_cq(pair.client.cq.get(), batch.size(), batch.data());
        for (const ibv_wc& completion : std::span(batch).first(count)) {
            if (completion.status == IBV_WC_SUCCESS) ++seen.at(completion.wr_id);
            ++completed;
        }
    };
    in_threads([&](std::uint64_t thread) {
        const ibv_sge result = pair.client.sge(8 * thread, 8);
        ibv_send_wr request = work(IBV_WR_ATOMIC_FETCH_AND_ADD, result, remote(*pair.server.mr));
        for (request.wr_id = thread * each; request.wr_id != (thread + 1) * each; ++request.wr_id) {
            ASSERT_TRUE(eventually([&] {
                poll();
                return post(pair.client.qp.get(), request) == 0;
            }));
        }
        EXPECT_TRUE(eventually([&] {
            poll();
            return completed == seen.size();
        }));
    });
    EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), std::ssize(seen));
    EXPECT_EQ(*reinterpret_cast<std::uint64_t*>(pair.server.buffer.data()), seen.size());
}

// A poll can be held open, which makes a race certain where the test above leaves it to chance.
TEST(Threads, WaitForOneThatIsPolling) {
    const Endpoint endpoint;
    ibv_cq_init_attr_ex attributes{.cqe = 4};
    ibv_cq_ex* cq = ibv_create_cq_ex(endpoint.context.get(), &attributes);
    const auto owner = own(ibv_cq_ex_to_cq(cq));
    const auto qp = endpoint.create_qp({.recv_cq = owner.get(), .qp_type = IBV_QPT_RC});
    must(set_state(qp.get(), IBV_QPS_ERR));
    must(post_receive(qp.get(), endpoint.sge(0, 8)));
    ibv_poll_cq_attr nothing{};
    ASSERT_TRUE(eventually([&] { return ibv_start_poll(cq, &nothing) == 0; }));

    std::atomic<bool> started = false;
    std::atomic<bool> returned = false;
    const std::jthread rival([&] {
        ibv_end_poll(cq);  // stray, and must not end the other thread's poll
        started = true;
        is_empty(owner.get());
        returned = true;
    });
    EXPECT_TRUE(eventually([&] { return started.load(); }));
    for (int round = 0; round != 100; ++round) attributes_of(qp.get());
    EXPECT_FALSE(returned);
    ibv_end_poll(cq);
}

TEST(Threads, CreateRegisterAndDestroyOnOneDevice) {
    const Endpoint endpoint;
    const Pages pages(8 * page);
    in_threads([&](std::uint64_t thread) {
        create_and_destroy_objects(endpoint);
        for (int round = 0; round != 50; ++round) {
            register_bytes(endpoint.pd.get(), pages.subspan(thread * page, 3 * page));
        }
    });
}

TEST(Children, UseAnInheritedDeviceAtOnce) {
    const Endpoint endpoint;
    std::array<pid_t, 3> children{};
    for (pid_t& child : children)
        child = start_child([&] { create_and_destroy_objects(endpoint); });
    create_and_destroy_objects(endpoint);
    for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
}

TEST(Children, MayDieInTheMiddleOfAVerb) {
    const Endpoint endpoint;
    const Pages shared(page, MAP_SHARED | MAP_ANONYMOUS);
    const std::atomic_ref<std::uint8_t> started(shared[0]);
    for (int round = 0; round != 10; ++round) {
        started = 0;
        const pid_t child = start_child([&] {
            for (;; started = 1) attributes_of(endpoint.qp.get());
        });
        ASSERT_TRUE(eventually([&] { return started == 1; }));
        ::kill(child, SIGKILL);
        ::waitpid(child, nullptr, 0);
        EXPECT_EQ(refusal(ibv_alloc_pd(endpoint.context.get())), 0);
    }
}

TEST(Children, MustOpenTheDeviceAgainToRegister) {
    EXPECT_EQ(ibv_fork_init(), 0);
    const Connection pair;
    EXPECT_TRUE(succeeds(start_child([&] {
        testing::internal::CaptureStderr();
        EXPECT_EQ(refusal(ibv_reg_mr(pair.client.pd.get(), pair.client.buffer.data(), 8, 0)),
                  EINVAL);
        EXPECT_NE(testing::internal::GetCapturedStderr().find("open the device again"),
                  std::string::npos);
        EXPECT_EQ(ibv_close_device(pair.client.context.get()), 0);
        const Connection own_pair;
        own_pair.expect_reachable(own_pair.server.bytes(0, page), remote(*own_pair.server.mr));
    })));
    pair.expect_reachable(pair.server.bytes(0, page), remote(*pair.server.mr));
}

// Or else peers could go on writing to the same addresses, in the new program.
TEST(Children, DoNotKeepADeviceOpenOnceItsOpenerHasExecuted) {
    const LinkProcess link("executed");
    const Pages shared(page, MAP_SHARED | MAP_ANONYMOUS);
    const std::atomic_ref<std::uint8_t> forked(shared[0]);
    const pid_t opener = start_child([&] {
        const Endpoint endpoint(IBV_QPT_RC, link);
        start_child([] { ::pause(); });
        forked = 1;
        ::execlp("sleep", "sleep", "100", nullptr);
    });
    EXPECT_TRUE(eventually([&] { return forked == 1 && link.clients() == 0; }));
    int status = 0;
    ::kill(opener, SIGKILL);
    ::waitpid(opener, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status)) << "it had ended by itself";
}

std::size_t shared_mappings_of(pid_t process) {
    std::ifstream maps("/proc/" + std::to_string(process) + "/maps");
    std::size_t count = 0;
    for (std::string line; std::getline(maps, line);) {
        if (line.find("memfd:") != std::string::npos) ++count;
    }
    return count;
}

TEST(Clients, AKilledOneIsFreedWhileTheOthersAreServed) {
    const LinkProcess link("survivor");
    const Connection pair(IBV_QPT_RC, link);
    const std::size_t descriptors = count_in_proc(link.pid(), "fd");
    const std::size_t mappings = shared_mappings_of(link.pid());
    const Pages shared(page, MAP_SHARED | MAP_ANONYMOUS);
    const std::atomic_ref<std::uint8_t> busy(shared[0]);

    for (int round = 0; round != 5; ++round) {
        busy = 0;
        const pid_t victim = start_child([&] {
            const Connection doomed(IBV_QPT_RC, link);
            const Pages pages(mebibyte);
            const auto region = register_bytes(doomed.server.pd.get(), pages);
            const ibv_sge data = doomed.client.sge(0, pages.size());
            for (;; busy = 1) doomed.client.run(work(IBV_WR_RDMA_WRITE, data, remote(*region)));
        });
        ASSERT_TRUE(eventually([&] { return busy == 1; }));
        EXPECT_GT(shared_mappings_of(link.pid()), mappings);
        ::kill(victim, SIGKILL);
        pair.expect_reachable(pair.server.bytes(0, mebibyte), remote(*pair.server.mr));
        ::waitpid(victim, nullptr, 0);
    }
    EXPECT_TRUE(eventually([&] { return link.clients() == 2; }));
    EXPECT_TRUE(eventually([&] { return count_in_proc(link.pid(), "fd") <= descriptors; }));
    EXPECT_TRUE(eventually([&] { return shared_mappings_of(link.pid()) == mappings; }));
}

}  // namespace
}  // namespace uroce::test
