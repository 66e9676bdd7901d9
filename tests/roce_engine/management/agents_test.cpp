// Programs' management agents, with the test as the network.
#include "roce_engine/management/agents.hpp"

#include <endian.h>
#include <gtest/gtest.h>

#include <cstring>

#include "common/os/errors.hpp"
#include "common/os/message_socket.hpp"

namespace uroce::mad {
namespace {

using namespace std::chrono_literals;

constexpr std::uint8_t ping_class = 0x32;
constexpr std::uint32_t ping_oui = 0x001405;
constexpr std::uint16_t own_lid = 1;
constexpr Time start = 1s;

constexpr Gid address(std::uint8_t host) {
    return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, 0, host};
}

abi::LinkInfo link_with(std::uint16_t lid) {
    abi::LinkInfo link{.address_count = 2, .lid = lid};
    link.addresses[0].gid = address(1);
    link.addresses[1].gid = address(2);
    return link;
}

abi::MadRegistration serving(std::uint64_t methods, std::uint32_t oui = ping_oui) {
    return {{methods, 0}, 1, oui, ping_class, 1};
}

const abi::MadRegistration client = serving(0);
const abi::MadRegistration server = serving(1U << method::get);

abi::MadRecord ping(std::uint64_t transaction = 7, std::uint8_t how = method::get) {
    abi::MadRecord record{{.timeout_ms = 100, .qpn = htobe32(1), .lid = htobe16(own_lid)},
                          {std::byte{1}, std::byte{ping_class}, std::byte{1}, std::byte{how}}};
    wire::store_be(&record.mad[offset::transaction], transaction);
    wire::store_be(&record.mad[offset::oui], ping_oui << 8);
    return record;
}

ManagementDatagram response_to(ManagementDatagram request) {
    request.mad[offset::method] |= std::byte{method::response_bit};
    return request;
}

struct Program final : Node {
    bool deliver(std::span<const std::byte> record) override {
        if (is_full) return false;
        std::memcpy(&read.emplace_back(), record.data(), record.size());
        last_size = record.size();
        return true;
    }
    void explain(const char* refusal) override { explanation = refusal; }

    std::vector<abi::MadRecord> read;
    std::size_t last_size = 0;
    std::string explanation;
    bool is_full = false;
};

class AgentsTest : public testing::Test {
protected:
    void post(Program& program, const abi::MadRecord& record) {
        agents.post(program, bytes_of(record), start);
    }

    ManagementDatagram sent() {
        EXPECT_EQ(agents.outbox.size(), 1U);
        return std::exchange(agents.outbox, {}).at(0);
    }

    int refusal(const abi::MadRegistration& registration) {
        try {
            agents.add(b, registration);
            return 0;
        } catch (const Error& error) {
            EXPECT_STRNE(error.what(), "");
            return error.number();
        }
    }

    template <typename Edit>
    int refusal_with(Edit edit) {
        abi::MadRegistration registration = client;
        edit(registration);
        return refusal(registration);
    }

    // Of a ping that `edit` has spoilt.
    template <typename Edit>
    std::uint32_t status_with(Edit edit) {
        abi::MadRecord record = ping();
        edit(record);
        post(a, record);
        EXPECT_TRUE(agents.outbox.empty());
        EXPECT_NE(std::exchange(a.explanation, ""), "");
        return std::exchange(a.read, {}).at(0).header.status;
    }

