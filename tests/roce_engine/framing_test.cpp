// What the engine puts in the headers that it sends, and what it lets pass in those it receives.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

class Framing : public Script {
protected:
    std::uint16_t field(std::size_t at) const {
        return wire::load_be<std::uint16_t>(&frames.at(0)[at]);
    }

    // Whether a WRITE to a new QP is carried out after `edit`.
    bool accepted(const std::function<void(Bytes&)>& edit) {
        Bytes frame = frame_for(open(), {Code::write_only, 0});
        edit(frame);
        give_frames({frame});
        return sent().ends_with("ack 0");  // after a CNP, if the edit was a mark
    }
    bool accepted_after_flip(std::size_t at, unsigned bits, bool reseal) {
        return accepted([=](Bytes& frame) {
            const Bytes icrc = slice(frame, frame.size() - 4, 4);
            frame[at] ^= static_cast<std::byte>(bits);
            frame = resealed(frame);
            if (!reseal) std::copy(icrc.begin(), icrc.end(), frame.end() - 4);
        });
    }
    bool changes_freely(std::size_t at, unsigned bits) {
        return accepted_after_flip(at, bits, false);
    }
    bool may_differ(std::size_t at, unsigned bits) { return accepted_after_flip(at, bits, true); }
};

TEST_F(Framing, Ipv4HeadersAreAsHardwareSendsThem) {
    attributes.path.traffic_class = 0x68;
    open().post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");
    EXPECT_EQ(wire::load<MacAddress>(frames[0].data()), config_for(2).mac);
    EXPECT_EQ(field(ip_at) & 0xfffc, 0x4568);
    EXPECT_EQ(field(ip_at + 6), 0x4000);  // DF
    EXPECT_EQ(field(ip_at + 8), 64 << 8 | 17);
    EXPECT_EQ(field(udp_at + 2), 4791);
    EXPECT_EQ(field(udp_at + 6), 0);
    EXPECT_EQ(field(bth_at), 0x0440);  // MigReq
    EXPECT_EQ(packet(0).pkey(), 0xffff);
    EXPECT_EQ(packet(0).destination_qpn(), Qpn{peer_qpn});
}

TEST_F(Framing, Ipv6CarriesTheFlowLabelAndItChoosesThePort) {
    attributes.path = {address_of(2, true), 0x12345, 1, 9, 0x68};
    open().post(work(1, WorkOpcode::send, 8));
    EXPECT_EQ(sent(), "send_only 0");
    EXPECT_EQ(wire::load_be<std::uint32_t>(&frames[0][ip_at]) & ~0x300000U, 0x66812345U);
    EXPECT_EQ(field(ip_at + 6), 17 << 8 | 9);
    EXPECT_EQ(packet(0).source(), address_of(1, true));
    EXPECT_EQ(field(ip_at + 40), 0xc000 | (0x2345 ^ 0x4));
}

TEST(SourcePort, MatchesLinux) {
    EXPECT_EQ(wire::source_port(0, Qpn{0x11}, Qpn{0xc4}), 0xcd04);
    EXPECT_EQ(wire::source_port((0xaffa * 31 + 0x6b13) & 0xfffff, Qpn{1}, Qpn{1}), 0xfa4f);
}

TEST_F(Framing, OnlyTheLastPacketIsShortOrPadded) {
    for (std::uint32_t bytes = 256; bytes <= 4096; bytes *= 2) {
        attributes.path_mtu_bytes = bytes;
        open().post(work(1, WorkOpcode::send, 2 * bytes + 1));
        EXPECT_EQ(sent(), "send_first 0, send_middle 1, send_last 2");
        EXPECT_EQ(frames[0].size(), extensions_at + bytes + 4);
        EXPECT_EQ(frames[1].size(), extensions_at + bytes + 4);
        EXPECT_EQ(slice(frames[2], extensions_at + 1, 3), Bytes(3));
    }
}

TEST_F(Framing, OnlyReliableQpsAskForAcks) {
    for (const QpType type : {QpType::rc, QpType::xrc_send, QpType::uc, QpType::ud}) {
        open({type}).post(work(1, WorkOpcode::send, 8));
        EXPECT_EQ(sent(), "send_only 0");
        EXPECT_EQ(packet(0).ack_requested(), type == QpType::rc || type == QpType::xrc_send);
    }
}

