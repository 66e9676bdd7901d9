// TCP may cut a stream anywhere, and it may damage any bit.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

// All that a program or a peer can see of a stream.
struct Effects {
    bool operator==(const Effects&) const = default;

    Data memory, output;
    std::vector<std::array<std::uint64_t, 7>> completions;
    Events events;
};

// An end that awaits a message of every kind, and the stream that brings them.
struct Recording {
    Recording(Node& node, bool crc, Reach reach, std::size_t seed = 0)
        : end(node.connect({.terms = {crc, false, 4, 4}})),
          buffer(node.make_buffer(pattern(1024, 100), {reach})) {
        for (unsigned id = 0; id != 7; ++id)
            end.post_receive(id, {buffer.sge(48 * id, 9), buffer.sge(48 * id + 16, 30)});
        end.post({10, WorkOpcode::read, {buffer.sge(400, 7), buffer.sge(410, 20)}});
        end.post({11, WorkOpcode::fetch_add, {buffer.sge(440, 8)}});
        end.post({12, WorkOpcode::send});
        const std::vector<Segment> asked = segments_in(end.output(), crc);
        const auto window = [&] { return key_of(node.make_window(end, buffer, 0, 8)); };
        const auto text = [&](std::size_t length) { return pattern(length, seed += 7); };

        Peer peer;
        // A Send and a response are in two parts each, with other messages between them.
        fpdus = {Peer::write({}, {}),
                 fpdu_of(peer.next(Opcode::send, false), text(13)),
                 peer.answer(asked[0], text(10)),
                 Peer::write(buffer.remote(501), text(17), false),
                 Peer::write(buffer.remote(518), text(200)),
                 fpdu_of({.opcode = Opcode::send,
                          .offset = 13,
                          .sequence = peer.next(Opcode::send).sequence},
                         text(26)),
                 peer.answer(asked[0], text(17), 10),
                 Peer::write(buffer.remote(730), text(3)),
                 peer.immediate(1),
                 peer.immediate(2, Opcode::immediate_solicited),
                 peer.send({}, Opcode::send_solicited),
                 peer.send(text(1), Opcode::send_invalidate, window()),
                 peer.send(text(2), Opcode::send_solicited_invalidate, window()),
                 peer.answer(asked[1], text(8)),
                 peer.read(buffer.remote(500), 33),
                 peer.add(buffer.remote(520), 5),
                 peer.atomic({2, 9, Key{buffer.key()}, buffer.address(800), 7, 0xff, 0, 0})};
        for (const Data& fpdu : fpdus) stream = std::move(stream) + fpdu;
        terminate = peer.send(from_hex("1100 0000"), Opcode::terminate);
    }

    Effects effects() {
        Effects seen{buffer.bytes, end.output()};
        for (const std::byte& byte : terminate) end.feed({&byte, 1});
        for (Cq* cq : {&end.send_cq, &end.receive_cq}) {
            for (const abi::Completion& done : cq->drain())
                seen.completions.push_back({done.id, static_cast<std::uint64_t>(done.status),
                                            static_cast<std::uint64_t>(done.opcode), done.length,
                                            done.immediate, done.flags, done.solicited});
        }
        seen.events = end.events;
        return seen;
    }

    End& end;
    Buffer& buffer;
    std::vector<Data> fpdus;
    Data stream, terminate;
};

Effects effects_of(bool crc, Reach reach, std::size_t first_bytes, std::size_t later_bytes) {
    Node node;
    Recording recording(node, crc, reach);
    Bytes rest = recording.stream;
    for (std::size_t most = first_bytes; !rest.empty() && recording.end.is_open();
         most = later_bytes)
        rest = rest.subspan(recording.end.feed(rest.first(std::min(most, rest.size()))));
    return recording.effects();
}

Effects effects_when_whole(bool crc) {
    return effects_of(crc, Reach::mapped, SIZE_MAX, SIZE_MAX);
}

TEST(Cuts, TheRecordingIsTakenWhole) {
    const Effects whole = effects_when_whole(true);
    ASSERT_EQ(whole.completions.size(), 10U);
    for (const auto& completion : whole.completions)
        EXPECT_EQ(Status(completion[1]), completion[0] == 6 ? Status::flushed : Status::success);
    EXPECT_EQ(opcodes_of(segments_in(whole.output)),
              (Opcodes{Opcode::read_response, Opcode::atomic_response, Opcode::atomic_response}));
    EXPECT_EQ(whole.events, Events{Event::qp_access_error});
}

