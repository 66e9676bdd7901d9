// How two ends come to selective repeat, and what a peer sees that does not have it.
#include "pair.hpp"

namespace uroce::test {
namespace {

using Names = std::vector<std::string>;

abi::QpRecord record_of(Qp& qp) {
    abi::QpRecord record{};
    qp.host.engine.registry().transport().describe(qp.pair, record);
    return record;
}

class Agreeing : public SelectivePair {
protected:
    using SelectivePair::SelectivePair;

    void write_one_by_one(std::uint32_t messages) {
        for (std::uint32_t i = 0; i != messages; ++i) {
            post(1, WorkOpcode::write, 1);
            EXPECT_EQ(finish(1), "1 success");
        }
    }
};

TEST_F(Agreeing, CostsTheFirstMessageNoRoundTrip) {
    connect(client, server);
    write_one_by_one(2);
    EXPECT_EQ(from_client, (Names{"offer", "write_only 0", "write_only 1"}));
    EXPECT_EQ(from_server, (Names{"report", "ack 0", "report"}));
    EXPECT_EQ(b.engine.counters().duplicate_request, 0U);
}

TEST_F(Agreeing, IsShownWithTheRoundTripAndTheWindow) {
    network.delay = 1ms;
    connect(client, server);
    EXPECT_EQ(record_of(client).recovery, abi::Recovery::go_back_n);
    write_one_by_one(3);
    const abi::QpRecord record = record_of(client);
    EXPECT_EQ(record.recovery, abi::Recovery::selective);
    EXPECT_NEAR(static_cast<double>(record.round_trip_ns), 2e6, 1e4);
    EXPECT_EQ(record.window_bytes, 32 * mtu);
    EXPECT_EQ(record_of(server).recovery, abi::Recovery::selective);
}

TEST_F(Agreeing, SurvivesALostOfferAndALostAnswer) {
    to_lose = {"offer", "report"};
    connect(client, server);
    write_one_by_one(4);
    EXPECT_EQ(count(from_client, "offer"), 3U);
    EXPECT_TRUE(server.pair.responder.is_selective());
}

TEST_F(Agreeing, SurvivesAnAnswerThatComesLate) {
    to_lose = {"report"};
    Bytes answer;
    watch = [&](const std::string& name, Bytes& frame) {
        if (name == "report") answer = frame;
    };
    connect(client, server);
    write_one_by_one(1);
    post(1, WorkOpcode::write, 1);
    to_lose = {"offer"};
    finish(1);
    const Frame late{answer.data(), static_cast<std::uint32_t>(answer.size())};
    a.engine.handle_frames({&late, 1}, network.now());
    EXPECT_EQ(record_of(client).recovery, abi::Recovery::selective);
}

TEST_F(Agreeing, ChangesOverInTheMidstOfAMessage) {
    to_lose = {"write_middle 5", "write_middle 100"};
    connect(client, server);
    post(1, WorkOpcode::write, 256);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(remote_target.bytes, local_source.bytes);
    EXPECT_EQ(count(from_client, "write_middle 6"), 2U);
    EXPECT_EQ(count(from_client, "write_middle 101"), 1U);
}

// An adapter may use the same bit for something else.
TEST_F(Agreeing, TakesMoreThanAMarkedPacket) {
    to_lose = {"offer"};
    watch = [](const std::string& name, Bytes& frame) {
        if (name != "write_only 0") return;
        frame[bth_at + 8] |= std::byte{wire::selective_mark};
        frame = resealed(frame);
    };
    connect(client, server);
    write_one_by_one(1);
    EXPECT_EQ(from_server, Names{"ack 0"});
}

TEST_F(Agreeing, BeginsAgainWhenOnlyTheRequesterIsReset) {
    agree();
    client.move_to(QpState::reset);
    attributes.send_psn = 0;
    attributes.path.destination = address_of(2);
    attributes.destination_qpn = server.number();
    client.bring_up(attributes);
    to_lose = {"offer"};
    post(1, WorkOpcode::read, 2);
    EXPECT_EQ(finish(1), "1 success");
    EXPECT_EQ(client.pair.counters.local_ack_timeout_err, 0U);
}

class APeerWithoutIt : public Agreeing {
protected:
    APeerWithoutIt() : Agreeing(config_for(2)) {}
};

TEST_F(APeerWithoutIt, SeesOnlySixEmptyDuplicates) {
    watch = [](const std::string& name, Bytes& frame) {
        EXPECT_NE(name, "report");
        EXPECT_EQ(packet_in(frame)->marks(), 0);
    };
    connect(client, server);
    write_one_by_one(20);
    EXPECT_EQ(count(from_client, "offer"), 6U);
    EXPECT_EQ(b.engine.counters().duplicate_request, 6U);
    EXPECT_EQ(b.engine.counters().rx_write_requests, 20U);
    EXPECT_EQ(record_of(client).recovery, abi::Recovery::go_back_n);
    EXPECT_EQ(record_of(client).window_bytes, 1U << 20);
}

TEST_F(APeerWithoutIt, OffersNothingItself) {
    connect(client, server);
    server.post({.opcode = WorkOpcode::write});
    network.run_for(1ms);
    EXPECT_EQ(from_server, Names{"write_only 0"});
    EXPECT_EQ(from_client, Names{"ack 0"});
}

}  // namespace
}  // namespace uroce::test
