// What the engine does with a peer's good requests, and when its own memory fails them.
#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

using Responder = Script;

// More than one batch holds.
constexpr std::uint32_t long_bytes = 600'000;

TEST_F(Responder, ChecksNoKeyForNoBytes) {
    end.feed(Peer::write({1, 2}, {}) + peer.read({3, 4}, 0));
    EXPECT_EQ(end.output(), fpdu_of({Opcode::read_response, true, Peer::sink_key, 0x9000}));
}

TEST_F(Responder, IgnoresTheCrcFieldIfNeitherEndWantsIt) {
    End& unchecked = node.connect({.terms = {.crc = false}});
    Data fpdu = Peer::write(buffer.remote(), pattern(5));
    fpdu.back() ^= std::byte{1};
    unchecked.feed(fpdu);
    EXPECT_EQ(slice(buffer.bytes, 0, 5), pattern(5));
}

TEST_F(Responder, TakesTheLongestFpdusBackToBack) {
    constexpr std::uint32_t each = 0xffff - 14, count = 9;
    const Buffer& sink = node.make_buffer(each * count);
    Data stream;
    for (std::uint32_t at = 0; at != each * count; at += each)
        stream = std::move(stream) + Peer::write(sink.remote(at), pattern(each, at));
    end.feed(stream);
    EXPECT_TRUE(sink.bytes == pattern(each * count));
}

TEST_F(Responder, ReportsImmediateDataWithTheLengthOfTheWriteBefore) {
    for (const int id : {1, 2}) end.post_receive(id, {});
    end.feed(Peer::write(buffer.remote(), pattern(5), false) +
             Peer::write(buffer.remote(5), pattern(6)) + peer.immediate(0x01020304));
    end.feed(peer.immediate(0, Opcode::immediate_solicited));
    const auto done = end.receive_cq.drain();
    ASSERT_EQ(done.size(), 2U);
    EXPECT_EQ(done[0].opcode, abi::CompletionOpcode::receive_write_immediate);
    EXPECT_EQ(done[0].flags, abi::completion_flag::with_immediate);
    EXPECT_EQ(done[0].immediate, htobe32(0x01020304));
    EXPECT_EQ(std::pair(done[0].length, done[1].length), std::pair(11U, 0U));
    EXPECT_TRUE(!done[0].solicited && done[1].solicited);
}

TEST_F(Responder, WakesAProgramThatWaitsForSolicitedSendsOnlyForThose) {
    for (const int id : {1, 2}) end.post_receive(id, {});
    end.receive_cq.arm(abi::Arm::solicited);
    end.feed(peer.send({}));
    EXPECT_EQ(end.receive_cq.notifications, 0U);
    end.feed(peer.send({}, Opcode::send_solicited));
    EXPECT_EQ(end.receive_cq.notifications, 1U);
}

// ---- Atomics

// RFC 7306, section 5.1, one bit at a time.
std::uint64_t defined_result(const AtomicRequest& request, std::uint64_t old) {
    std::uint64_t sum = 0, swapped = 0, carry = 0;
    bool differs = false;
    for (unsigned bit = 0; bit != 64; ++bit) {
        const auto in = [bit](std::uint64_t word) { return word >> bit & 1; };
        const std::uint64_t column = carry + in(old) + in(request.operand);
        sum |= column % 2 << bit;
        carry = in(request.operand_mask) != 0 ? 0 : column / 2;
        swapped |= in(in(request.operand_mask) != 0 ? request.operand : old) << bit;
        differs |= in(request.compare_mask) != 0 && in(request.compare) != in(old);
    }
    return request.operation == 0 ? sum : differs ? old : swapped;
}

TEST_F(Responder, CarriesOutMaskedAtomicsAsTheRfcDefinesThem) {
    Random random(1);
    const auto any_mask = [&] {
        const std::uint64_t bits = random.bits(), sparse = bits & random.bits() & random.bits();
        return random.one_of<std::uint64_t>({0, UINT64_MAX, bits, sparse});
    };
    for (const Reach reach : {Reach::mapped, Reach::copied}) {
        Buffer& word = node.make_buffer(8, {reach});
        for (std::uint32_t id = 0; id != 1000; ++id) {
            const std::uint64_t old = any_mask();
            wire::store(word.bytes.data(), old);
            const AtomicRequest request{random.one_of({0U, 2U}), id,         Key{word.key()},
                                        word.address(),          any_mask(), any_mask(),
                                        old ^ any_mask(),        any_mask()};
            end.feed(peer.atomic(request));
            const auto response = sent().at(0).as<AtomicResponse>();
            ASSERT_EQ(std::pair(response.id, response.original), std::pair(id, old));
            ASSERT_EQ(wire::load<std::uint64_t>(word.bytes.data()), defined_result(request, old));
        }
    }
}