TEST(Cuts, AtEveryOffsetChangeNothing) {
    Node node;
    const std::size_t length = Recording(node, true, Reach::mapped).stream.size();
    for (const auto& [crc, reach] : {std::pair(true, Reach::mixed), {false, Reach::copied}}) {
        const Effects whole = effects_when_whole(crc);
        for (std::size_t at = 1; at <= length; ++at)
            ASSERT_TRUE(effects_of(crc, reach, at, SIZE_MAX) == whole) << at;
    }
}

TEST(Cuts, IntoEqualPiecesFromOneByteOnChangeNothing) {
    const Effects whole = effects_when_whole(true);
    for (const Reach reach : {Reach::mapped, Reach::copied}) {
        for (std::size_t bytes = 1; bytes != 40; ++bytes)
            ASSERT_TRUE(effects_of(true, reach, bytes, bytes) == whole) << bytes;
    }
}

// Each turn gives one of two streams that many bytes.
std::array<Effects, 2> effects_in_turns(const std::vector<std::pair<bool, std::uint8_t>>& turns) {
    Node node;
    std::array recordings{Recording(node, true, Reach::copied),
                          Recording(node, false, Reach::mixed, 50)};
    std::array<Bytes, 2> rests{recordings[0].stream, recordings[1].stream};
    const auto feed = [&](bool which, std::size_t most) {
        Bytes& rest = rests[which];
        rest = rest.subspan(recordings[which].end.feed(rest.first(std::min(most, rest.size()))));
    };
    for (const auto& [which, bytes] : turns) feed(which, bytes);
    for (const bool which : {false, true}) feed(which, SIZE_MAX);
    return {recordings[0].effects(), recordings[1].effects()};
}

RC_GTEST_PROP(Cuts, OfTwoStreamsThatTakeTurnsChangeNothing,
              (const std::vector<std::pair<bool, std::uint8_t>>& turns)) {
    static const std::array<Effects, 2> whole = effects_in_turns({});
    RC_ASSERT(bool(effects_in_turns(turns) == whole));
}

TEST(Cuts, OfAGreetingChangeNothingAndLeaveWhatFollows) {
    const Greeting enhanced = request_for({.initiator_depth = 1, .private_bytes = 9}, true);
    const Greeting bare{.kind = Greeting::Kind::reply, .revision = 1, .rejects = true};
    const Greeting longest{.kind = Greeting::Kind::reply,
                           .private_data = std::vector<std::uint8_t>(512, 7)};
    for (const Greeting& greeting : {enhanced, bare, longest}) {
        const std::size_t length = greeting.encode().size();
        const Data stream = greeting.encode() + pattern(8);
        GreetingReader by_bytes(greeting.kind);
        for (std::size_t at = 0; at != length; ++at) {
            GreetingReader reader(greeting.kind);
            ASSERT_EQ(pour(Bytes(stream).first(at), reader), at);
            ASSERT_EQ(pour(Bytes(stream).subspan(at), reader), length - at);
            ASSERT_TRUE(reader.greeting() == greeting) << at;
            ASSERT_EQ(pour({&stream[at], 1}, by_bytes), 1U);
        }
        EXPECT_TRUE(by_bytes.room().empty() && by_bytes.greeting() == greeting);
    }
}

// A longer length is found out only when that many bytes have come.
TEST(FlippedBits, PlaceNothingFromTheirFpduOrAfterIt) {
    const Data filler(longest_fpdu_bytes);
    Node model;
    const std::vector<Data> fpdus = Recording(model, true, Reach::mapped).fpdus;
    const auto effects_after = [&](std::size_t index, std::optional<std::size_t> bit) {
        Node node;
        Recording recording(node, true, Reach::mapped);
        for (std::size_t i = 0; i != index; ++i) recording.end.feed(fpdus[i]);
        if (!bit) return recording.effects();
        Data damaged = fpdus[index];
        damaged[*bit / 8] ^= std::byte(1 << *bit % 8);
        recording.end.feed(damaged);
        recording.end.feed(filler);
        return recording.effects();
    };
    const Data bad_crc = Peer().send(from_hex("2002 0000"), Opcode::terminate);
    // A Send's end, a response, a Write, an invalidation and an atomic.
    for (const std::size_t index : {5, 6, 7, 11, 15}) {
        const Effects before = effects_after(index, std::nullopt);
        for (std::size_t bit = 0; bit != 8 * fpdus[index].size(); ++bit) {
            const Effects after = effects_after(index, bit);
            ASSERT_TRUE(after.memory == before.memory && after.completions == before.completions &&
                        after.output == bad_crc)
                << "FPDU " << index << ", bit " << bit;
        }
    }
}

}  // namespace
}  // namespace uroce::iwarp::test
