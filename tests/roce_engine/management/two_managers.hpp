// Two connection managers in virtual time. A test carries each datagram across, or loses it.
#pragma once

#include <bit>
#include <deque>

#include "program.hpp"

namespace uroce::cm::test {

using namespace std::chrono_literals;

inline constexpr std::uint16_t port = 7174;
inline constexpr abi::CmParameters client_qp{
    .qpn = 0x11, .responder_resources = 2, .initiator_depth = 5, .retry_count = 6, .rnr_retry = 3};
inline constexpr abi::CmParameters server_qp{
    .qpn = 0xc4, .responder_resources = 4, .initiator_depth = 1, .rnr_retry = 7};

class Host : public IdsHost, public DatagramSender {
public:
    Host(const std::string& number, const Time& now)
        : ipv4(ip("198.18.0." + number)),
          ipv6(ip("fd00:198:18::" + number)),
          link{.max_path_mtu_bytes = 1024,
               .address_count = 2,
               .guid = std::bit_cast<std::uint64_t>(Bytes<8>{0, 0, 0, 0xff, 0xfe, 0, 0, ipv4[15]}),
               .addresses = {{{ipv4}, {ipv6}}}},
          manager(*this, *this, link, Randomness(ipv4[15])),
          program(manager, now),
          now_(now) {}
    virtual ~Host() = default;

    void send(const ManagementDatagram& datagram) override { outbox.push_back(datagram); }
    Reachability resolve(const AddressPair&) override { return neighbours; }
    void wake(Handle channel) override { awake.insert(channel); }
    void lull(Handle channel) override { awake.erase(channel); }

    // Takes the oldest datagram off the wire, and checks what it is.
    template <typename Kind>
    ManagementDatagram sent() {
        ManagementDatagram datagram{};
        EXPECT_FALSE(outbox.empty()) << "no message 0x" << std::hex << Kind::attribute;
        if (outbox.empty()) return datagram;
        datagram = outbox.front();
        outbox.pop_front();
        EXPECT_TRUE(std::holds_alternative<Kind>(parse(datagram.mad).value().message))
            << "not message 0x" << std::hex << Kind::attribute;
        return datagram;
    }

    template <typename Kind>
    Kind sent_message() {
        return std::get<Kind>(parse(sent<Kind>().mad).value().message);
    }

    void receive(ManagementDatagram datagram, const Host& sender) {
        datagram.path.destination = sender.link.addresses[datagram.path.source_index].gid;
        manager.handle(datagram, now_);
    }

    void receive(const Message& message, const Gid& sender) {
        manager.handle({{.destination = sender}, encode({1, message})}, now_);
    }

    Gid ipv4;
    Gid ipv6;
    abi::LinkInfo link;
    Reachability neighbours = Reachability::resolved;
    std::deque<ManagementDatagram> outbox;
    std::set<Handle> awake;  // channels
    Manager manager;
    Program program;

private:
    const Time& now_;
};

class TwoManagers : public testing::Test {
protected:
    template <typename Kind>
    ManagementDatagram to_server() {
        const ManagementDatagram datagram = client.sent<Kind>();
        server.receive(datagram, client);
        return datagram;
    }

    template <typename Kind>
    ManagementDatagram to_client() {
        const ManagementDatagram datagram = server.sent<Kind>();
        client.receive(datagram, server);
        return datagram;
    }

    Time next_deadline() const {
        return std::min(client.manager.next_deadline(), server.manager.next_deadline());
    }

    void pass(Time duration) {
        const Time end = now + duration;
        while (next_deadline() <= end) {
            now = next_deadline();
            client.manager.handle_timeout(now);
            server.manager.handle_timeout(now);
        }
        now = end;
    }

    // Each step takes up where the one above it left off. Its last message is still on the wire.

    void send_req(const abi::CmParameters& parameters = client_qp) {
        active = client.program.route({client.ipv4}, {server.ipv4, port});
        client.program.must(abi::CmConnect{active, parameters});
    }

    void send_rep() {
        listener = server.program.listen({any_ipv4, port});
        send_req();
        req = to_server<Req>();
        passive = server.program.expect(Type::connect_request).id;
        server.program.must(abi::CmAccept{passive, server_qp});
    }

    void send_rtu() {
        send_rep();
        rep = to_client<Rep>();
        client.program.expect(Type::connect_response);
        client.program.must(abi::CmAccept{active});
    }

    void establish() {
        send_rtu();
        to_server<Rtu>();
        server.program.expect(Type::established);
    }

    Time now = 1s;
    Host client{"1", now};
    Host server{"2", now};
    Handle listener = 0;
    Handle active = 0;
    Handle passive = 0;
    ManagementDatagram req{};
    ManagementDatagram rep{};
};

class Listening : public TwoManagers {
protected:
    void request(std::uint32_t count) {
        for (std::uint32_t index = 0; index < count; ++index) send_req({.qpn = ++last_qpn});
        while (!client.outbox.empty()) to_server<Req>();
    }

    std::uint32_t last_qpn = 0;
};

template <typename Kind>
Kind message_in(const ManagementDatagram& datagram) {
    return std::get<Kind>(parse(datagram.mad).value().message);
}

}  // namespace uroce::cm::test