TEST_F(Responder, IsNotHeldUpByAProgramThatKeepsChangingTheWordOfAMaskedAtomic) {
    Buffer& word = node.make_buffer(8, {Reach::copied});
    node.memory.before_call = [&] {
        if (node.memory.calls < 200) word.bytes[0] = static_cast<std::byte>(node.memory.calls);
    };
    end.feed(peer.atomic({0, 1, Key{word.key()}, word.address(), 0x500, 0x8080}));
    EXPECT_LT(node.memory.calls, 100U);
    EXPECT_EQ(word.bytes[1], std::byte{5});
    EXPECT_EQ(sent().at(0).as<AtomicResponse>().original >> 8, 0U);
}

TEST_F(Responder, LandsAWriteBeforeTheAtomicBehindIt) {
    const Buffer& word = node.make_buffer(8, {Reach::copied});
    end.feed(Peer::write(word.remote(), from_hex("05")) + peer.add(word.remote(), 1));
    EXPECT_EQ(sent().at(0).payload, from_hex("00000000 0000000000000005"));
    EXPECT_EQ(word.bytes[0], std::byte{6});
}

// ---- Send with Invalidate

struct Invalidation : Script {
    Invalidation() { end.post_receive(1, {buffer.whole()}); }
    Data invalidation() { return peer.send(pattern(3), Opcode::send_invalidate, remote.key); }

    Buffer& source = node.make_buffer(pattern(long_bytes));
    const Remote remote{source.address(), key_of(node.make_window(end, source, 0, long_bytes))};
};

TEST_F(Invalidation, IsReportedAndClosesTheWindow) {
    end.feed(invalidation());
    const abi::Completion done = end.receive_cq.drain().at(0);
    EXPECT_EQ(done.flags, abi::completion_flag::with_invalidate);
    EXPECT_EQ(std::pair(done.immediate, done.length), std::pair(remote.key, 3U));
    end.feed(Peer::write(remote, Data(1)));
    EXPECT_EQ(slice(farewell_of(end), 0, 2), from_hex("1100"));
}

TEST_F(Invalidation, ThatIsTooLongLeavesTheWindowOpen) {
    end.feed(peer.send(pattern(5000), Opcode::send_invalidate, remote.key));
    EXPECT_EQ(slice(farewell_of(end), 0, 2), from_hex("1205"));
    EXPECT_TRUE(node.registry.keys().remote(end.pair.domain, end.pair.serial, Key{remote.key},
                                            remote.address, 1, 0));
}

TEST_F(Invalidation, WaitsForAReadThroughItsKeyForAsLongAsThatGoesOn) {
    end.feed(peer.read(remote, long_bytes));
    end.feed(invalidation());
    Data response;
    while (end.has_turn()) {
        node.now += longest_wait - Time(1);
        EXPECT_FALSE(node.engine.try_again(end, node.now));
        for (const Segment& segment : segments_in(end.transmit()))
            response = std::move(response) + segment.payload;
        end.note_taken();
    }
    EXPECT_TRUE(response == source.bytes);
    EXPECT_EQ(outcomes_in(end.receive_cq), Outcomes{});
    EXPECT_TRUE(node.engine.try_again(end, node.now));
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::success}}));
}

TEST_F(Invalidation, CutsOffAReadWhoseResponseThePeerDoesNotTake) {
    end.feed(peer.read(remote, 8));
    end.feed(invalidation());
    EXPECT_TRUE(node.engine.try_again(end, longest_wait));
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::success}}));
    EXPECT_EQ(slice(farewell_of(end), 0, 2), from_hex("0100"));
}

TEST_F(Invalidation, DoesNotWaitForAReadThroughAnotherKey) {
    end.feed(peer.read(source.remote(), 8));
    end.feed(invalidation());
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::success}}));
}

// ---- The wait for a receive

constexpr Time one_second = std::chrono::seconds(1);

