// Our messages against other people's: captures of Linux and of hardware, and tshark's decoder.
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tests/roce_engine/support/captures.hpp"
#include "tests/roce_engine/support/frames.hpp"
#include "two_managers.hpp"

namespace uroce::cm::test {
namespace {

namespace fs = std::filesystem;
using abi::QpType;

const fs::path captures = uroce::test::rxe_folder();

// As their receivers get them: `path.destination` is the sender.
std::vector<ManagementDatagram> datagrams_in(const fs::path& capture) {
    std::vector<ManagementDatagram> datagrams;
    for (const sim::Bytes& frame : uroce::test::read_capture(capture)) {
        const wire::Packet packet = uroce::test::packet_in(frame).value();
        if (packet.destination_qpn() != Qpn::management) continue;
        datagrams.push_back({{.destination = packet.source(), .source_index = packet.is_ipv6()},
                             wire::load<Mad>(packet.payload().data())});
    }
    return datagrams;
}

using Captures = TwoManagers;

TEST_F(Captures, OfLinuxAreWrittenBackBitForBit) {
    std::set<std::size_t> kinds;
    for (const char* name : {"cm_rping_full", "ipv6_cm_rping", "cm_reject_no_listener",
                             "cm_sidr_udaddy", "cm_sidr_no_listener"}) {
        for (const ManagementDatagram& datagram :
             datagrams_in(captures / (name + std::string(".pcap")))) {
            const Envelope envelope = parse(datagram.mad).value();
            EXPECT_EQ(encode(envelope), datagram.mad) << name;
            kinds.insert(envelope.message.index());
        }
    }
    EXPECT_EQ(kinds.size(), std::variant_size_v<Message> - 1);  // Linux sent no MRA
}

TEST_F(Captures, WithNoListenerGetTheAnswersThatLinuxGave) {
    for (const char* name : {"cm_reject_no_listener.pcap", "cm_sidr_no_listener.pcap"}) {
        const auto linux_sent = datagrams_in(captures / name);
        server.manager.handle(linux_sent.at(0), now);
        ASSERT_FALSE(server.outbox.empty());
        EXPECT_EQ(server.outbox.back().mad, linux_sent.at(1).mad) << name;
    }
}

TEST_F(Captures, OfUdaddyGetTheAnswerThatLinuxGave) {
    const auto linux_sent = datagrams_in(captures / "cm_sidr_udaddy.pcap");
    server.program.listen({any_ipv4, port}, QpType::ud);
    server.manager.handle(linux_sent.at(0), now);
    passive = server.program.expect(Type::connect_request).id;
    server.program.must(abi::CmAccept{passive, {.qpn = 0x1a}});
    EXPECT_EQ(server.sent<SidrRep>().mad, linux_sent.at(1).mad);
}

TEST_F(Captures, OfRpingShowTheReqAndRepThatWeSend) {
    for (const bool ipv6 : {false, true}) {
        const auto linux_sent =
            datagrams_in(captures / (ipv6 ? "ipv6_cm_rping.pcap" : "cm_rping_full.pcap"));
        const auto their_req = message_in<Req>(linux_sent.at(0));
        const auto their_rep = message_in<Rep>(linux_sent.at(1));
        const abi::CmAddress target{their_req.remote_gid,
                                    static_cast<std::uint16_t>(their_req.service_id)};
        server.program.listen(target);
        server.manager.handle(linux_sent[0], now);
        const CmEvent request = server.program.expect(Type::connect_request);
        const abi::CmAddress source = server.program.must(abi::CmQuery{request.id}).destination;
        EXPECT_EQ(source.ip, ipv6 ? client.ipv6 : client.ipv4);

        // Ids and PSNs are random, and all the rest must be the same.
        abi::CmParameters offer = request.parameters;
        active = client.program.route(source, target, QpType::rc,
                                      {.has_ack_timeout = 1, .ack_timeout = 19});
        client.program.must(abi::CmConnect{active, offer});
        Req our_req = client.sent_message<Req>();
        our_req.local_id = their_req.local_id;
        our_req.starting_psn = their_req.starting_psn;
        EXPECT_EQ(encode({0, our_req}), encode({0, their_req}));

        offer.qpn = their_rep.qpn;
        server.program.must(abi::CmAccept{request.id, offer});
        Rep our_rep = server.sent_message<Rep>();
        our_rep.local_id = their_rep.local_id;
        our_rep.starting_psn = their_rep.starting_psn;
        EXPECT_EQ(encode({0, our_rep}), encode({0, their_rep}));
    }
}

TEST_F(Captures, OfHardwareConnect) {
    const fs::path folder = uroce::test::hardware_folder();
    const fs::path capture = folder / "hw_mellanox_vlan_cm_send_ack.pcap";
    if (!fs::exists(capture)) GTEST_SKIP() << "no hardware captures in " << folder;

    auto hardware_sent = datagrams_in(capture);
    const auto their_req = message_in<Req>(hardware_sent.at(0));
    server.program.listen({any_ipv4, static_cast<std::uint16_t>(their_req.service_id)});
    server.manager.handle(hardware_sent[0], now);
    const CmEvent request = server.program.expect(Type::connect_request);
    EXPECT_EQ(request.parameters.responder_resources, 16);
    const abi::CmRoute route = server.program.must(abi::CmQuery{request.id});
    EXPECT_EQ(route.destination.ip, their_req.local_gid);
    EXPECT_EQ(route.path.flow_label, (route.destination.port * 31U + route.source.port) & 0xfffff);
    EXPECT_EQ(route.path_mtu_bytes, 1024U);

    server.program.must(abi::CmAccept{request.id, server_qp});
    Rtu rtu = message_in<Rtu>(hardware_sent.at(1));
    rtu.remote_id = server.sent_message<Rep>().local_id;
    server.receive(rtu, their_req.local_gid);
    server.program.expect(Type::established);
}

TEST_F(Captures, WithAnyBitFlippedDoNoHarm) {
    establish();
    client.program.must(abi::CmDisconnect{active});
    for (const ManagementDatagram& original : {req, rep, client.sent<Dreq>()}) {
        for (std::size_t bit = 0; bit < 8 * original.mad.size(); ++bit) {
            ManagementDatagram damaged = original;
            damaged.mad[bit / 8] ^= std::byte{1} << bit % 8;
            server.receive(damaged, client);
            client.receive(damaged, server);
        }
    }
    EXPECT_GE(server.manager.counters().malformed, 3 * 32U);
    for (Host* host : {&client, &server}) host->program.die();
    pass(20min);
    EXPECT_EQ(client.manager.connection_count() + server.manager.connection_count(), 0U);
}

using Fields = std::map<std::string, std::string>;

// Has an engine put messages in frames, and tshark take them apart.
class Tshark : public testing::Test, EngineHost {
protected:
    void add(const Message& message, const Fields& expected) {
        engine_.send_management({{.destination = address_, .hop_limit = 64}, encode({1, message})});
        expectations_.push_back(expected);
    }

