// How the program's requests go out and complete, and how they fail.
#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

using Requester = Script;

constexpr std::uint8_t signalled = abi::send_flag::signalled;
constexpr std::uint8_t solicited = signalled | abi::send_flag::solicited;

TEST_F(Requester, LaysOutItsMessagesAsTheRfcsDo) {
    const Remote word{0x1122334455667788, 0xaabbccdd, 0, 0x0102, 0x0304};
    const Data text = from_hex("616263");
    const std::vector<std::pair<Work, const char*>> cases{
        {{.flags = solicited, .inline_data = text},
         "0015 4145 00000000 00000000 00000001 00000000 616263 00"},
        {{.opcode = WorkOpcode::send_with_invalidate, .immediate = 0x1234},
         "0012 4144 00001234 00000000 00000002 00000000"},
        {{.opcode = WorkOpcode::send_with_invalidate, .flags = solicited, .immediate = 0x1234},
         "0012 4146 00001234 00000000 00000003 00000000"},
        {{.opcode = WorkOpcode::write, .remote = word, .inline_data = text},
         "0011 c140 aabbccdd 1122334455667788 616263 00"},
        {{0, WorkOpcode::write_with_immediate, {}, word, signalled, htobe32(0x01020304)},
         "001a 4148 00000000 00000000 00000004 00000000 0102030400000000"},
        {{0, WorkOpcode::write_with_immediate, {}, word, solicited},
         "001a 4149 00000000 00000000 00000005 00000000 0000000000000000"},
        {{0, WorkOpcode::fetch_add, {buffer.sge(0, 8)}, word},
         "0046 414a 00000000 00000001 00000001 00000000 00000000 00000001 aabbccdd 1122334455667788"
         "0000000000000102 0000000000000000 0000000000000000 ffffffffffffffff"},
        {{0, WorkOpcode::compare_swap, {buffer.sge(0, 8)}, word},
         "0046 414a 00000000 00000001 00000002 00000000 00000002 00000002 aabbccdd 1122334455667788"
         "0000000000000304 ffffffffffffffff 0000000000000102 ffffffffffffffff"},
    };
    for (const auto& [work, digits] : cases) {
        end.post(work);
        const Data output = end.output(), expected = from_hex(digits);
        EXPECT_EQ(slice(output, output.size() - crc_bytes - expected.size(), expected.size()),
                  expected);
    }
}

