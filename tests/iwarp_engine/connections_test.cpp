// How a connection begins and ends: greetings, what they agree, the ready signal and QP states.
#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

using Kind = Greeting::Kind;
using Start = Terms::Start;

// From the flags on.
Data greeting_bytes(Kind kind, std::string_view digits) {
    const std::string_view key = kind == Kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
    return Data() + std::as_bytes(std::span(key)) + from_hex(digits);
}

std::optional<Greeting> greeting_in(Kind kind, Bytes bytes) {
    GreetingReader reader(kind);
    pour(bytes, reader);
    if (!reader.room().empty()) throw std::runtime_error("the reader wants more");
    return reader.greeting();
}

Greeting request(std::string_view digits) {
    return greeting_in(Kind::request, greeting_bytes(Kind::request, digits)).value();
}

Data reply(std::string_view digits) {
    return greeting_bytes(Kind::reply, digits);
}

constexpr abi::CmParameters own{.responder_resources = 3, .initiator_depth = 5};

std::variant<Terms, Cause> outcome_of(std::string_view reply_digits) {
    return conclude(request_for(own, false), greeting_in(Kind::reply, reply(reply_digits)).value());
}

std::pair<int, int> depths_of(const Terms& terms) {
    return {terms.inbound_reads, terms.outbound_reads};
}

TEST(Greetings, ARequestOffersItsDepthsAndOnlyASecondOneAReadySignal) {
    abi::CmParameters with_data = own;
    with_data.private_bytes = 2;
    with_data.private_data = {0xab, 0xcd, 0xef};
    Greeting asked = request_for(with_data, true);
    EXPECT_EQ(asked.encode(), greeting_bytes(Kind::request, "58 02 0006 0003 0005 abcd"));
    EXPECT_TRUE(ask_for_peer_to_peer(asked));
    EXPECT_EQ(asked.encode(), greeting_bytes(Kind::request, "58 02 0006 8003 8005 abcd"));
    EXPECT_FALSE(ask_for_peer_to_peer(asked));
}

TEST(Greetings, WhatIsNoGreetingIsFoundOutWithoutWaitingForMore) {
    for (const Data& bytes :
         {from_hex("47"), slice(reply(""), 0, 10), greeting_bytes(Kind::request, "00 00 0000"),
          greeting_bytes(Kind::request, "00 03 0000"), greeting_bytes(Kind::request, "00 01 0201"),
          greeting_bytes(Kind::request, "10 02 0003 000000")})
        EXPECT_FALSE(greeting_in(Kind::request, bytes));
}

TEST(Greetings, MarkersAndLongPrivateDataAreBeyondTheLimits) {
    EXPECT_TRUE(is_within_limits(request("00 01 00ff" + std::string(2 * 255, '1'))));
    EXPECT_FALSE(is_within_limits(request("00 01 0100" + std::string(2 * 256, '1'))));
    EXPECT_FALSE(is_within_limits(request("80 01 0000")));
    EXPECT_EQ(std::get<Cause>(outcome_of("90 02 0004 0001 0001")), Cause{0x2004});
}

TEST(Negotiation, AnswersEachRequestInItsOwnTerms) {
    struct Case {
        const char *request, *reply;
        std::pair<int, int> depths;
        Start start;
    };
    for (const Case& each : std::initializer_list<Case>{
             {"00 01 0000", "00 01 0000", {3, 5}, Start::after_peer_or_nudge},
             {"10 01 0004 8001 8001", "00 01 0000", {3, 5}, Start::after_peer_or_nudge},
             {"00 02 0000", "00 02 0000", {3, 5}, Start::after_peer_or_nudge},
             {"10 02 0004 0002 0007", "10 02 0004 0007 0002", {7, 2}, Start::after_peer_or_nudge},
             {"18 02 0004 0009 0001", "18 02 0004 0003 0005", {3, 5}, Start::after_peer_or_nudge},
             {"10 02 0004 1000 1000", "10 02 0004 0080 0005", {128, 5}, Start::after_peer_or_nudge},
             {"10 02 0004 3fff 0007", "10 02 0004 0007 3fff", {7, 5}, Start::after_peer_or_nudge},
             {"10 02 0004 0002 3fff", "10 02 0004 3fff 0002", {3, 2}, Start::after_peer_or_nudge},
             // Flags B, C and D mean nothing without flag A.
             {"10 02 0004 4001 c001", "10 02 0004 0003 0001", {3, 1}, Start::after_peer_or_nudge},
             {"10 02 0004 c001 c001", "10 02 0004 8003 8001", {3, 1}, Start::after_peer},
             {"10 02 0004 8001 4001", "10 02 0004 8003 4001", {3, 1}, Start::after_peer},
             {"10 02 0004 c001 0001", "10 02 0004 8003 8001", {3, 1}, Start::after_peer}}) {
        SCOPED_TRACE(each.request);
        const Acceptance acceptance = accept(request(each.request), own, false);
        EXPECT_EQ(acceptance.reply.encode(), reply(each.reply));
        EXPECT_EQ(depths_of(acceptance.terms), each.depths);
        EXPECT_EQ(acceptance.terms.start, each.start);
    }
}

