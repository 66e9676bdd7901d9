// MIDDLE packets are sent and received in runs, which must mean just what the packets mean singly.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

constexpr std::uint32_t packets = 8, length = packets * mtu;

class Runs : public Script, public testing::WithParamInterface<Reach> {
protected:
    // `first` is the code of a message's FIRST packet, which those of its MIDDLE and LAST follow.
    std::vector<Incoming> message(Code first) const {
        const auto code = [&](int step) { return Code(static_cast<int>(first) + step); };
        std::vector<Incoming> all;
        for (std::uint32_t psn = 0; psn != packets; ++psn) {
            const bool last = psn == packets - 1;
            all.push_back({.code = code((psn != 0 ? 1 : 0) + (last ? 1 : 0)),
                           .psn = psn,
                           .payload = pattern(mtu, psn * mtu),
                           .remote = place.remote(),
                           .length = length,
                           .ack_request = last});
        }
        return all;
    }

    std::vector<Bytes> frames_of(Code first) const {
        std::vector<Bytes> all;
        for (const Incoming& incoming : message(first)) all.push_back(frame_for(qp, incoming));
        return all;
    }

    // Whether the first `count` payloads have landed, and nothing else has.
    bool has_landed(std::uint32_t count) const {
        Bytes expected = pattern(count * mtu);
        expected.resize(place.bytes.size());
        return place.bytes == expected;
    }

    Buffer& place = host.make_buffer(2 * length, {GetParam()});
    Qp& qp = open();
};

TEST_P(Runs, AreCountedAsTheirPackets) {
    const std::uint64_t before = counters().rx_roce_packets;
    give_all(qp, message(Code::write_first));
    EXPECT_EQ(sent(), "ack 7");
    EXPECT_TRUE(has_landed(packets));
    EXPECT_EQ(counters().rx_roce_packets - before, packets);
    EXPECT_EQ(qp.pair.traffic.rx_packets, packets);
    EXPECT_EQ(counters().bytes_mapped + counters().bytes_copied, length);
}

// Adapters count their IPv4 ids up, and so does the kernel in a batch.
TEST_P(Runs, MayDifferInTheirIdsButNeedRightHeaderChecksums) {
    std::vector<Bytes> burst = frames_of(Code::write_first);
    for (std::size_t i = 0; i != burst.size(); ++i) {
        wire::store_be(&burst[i][ip_at + 4], static_cast<std::uint16_t>(0xfffc + i));
        burst[i] = resealed(burst[i]);
    }
    burst[5][ip_at + 10] ^= std::byte{1};
    give_frames(burst);
    EXPECT_EQ(sent(), "nak 0x60 5");
    EXPECT_EQ(counters().rx_malformed, 1U);
    EXPECT_TRUE(has_landed(5));
}

TEST_P(Runs, EndBeforeAWrongIcrc) {
    std::vector<Bytes> burst = frames_of(Code::write_first);
    burst[4][extensions_at + 100] ^= std::byte{1};
    give_frames(burst);
    EXPECT_EQ(sent(), "nak 0x60 4");
    EXPECT_EQ(counters().rx_icrc_encapsulated, 1U);
    EXPECT_TRUE(has_landed(4));
}

TEST_P(Runs, EndAtAGap) {
    std::vector<Incoming> burst = message(Code::write_first);
    burst.erase(burst.begin() + 4);
    give_all(qp, burst);
    EXPECT_EQ(sent(), "nak 0x60 4");
    EXPECT_TRUE(has_landed(4));
}

TEST_P(Runs, EndAtAnotherQpsPacket) {
    const Qp& other = open();
    std::vector<Bytes> burst = frames_of(Code::write_first);
    burst[4] = frame_for(other, message(Code::write_first)[4]);
    burst.resize(5);
    give_frames(burst);
    EXPECT_TRUE(has_landed(4));
    EXPECT_EQ(other.pair.traffic.rx_packets, 1U);
}

TEST_P(Runs, HonourARequestForAnAck) {
    std::vector<Incoming> burst = message(Code::write_first);
    burst[4].ack_request = true;
    burst.resize(5);
    give_all(qp, burst);
    EXPECT_EQ(sent(), "ack 4");
}

TEST_P(Runs, CannotWriteBeyondTheirMessage) {
    std::vector<Incoming> burst = message(Code::write_first);
    burst[0].length = 4 * mtu + 8;
    give_all(qp, burst);
    EXPECT_EQ(sent(), "nak 0x61 4");
    EXPECT_TRUE(has_landed(4));
}

TEST_P(Runs, CannotOverfillAReceive) {
    qp.post_receive(1, {place.sge(0, 4 * mtu + 8)});
    give_all(qp, message(Code::send_first));
    EXPECT_EQ(sent(), "nak 0x61 4");
    EXPECT_EQ(completed(qp.receive_cq), "1 local_length_error");
    EXPECT_TRUE(has_landed(4));
}

TEST_P(Runs, FollowTheSeamsOfAScatterList) {
    constexpr std::uint32_t seam = 3 * mtu + 5;
    const std::vector sges{place.sge(length, seam), place.sge(0, length - seam)};
    const auto gathered = [&] {
        Bytes all = slice(place.bytes, length, seam);
        std::copy_n(place.bytes.begin(), length - seam, std::back_inserter(all));
        std::fill(place.bytes.begin(), place.bytes.end(), std::byte{});
        return all;
    };
    qp.post_receive(1, sges);
    give_all(qp, message(Code::send_first));
    EXPECT_EQ(completed(qp.receive_cq), "1 success");
    EXPECT_EQ(gathered(), pattern(length));

    qp.post({2, WorkOpcode::read, sges});
    sent();
    give_all(qp, message(Code::read_response_first));
    EXPECT_EQ(completed(qp.send_cq), "2 success");
    EXPECT_EQ(gathered(), pattern(length));
}

TEST_P(Runs, CannotOverfillARead) {
    qp.post({1, WorkOpcode::read, {place.sge(0, 4 * mtu + 8)}});
    sent();
    give_all(qp, message(Code::read_response_first));
    EXPECT_EQ(completed(qp.send_cq), "1 bad_response");
    EXPECT_TRUE(has_landed(4));
}

TEST_P(Runs, LeaveWithTheBytesOfEachEntry) {
    const Buffer& origin = patterned_buffer(host, 2 * length, {GetParam()});
    constexpr std::uint32_t seam = 3 * mtu + 5;
    qp.post({1, WorkOpcode::send, {origin.sge(length, seam), origin.sge(seam, length - seam)}});
    sent();
    Bytes all;
    for (std::uint32_t psn = 0; psn != packets; ++psn) {
        EXPECT_EQ(packet(psn).psn(), Psn(psn));
        std::ranges::copy(packet(psn).payload(), std::back_inserter(all));
    }
    EXPECT_EQ(slice(all, 0, seam), pattern(seam, length));
    EXPECT_EQ(slice(all, seam, length - seam), pattern(length - seam, seam));
}

INSTANTIATE_TEST_SUITE_P(Memory, Runs, testing::Values(Reach::mapped, Reach::copied, Reach::mixed));

}  // namespace
}  // namespace uroce::test
