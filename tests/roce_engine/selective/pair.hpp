// Two links that have selective repeat, with a path between them that loses what a test names.
#pragma once

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {

inline EngineConfig selective_config(unsigned number) {
    EngineConfig config = config_for(number);
    config.recovery = abi::Recovery::selective;
    config.min_ack_timeout = EngineConfig{}.min_ack_timeout;
    return config;
}

class SelectivePair : public testing::Test {
protected:
    static constexpr std::uint32_t buffer_bytes = 256 * mtu;

    explicit SelectivePair(const EngineConfig& server_config = selective_config(2))
        : b(network, server_config) {
        network.filter = [this](const Engine& sender, Bytes& frame) {
            const std::optional<wire::Packet> packet = packet_in(frame);
            if (!packet) return true;
            const std::string name = name_of(*packet);
            (&sender == &a.engine ? from_client : from_server).push_back(name);
            if (watch) watch(name, frame);
            const auto doomed = std::ranges::find(to_lose, name);
            if (doomed == to_lose.end()) return true;
            to_lose.erase(doomed);
            return false;
        };
    }

    static std::string name_of(const wire::Packet& packet) {
        if (packet.opcode() == wire::report_opcode) return "report";
        return wire::is_offer(packet) ? "offer" : describe(packet);
    }

    // Afterwards the client is selective, and its next PSN is 0.
    void agree() {
        attributes.send_psn = (Psn() - 2).value();
        connect(client, server, attributes);
        for (int i = 0; i != 2; ++i) {
            client.post({.opcode = WorkOpcode::write});
            ASSERT_EQ(finish(1), "0 success");
        }
        ASSERT_TRUE(server.pair.responder.is_selective());
        from_client.clear();
        from_server.clear();
    }

    // From packet `from` of the two buffers on.
    void post(std::uint64_t id, WorkOpcode opcode, std::uint32_t packets, std::uint32_t from = 0) {
        const bool reads = opcode == WorkOpcode::read;
        client.post({.id = id,
                     .opcode = opcode,
                     .sges = {(reads ? local_target : local_source).sge(from * mtu, packets * mtu)},
                     .remote = (reads ? remote_source : remote_target).remote(from * mtu)});
    }

    // Runs until the client has nothing outstanding, and describes its completions.
    std::string finish(std::uint32_t requests) {
        const std::uint32_t end = client.pair.sends.head() + requests;
        EXPECT_TRUE(network.run_until([&] { return client.pair.sends.head() == end; }));
        return completed(client.send_cq);
    }

    static std::size_t count(const std::vector<std::string>& names, const std::string& name) {
        return std::ranges::count(names, name);
    }

    sim::Network network;
    Host a{network, selective_config(1)};
    Host b;
    Qp& client = a.make_qp({.depth = 256});
    Qp& server = b.make_qp();
    Buffer& local_source = patterned_buffer(a, buffer_bytes);
    Buffer& local_target = a.make_buffer(buffer_bytes);
    Buffer& remote_source = patterned_buffer(b, buffer_bytes);
    Buffer& remote_target = b.make_buffer(buffer_bytes, {.reach = Reach::copied});
    abi::QpAttributes attributes = usual_attributes();

    std::vector<std::string> from_client;
    std::vector<std::string> from_server;
    std::vector<std::string> to_lose;  // each once
    std::function<void(const std::string& name, Bytes& frame)> watch;
};

}  // namespace uroce::test