TEST_F(Requester, FitsAnFpduIntoATcpSegmentUnlessThePeerTakesLongOnes) {
    const Buffer& source = node.make_buffer(100'000);
    const auto first_fpdu_bytes = [&](const EndOptions& options) {
        End& sender = node.connect(options);
        sender.post({1, WorkOpcode::write, {source.whole()}});
        return first_fpdu(sender.output()).size();
    };
    EXPECT_EQ(first_fpdu_bytes({.tcp_segment_bytes = 1447}), 1444U);
    EXPECT_EQ(first_fpdu_bytes({.tcp_segment_bytes = 0}), 128U);
    EXPECT_EQ(first_fpdu_bytes({.terms = {.long_fpdus = true}}), 32768U + 20);
}

TEST_F(Requester, CompletesASendOnceTcpHasTakenIt) {
    post_send(1);
    end.transmit();
    post_send(2);
    EXPECT_EQ(node.engine.next_to_transmit(), nullptr);
    EXPECT_EQ(outcomes_in(end.send_cq), Outcomes{});
    end.note_taken();
    EXPECT_EQ(outcomes_in(end.send_cq), (Outcomes{{1, Status::success}}));
    EXPECT_EQ(node.engine.next_to_transmit(), &end);
}

TEST_F(Requester, TakesAnAnswerBeforeTcpHasTakenTheRestOfItsBatch) {
    post_send(1);
    post_read(2, buffer.sge(0, 8));
    post_send(3);
    end.feed(peer.answer(segments_in(end.transmit()).at(1), pattern(8)));
    EXPECT_EQ(outcomes_in(end.send_cq), (Outcomes{{1, Status::success}, {2, Status::success}}));
    end.note_taken();
    EXPECT_EQ(outcomes_in(end.send_cq), (Outcomes{{3, Status::success}}));
}

TEST_F(Requester, KeepsToTheAgreedDepthOfReadsAndAtomics) {
    for (const int id : {1, 2, 3}) post_read(id, buffer.sge(0, 8));
    for (const unsigned id : {4, 5, 6}) end.post({id, WorkOpcode::fetch_add, {buffer.sge(0, 8)}});
    const std::vector<Segment> asked = sent();
    ASSERT_EQ(asked.size(), 4U);
    end.feed(peer.answer(asked[0], pattern(8)));
    EXPECT_EQ(opcodes_of(sent()), Opcodes{Opcode::atomic_request});
}

TEST_F(Requester, HoldsAFencedRequestUntilEarlierReadsHaveTheirData) {
    post_read(1, buffer.sge(0, 8));
    end.post({2, WorkOpcode::send, {buffer.sge(0, 8)}, {}, abi::send_flag::fence});
    const std::vector<Segment> asked = sent();
    ASSERT_EQ(asked.size(), 1U);
    end.feed(peer.answer(asked[0], pattern(8)));
    EXPECT_EQ(sent().at(0).payload, pattern(8));
}

TEST_F(Requester, SendsTheBytesThatTheRingCarries) {
    const Data text = pattern(8);
    std::ranges::copy(text, end.sends.ring().carried_bytes(0));
    end.post({1, WorkOpcode::send, {buffer.sge(0, 8)}, {}, abi::send_flag::carried});
    EXPECT_EQ(sent().at(0).payload, text);
}

// ---- Fairness

// For each whole message, in order, its opcode. Messages must not be interleaved.
Opcodes messages_in(const std::vector<Segment>& segments) {
    Opcodes messages;
    bool begins = true;
    for (const Segment& segment : segments) {
        if (begins) messages.push_back(segment.header.opcode);
        EXPECT_EQ(segment.header.opcode, messages.back());
        begins = segment.header.last;
    }
    return messages;
}

TEST_F(Requester, TakesTurnsWithResponses) {
    const Buffer& source = node.make_buffer(300'000);
    Opcodes expected;
    for (int i = 0; i != 3; ++i) {
        end.post({1, WorkOpcode::write, {source.whole()}});
        end.feed(peer.read(source.remote(), 300'000));
        expected.insert(expected.end(), {Opcode::read_response, Opcode::write});
    }
    EXPECT_EQ(messages_in(sent()), expected);
}

TEST_F(Requester, TakesTurnsWithOtherStreams) {
    End& other = node.connect();
    other.output();
    end.post({1, WorkOpcode::write, {node.make_buffer(600'000).whole()}});
    other.post({1, WorkOpcode::send});
    ASSERT_EQ(node.engine.next_to_transmit(), &end);
    end.transmit();
    end.note_taken();
    EXPECT_EQ(node.engine.next_to_transmit(), &other);
}

// ---- Its own errors

TEST_F(Requester, FailsWhatIwarpCannotCarry) {
    for (const WorkOpcode opcode :
         {WorkOpcode::send_with_immediate, WorkOpcode::atomic_write, WorkOpcode::read}) {
        End& sender = node.connect({.terms = {.outbound_reads = 0}});
        sender.post({1, opcode, {buffer.sge(0, 8)}});
        EXPECT_EQ(farewell_of(sender), from_hex("0000 0000"));
        EXPECT_EQ(outcomes_in(sender.send_cq), (Outcomes{{1, Status::local_qp_operation_error}}));
    }
}

struct LocalError : Script {
    void expect_failure_in_its_turn(const abi::Sge& bad) {
        post_read(1, buffer.sge(0, 8));
        post_send(2);
        end.post({3, WorkOpcode::write_with_immediate, {bad}, {}, 0});
        post_send(4);
        const std::vector<Segment> asked = sent();
        ASSERT_EQ(opcodes_of(asked), (Opcodes{Opcode::read_request, Opcode::send}));
        EXPECT_EQ(outcomes_in(end.send_cq), Outcomes{});
        end.feed(peer.answer(asked[0], pattern(8)));
        EXPECT_EQ(outcomes_in(end.send_cq), (Outcomes{{1, Status::success},
                                                      {2, Status::success},
                                                      {3, Status::local_protection_error},
                                                      {4, Status::flushed}}));
        EXPECT_EQ(slice(buffer.bytes, 0, 8), pattern(8));
        EXPECT_EQ(farewell_of(end), from_hex("0000 0000"));
    }
};

TEST_F(LocalError, OfAShortRequestsKeyWaitsForAnEarlierRead) {
    expect_failure_in_its_turn({buffer.address(), 8, buffer.key() ^ 1});
}

TEST_F(LocalError, OfALongRequestsBoundsWaitsForAnEarlierRead) {
    expect_failure_in_its_turn(buffer.sge(1, 4096));
}

TEST_F(LocalError, OfUnmappedMemoryWaitsForAnEarlierRead) {
    const Buffer& gone = node.make_buffer(4096, {Reach::copied});
    node.memory.unmapped = Bytes(gone.bytes).first(1);
    expect_failure_in_its_turn(gone.whole());
}

TEST_F(Requester, FailsAReadWhoseRegionGoesAway) {
    post_read(1, buffer.sge(0, 8));
    post_send(2);
    const Segment read = sent().at(0);
    node.registry.keys().remove(buffer.region.grant);
    end.feed(peer.answer(read, pattern(8)));
    EXPECT_EQ(outcomes_in(end.send_cq),
              (Outcomes{{1, Status::local_protection_error}, {2, Status::flushed}}));
    EXPECT_EQ(slice(farewell_of(end), 0, 2), from_hex("1000"));
    EXPECT_TRUE(is_untouched());
}

TEST_F(Requester, FailsAndTerminatesIfAnAnswerMeetsUnmappedMemory) {
    const Buffer& gone = node.make_buffer(8, {Reach::copied});
    node.memory.unmapped = gone.bytes;
    for (const WorkOpcode opcode : {WorkOpcode::read, WorkOpcode::fetch_add}) {
        End& asker = node.connect();
        asker.post({1, opcode, {gone.whole()}});
        asker.post({2, WorkOpcode::send});
        asker.feed(Peer().answer(segments_in(asker.output()).at(0), pattern(8)));
        EXPECT_EQ(outcomes_in(asker.send_cq),
                  (Outcomes{{1, Status::local_protection_error}, {2, Status::flushed}}));
        EXPECT_EQ(farewell_of(asker), from_hex("0000 0000"));
    }
}

// ---- A peer's Terminate

struct Terminated : Script {
    Terminated() {
        for (const int id : {1, 2, 3}) post_read(id, buffer.sge(0, 8));
        end.post_receive(4, {});
        sent();
    }
    void expect_after(const char* digits, Status second, QpFailure failure, const Events& events) {
        end.feed(peer.send(from_hex(digits), Opcode::terminate));
        EXPECT_EQ(outcomes_in(end.send_cq),
                  (Outcomes{{1, Status::flushed}, {2, second}, {3, Status::flushed}}));
        EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{4, Status::flushed}}));
        EXPECT_EQ(end.pair.failure, failure);
        EXPECT_EQ(end.events, events);
        EXPECT_EQ(node.engine.next_ended(), &end);
        EXPECT_EQ(end.output(), Data());
        EXPECT_EQ(node.engine.counters().rx_terminates, 1U);
    }
};

TEST_F(Terminated, ForAReadsKeyFailsThatRead) {
    expect_after("0100 c000 002e 4141 00000000 00000001 00000002 00000000",
                 Status::remote_access_error, QpFailure::remote_access_error, {});
}

TEST_F(Terminated, ForTooManyReadsFailsThatRead) {
    expect_after("1202 c000 002e 4141 00000000 00000001 00000002 00000000",
                 Status::remote_invalid_request, QpFailure::remote_invalid_request, {});
}

TEST_F(Terminated, ForAWritesKeyRaisesAnAccessError) {
    expect_after("1100 c000 0016 c140 00000001 0000000000000002", Status::flushed,
                 QpFailure::remote_access_error, {Event::qp_access_error});
}

TEST_F(Terminated, ForASendIsNotTakenForTheReadOfTheSameNumber) {
    expect_after("1205 c000 002e 4143 00000000 00000000 00000002 00000000", Status::flushed,
                 QpFailure::remote_invalid_request, {Event::qp_fatal});
}

TEST_F(Terminated, ForThePeersOwnFailureIsFatal) {
    expect_after("0000 0000", Status::flushed, QpFailure::remote_operation_error,
                 {Event::qp_fatal});
}

TEST_F(Terminated, WithAQuoteThatIsCutShortBlamesNoRequest) {
    expect_after("0100 c000 002e 4141 00000000 00000001 00000002 0000", Status::flushed,
                 QpFailure::remote_access_error, {Event::qp_access_error});
}

TEST_F(Terminated, InTheBitOrderOfSiwIsUnderstood) {
    expect_after("1000 0700 002e 4141 00000000 00000001 00000002 00000000", Status::flushed,
                 QpFailure::remote_access_error, {Event::qp_access_error});
}

TEST_F(Terminated, WithNoPayloadIsFatal) {
    expect_after("", Status::flushed, QpFailure::remote_operation_error, {Event::qp_fatal});
}

}  // namespace
}  // namespace uroce::iwarp::test