TEST(Negotiation, MakesRoomForAReadThatIsTheReadySignal) {
    EXPECT_EQ(accept(request("10 02 0004 8000 4000"), {}, false).terms.inbound_reads, 1);
}

TEST(Negotiation, UsesCrcsIfEitherEndWantsThem) {
    for (const bool initiator : {false, true}) {
        for (const bool responder : {false, true}) {
            const Greeting asked = request_for(own, initiator);
            const Acceptance acceptance = accept(asked, own, responder);
            EXPECT_EQ(acceptance.terms.crc, initiator || responder);
            EXPECT_EQ(std::get<Terms>(conclude(asked, acceptance.reply)).crc,
                      initiator || responder);
        }
    }
    EXPECT_TRUE(std::get<Terms>(conclude(request_for(own, true), {.kind = Kind::reply})).crc);
}

TEST(Negotiation, TheInitiatorFollowsTheReply) {
    const Terms agreed = std::get<Terms>(outcome_of("18 02 0004 8002 8009"));
    EXPECT_EQ(depths_of(agreed), std::pair(9, 2));
    EXPECT_TRUE(agreed.long_fpdus && agreed.start == Start::by_saying_ready);
    for (const char* silent_on_depths : {"00 01 0000", "10 02 0004 3fff 3fff"}) {
        const Terms terms = std::get<Terms>(outcome_of(silent_on_depths));
        EXPECT_EQ(depths_of(terms), std::pair(3, 5));
        EXPECT_TRUE(!terms.long_fpdus && terms.start == Start::by_saying_ready);
    }
}

// RFC 6581, section 8.
TEST(Negotiation, TheInitiatorTerminatesIfItCannotFollow) {
    EXPECT_EQ(std::get<Cause>(outcome_of("10 02 0004 0001 0081")), Cause{0x2006});
    EXPECT_EQ(std::get<Cause>(outcome_of("10 02 0004 8001 4001")), Cause{0x2007});
}

TEST(Negotiation, ARejectionCarriesPrivateData) {
    const Greeting rejection =
        rejection_of(request("00 01 0000"), {.private_bytes = 1, .private_data = {0x42}});
    EXPECT_EQ(rejection.encode(), reply("20 01 0001 42"));
}

TEST(Negotiation, AProgramIsOfferedTheDepthsThatSuitItsPeer) {
    const abi::CmParameters offer = offer_in(request("10 02 0005 0002 1000 42"));
    EXPECT_EQ(offer.initiator_depth, 2);
    EXPECT_EQ(offer.responder_resources, 128);
    EXPECT_TRUE(offer.private_bytes == 1 && offer.private_data[0] == 0x42);
}

using Streams = Script;

TEST_F(Streams, TheResponderSendsNothingBeforeTheInitiatorsReadySignal) {
    End& initiator = node.connect({.terms = {.crc = true, .start = Start::by_saying_ready}});
    End& responder = node.connect({.terms = {.crc = true, .start = Start::after_peer}});
    responder.post({1, WorkOpcode::send});
    const Data signal = initiator.output();
    ASSERT_EQ(signal, Peer::write({0, 1}, {}));
    responder.feed(Bytes(signal).first(signal.size() - 1));
    EXPECT_EQ(responder.output(), Data());
    responder.feed(Bytes(signal).last(1));
    EXPECT_EQ(responder.output(), peer.send({}));
    EXPECT_EQ(node.engine.counters().rx_write_requests, 0U);

    initiator.post({1, WorkOpcode::send});
    EXPECT_EQ(initiator.output(), Peer().send({}));
}

TEST_F(Streams, AResponderThatWasPromisedNoSignalSpeaksFirstOnlyWhenNudged) {
    End& responder = node.connect({.terms = {.crc = true, .start = Start::after_peer_or_nudge}});
    responder.post({1, WorkOpcode::send});
    EXPECT_EQ(responder.output(), Data());
    EXPECT_FALSE(node.engine.nudge(*responder.pair.stream));
    EXPECT_EQ(responder.output(), peer.send({}));
}

TEST(Trailers, AreNeverSplitBetweenTcpSegments) {
    Data fpdus;
    std::vector<std::pair<std::size_t, std::size_t>> trailers;
    for (std::size_t bytes = 0; bytes != 200; ++bytes) {
        const std::size_t trailer = fpdus.size() + 16 + bytes;
        std::ranges::copy(Peer::write({0, 1}, pattern(bytes)), std::back_inserter(fpdus));
        trailers.emplace_back(trailer, fpdus.size());
    }
    for (std::size_t segment = 88; segment != 100; ++segment) {
        std::vector<std::size_t> cuts = cuts_that_spare_trailers(fpdus, segment);
        cuts.push_back(0);
        std::size_t at = 0;
        for (const std::size_t rest : cuts) {
            for (; at < fpdus.size() - rest; at += segment) {
                for (const auto& [first, end] : trailers)
                    ASSERT_FALSE(first < at && at < end) << at;
            }
            at = fpdus.size() - rest;
        }
    }
}