TEST_F(Responder, HoldsBackAStreamUntilEachMessageHasAReceive) {
    const Data send = peer.send(pattern(4));
    end.feed(send + peer.immediate(1) + Peer::write(buffer.remote(4), pattern(4, 4)));
    EXPECT_FALSE(node.engine.try_again(end, one_second - Time(1)));
    EXPECT_TRUE(is_untouched());

    // Meanwhile another stream uses the buffer that they share.
    node.connect().feed(Peer::write(buffer.remote(100), pattern(200)));
    end.post_receive(1, {buffer.sge(0, 4)});
    EXPECT_TRUE(node.engine.try_again(end, one_second - Time(1)));
    EXPECT_FALSE(node.engine.try_again(end, 2 * one_second - Time(2)));
    EXPECT_EQ(slice(buffer.bytes, 0, 8), pattern(4) + Data(4));

    end.post_receive(2, {});
    EXPECT_TRUE(node.engine.try_again(end, 2 * one_second));
    EXPECT_EQ(slice(buffer.bytes, 0, 8), pattern(8));
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::success}, {2, Status::success}}));
    EXPECT_EQ(node.engine.counters().out_of_buffer, 2U);
    EXPECT_EQ(node.engine.counters().port_rcv_packets, 4U);
}

TEST_F(Responder, TerminatesAfterASecondWithoutAReceive) {
    const Data send = peer.send(pattern(4));
    end.feed(send);
    EXPECT_TRUE(node.engine.try_again(end, one_second));
    EXPECT_EQ(farewell_of(end), from_hex("1202 c000") + slice(send, 0, 20));
    EXPECT_EQ(end.pair.failure, QpFailure::no_receive);
}

TEST_F(Responder, SendsWhileItWaitsForAReceive) {
    end.feed(peer.send({}));
    post_send(1);
    EXPECT_EQ(opcodes_of(sent()), Opcodes{Opcode::send});
}

// ---- Memory that fails

struct ResponderFault : Script {
    ResponderFault() { node.memory.unmapped = Bytes(gone.bytes).subspan(2000); }
    void TearDown() override { EXPECT_EQ(end.pair.failure, QpFailure::memory_fault); }

    Buffer& gone = node.make_buffer(4096, {Reach::copied});
};

TEST_F(ResponderFault, UnderAWriteRaisesAnEventAndStopsWhatFollows) {
    end.feed(Peer::write(gone.remote(2000), pattern(8)) + peer.add(buffer.remote(), 1));
    EXPECT_EQ(farewell_of(end), from_hex("1000 0000"));
    EXPECT_EQ(end.events, Events{Event::qp_access_error});
    EXPECT_TRUE(is_untouched());
}

TEST_F(ResponderFault, UnderASendFailsItsReceiveAndFlushesTheNext) {
    end.post_receive(1, {gone.sge(2000, 8)});
    end.post_receive(2, {buffer.whole()});
    const Data first = peer.send(pattern(8));
    end.feed(first + peer.send(pattern(8)));
    EXPECT_EQ(farewell_of(end), from_hex("1000 0000"));
    EXPECT_EQ(outcomes_in(end.receive_cq),
              (Outcomes{{1, Status::local_protection_error}, {2, Status::flushed}}));
    EXPECT_TRUE(is_untouched());
}

TEST_F(ResponderFault, UnderAReadSendsOnlyWhatCameBeforeIt) {
    end.feed(peer.read(gone.remote(), 4096));
    EXPECT_EQ(opcodes_of(segments_in(end.transmit())), Opcodes{Opcode::read_response});
    EXPECT_EQ(farewell_of(end), from_hex("0000 0000"));
}

TEST_F(ResponderFault, UnderAnAtomicIsNotAnswered) {
    end.feed(peer.add(gone.remote(2000), 1));
    EXPECT_EQ(end.output(), terminate_fpdu(Cause::local_failure, {}, true));
}

TEST_F(Responder, QuotesTheRestOfAReadWhoseRegionGoesAway) {
    Buffer& source = node.make_buffer(long_bytes);
    end.feed(peer.read(buffer.remote(), 0));
    end.feed(peer.read(source.remote(), long_bytes));
    std::uint32_t done = 0;
    for (const Segment& segment : segments_in(end.transmit()))
        done += static_cast<std::uint32_t>(segment.payload.size());
    node.registry.keys().remove(source.region.grant);
    end.note_taken();
    const ReadRequest rest{Peer::sink_key, Peer::sink_address + done, long_bytes - done,
                           Key{source.key()}, source.address(done)};
    EXPECT_EQ(end.transmit(), Data());
    EXPECT_EQ(
        farewell_of(end),
        from_hex("0100 e000 002e 4141 00000000 00000001 00000002 00000000") + payload_of(rest));
}

TEST_F(Responder, TerminatesIfItsCqOverruns) {
    End& cramped = node.connect({.cq_entries = 1});
    while (cramped.is_open() && cramped.post_receive(1, {})) cramped.feed(peer.send({}));
    EXPECT_EQ(cramped.pair.failure, QpFailure::cq_overrun);
    EXPECT_EQ(farewell_of(cramped), from_hex("0000 0000"));
}

}  // namespace
}  // namespace uroce::iwarp::test
