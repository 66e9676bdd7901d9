// Mixed traffic between two real links that damage what they receive.
#include "host_abi/control_client.hpp"
#include "host_abi/diagnosis.hpp"
#include "host_abi/runtime_dir.hpp"
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

struct Damage {
    const char* name;
    abi::SetFaults rates;
    const char* witness;  // a counter that shows the damage was done
};

class DamagedCable : public testing::TestWithParam<Damage> {};

TEST_P(DamagedCable, MixedTrafficArrivesWholeOnceAndInOrder) {
    constexpr std::uint32_t rounds = 8, requests = 12, stride = 24'000;
    constexpr std::array opcodes{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
    const std::string cable = runtime_folder() + "/damaged";
    const LinkProcess left("left", {"--cable", cable, "--address", "198.18.0.1/24"});
    const LinkProcess right("right", {"--cable", cable, "--address", "198.18.0.2/24"});
    const Endpoint client(IBV_QPT_RC, left);
    const Endpoint server(IBV_QPT_RC, right);
    connect(client.qp.get(), server.qp.get());
    for (const LinkProcess* link : {&left, &right}) {
        must(abi::call(abi::RuntimeDir().connect(link->name()).get(), GetParam().rates).error);
    }

    const auto witnessed = [&] {
        return left.counter(GetParam().witness) + right.counter(GetParam().witness) > 0;
    };
    for (std::uint32_t round = 0; (round < rounds || !witnessed()) && !HasFailure(); ++round) {
        ASSERT_LT(round, 100 * rounds) << "no frame was damaged";
        const auto size = [&](std::uint32_t i) {
            return 1 + (round * requests + i) * 7919 % stride;
        };
        for (std::uint32_t i = 0; i < requests; ++i) {
            const ibv_wr_opcode opcode = opcodes[i % opcodes.size()];
            fill((opcode == IBV_WR_RDMA_READ ? server : client).bytes(i * stride, size(i)),
                 round * requests + i);
            if (opcode == IBV_WR_SEND)
                must(post_receive(server.qp.get(), server.sge(i * stride, stride), i));
            const ibv_sge local = client.sge(i * stride, size(i));
            ibv_send_wr request = work(opcode, local, remote(*server.mr, i * stride));
            request.wr_id = i;
            must(post(client.qp.get(), request));
        }
        for (std::uint32_t i = 0; i < requests; ++i) {
            const ibv_wc done = next_completion(client.cq.get());
            ASSERT_EQ(done.status, IBV_WC_SUCCESS);
            EXPECT_EQ(done.wr_id, i);
            if (done.opcode == IBV_WC_SEND) {
                const ibv_wc received = next_completion(server.cq.get());
                EXPECT_EQ(received.wr_id, i);
                EXPECT_EQ(received.byte_len, size(i));
            }
            for (const Endpoint* end : {&client, &server}) {
                EXPECT_TRUE(holds(end->bytes(i * stride, size(i)), round * requests + i));
            }
        }
        EXPECT_TRUE(is_empty(server.cq.get()));
    }
}

INSTANTIATE_TEST_SUITE_P(
    Faults, DamagedCable,
    testing::Values(Damage{"drop_1", {.drop = 0.01}, "retransmitted_packets"},
                    Damage{"drop_10", {.drop = 0.1}, "retransmitted_packets"},
                    Damage{"duplicate_1", {.duplicate = 0.01}, "duplicate_request"},
                    Damage{"duplicate_10", {.duplicate = 0.1}, "duplicate_request"},
                    Damage{"reorder_1", {.reorder = 0.01}, "out_of_sequence"},
                    Damage{"reorder_10", {.reorder = 0.1}, "out_of_sequence"},
                    Damage{"corrupt_1", {.corrupt = 0.01}, "rx_icrc_encapsulated"},
                    Damage{"corrupt_10", {.corrupt = 0.1}, "rx_icrc_encapsulated"}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace uroce::test