TEST_F(Streams, OnlyAPeerThatMayBeSiwAndHasSentNothingIsNudged) {
    EXPECT_FALSE(node.engine.nudge(*node.connect({.terms = {.crc = true}}).pair.stream));
    End& initiator = node.connect({.terms = {.crc = true, .long_fpdus = true}});
    EXPECT_TRUE(node.engine.nudge(*initiator.pair.stream));
    EXPECT_EQ(initiator.output(), Peer::write({0, 1}, {}));
    initiator.feed(Peer::write({0, 1}, {}));
    EXPECT_FALSE(node.engine.nudge(*initiator.pair.stream));
    EXPECT_EQ(initiator.output(), Data());
}

TEST_F(Streams, OnlyAConnectionTakesAQpToRts) {
    End& fresh = node.make_end();
    for (const QpState state : {QpState::init, QpState::rtr}) {
        EXPECT_FALSE(fresh.move_to(state));
        EXPECT_EQ(fresh.move_to(QpState::rts).value().error, EINVAL);
    }
    ASSERT_TRUE(Engine::can_connect(fresh.pair));
    fresh.open();
    EXPECT_FALSE(Engine::can_connect(fresh.pair));
    EXPECT_FALSE(fresh.move_to(QpState::rts));
    for (const QpState state : {QpState::init, QpState::rtr, QpState::sqe})
        EXPECT_EQ(fresh.move_to(state).value().error, EINVAL);
    const abi::QpAttributes attributes = fresh.pair.query();
    EXPECT_EQ(attributes.current_state, QpState::rts);
    EXPECT_EQ(attributes.path_mtu_bytes, 1024U);
    EXPECT_EQ(attributes.initiator_depth, 4);
}

TEST_F(Streams, WhatIwarpLacksIsNotSupported) {
    const auto error_for = [&](std::uint32_t mask) {
        return node.registry.modify(end.pair, {.rate_limit_kbps = 1}, mask, {}).value().error;
    };
    EXPECT_EQ(error_for(abi::qp_mask::path), EOPNOTSUPP);
    EXPECT_EQ(error_for(abi::qp_mask::rate_limit), EOPNOTSUPP);
    EXPECT_EQ(node.registry.transport().check_type(abi::QpType::ud).value().error, EOPNOTSUPP);
    EXPECT_FALSE(node.registry.transport().check_type(abi::QpType::rc));
}

TEST_F(Streams, SqdAndErrorCloseWithoutATerminateAndFlush) {
    for (const QpState state : {QpState::sqd, QpState::error}) {
        End& closing = node.connect();
        closing.post({1, WorkOpcode::send});
        closing.post_receive(2, {});
        EXPECT_FALSE(closing.move_to(state));
        closing.post({3, WorkOpcode::send});
        EXPECT_EQ(node.engine.next_ended(), &closing);
        EXPECT_EQ(closing.output(), Data());
        EXPECT_EQ(outcomes_in(closing.send_cq),
                  (Outcomes{{1, Status::flushed}, {3, Status::flushed}}));
        EXPECT_EQ(outcomes_in(closing.receive_cq), (Outcomes{{2, Status::flushed}}));
        EXPECT_EQ(closing.pair.failure, QpFailure::none);
        EXPECT_EQ(closing.move_to(QpState::init).value().error, EINVAL);
    }
}

TEST_F(Streams, AResetCompletesNothingAndAllowsAnotherConnection) {
    post_send(1);
    end.post_receive(2, {buffer.whole()});
    end.feed(fpdu_of(peer.next(Opcode::send, false), pattern(4)));
    EXPECT_FALSE(end.move_to(QpState::reset));
    EXPECT_EQ(node.engine.next_ended(), &end);
    EXPECT_TRUE(outcomes_in(end.send_cq).empty() && outcomes_in(end.receive_cq).empty());

    Stream next;
    node.engine.open(next, end.pair, {.terms = end.terms});
    end.post({3, WorkOpcode::send});
    EXPECT_EQ(Data() + node.engine.transmit(next, {}), Peer().send({}));
}

TEST_F(Streams, ALostConnectionFlushesAMessageThatIsHalfThere) {
    Srq& srq = node.make_srq(4);
    End& sharing = node.connect({.srq = &srq});
    for (const int id : {1, 2}) srq.post_receive(id, {buffer.whole()});
    sharing.feed(fpdu_of(peer.next(Opcode::send, false), pattern(4)));
    node.engine.close(sharing, QpFailure::connection_lost, {});
    EXPECT_EQ(outcomes_in(sharing.receive_cq), (Outcomes{{1, Status::flushed}}));
    EXPECT_EQ(sharing.pair.failure, QpFailure::connection_lost);
    EXPECT_EQ(sharing.events, Events{Event::last_wqe_reached});
}

TEST_F(Streams, DestroyingAQpEndsItsStreamEvenWhileThatWaits) {
    end.feed(peer.send({}));
    node.registry.remove(end.pair);
    EXPECT_EQ(node.engine.next_to_transmit(), nullptr);
    EXPECT_EQ(node.engine.next_ended(), &end);
    EXPECT_FALSE(node.engine.try_again(end, longest_wait));
}

}  // namespace
}  // namespace uroce::iwarp::test
