// A program that writes over all that it shares with the NIC, and knows another's key and QP.
#include <random>

#include "host_abi/control_client.hpp"
#include "tests/endurance/watching.hpp"

namespace uroce::test {
namespace {

class Scribbler {
public:
    Scribbler(const LinkProcess& link, const Progress& victim, unsigned seed)
        : random_(seed),
          own_(IBV_QPT_RC, link),
          words_{0,
                 1,
                 2,
                 8,
                 64,
                 ~0U,
                 victim.region.key,
                 victim.qpn,
                 own_.server.mr->rkey,
                 static_cast<std::uint32_t>(victim.region.address),
                 static_cast<std::uint32_t>(victim.region.address >> 32)} {
        // Work that was right once is nearer to being right than noise is.
        const ibv_sge local = own_.client.sge(0, 3 * page);
        for (unsigned count = 0; count != usual_capacity.max_send_wr; ++count) {
            must(post_receive(own_.server.qp.get(), own_.server.sge(0, 3 * page)));
            const auto opcode = static_cast<ibv_wr_opcode>(count % (IBV_WR_RDMA_READ + 1));
            must(post(own_.client.qp.get(), work(opcode, local, remote(*own_.server.mr))));
        }
    }

    // The provider would not survive this, so it is never called again.
    [[noreturn]] void run() {
        const std::vector<Bytes> rings = mappings_named("uroce-rings");
        const std::vector<Bytes> doorbells = mappings_named("uroce-doorbells");
        if (rings.size() != 2 || doorbells.size() != 2) ::_exit(1);
        for (unsigned round = 0; round != 100; ++round) {
            for (const Bytes ring : rings) scribble(ring.first(20 * page), 500);
            for (const Bytes doorbell : doorbells) {
                scribble(doorbell, 4);
                std::fill_n(doorbell.begin(), 16, 0xff);
            }
            say_anything(own_.client.context->cmd_fd);
            say_anything(own_.server.context->cmd_fd);
        }
        for (const Bytes ring : rings) ::madvise(ring.data(), ring.size(), MADV_REMOVE);
        say_anything(own_.client.context->cmd_fd);
        ::_exit(0);
    }

private:
    void scribble(Bytes bytes, unsigned words) {
        for (; words != 0; --words) {
            std::uint8_t* place = &bytes[random_() % (bytes.size() / 4) * 4];
            auto word = static_cast<std::uint32_t>(random_());
            if (word % 4 == 0) word = words_[random_() % words_.size()];
            if (word % 4 == 1) word = *place + word % 64;
            std::memcpy(place, &word, sizeof word);
        }
    }

    // Any verb. The other requests are the right of the link's owner.
    void say_anything(int socket) {
        using namespace abi;
        constexpr std::array<std::pair<Operation, std::size_t>, 13> verbs{{
            {Operation::destroy, sizeof(abi::Destroy)},
            {Operation::register_region, sizeof(RegisterRegion)},
            {Operation::stage_spans, sizeof(StageSpans)},
            {Operation::allocate_window, sizeof(AllocateWindow)},
            {Operation::create_cq, sizeof(CreateCq)},
            {Operation::reserve_ring, sizeof(ReserveRing)},
            {Operation::raise_cq_event, sizeof(RaiseCqEvent)},
            {Operation::resize_cq, sizeof(ResizeCq)},
            {Operation::create_srq, sizeof(CreateSrq)},
            {Operation::create_qp, sizeof(CreateQp)},
            {Operation::open_qp, sizeof(OpenQp)},
            {Operation::modify_qp, sizeof(ModifyQp)},
            {Operation::open_device, sizeof(std::uint64_t)},
        }};
        const auto [operation, size] = verbs[random_() % verbs.size()];
        std::vector<std::uint8_t> body(size);
        scribble(body, 4);
        body[0] = static_cast<std::uint8_t>(random_() % 8);
        SocketMessage answer;
        if (send_message(socket, bytes_of(RequestHeader{version, operation}),
                         std::as_bytes(Bytes(body))) != 0 ||
            receive_message(socket, answer) != 0) {
            ::_exit(1);
        }
    }

    std::mt19937 random_;
    Connection own_;
    std::vector<std::uint32_t> words_;
};

TEST(AScribbler, HarmsOnlyItself) {
    const LinkProcess link("scribbled");
    Program verifier(keep_verifying);
    ASSERT_TRUE(verifier.advances());
    const Footprint before(link);
    for (unsigned seed = 0; seed != brief_or_full(20, 1000); ++seed) {
        ASSERT_TRUE(succeeds(start_child([&] {
            Scribbler(link, verifier.progress(), seed).run();
        }))) << "seed "
             << seed;
    }
    EXPECT_TRUE(comes_back(link, before));
    EXPECT_TRUE(verifier.advances());
    EXPECT_TRUE(verifier.ends_well());
}

TEST(AScribbler, CannotTakeHugepagesFromUnderTheNic) {
    if (free_hugepages() == 0) GTEST_SKIP() << "no hugepages are free";
    const LinkProcess link("punched");
    EXPECT_TRUE(succeeds(start_child([&] {
        const Endpoint own(IBV_QPT_RC, link);
        const Bytes rings = mappings_named("uroce-rings").at(0);
        check(::madvise(rings.data(), rings.size(), MADV_REMOVE) == 0, "madvise");
        const Pages all_others(free_hugepages() * 2 * mebibyte,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
        // Resetting a QP writes to its rings.
        ::_exit(abi::call(own.context->cmd_fd, abi::ModifyQp{own.qp->handle, abi::qp_mask::state})
                    .error);
    })));
    Program verifier(keep_verifying);
    EXPECT_TRUE(verifier.advances());
    EXPECT_TRUE(verifier.ends_well());
}

}  // namespace
}  // namespace uroce::test
