// Bytes that others made: the example of RFC 5044, and Linux's siw talking to itself.
#include "tests/iwarp_engine/support/script.hpp"
#include "tests/roce_engine/support/captures.hpp"

namespace uroce::iwarp::test {
namespace {

// Figure 5. Its CRC covers the marker in front too.
TEST(KnownAnswers, TheRfcsFpduHasAGoodCrc) {
    const Data covered =
        from_hex("00000000 002a 4143 00000000 00000000 00000001 00000000") + Data(24);
    EXPECT_TRUE(has_good_crc(covered + from_hex("52239983")));
    EXPECT_FALSE(has_good_crc(covered + from_hex("83992352")));
    EXPECT_EQ(reference_crc(covered), 0x83992352);
    EXPECT_EQ(slice(Peer().send(Data(24)), 0, 44), slice(covered, 4, 44));
}

// The TCP payloads of a conversation over IPv4. In these, each is one greeting or one FPDU.
std::vector<Data> conversation(const char* name) {
    std::vector<Data> payloads;
    const auto folder = uroce::test::rxe_folder().parent_path() / "siw";
    for (const Data& frame : uroce::test::read_capture(folder / name)) {
        constexpr std::size_t tcp_at = 34;
        const std::size_t at = tcp_at + 4 * (std::to_integer<std::size_t>(frame[tcp_at + 12]) >> 4);
        if (at != frame.size()) payloads.push_back(slice(frame, at, frame.size() - at));
    }
    return payloads;
}

// The engine takes the place of either end.
struct Siw : ::testing::Test {
    void connect(const char* capture, std::uint8_t depth, bool as_client) {
        heard = conversation(capture);
        GreetingReader request(Greeting::Kind::request), reply(Greeting::Kind::reply);
        pour(heard.at(0), request);
        pour(heard.at(1), reply);
        const abi::CmParameters own{.responder_resources = depth, .initiator_depth = depth};
        const Acceptance acceptance = accept(request.greeting().value(), own, false);
        EXPECT_EQ(acceptance.reply.encode(), heard[1]);
        const Terms terms =
            as_client ? std::get<Terms>(conclude(request_for(own, false), reply.greeting().value()))
                      : acceptance.terms;
        EXPECT_EQ(terms.outbound_reads, depth);
        end = &node.connect({.terms = terms});
        EXPECT_EQ(opcodes_of(segments_in(end->output(), false)),
                  as_client ? Opcodes{Opcode::write} : Opcodes());
    }
    Segment segment(std::size_t index) const { return segments_in(heard.at(index), false).at(0); }
    void expect_to_receive(std::size_t index) {
        const Buffer& sink = node.make_buffer(Data(16, std::byte{0xff}));
        end->post_receive(index, {sink.whole()});
        end->feed(heard.at(index));
        EXPECT_EQ(outcomes_in(end->receive_cq), (Outcomes{{index, Status::success}}));
        EXPECT_EQ(sink.bytes, segment(index).payload);
    }
    void expect_to_send(std::size_t index, WorkOpcode opcode = WorkOpcode::send) {
        const auto [header, payload] = segment(index);
        end->post({index,
                   opcode,
                   {node.make_buffer(payload).whole()},
                   {header.offset, static_cast<std::uint32_t>(header.key)}});
        EXPECT_EQ(end->output(), heard[index]);
    }
    // Keys are the one thing that the engine must choose for itself.
    void feed_with_key(std::size_t index, std::size_t key_at, const Buffer& buffer) {
        wire::store_be(&heard.at(index).at(key_at), buffer.key());
        end->feed(heard[index]);
    }

    Node node;
    std::vector<Data> heard;
    End* end = nullptr;
};

// Each ping is a Send, a READ and its response, two Sends, a Write and a Send.
constexpr std::array<std::size_t, 2> pings{2, 9};
constexpr std::uint32_t ping_bytes = 101;

TEST_F(Siw, TheEngineSaysWhatRpingsClientSaid) {
    connect("siw_rping.pcap", 1, true);
    for (const std::size_t at : pings) {
        const Data text = segment(at + 2).payload;
        expect_to_send(at);
        feed_with_key(at + 1, 36,
                      node.make_buffer(text, {.iova = segment(at + 1).as<ReadRequest>().address}));
        EXPECT_EQ(end->output(), heard[at + 2]);
        expect_to_receive(at + 3);
        expect_to_send(at + 4);
        const Buffer& sink = node.make_buffer(ping_bytes, {.iova = segment(at + 5).header.offset});
        feed_with_key(at + 5, 4, sink);
        EXPECT_EQ(sink.bytes, text);
        expect_to_receive(at + 6);
    }
}

TEST_F(Siw, TheEngineSaysWhatRpingsServerSaid) {
    connect("siw_rping.pcap", 1, false);
    for (const std::size_t at : pings) {
        expect_to_receive(at);
        const auto read = segment(at + 1).as<ReadRequest>();
        const Buffer& sink = node.make_buffer(ping_bytes);
        end->post({at,
                   WorkOpcode::read,
                   {sink.whole()},
                   {read.address, static_cast<std::uint32_t>(read.key)}});
        // The sink's key and address are the engine's own, in the request and in its response.
        const Data request = end->output(), own_sink = slice(request, 20, 12);
        std::ranges::copy(own_sink, &heard[at + 1][20]);
        std::ranges::copy(own_sink, &heard[at + 2][4]);
        EXPECT_EQ(request, heard[at + 1]);
        end->feed(heard[at + 2]);
        EXPECT_EQ(sink.bytes, segment(at + 2).payload);
        expect_to_send(at + 3);
        expect_to_receive(at + 4);
        expect_to_send(at + 5, WorkOpcode::write);
        expect_to_send(at + 6);
    }
}

TEST_F(Siw, TheEngineAnswersASendAsItsServerDid) {
    connect("siw_send_inline.pcap", 128, false);
    expect_to_receive(2);
    expect_to_send(3);
}

}  // namespace
}  // namespace uroce::iwarp::test
