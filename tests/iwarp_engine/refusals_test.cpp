// What a peer must not send, and the Terminate that it gets for each. The numbers are a layer, a
// type and a code from RFC 5040, figure 9, RFC 5041, section 7.2, and RFC 5044, section 8.
#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

enum Layer : std::uint8_t { rdmap = 0, ddp = 1, mpa = 2 };
enum Quote : std::uint8_t { nothing = 0, tagged = 14, untagged = 18, with_request = 18 + 28 };

struct Refusals : Script {
    void expect_refusal(const Data& fpdu, Layer layer, unsigned type, unsigned code, Quote quote) {
        // Nothing behind it counts either.
        end.feed(fpdu + Peer::write(buffer.remote(), payload));
        const unsigned flags = quote == nothing ? 0 : quote == with_request ? 0xe0 : 0xc0;
        const Data control{std::byte(layer << 4 | type), std::byte(code), std::byte(flags), {}};
        EXPECT_EQ(farewell_of(end), control + slice(fpdu, 0, quote == nothing ? 0 : 2 + quote));
        EXPECT_TRUE(is_untouched());
        EXPECT_EQ(node.engine.counters().tx_terminates, 1U);
    }
    void expect_told(Event event, QpFailure failure) const {
        EXPECT_EQ(end.events, Events{event});
        EXPECT_EQ(end.pair.failure, failure);
    }
    Segment ask(WorkOpcode opcode) {
        end.post({1, opcode, {buffer.sge(0, opcode == WorkOpcode::read ? 20 : 8)}});
        return sent().at(0);
    }
    Data response(const Segment& read, std::uint32_t offset, std::size_t length, bool last) {
        const auto request = read.as<ReadRequest>();
        return fpdu_of(
            {Opcode::read_response, last, request.sink_key, request.sink_address + offset},
            pattern(length));
    }

    const Data payload = pattern(16);
};

TEST_F(Refusals, BadCrc) {
    Data fpdu = Peer::write(buffer.remote(), payload);
    fpdu.back() ^= std::byte{1};
    expect_refusal(fpdu, mpa, 0, 0x02, nothing);
    expect_told(Event::qp_fatal, QpFailure::bad_crc);
    EXPECT_EQ(node.engine.counters().rx_crc_errors, 1U);
}

TEST_F(Refusals, SegmentShorterThanItsHeader) {
    Data fpdu = from_hex("0011 4143 00000000 00000000 00000001 000000 00 00000000");
    seal(fpdu.data(), true);
    expect_refusal(fpdu, mpa, 0, 0x03, nothing);
}

TEST_F(Refusals, EmptySegment) {
    Data fpdu(8);
    seal(fpdu.data(), true);
    expect_refusal(fpdu, mpa, 0, 0x03, nothing);
}

struct BadHeader {
    const char* name;
    Header header;
    std::size_t payload_bytes;
    Layer layer;
    unsigned type, code;
};

std::ostream& operator<<(std::ostream& out, const BadHeader& bad) {
    return out << bad.name;
}

struct BadHeaders : Refusals, ::testing::WithParamInterface<BadHeader> {};

TEST_P(BadHeaders, AreRefused) {
    const BadHeader& bad = GetParam();
    end.post_receive(1, {buffer.whole()});
    expect_refusal(fpdu_of(bad.header, pattern(bad.payload_bytes)), bad.layer, bad.type, bad.code,
                   bad.header.tagged ? tagged : untagged);
    expect_told(Event::qp_fatal, QpFailure::request_refused);
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::flushed}}));
}

