// Stamping and cutting batches, judged by zlib's CRC.
#include <gtest/gtest.h>

#include "ports/kernel/batches/cutter.hpp"
#include "tests/roce_engine/support/frames.hpp"

namespace uroce::test {
namespace {

constexpr std::uint16_t source_port = 0xc123;

Bytes frame_with(std::size_t payload_bytes, std::uint16_t id, std::uint16_t port = source_port,
                 bool ipv6 = false, std::uint8_t host = 1) {
    const auto address = [&](std::uint8_t number) {
        return *parse_address((ipv6 ? "fd00:198:18::" : "198.18.0.") + std::to_string(number));
    };
    Envelope::Bytes room;
    const Envelope envelope =
        Envelope::write(room, {.ip = {address(host), address(9), 0, 2, 64}, .source_port = port});
    if (!ipv6) envelope.set_id(id);
    Bytes frame(room.begin(), room.begin() + envelope.bytes());
    const Bytes rest = pattern(wire::bth_bytes + payload_bytes + wire::icrc_bytes);
    frame.insert(frame.end(), rest.begin(), rest.end());
    return resealed(frame);
}

Frame view_of(Bytes& frame) {
    return {frame.data(), static_cast<std::uint32_t>(frame.size())};
}

// The frames behind the first one's envelope.
Bytes batch_of(std::vector<Bytes> frames) {
    Bytes batch = frames.front();
    const std::uint32_t envelope_bytes = Envelope(batch.data()).bytes();
    for (const Bytes& frame : std::span(frames).subspan(1))
        batch.insert(batch.end(), frame.begin() + envelope_bytes, frame.end());
    Envelope(batch.data()).close(static_cast<std::uint32_t>(batch.size()) - envelope_bytes);
    return batch;
}

// Gives the frames whose ICRCs hold. As from a UDP socket, no id is known.
std::vector<Bytes> received(Cutter& cutter, std::vector<Bytes> frames) {
    Bytes whole = batch_of(frames);
    const Envelope envelope(whole.data());
    ReceivedBatch batch{envelope, std::span(whole).subspan(envelope.bytes()),
                        static_cast<std::uint32_t>(frames.front().size()) - envelope.bytes(), 0};
    std::vector<Bytes> good;
    for (bool done = false; !done;) {
        cutter.begin_burst();
        done = cutter.cut(batch);
        for (const Frame& frame : cutter.frames()) {
            if (frame.icrc_holds) good.emplace_back(frame.data, frame.data + frame.length);
        }
    }
    return good;
}

std::vector<Bytes> numbered(std::size_t count, std::size_t payload_bytes, std::uint16_t first_id,
                            bool ipv6 = false) {
    std::vector<Bytes> frames;
    for (std::size_t i = 0; i != count; ++i) {
        frames.push_back(frame_with(i + 1 == count ? payload_bytes / 8 * 4 : payload_bytes,
                                    static_cast<std::uint16_t>(first_id + i), source_port, ipv6));
    }
    return frames;
}

TEST(Batches, StampingGivesWhatWritingThoseHeadersWould) {
    for (const bool ipv6 : {false, true}) {
        for (const std::size_t payload_bytes : {0, 4, 1024, 4096}) {
            const std::vector<Bytes> wanted = numbered(64, payload_bytes, 0, ipv6);
            std::vector<Bytes> frames;
            std::vector<Frame> views;
            frames.reserve(wanted.size());
            for (const Bytes& model : wanted) {
                const std::size_t bytes = model.size() - frame_with(0, 0, 0, ipv6).size();
                views.push_back(view_of(frames.emplace_back(frame_with(bytes, 77, 0xfffe, ipv6))));
            }
            stamp_batch(views, source_port);
            EXPECT_EQ(frames, wanted) << payload_bytes;
        }
    }
}

TEST(Batches, AreCutIntoTheFramesThatWereSent) {
    for (const bool ipv6 : {false, true}) {
        for (const std::uint16_t first_id : std::array<std::uint16_t, 3>{0, 5, 0xffe0}) {
            Cutter cutter(Cutter::Ids::of_any_sender);
            const std::vector<Bytes> frames = numbered(100, 256, first_id, ipv6);
            EXPECT_EQ(received(cutter, frames), frames) << first_id;
        }
    }
}

TEST(Batches, OnAPacketSocketHaveOnlySmallIds) {
    Cutter cutter(Cutter::Ids::of_batches);
    EXPECT_EQ(received(cutter, numbered(10, 256, 60)).size(), 4U);
}

TEST(Batches, ASenderOfSmallIdsIsHeldToThemOnceAndNoOtherIs) {
    Cutter cutter(Cutter::Ids::of_any_sender);
    for (int i = 0; i != 16; ++i) ASSERT_EQ(received(cutter, numbered(64, 8, 0)).size(), 64U);
    EXPECT_EQ(received(cutter, {frame_with(8, 999, source_port, false, 2)}).size(), 1U);
    EXPECT_EQ(received(cutter, {frame_with(8, 999)}).size(), 0U);
    EXPECT_EQ(received(cutter, {frame_with(8, 999)}).size(), 1U);
}

TEST(Batches, NoFlippedBitPassesForAnotherSmallId) {
    Cutter cutter(Cutter::Ids::of_batches);
    const Bytes frame = frame_with(4096, 0);
    for (std::size_t bit = 8 * extensions_at; bit != 8 * frame.size(); ++bit) {
        Bytes damaged = frame;
        damaged[bit / 8] ^= std::byte{1} << bit % 8;
        ASSERT_EQ(received(cutter, {damaged}).size(), 0U) << bit;
    }
}

TEST(Batches, MalformedPacketsArePassedOnUnchecked) {
    Cutter cutter(Cutter::Ids::of_any_sender);
    for (const std::size_t bytes : {0, 3, 15, 18, 5000}) {
        Bytes frame = frame_with(0, 0);
        frame.resize(bth_at + bytes);
        EXPECT_EQ(received(cutter, {frame}).size(), 0U);
        ASSERT_EQ(cutter.frames().size(), 1U);
        EXPECT_EQ(cutter.frames()[0].length,
                  std::min<std::size_t>(frame.size(), wire::max_frame_bytes));
    }
}

TEST(Batches, ShowTheSizeOfTheirPacketsByTheirIcrcs) {
    for (const bool ipv6 : {false, true}) {
        for (const std::uint32_t payload_bytes : {0, 64, 1024, 4096}) {
            for (const std::size_t count : {1, 2, 15}) {
                Bytes batch = batch_of(numbered(count, payload_bytes, 0, ipv6));
                EXPECT_EQ(infer_packet_bytes(view_of(batch)), count == 1 ? 0 : payload_bytes + 16);
            }
        }
    }
}

TEST(Batches, APayloadThatHoldsPacketsIsNotTakenForOne) {
    Bytes packet = batch_of(numbered(3, 64, 0));
    packet.resize(packet.size() + wire::icrc_bytes);
    packet = resealed(packet);
    EXPECT_EQ(infer_packet_bytes(view_of(packet)), 0U);
}

}  // namespace
}  // namespace uroce::test
