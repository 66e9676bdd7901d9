// The parts of a region that its program has unmapped, which no key reaches.
#include <bitset>

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

using Range = std::pair<std::uint64_t, std::uint64_t>;
using Ranges = std::vector<Range>;

Ranges parts_after(const Ranges& revocations) {
    Region region;
    for (const auto& [start, end] : revocations) region.revoke(start, end);
    Ranges parts;
    for (const auto& [end, start] : region.revoked) parts.emplace_back(start, end);
    return parts;
}

TEST(RevokedParts, MergeWhenTheyTouchOrOverlap) {
    EXPECT_EQ(parts_after({{5, 8}, {1, 4}}), (Ranges{{1, 4}, {5, 8}}));
    EXPECT_EQ(parts_after({{1, 4}, {4, 8}}), (Ranges{{1, 8}}));
    EXPECT_EQ(parts_after({{4, 8}, {1, 4}}), (Ranges{{1, 8}}));
    EXPECT_EQ(parts_after({{1, 8}, {3, 4}, {1, 8}}), (Ranges{{1, 8}}));
    EXPECT_EQ(parts_after({{0, 2}, {3, 4}, {5, 7}, {8, 9}, {1, 6}}), (Ranges{{0, 7}, {8, 9}}));
}

TEST(RevokedParts, StopExactlyTheAccessesThatTouchThem) {
    constexpr std::uint32_t size = 24;
    Random random(1);
    for (int round = 0; round != 200; ++round) {
        Region region;
        std::bitset<size> gone;
        for (int left = 1 + round % 5; left != 0; --left) {
            const std::uint32_t start = random.below(size);
            const std::uint32_t end = std::min(size, start + random.between(1, 6));
            region.revoke(start, end);
            for (std::uint32_t at = start; at != end; ++at) gone.set(at);
        }
        for (std::uint32_t offset = 0; offset != size; ++offset) {
            ASSERT_FALSE(region.has_revoked(offset, 0));
            bool touches = false;
            for (std::uint32_t length = 1; offset + length <= size; ++length) {
                touches |= gone[offset + length - 1];
                ASSERT_EQ(region.has_revoked(offset, length), touches) << offset << '+' << length;
            }
        }
    }
}

class Revoked : public Script {
protected:
    Revoked() { target.region.revoke(64, 128); }
};

TEST_F(Revoked, BytesAreRefusedToAPeerAndTheirNeighboursAreNot) {
    for (const std::uint32_t offset : {56, 57, 127, 128}) {
        const bool touches = offset == 57 || offset == 127;
        give(open(), {Code::write_only, 0, pattern(8), target.remote(offset)});
        EXPECT_EQ(sent(), touches ? "nak 0x62 0" : "ack 0");
        give(open(), {Code::read_request, 0, {}, target.remote(offset), 8});
        EXPECT_EQ(sent(), touches ? "nak 0x62 0" : "response_only 0");
    }
    EXPECT_EQ(slice(target.bytes, 64, 64), Bytes(64));
}

TEST_F(Revoked, BytesAreRefusedThroughAWindowThatBeginsInsideTheRegion) {
    Qp& qp = open();
    const auto key = static_cast<std::uint32_t>(host.make_window(Grant::Kind::window_type_2).key);
    qp.post({.opcode = WorkOpcode::bind_window,
             .bind = {target.address(56), 64, key, key, target.key(),
                      remote_access | abi::access::zero_based}});
    sent();
    give(qp, {Code::write_only, 0, pattern(8), {0, key}});
    EXPECT_EQ(sent(), "ack 0");
    give(qp, {Code::write_only, 1, pattern(8), {1, key}});
    EXPECT_EQ(sent(), "nak 0x62 1");
}

TEST_F(Revoked, BytesFailTheProgramsOwnSendAndReceive) {
    Qp& sender = open();
    sender.post({1, WorkOpcode::send, {target.sge(60, 8)}});
    EXPECT_EQ(sent(), "");
    EXPECT_EQ(completed(sender.send_cq), "1 local_protection_error");
    Qp& receiver = open();
    receiver.post_receive(2, {target.sge(60, 8)});
    give(receiver, {Code::send_only, 0, pattern(8)});
    EXPECT_EQ(completed(receiver.receive_cq), "2 local_protection_error");
    EXPECT_EQ(slice(target.bytes, 64, 64), Bytes(64));
}

}  // namespace
}  // namespace uroce::test