const BadHeader bad_headers[]{
    {"TaggedVersion", {.opcode = Opcode::write, .ddp_version = 2}, 8, ddp, 1, 0x04},
    {"UntaggedVersion", {.opcode = Opcode::send, .sequence = 1, .ddp_version = 0}, 8, ddp, 2, 0x06},
    {"UnknownQueue", {.opcode = Opcode::send, .sequence = 1, .queue = 4}, 8, ddp, 2, 0x01},
    {"AnotherOpcodesQueue", {.opcode = Opcode::send, .sequence = 1, .queue = 1}, 8, ddp, 2, 0x01},
    {"EarlyMessage", {.opcode = Opcode::send, .sequence = 2}, 8, ddp, 2, 0x03},
    {"LateMessage", {.opcode = Opcode::read_request, .sequence = 0}, 28, ddp, 2, 0x03},
    {"GapInSend", {.opcode = Opcode::send, .offset = 4, .sequence = 1}, 8, ddp, 2, 0x04},
    {"GapInRead", {.opcode = Opcode::read_request, .offset = 4, .sequence = 1}, 28, ddp, 2, 0x04},
    {"LongRead", {.opcode = Opcode::read_request, .sequence = 1}, 29, ddp, 2, 0x05},
    {"LongImmediate", {.opcode = Opcode::immediate, .sequence = 1}, 9, ddp, 2, 0x05},
    {"RdmapVersion",
     {.opcode = Opcode::send, .sequence = 1, .rdmap_version = 2},
     8,
     rdmap,
     2,
     0x05},
    {"UnknownOpcode", {.opcode = Opcode{12}, .sequence = 1}, 8, rdmap, 2, 0x06},
    {"TaggedSend", {.opcode = Opcode::send, .tagged = true}, 8, rdmap, 2, 0x06},
    {"UntaggedWrite", {.opcode = Opcode::write, .sequence = 1, .tagged = false}, 8, rdmap, 2, 0x06},
    {"UnaskedReadResponse", {.opcode = Opcode::read_response}, 8, rdmap, 2, 0x06},
    {"UnaskedAtomicResponse",
     {.opcode = Opcode::atomic_response, .sequence = 1},
     12,
     rdmap,
     2,
     0x06},
    {"UnknownAtomic", {.opcode = Opcode::atomic_request, .sequence = 1}, 52, rdmap, 2, 0x06},
    {"ShortAtomic", {.opcode = Opcode::atomic_request, .sequence = 1}, 51, rdmap, 2, 0x07},
    {"UnfinishedRead",
     {.opcode = Opcode::read_request, .last = false, .sequence = 1},
     28,
     rdmap,
     2,
     0x07},
};
INSTANTIATE_TEST_SUITE_P(, BadHeaders, ::testing::ValuesIn(bad_headers));

enum class Flaw : std::uint8_t {
    unknown_key,
    before_start,
    past_end,
    past_window,
    wraps,
    other_domain,
    other_streams_window,
    region_lacks_right,
    qp_lacks_right,
};

struct BadPlace {
    const char* name;
    Flaw flaw;
    unsigned ddp_code, rdmap_code;
};

std::ostream& operator<<(std::ostream& out, const BadPlace& bad) {
    return out << bad.name;
}

struct BadPlaces : Refusals, ::testing::WithParamInterface<BadPlace> {
    // For eight bytes.
    Remote place(std::uint32_t right) {
        Grant& grant = buffer.region.grant;
        switch (GetParam().flaw) {
            case Flaw::unknown_key:
                return {buffer.address(), buffer.key() ^ 1};
            case Flaw::before_start:
                return buffer.remote(-1);
            case Flaw::past_end:
                return buffer.remote(buffer.bytes.size() - 7);
            case Flaw::past_window:
                return {buffer.address(8), key_of(node.make_window(end, buffer, 0, 15))};
            case Flaw::wraps:
                return {UINT64_MAX - 6, buffer.key()};
            case Flaw::other_streams_window:
                return {buffer.address(), key_of(node.make_window(node.connect(), buffer, 0, 64))};
            case Flaw::other_domain:
                grant.pd = Domain{2};
                break;
            case Flaw::region_lacks_right:
                grant.access &= ~right;
                break;
            case Flaw::qp_lacks_right:
                end.pair.attributes.access &= ~right;
        }
        return buffer.remote();
    }
    void TearDown() override { expect_told(Event::qp_access_error, QpFailure::access_refused); }
};

TEST_P(BadPlaces, AreNotWritten) {
    expect_refusal(Peer::write(place(abi::access::remote_write), pattern(8)), ddp, 1,
                   GetParam().ddp_code, tagged);
}

TEST_P(BadPlaces, AreNotRead) {
    expect_refusal(peer.read(place(abi::access::remote_read), 8), rdmap, 1, GetParam().rdmap_code,
                   with_request);
}

TEST_P(BadPlaces, AreNotAddedTo) {
    expect_refusal(peer.add(place(abi::access::remote_atomic), 1), rdmap, 1, GetParam().rdmap_code,
                   untagged);
}

const BadPlace bad_places[]{
    {"UnknownKey", Flaw::unknown_key, 0x00, 0x00},
    {"BeforeTheStart", Flaw::before_start, 0x01, 0x01},
    {"PastTheEnd", Flaw::past_end, 0x01, 0x01},
    {"PastAWindow", Flaw::past_window, 0x01, 0x01},
    {"Wrapping", Flaw::wraps, 0x03, 0x04},
    {"OtherDomain", Flaw::other_domain, 0x02, 0x03},
    {"OtherStreamsWindow", Flaw::other_streams_window, 0x02, 0x03},
    {"RegionLacksTheRight", Flaw::region_lacks_right, 0x00, 0x02},
    {"QpLacksTheRight", Flaw::qp_lacks_right, 0x00, 0x02},
};
INSTANTIATE_TEST_SUITE_P(, BadPlaces, ::testing::ValuesIn(bad_places));

TEST_F(Refusals, MisalignedAtomic) {
    expect_refusal(peer.add(buffer.remote(4), 1), rdmap, 2, 0x07, untagged);
}