    void check() {
        if (std::system("command -v tshark >/dev/null") != 0) GTEST_SKIP() << "no tshark";
        const std::string path = testing::TempDir() + "cm-" + std::to_string(::getpid()) + ".pcap";
        write_capture(path);
        std::set<std::string> names;
        for (const Fields& fields : expectations_) {
            for (const auto& field : fields) names.insert(field.first);
        }
        std::string command = "tshark -r - -T fields";
        for (const std::string& name : names) command += " -e infiniband.cm." + name;
        std::FILE* output = ::popen((command + " <'" + path + "'").c_str(), "r");
        for (const Fields& fields : expectations_) {
            for (const std::string& name : names) {
                const std::string value = read_field(output);
                // Private data is compared by its start.
                if (fields.contains(name)) {
                    const std::string& expected = fields.at(name);
                    EXPECT_EQ(name.ends_with("private") ? value.substr(0, expected.size()) : value,
                              expected)
                        << name;
                }
            }
        }
        EXPECT_EQ(::pclose(output), 0);
        fs::remove(path);
    }

private:
    void on_management(const ManagementDatagram&) override {}

    void write_capture(const std::string& path) {
        std::ofstream file(path, std::ios::binary);
        const auto put = [&](std::initializer_list<std::uint32_t> words) {
            file.write(reinterpret_cast<const char*>(std::data(words)), 4 * std::ssize(words));
        };
        put({0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
        std::vector<std::byte> buffer(wire::max_frame_bytes);
        Frame frame{buffer.data(), 0};
        while (engine_.poll_frames({&frame, 1}, Time{}) == 1) {
            put({0, 0, frame.length, frame.length});
            file.write(reinterpret_cast<const char*>(frame.data), frame.length);
        }
    }

    static std::string read_field(std::FILE* output) {
        std::string value;
        for (int c = 0; (c = std::fgetc(output)) != EOF && c != '\t' && c != '\n';) {
            value += static_cast<char>(c);
        }
        return value;
    }

    const Gid address_ = ip("198.18.0.1");
    Engine engine_{{.addresses = {{address_, 120}}, .loopback = true}, *this};
    std::vector<Fields> expectations_;
};

// Every value differs from its neighbours'. tshark 4.0 misreads the flow label and the rate, which
// the captures cover, and has no decoder for MRA or SIDR.
TEST_F(Tshark, DecodesOurMessagesFieldForField) {
    Req req{.local_id = 0x01020304,
            .service_id = service_id(Space::tcp, 7174),
            .guid = {1, 2, 3, 4, 5, 6, 7, 8},
            .qpn = 0xabcdef,
            .starting_psn = 0x123456,
            .responder_resources = 3,
            .initiator_depth = 4,
            .remote_response_timeout = 21,
            .local_response_timeout = 19,
            .max_cm_retries = 13,
            .transport = Transport::uc,
            .extended_transport = 2,
            .flow_control = 1,
            .retry_count = 5,
            .rnr_retry = 6,
            .srq = 1,
            .path_mtu = 4,
            .pkey = 0xfffe,
            .local_lid = 7,
            .remote_lid = 8,
            .local_gid = ip("198.18.0.1"),
            .remote_gid = ip("198.18.0.2"),
            .traffic_class = 104,
            .hop_limit = 63,
            .service_level = 3,
            .ack_timeout = 17};
    *std::ranges::copy(encode(IpHeader{{req.local_gid, 0xaffa}, req.remote_gid}),
                       req.private_data.begin())
         .out = 0x5a;
    add(req, {{"req", "0x01020304"},
              {"req.serviceid.protocol", "0x06"},
              {"req.serviceid.dport", "0x1c06"},
              {"req.localcaguid", "0x0102030405060708"},
              {"req.localqpn", "0xabcdef"},
              {"req.startpsn", "0x123456"},
              {"req.responderres", "0x03"},
              {"req.initdepth", "0x04"},
              {"req.remoteresptout", "0x15"},
              {"req.localresptout", "0x13"},
              {"req.maxcmretr", "0x0d"},
              {"req.transpsvctype", "0x01"},
              {"req.ext_transport", "0x02"},
              {"req.e2eflowctrl", "0x01"},
              {"req.retrcount", "0x05"},
              {"req.rnrretrcount", "0x06"},
              {"req.srq", "0x01"},
              {"req.pppmtu", "0x04"},
              {"req.pkey", "0xfffe"},
              {"req.prim_locallid", "7"},
              {"req.prim_remotelid", "8"},
              {"req.prim_localgid_ipv4", "198.18.0.1"},
              {"req.prim_remotegid_ipv4", "198.18.0.2"},
              {"req.prim_tfcclass", "0x68"},
              {"req.prim_hoplim", "0x3f"},
              {"req.prim_sl", "0x03"},
              {"req.prim_localacktout", "0x11"},
              {"req.ip_cm.ipv", "0x04"},
              {"req.ip_cm.sport", "0xaffa"},
              {"req.ip_cm.sip4", "198.18.0.1"},
              {"req.ip_cm.dip4", "198.18.0.2"},
              {"req.ip_cm.private", "5a00"}});
    add(Rep{1, 2, 0xfedcba, 0x0a0b0c, 0x654321, 9, 10, 15, 1, 5, 1, req.guid, {0x5b}},
        {{"rep", "0x00000001"},
         {"rep.remotecommid", "0x00000002"},
         {"rep.localqpn", "0xfedcba"},
         {"rep.localeecn", "0x0a0b0c"},
         {"rep.startpsn", "0x654321"},
         {"rep.respres", "0x09"},
         {"rep.initdepth", "0x0a"},
         {"rep.tgtackdelay", "0x0f"},
         {"rep.e2eflowctrl", "0x01"},
         {"rep.rnrretrcount", "0x05"},
         {"rep.srq", "0x01"},
         {"rep.localcaguid", "0x0102030405060708"},
         {"rep.private", "5b00"}});
    add(Rtu{3, 4, {0x5c}}, {{"rtu.localcommid", "0x00000003"},
                            {"rtu.remotecommid", "0x00000004"},
                            {"rtu.private", "5c00"}});
    add(Rej{5, 6, Subject::rep, RejectReason::consumer, 2, {}, {0x5d}},
        {{"rej.localcommid", "0x00000005"},
         {"rej.remotecommid", "0x00000006"},
         {"rej.msgrej", "0x01"},
         {"rej.rejinfolen", "0x02"},
         {"rej.reason", "0x001c"},
         {"rej.private", "5d00"}});
    add(Dreq{7, 8, 0xabcdef}, {{"dreq.localcommid", "0x00000007"},
                               {"dreq.remotecommid", "0x00000008"},
                               {"req.remoteqpneecn", "0xabcdef"}});
    add(Drep{9, 10}, {{"drsp.localcommid", "0x00000009"}, {"drsp.remotecommid", "0x0000000a"}});
    check();
}

}  // namespace
}  // namespace uroce::cm::test
