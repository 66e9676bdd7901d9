// Programs that die or stall at the worst moments, beside one that keeps checking its data.
#include <random>

#include "host_abi/control_client.hpp"
#include "host_abi/runtime_dir.hpp"
#include "tests/endurance/watching.hpp"

namespace uroce::test {
namespace {

constexpr unsigned steps_of_a_life = 8;

void live(Progress& progress) {
    for (auto seed = static_cast<unsigned>(::getpid()); progress.step(); ++seed) {
        Conversation conversation;
        for (unsigned round = 0; round != 2; ++round) {
            progress.step();
            conversation.stream();
            progress.step();
            conversation.register_anew(seed + round);
            progress.step();
            conversation.verify(seed);
        }
        progress.step();
    }
}

TEST(Clients, KilledAtRandomLeaveNothingBehind) {
    const LinkProcess link("killed");
    Program verifier(keep_verifying);
    ASSERT_TRUE(verifier.advances());
    const Footprint before(link);

    const std::uint32_t seed = std::random_device()();
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const unsigned clients = brief_or_full(60, 1000);
    for (unsigned killed = 0; killed != clients; ++killed) {
        Program victim(live);
        const std::uint64_t step = 1 + random() % steps_of_a_life;
        ASSERT_TRUE(eventually([&] { return victim.progress().steps >= step; }));
        ::usleep(static_cast<useconds_t>(random() % (step == 1 ? 8000 : 1000)));
        ASSERT_TRUE(victim.kill()) << "client " << killed << " failed by itself";
    }
    EXPECT_TRUE(comes_back(link, before));
    EXPECT_TRUE(verifier.advances());
    EXPECT_TRUE(verifier.ends_well());
    std::cout << clients << " killed, beside " << verifier.progress().verified_bytes
              << " verified bytes\n";
}

TEST(Clients, AStoppedOneHoldsNobodyUp) {
    const LinkProcess link("stopped");
    Program verifier(keep_verifying);
    Program sleeper(live);
    for (unsigned round = 0; round != steps_of_a_life; ++round) {
        ASSERT_TRUE(sleeper.advances(1));
        ::kill(sleeper.pid(), SIGSTOP);
        ASSERT_TRUE(verifier.advances(5));
        ::kill(sleeper.pid(), SIGCONT);
    }
    EXPECT_TRUE(sleeper.ends_well());
    EXPECT_TRUE(verifier.ends_well());
}

TEST(Clients, OneThatNeverPollsOrReadsHoldsNobodyUp) {
    const LinkProcess link("unread");
    Program verifier(keep_verifying);

    // More events than a pipe holds, and more completions than the CQ does.
    constexpr unsigned receives = 10'000;
    const Endpoint deaf(IBV_QPT_RC, link);
    const auto cq = own(ibv_create_cq(deaf.context.get(), 4000, nullptr, deaf.channel.get(), 0));
    const auto qp =
        deaf.create_qp({.recv_cq = cq.get(), .cap = {1, receives, 1, 1}, .qp_type = IBV_QPT_RC});
    for (unsigned posted = 0; posted != receives; ++posted) {
        must(ibv_req_notify_cq(cq.get(), 0));
        // Waiting for the NIC each time gives nearly every flush an event of its own.
        must(set_state(qp.get(), IBV_QPS_ERR));
        must(post_receive(qp.get(), deaf.sge(0, 8)));
    }
    const UniqueFd socket = abi::RuntimeDir().connect(link.name());
    const abi::RequestHeader question{abi::version, abi::DescribeLink::operation};
    EXPECT_TRUE(eventually([&] {
        return send_message(socket.get(), bytes_of(question), bytes_of(abi::DescribeLink{})) != 0;
    })) << "the link hangs up on a caller that takes no answers";
    EXPECT_TRUE(verifier.advances());
    EXPECT_TRUE(verifier.ends_well());
    EXPECT_EQ(next_event(deaf.context.get()).event_type, IBV_EVENT_CQ_ERR);
}

}  // namespace
}  // namespace uroce::test