    Agents agents{link_with(own_lid), Randomness(1)};
    Program a;
    Program b;
};

TEST_F(AgentsTest, ARequestReachesItsServerAndTheResponseItsSender) {
    agents.add(a, client);
    agents.add(b, client);
    const std::uint32_t number = agents.add(b, server);
    post(a, ping());
    agents.handle(sent());
    ASSERT_EQ(b.read.size(), 1U);
    abi::MadRecord pong = b.read[0];
    EXPECT_EQ(pong.header.id, number);
    EXPECT_EQ(be16toh(pong.header.lid), own_lid);
    EXPECT_EQ(pong.header.grh_present, 0);
    EXPECT_EQ(pong.header.length, sizeof pong);

    pong.mad[offset::method] |= std::byte{method::response_bit};
    pong.mad.back() = std::byte{9};
    pong.header.timeout_ms = 100;
    post(b, pong);
    agents.handle(sent());
    ASSERT_EQ(a.read.size(), 1U);
    EXPECT_EQ(a.read[0].mad, pong.mad);
    EXPECT_EQ(agents.next_deadline(), never);
}

TEST_F(AgentsTest, RequestsGoByClassVersionOuiAndMethod) {
    agents.add(a, server);
    const std::uint32_t setter = agents.add(b, serving(1U << method::set));
    const std::uint32_t other_vendor = agents.add(b, serving(~std::uint64_t{0}, ping_oui + 1));
    const auto give = [&](std::size_t at, std::uint8_t value) {
        ManagementDatagram datagram{{address(1)}, ping().mad};
        datagram.mad.at(at) = std::byte{value};
        agents.handle(datagram);
    };
    give(offset::method, method::set);
    give(offset::oui + 2, 0x06);
    give(1, ping_class + 1);
    give(2, 2);
    ASSERT_EQ(b.read.size(), 2U);
    EXPECT_EQ(b.read[0].header.id, setter);
    EXPECT_EQ(b.read[1].header.id, other_vendor);
    EXPECT_TRUE(a.read.empty());
    EXPECT_EQ(agents.counters().unclaimed, 2U);
}

TEST_F(AgentsTest, AGetThatNobodyServesIsAnsweredAsUnsupportedAtItsSourceQp) {
    agents.handle({.path = {address(9)}, .mad = ping().mad, .peer_qpn = Qpn{77}});
    const ManagementDatagram answer = sent();
    EXPECT_EQ(answer.peer_qpn, Qpn{77});
    EXPECT_EQ(answer.path.destination, address(9));
    EXPECT_EQ(Header(answer.mad.data()).method(), 0x81);
    EXPECT_EQ(wire::load_be<std::uint16_t>(&answer.mad[offset::status]), 0x0c);

    agents.handle(answer);
    agents.handle({{address(9)}, ping(7, 0x03).mad});
    EXPECT_TRUE(agents.outbox.empty());
}

TEST_F(AgentsTest, WhatCannotBeReadIsNeitherDeliveredNorAnswered) {
    agents.add(a, server);
    for (const auto& [at, value] : {std::pair{0UL, 2}, {1, 0x81}, {offset::rmpp_flags, 1}}) {
        ManagementDatagram datagram{{address(1)}, ping().mad};
        datagram.mad.at(at) = static_cast<std::byte>(value);
        agents.handle(datagram);
    }
    EXPECT_TRUE(a.read.empty() && agents.outbox.empty());
}

TEST_F(AgentsTest, AProgramCannotTakeAnothersResponseByCopyingItsTransaction) {
    agents.add(a, client);
    agents.add(b, serving(~std::uint64_t{0}));
    post(a, ping());
    const ManagementDatagram request = sent();
    const std::uint64_t transaction = Header(request.mad.data()).transaction();
    EXPECT_EQ(transaction & UINT32_MAX, 7U);
    post(b, ping(transaction));
    EXPECT_NE(Header(sent().mad.data()).transaction(), transaction);
    agents.handle(response_to(request));
    EXPECT_EQ(a.read.size(), 1U);
    EXPECT_TRUE(b.read.empty());
}

TEST_F(AgentsTest, AResponseCountsOnceAndOnlyFromWhomWasAsked) {
    agents.add(a, client);
    post(a, ping());
    const ManagementDatagram response = response_to(sent());
    ManagementDatagram strangers = response;
    strangers.path.destination = address(9);
    agents.handle(strangers);
    EXPECT_TRUE(a.read.empty());
    agents.handle(response);
    agents.handle(response);
    EXPECT_EQ(a.read.size(), 1U);
}

TEST_F(AgentsTest, RetriesCannotComeFastEnoughToFloodTheLink) {
    agents.add(a, client);
    abi::MadRecord request = ping();
    request.header.timeout_ms = 1;
    post(a, request);
    EXPECT_EQ(agents.next_deadline(), start + 50ms);
}

TEST_F(AgentsTest, AnUnansweredRequestIsRepeatedAndThenComesBackTimedOut) {
    agents.add(a, client);
    abi::MadRecord request = ping();
    request.header.retries = 2;
    post(a, request);
    const ManagementDatagram first = sent();
    for (const Time time : {start + 100ms, start + 200ms}) {
        ASSERT_EQ(agents.next_deadline(), time);
        agents.handle_timeout(time);
        EXPECT_EQ(sent().mad, first.mad);
    }
    agents.handle_timeout(start + 299ms);
    EXPECT_TRUE(a.read.empty());
    agents.handle_timeout(start + 300ms);
    ASSERT_EQ(a.read.size(), 1U);
    EXPECT_EQ(a.read[0].header.status, ETIMEDOUT);
    EXPECT_EQ(a.last_size, sizeof request.header + header_bytes);
    EXPECT_EQ(Header(a.read[0].mad.data()).transaction(), Header(first.mad.data()).transaction());
    EXPECT_TRUE(agents.outbox.empty());
    agents.handle(response_to(first));
    EXPECT_EQ(a.read.size(), 1U);
}

TEST_F(AgentsTest, ARequestToAnUnknownLidTimesOutWithNoPacket) {
    agents.add(a, client);
    abi::MadRecord request = ping();
    request.header.lid = htobe16(own_lid + 1);
    post(a, request);
    EXPECT_TRUE(agents.outbox.empty() && a.read.empty());
    agents.handle_timeout(start + 100ms);
    EXPECT_EQ(a.read.at(0).header.status, ETIMEDOUT);
}

TEST_F(AgentsTest, OnRoceTheAddressIsAGidBothWays) {
    agents.set_link(link_with(0));
    agents.add(a, server);
    EXPECT_EQ(status_with([](auto&) {}), EINVAL);
    agents.handle({{address(9), 5, 1, 0, 8}, ping().mad, 0, false, Qpn{77}});
    post(a, a.read.at(0));
    const ManagementDatagram back = sent();
    EXPECT_EQ(back.path.destination, address(9));
    EXPECT_EQ(back.path.flow_label, 5U);
    EXPECT_EQ(back.path.source_index, 1);
    EXPECT_EQ(back.path.traffic_class, 8);
    EXPECT_EQ(back.peer_qpn, Qpn{77});
}

TEST_F(AgentsTest, ClosingFreesTheMethodsAndForgetsTheRequestsOfThatNodeAlone) {
    agents.add(a, server);
    agents.add(b, client);
    post(a, ping());
    post(b, ping());
    EXPECT_EQ(refusal(server), EINVAL);
    agents.close(a);
    EXPECT_EQ(refusal(server), 0);
    agents.handle_timeout(start + 1s);
    EXPECT_TRUE(a.read.empty());
    EXPECT_EQ(b.read.size(), 1U);
    EXPECT_THROW(agents.remove(a, 0), Error);
    agents.close(b);
    EXPECT_EQ(agents.size() + agents.server_count(), 0U);
}

TEST_F(AgentsTest, RegistrationsThatCannotBeAreRefused) {
    EXPECT_EQ(refusal_with([](auto& it) { it.management_class = 0x07; }), EPERM);
    EXPECT_EQ(refusal_with([](auto& it) { it.management_class = 0x132; }), EINVAL);
    EXPECT_EQ(refusal_with([](auto& it) { it.management_class = 0x81; }), EPROTONOSUPPORT);
    EXPECT_EQ(refusal_with([](auto& it) { it.qpn = 0; }), EPROTONOSUPPORT);
    EXPECT_EQ(refusal_with([](auto& it) { it.qpn = 2; }), EINVAL);
    EXPECT_EQ(refusal_with([](auto& it) { it.class_version = 0x101; }), EINVAL);
    EXPECT_EQ(refusal_with([](auto& it) { it.oui = 0; }), EINVAL);
    EXPECT_EQ(refusal_with([](auto& it) { it.rmpp_version = 2; }), EINVAL);
    EXPECT_EQ(agents.size(), 0U);
}

TEST_F(AgentsTest, RecordsThatCannotBeSentComeBackWithTheReason) {
    agents.add(a, client);
    EXPECT_EQ(status_with([](auto& it) { it.mad[1] = std::byte{0x07}; }), EPERM);
    EXPECT_EQ(status_with([](auto& it) { it.mad[1] = std::byte{0x01}; }), EPROTONOSUPPORT);
    EXPECT_EQ(status_with([](auto& it) { it.mad[offset::rmpp_flags] = std::byte{1}; }), EOPNOTSUPP);
    EXPECT_EQ(status_with([](auto& it) { it.header.id = 1; }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.qpn = 0; }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.qpn = htobe32(0xffffff); }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.sl = 16; }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.pkey_index = 1; }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.grh_present = 1; }), EINVAL);
    EXPECT_EQ(status_with([](auto& it) {
                  it.header.grh_present = it.header.gid[15] = 1;
                  it.header.gid_index = 200;
              }),
              EINVAL);
    EXPECT_EQ(status_with([](auto& it) { it.header.grh_present = it.header.gid[15] = 1; }), EINVAL);
    EXPECT_EQ(agents.next_deadline(), never);

    post(a, ping());
    sent();
    EXPECT_EQ(status_with([](auto&) {}), EINVAL);
}

TEST_F(AgentsTest, ANodeHasLimits) {
    for (std::uint32_t number = 0; number < abi::max_mad_agents; ++number)
        EXPECT_EQ(agents.add(b, client), number);
    EXPECT_EQ(refusal(client), ENOMEM);
    agents.remove(b, 3);
    EXPECT_EQ(agents.add(b, client), 3U);

    agents.add(a, client);
    for (std::uint32_t at = 0; at < abi::max_awaited_mads; ++at) post(a, ping(100 + at));
    const ManagementDatagram first = std::exchange(agents.outbox, {}).at(0);
    EXPECT_EQ(status_with([](auto&) {}), ENOBUFS);
    a.is_full = true;
    agents.handle(response_to(first));
    EXPECT_EQ(agents.counters().overflows, 1U);
    post(a, ping());
    sent();
}

}  // namespace
}  // namespace uroce::mad
