// An atomic write is answered like a READ of no bytes, and takes the same resources.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using AtomicWrite = Script;

TEST_F(AtomicWrite, SucceedsOnAnEmptyReadResponseOrAnAck) {
    Qp& qp = open();
    for (const int id : {1, 2, 3}) qp.post(work(id, WorkOpcode::atomic_write, 8));
    sent();
    give_all(qp, {{Code::read_response_only, 0}, ack(1)});
    EXPECT_EQ(completed(qp.send_cq), "1 success, 2 success");
    give(qp, {Code::read_response_only, 2, pattern(8, 1)});
    EXPECT_EQ(completed(qp.send_cq), "3 bad_response");
    EXPECT_EQ(slice(source.bytes, 0, 8), pattern(8));
}

TEST_F(AtomicWrite, CountsAgainstTheInitiatorDepth) {
    attributes.initiator_depth = 2;
    Qp& qp = open();
    qp.post(work(1, WorkOpcode::read, 8));
    for (const int id : {2, 3}) qp.post(work(id, WorkOpcode::atomic_write, 8));
    EXPECT_EQ(sent(), "read 0 of 8, atomic_write 1");
    give(qp, {Code::read_response_only, 0, pattern(8)});
    EXPECT_EQ(sent(), "atomic_write 2");
}

TEST_F(AtomicWrite, EachGetsAResponseOfItsOwn) {
    give_all(open(), {{Code::atomic_write, 0, pattern(8), target.remote()},
                      {Code::atomic_write, 1, pattern(8, 8), target.remote(8)},
                      {Code::write_only, 2}});
    EXPECT_EQ(sent(), "response_only 0, response_only 1, ack 2");
    EXPECT_EQ(packet(0).payload_bytes(), 0U);
    EXPECT_EQ(packet(1).msn(), 2U);
    EXPECT_EQ(slice(target.bytes, 0, 16), pattern(16));
}

TEST_F(AtomicWrite, ADuplicateIsAnsweredWithoutItsKeyAndNotCarriedOut) {
    Qp& qp = open();
    const Incoming request{Code::atomic_write, 0, pattern(8), target.remote()};
    give(qp, request);
    sent();
    wire::store<std::uint64_t>(target.bytes.data(), 0);
    give(qp, request);
    EXPECT_EQ(sent(), "response_only 0");
    EXPECT_EQ(slice(target.bytes, 0, 8), Bytes(8));
    host.engine.registry().keys().remove(target.region.grant);
    give(qp, request);
    EXPECT_EQ(sent(), "response_only 0");
}

}  // namespace
}  // namespace uroce::test