TEST_F(Refusals, ReadBeyondTheAgreedDepth) {
    for (int i = 0; i != 4; ++i) end.feed(peer.read(buffer.remote(), 8));
    expect_refusal(peer.read(buffer.remote(), 8), ddp, 2, 0x02, untagged);
    expect_told(Event::qp_fatal, QpFailure::request_refused);
}

TEST_F(Refusals, AtomicBeyondTheAgreedDepth) {
    for (int i = 0; i != 4; ++i) end.feed(peer.add(buffer.remote(), 0));
    expect_refusal(peer.add(buffer.remote(), 1), ddp, 2, 0x02, untagged);
}

TEST_F(Refusals, SendLongerThanItsReceive) {
    end.post_receive(1, {buffer.sge(0, 7), buffer.sge(8, 8)});
    expect_refusal(peer.send(payload), ddp, 2, 0x05, untagged);
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::local_length_error}}));
    EXPECT_EQ(end.events, Events{});
}

TEST_F(Refusals, SendIntoAReceiveWithABadKey) {
    end.post_receive(1, {{buffer.address(), 64, buffer.key() ^ 1}});
    expect_refusal(peer.send(payload), ddp, 0, 0x00, untagged);
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::local_protection_error}}));
}

TEST_F(Refusals, InvalidationOfARegion) {
    end.post_receive(1, {buffer.whole()});
    expect_refusal(peer.send(payload, Opcode::send_invalidate, buffer.key()), rdmap, 1, 0x09,
                   untagged);
    EXPECT_EQ(outcomes_in(end.receive_cq), (Outcomes{{1, Status::local_access_error}}));
}

TEST_F(Refusals, InvalidationOfAnotherStreamsWindow) {
    const Grant& window = node.make_window(node.connect(), buffer, 0, 64);
    end.post_receive(1, {buffer.whole()});
    expect_refusal(peer.send(payload, Opcode::send_invalidate, key_of(window)), rdmap, 1, 0x09,
                   untagged);
    EXPECT_NE(window.region, nullptr);
}

TEST_F(Refusals, ImmediateDataInTheMiddleOfASend) {
    end.post_receive(1, {node.make_buffer(64).whole()});
    end.feed(fpdu_of(peer.next(Opcode::send, false), payload));
    expect_refusal(fpdu_of({.opcode = Opcode::immediate, .offset = 16, .sequence = 1}, pattern(8)),
                   rdmap, 2, 0x06, untagged);
}

TEST_F(Refusals, ResponseThatNamesARealKey) {
    ask(WorkOpcode::read);
    expect_refusal(
        fpdu_of({Opcode::read_response, true, Key{buffer.key()}, buffer.address()}, pattern(20)),
        ddp, 1, 0x00, tagged);
    EXPECT_EQ(outcomes_in(end.send_cq), (Outcomes{{1, Status::flushed}}));
}

TEST_F(Refusals, ResponseWithAGap) {
    expect_refusal(response(ask(WorkOpcode::read), 1, 8, false), ddp, 1, 0x01, tagged);
}

TEST_F(Refusals, ResponseThatIsTooLong) {
    expect_refusal(response(ask(WorkOpcode::read), 0, 21, false), ddp, 1, 0x01, tagged);
}

TEST_F(Refusals, ResponseThatEndsEarly) {
    expect_refusal(response(ask(WorkOpcode::read), 0, 19, true), ddp, 1, 0x01, tagged);
}

TEST_F(Refusals, ReadResponseToAnAtomic) {
    ask(WorkOpcode::fetch_add);
    expect_refusal(fpdu_of({Opcode::read_response, true, sink_key_for(1)}, pattern(8)), rdmap, 2,
                   0x06, tagged);
}

TEST_F(Refusals, AtomicResponseToARead) {
    ask(WorkOpcode::read);
    expect_refusal(peer.send(payload_of(AtomicResponse{1, 7}), Opcode::atomic_response), rdmap, 2,
                   0x06, untagged);
}

TEST_F(Refusals, AtomicResponseWithAnotherId) {
    const std::uint32_t id = ask(WorkOpcode::fetch_add).as<AtomicRequest>().id;
    expect_refusal(peer.send(payload_of(AtomicResponse{id + 1, 7}), Opcode::atomic_response), rdmap,
                   2, 0x07, untagged);
}

TEST_F(Refusals, LeaveOtherStreamsAlone) {
    End& other = node.connect();
    const Data fpdu = Peer::write(buffer.remote(), payload);
    other.feed(Bytes(fpdu).first(20));
    expect_refusal(Peer::write({}, payload), ddp, 1, 0x00, tagged);
    other.feed(Bytes(fpdu).subspan(20));
    EXPECT_EQ(slice(buffer.bytes, 0, 16), payload);
}

}  // namespace
}  // namespace uroce::iwarp::test
