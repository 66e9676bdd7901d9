// A link that dies while a queue is being resized.
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace {
int answers_to_let_through = -1;
std::function<void()> in_place_of_the_answer;
}  // namespace

// The provider's calls come here too. An answer that is lost has been sent, so the NIC has acted.
extern "C" ssize_t recvmsg(int socket, msghdr* message, int flags) {
    const bool is_lost = answers_to_let_through == 0;
    if (answers_to_let_through >= 0) --answers_to_let_through;
    if (is_lost) {
        ::syscall(SYS_recvmsg, socket, message, flags);
        in_place_of_the_answer();
    }
    return ::syscall(SYS_recvmsg, socket, message, flags);
}

namespace uroce::test {
namespace {

// The parameter is which of the resize's answers is lost. A message arrives just before that.
class ResizeInADyingLink : public testing::TestWithParam<int> {
protected:
    ResizeInADyingLink() {
        ends.server.qp = server.create_qp({.srq = srq.get(), .qp_type = IBV_QPT_RC});
        ends.reconnect();
        for (const std::uint64_t id : {1, 2}) must(post_receive(srq.get(), server.sge(0, 16), id));
        answers_to_let_through = GetParam();
        in_place_of_the_answer = [this] {
            ends.send();
            link.stop(SIGKILL);
        };
    }
    ~ResizeInADyingLink() override { ends.server.qp.reset(); }

    void expect_each_receive_once() const {
        ASSERT_LT(std::exchange(answers_to_let_through, -1), 0) << "no answer was lost";
        const ibv_wc received = next_completion(server.cq.get());
        EXPECT_EQ(received.wr_id, 1U);
        EXPECT_EQ(received.status, IBV_WC_SUCCESS);
        ibv_wc flushed{};
        ASSERT_EQ(ibv_poll_cq(server.cq.get(), 1, &flushed), 1);
        EXPECT_EQ(flushed.wr_id, 2U);
        EXPECT_TRUE(is_empty(server.cq.get()));
    }

    LinkProcess link{"doomed"};
    Connection ends{IBV_QPT_RC, link};
    const Endpoint& server = ends.server;
    const Owned<ibv_srq> srq = server.create_srq(4);
};

INSTANTIATE_TEST_SUITE_P(EachAnswer, ResizeInADyingLink, testing::Values(0, 1));

TEST_P(ResizeInADyingLink, OfACqLosesNoCompletion) {
    ibv_resize_cq(server.cq.get(), 5000);
    expect_each_receive_once();
}

TEST_P(ResizeInADyingLink, OfAnSrqRepeatsNoCompletion) {
    ibv_srq_attr larger{.max_wr = 64};
    ibv_modify_srq(srq.get(), &larger, IBV_SRQ_MAX_WR);
    expect_each_receive_once();
}

}  // namespace
}  // namespace uroce::test