TEST_F(Framing, SwitchesMayChangeTheMaskedIpv4Fields) {
    for (const std::size_t at : {ip_at + 1, ip_at + 8, udp_at + 6, udp_at + 7, bth_at + 4}) {
        EXPECT_TRUE(changes_freely(at, 0xff)) << at;
    }
    EXPECT_EQ(counters().np_ecn_marked_roce_packets, 1U);
}

TEST_F(Framing, SwitchesMayChangeTheMaskedIpv6Fields) {
    attributes.path = {address_of(2, true), 0, 1};
    EXPECT_TRUE(changes_freely(ip_at, 0x0f));
    for (const std::size_t at : {1, 2, 3, 7, 46, 47, 52}) {
        EXPECT_TRUE(changes_freely(ip_at + at, 0xff)) << at;
    }
}

TEST_F(Framing, IdDfPortMigReqAndReservedBitsAreFreeButCovered) {
    const std::vector<std::pair<std::size_t, unsigned>> fields{{ip_at + 4, 0xff},
                                                               {ip_at + 6, 0x40},
                                                               {udp_at, 0xff},
                                                               {bth_at + 1, 0x40},
                                                               {bth_at + 8, 0x7f}};
    for (const auto& [at, bits] : fields) {
        EXPECT_TRUE(may_differ(at, bits)) << at;
        EXPECT_FALSE(changes_freely(at, bits)) << at;
    }
    EXPECT_EQ(counters().rx_icrc_encapsulated, fields.size());
}

TEST_F(Framing, EthernetPaddingAndAPriorityTagAreSteppedOver) {
    EXPECT_TRUE(accepted([](Bytes& frame) { frame.resize(frame.size() + 7, std::byte{0x55}); }));
    EXPECT_TRUE(accepted([](Bytes& frame) {
        frame.insert(frame.begin() + 12, {std::byte{0x81}, {}, std::byte{0x60}, std::byte{0}});
    }));
}

TEST_F(Framing, FramesOfAnotherVlanAreDropped) {
    EXPECT_FALSE(accepted([](Bytes& frame) {
        frame.insert(frame.begin() + 12, {std::byte{0x81}, {}, std::byte{0x60}, std::byte{5}});
    }));
}

TEST_F(Framing, FramesForOthersAreDroppedAndCounted) {
    EXPECT_FALSE(may_differ(5, 0x80));           // Ethernet address
    EXPECT_FALSE(may_differ(ip_at + 6, 0x20));   // a fragment
    EXPECT_FALSE(may_differ(udp_at + 3, 0x01));  // port
    EXPECT_EQ(counters().rx_roce_packets, 0U);
    EXPECT_FALSE(may_differ(ip_at + 15, 0x80));  // not the QP's peer
    EXPECT_FALSE(may_differ(ip_at + 19, 0x80));  // not our address
    EXPECT_FALSE(may_differ(bth_at, 0x20));      // UC for an RC QP
    EXPECT_FALSE(may_differ(bth_at + 5, 0x80));  // QP number
    EXPECT_EQ(counters().rx_no_qp, 4U);
    EXPECT_FALSE(may_differ(bth_at + 3, 0x01));
    EXPECT_EQ(counters().rx_bad_pkey, 1U);
    EXPECT_TRUE(may_differ(bth_at + 2, 0x80));  // a limited member of our partition
}

TEST_F(Framing, MalformedFramesAreDroppedAndCounted) {
    EXPECT_FALSE(may_differ(bth_at + 1, 0x01));  // transport version
    EXPECT_FALSE(may_differ(bth_at + 1, 0x30));  // pad with no payload
    EXPECT_FALSE(accepted([](Bytes& frame) { frame[ip_at + 10] ^= std::byte{1}; }));
    EXPECT_EQ(counters().rx_malformed, 3U);
    for (std::size_t length = 1; length != extensions_at + 20; ++length) {
        EXPECT_FALSE(accepted([=](Bytes& frame) { frame.resize(length); })) << length;
    }
}

}  // namespace
}  // namespace uroce::test
