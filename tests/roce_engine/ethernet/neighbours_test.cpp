// ARP and IPv6 neighbour discovery.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

const MacAddress stranger_mac{2, 0, 0, 0, 0, 0x33};

Bytes from_hex(std::string_view text) {
    Bytes bytes;
    for (std::size_t at = 0; at < text.size(); at += 2) {
        bytes.push_back(
            static_cast<std::byte>(std::stoi(std::string(text.substr(at, 2)), nullptr, 16)));
    }
    return bytes;
}

class Neighbours : public Script {
protected:
    Neighbours() : Script(config()) {}

    static EngineConfig config() {
        EngineConfig config = config_for(1);
        config.mac = {2, 0, 0, 0, 0, 0x11};
        return config;
    }
    Reachability resolve(const Gid& address) {
        return host.engine.resolve({.destination = address}, network.now());
    }
    MacAddress destination_mac() const { return wire::load<MacAddress>(frames.at(0).data()); }
};

// The frames in hex were made with scapy.
TEST_F(Neighbours, AnArpRequestForOurAddressIsAnsweredAndRemembered) {
    give_frames({from_hex(
        "ffffffffffff02000000003308060001080006040001020000000033c6120003000000000000c6120001")});
    sent();
    EXPECT_EQ(frames,
              std::vector<Bytes>{from_hex("0200000000330200000000110806000108000604000202000000001"
                                          "1c6120001020000000033c6120003")});
    EXPECT_EQ(resolve(address_of(3)), Reachability::resolved);
}

TEST_F(Neighbours, ASolicitationForOurAddressIsAnsweredAndRemembered) {
    Bytes solicitation = from_hex(
        "3333ff00000102000000003386dd6000000000203afffd000198001800000000000000000003ff02000000"
        "00000000000001ff00000187007a0500000000fd0001980018000000000000000000010101020000000033");
    give_frames({solicitation});
    sent();
    EXPECT_EQ(
        frames,
        std::vector<Bytes>{from_hex(
            "02000000003302000000001186dd6000000000203afffd000198001800000000000000000001fd00019800"
            "18000000000000000000038800177b60000000fd000198001800000000000000000001020102000000001"
            "1")});
    EXPECT_EQ(resolve(address_of(3, true)), Reachability::resolved);

    solicitation.back() ^= std::byte{1};  // against the checksum
    give_frames({solicitation});
    sent();
    EXPECT_TRUE(frames.empty());
}

TEST_F(Neighbours, AQuestionAboutAnotherHostIsIgnored) {
    for (const bool ipv6 : {false, true}) {
        give_neighbour_message({true, stranger_mac, address_of(3, ipv6), address_of(4, ipv6)});
    }
    sent();
    EXPECT_TRUE(frames.empty());
}

TEST_F(Neighbours, AQpWaitsForTheAnswerAndSpendsNoRetries) {
    const std::array questions{
        from_hex(
            "ffffffffffff02000000001108060001080006040001020000000011c6120001000000000000c6120003"),
        from_hex(
            "3333ff00000302000000001186dd6000000000203afffd000198001800000000000000000001ff02000000"
            "00000000000001ff00000387007a2500000000fd000198001800000000000000000003010102000000001"
            "1")};
    attributes.retry_count = 0;
    for (const bool ipv6 : {false, true}) {
        attributes.path = {address_of(3, ipv6), 0, ipv6};
        open().post({1});
        EXPECT_EQ(sent(100ms), "");
        EXPECT_EQ(frames, std::vector(2, questions[ipv6]));
        give_neighbour_message({false, stranger_mac, address_of(3, ipv6), address_of(1, ipv6)});
        EXPECT_EQ(sent(), "send_only 0");
        EXPECT_EQ(destination_mac(), stranger_mac);
        sent(1s);
    }
}

TEST_F(Neighbours, AnAbsentPeerEndsInRetriesExceededAndMayComeLater) {
    int changes = 0;
    host.neighbours_hook = [&] { ++changes; };
    attributes.path.destination = address_of(3);
    Qp& qp = open();
    qp.post({1});
    EXPECT_EQ(sent(2s), "");
    EXPECT_EQ(completed(qp.send_cq), "1 retries_exceeded");
    EXPECT_EQ(counters().tx_unreachable, 8U);
    EXPECT_EQ(resolve(address_of(3)), Reachability::unreachable);
    give_neighbour_message({true, stranger_mac, address_of(3), address_of(3)});
    EXPECT_EQ(resolve(address_of(3)), Reachability::resolved);
    EXPECT_EQ(changes, 2);
}

TEST_F(Neighbours, ASilentPeerIsAskedForAgainAndItsNewAddressIsUsed) {
    sent(1s);
    open().post({1});
    sent(ack_timeout + slack);
    EXPECT_EQ(wire::EthernetFrame::parse(frames.at(1))->type, wire::ether_type_arp);
    give_neighbour_message({false, stranger_mac, address_of(2), address_of(1)});
    EXPECT_EQ(sent(ack_timeout + slack), "send_only 0");
    EXPECT_EQ(destination_mac(), stranger_mac);
}

TEST_F(Neighbours, APortThatComesUpAnnouncesEachAddress) {
    host.engine.handle_port_up();
    sent();
    ASSERT_EQ(frames.size(), 2U);
    for (const bool ipv6 : {false, true}) {
        EXPECT_EQ(
            wire::parse_neighbour_message(*wire::EthernetFrame::parse(frames[ipv6])).value().sender,
            address_of(1, ipv6));
    }
}

TEST_F(Neighbours, MoreNeighboursThanTheTableHoldsDoNotStopAQp) {
    Qp& qp = open();
    for (unsigned number = 3; number != 255; ++number) {
        give_neighbour_message({true, stranger_mac, address_of(number), address_of(1)});
        sent();
    }
    qp.post({1});
    sent();
    give_neighbour_message({false, config_for(2).mac, address_of(2), address_of(1)});
    EXPECT_EQ(sent(ack_timeout / 2), "send_only 0");
    EXPECT_EQ(destination_mac(), config_for(2).mac);
}

}  // namespace
}  // namespace uroce::test
