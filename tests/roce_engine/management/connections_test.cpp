// The state machine, as scripts: given this message, or this silence, expect that one.
#include "two_managers.hpp"

namespace uroce::cm::test {
namespace {

using abi::QpState;
using abi::QpType;
using Connecting = TwoManagers;
using Duplicates = TwoManagers;
using Rejecting = TwoManagers;
using Disconnecting = TwoManagers;
using Datagrams = TwoManagers;

abi::CmQpChange change(Host& host, Handle id, QpState state) {
    return host.program.must(abi::CmQpAttributes{id, state});
}

TEST_F(Connecting, EachSideSendsThePsnThatTheOtherAskedFor) {
    establish();
    const std::uint32_t client_expects = message_in<Req>(req).starting_psn;
    const std::uint32_t server_expects = message_in<Rep>(rep).starting_psn;
    EXPECT_NE(client_expects, server_expects);
    EXPECT_EQ(change(client, active, QpState::rtr).attributes.receive_psn, client_expects);
    EXPECT_EQ(change(server, passive, QpState::rts).attributes.send_psn, client_expects);
    EXPECT_EQ(change(server, passive, QpState::rtr).attributes.receive_psn, server_expects);
    EXPECT_EQ(change(client, active, QpState::rts).attributes.send_psn, server_expects);
    pass(1h);
    EXPECT_TRUE(client.outbox.empty() && server.outbox.empty());
}

TEST_F(Connecting, DepthsSwapSidesAndRetryCountsComeFromTheRightMessage) {
    establish();
    const auto client_rtr = change(client, active, QpState::rtr).attributes;
    const auto client_rts = change(client, active, QpState::rts).attributes;
    const auto server_rtr = change(server, passive, QpState::rtr).attributes;
    const auto server_rts = change(server, passive, QpState::rts).attributes;
    EXPECT_EQ(client_rtr.destination_qpn, server_qp.qpn);
    EXPECT_EQ(server_rtr.destination_qpn, client_qp.qpn);
    EXPECT_EQ(client_rtr.responder_resources, server_qp.initiator_depth);
    EXPECT_EQ(client_rts.initiator_depth, server_qp.responder_resources);
    EXPECT_EQ(client_rts.rnr_retry, server_qp.rnr_retry);
    EXPECT_EQ(server_rts.rnr_retry, client_qp.rnr_retry);
    EXPECT_EQ(client_rts.retry_count, client_qp.retry_count);
    EXPECT_EQ(server_rts.retry_count, client_qp.retry_count);
    EXPECT_EQ(server_rtr.min_rnr_timer, 0);
    EXPECT_EQ(server_rtr.path.destination, client.ipv4);
    EXPECT_EQ(server_rtr.path.flow_label, client_rtr.path.flow_label);
}

TEST_F(Connecting, PrivateDataTravelsUpToEachMessagesLimit) {
    server.program.listen({any_ipv4, port});
    active = client.program.route({client.ipv4}, {server.ipv4, port});
    const std::string question(56, 'q');
    const std::string answer(196, 'a');
    EXPECT_EQ(client.program.error_of(abi::CmConnect{active, with_text(question + "!")}), EINVAL);
    client.program.must(abi::CmConnect{active, with_text(question, client_qp)});
    to_server<Req>();
    const CmEvent request = server.program.expect(Type::connect_request);
    EXPECT_EQ(text_of(request), question);
    EXPECT_EQ(request.parameters.responder_resources, client_qp.initiator_depth);
    EXPECT_EQ(request.parameters.initiator_depth, client_qp.responder_resources);
    EXPECT_EQ(server.program.error_of(abi::CmAccept{request.id, with_text(answer + "!")}), EINVAL);
    server.program.must(abi::CmAccept{request.id, with_text(answer, server_qp)});
    to_client<Rep>();
    EXPECT_EQ(text_of(client.program.expect(Type::connect_response)), answer);
}

TEST_F(Connecting, OptionsReachBothQps) {
    server.program.listen({any_ipv6, port});
    active = client.program.route({client.ipv6, 0xaffa}, {server.ipv6, port}, QpType::rc,
                                  {.traffic_class = 104, .has_ack_timeout = 1, .ack_timeout = 9});
    client.program.must(abi::CmConnect{active, client_qp});
    to_server<Req>();
    passive = server.program.expect(Type::connect_request).id;
    const abi::AddressVector path = change(server, passive, QpState::rtr).attributes.path;
    EXPECT_EQ(path.traffic_class, 104);
    EXPECT_EQ(path.flow_label, (0xaffaU * 31 + port) & 0xfffff);
    EXPECT_EQ(path.source_index, 1);
    EXPECT_EQ(change(server, passive, QpState::rts).attributes.timeout, 9);
    const abi::CmRoute route = server.program.must(abi::CmQuery{passive});
    EXPECT_EQ(route.source.ip, server.ipv6);
    EXPECT_EQ(route.destination.ip, client.ipv6);
    EXPECT_EQ(route.destination.port, 0xaffa);
}

TEST_F(Connecting, XrcNamesItsReceiveQpInAFieldOfItsOwn) {
    server.program.listen({any_ipv4, port}, QpType::xrc_receive);
    active = client.program.route({client.ipv4}, {server.ipv4, port}, QpType::xrc_send);
    client.program.must(abi::CmConnect{active, client_qp});
    to_server<Req>();
    server.program.must(abi::CmAccept{server.program.expect(Type::connect_request).id, server_qp});
    EXPECT_EQ(message_in<Rep>(to_client<Rep>()).xrc_qpn, server_qp.qpn);
    const abi::CmQpChange rtr = change(client, active, QpState::rtr);
    EXPECT_EQ(rtr.attributes.destination_qpn, server_qp.qpn);
    EXPECT_EQ(rtr.mask & abi::qp_mask::responder_resources, 0U);
}

TEST_F(Connecting, TheSmallerPathMtuWins) {
    client.link.max_path_mtu_bytes = 4096;
    client.manager.set_link(client.link);
    server.program.listen({any_ipv4, port});
    send_req();
    to_server<Req>();
    client.receive(to_client<Rej>(), server);  // twice
    to_server<Req>();
    EXPECT_TRUE(client.outbox.empty());
    server.program.must(abi::CmAccept{server.program.expect(Type::connect_request).id, server_qp});
    to_client<Rep>();
    client.program.expect(Type::connect_response);
    EXPECT_EQ(change(client, active, QpState::rtr).attributes.path_mtu_bytes, 1024U);
}

TEST_F(Connecting, SilenceEndsInUnreachableAfterAsLongAsLinuxWaits) {
    send_req();
    pass(66s);
    EXPECT_EQ(client.outbox.size(), 21U);
    EXPECT_EQ(client.program.take_all(), Types{});
    pass(5s);
    EXPECT_EQ(client.outbox.size(), 21U);
    client.program.expect(Type::unreachable, -ETIMEDOUT);
}

TEST_F(Connecting, TheFirstDataPacketStandsInForALostRtu) {
    send_rtu();
    server.program.must(abi::CmNotify{passive});
    EXPECT_EQ(server.program.error_of(abi::CmNotify{passive}), EISCONN);
    pass(1min);
    to_server<Rtu>();
    EXPECT_EQ(server.program.take_all(), Types{Type::established});
    EXPECT_TRUE(server.outbox.empty());
}

TEST_F(Duplicates, OfAReqMakeNoSecondConnection) {
    send_rep();
    server.sent<Rep>();
    server.receive(req, client);
    to_client<Rep>();
    client.program.must(abi::CmAccept{active});
    to_server<Rtu>();
    server.receive(req, client);
    EXPECT_EQ(server.program.take_all(), Types{Type::established});
    EXPECT_TRUE(server.outbox.empty());
}

TEST_F(Duplicates, OfARepGetTheRtuAgain) {
    send_rtu();
    const ManagementDatagram lost = client.sent<Rtu>();
    pass(100ms);
    to_client<Rep>();
    EXPECT_EQ(to_server<Rtu>().mad, lost.mad);
    EXPECT_EQ(server.program.take_all(), Types{Type::established});
    EXPECT_EQ(client.program.take_all(), Types{});
}

TEST_F(Duplicates, GetMrasWhichKeepASlowServersClientWaiting) {
    server.program.listen({any_ipv4, port});
    send_req();
    for (int second = 0; second < 600; ++second) {
        while (!client.outbox.empty()) to_server<Req>();
        while (!server.outbox.empty()) to_client<Mra>();
        pass(1s);
    }
    server.program.must(abi::CmAccept{server.program.expect(Type::connect_request).id, server_qp});
    to_client<Rep>();
    EXPECT_EQ(client.program.take_all(), Types{Type::connect_response});
}

TEST_F(Duplicates, OfARejectedReqGetTheSameRej) {
    server.program.listen({any_ipv4, port});
    send_req();
    req = to_server<Req>();
    server.program.must(
        abi::CmReject{server.program.expect(Type::connect_request).id, 0, {}, with_text("full")});
    server.sent<Rej>();
    server.receive(req, client);
    to_client<Rej>();
    EXPECT_EQ(text_of(client.program.expect(Type::rejected, 28)), "full");
    EXPECT_EQ(server.program.take_all(), Types{});
}

TEST_F(Duplicates, OfAReqThatOutliveTheConnectionAreStale) {
    establish();
    client.program.must(abi::CmDisconnect{active});
    to_server<Dreq>();
    to_client<Drep>();
    server.program.must(abi::CmDestroy{passive});
    server.receive(req, client);
    EXPECT_EQ(server.sent_message<Rej>().reason, RejectReason::stale_connection);
    EXPECT_EQ(server.program.take_all(), Types{});
}

TEST_F(Rejecting, WithNoListenerIsImmediateAndKeepsNothing) {
    send_req();
    to_server<Req>();
    to_client<Rej>();
    client.program.expect(Type::rejected, 8);
    EXPECT_EQ(server.manager.connection_count(), 0U);
}

TEST_F(Rejecting, ATransportThatTheListenerDoesNotSpeak) {
    server.program.listen({any_ipv4, port}, QpType::xrc_receive);
    active = client.program.route({client.ipv4}, {server.ipv4, port}, QpType::uc);
    client.program.must(abi::CmConnect{active, client_qp});
    to_server<Req>();
    to_client<Rej>();
    client.program.expect(Type::rejected, 9);
}

TEST_F(Rejecting, AClientThatGaveUpMakesAcceptFail) {
    server.program.listen({any_ipv4, port});
    send_req();
    to_server<Req>();
    client.program.must(abi::CmDestroy{active});
    to_server<Rej>();
    passive = server.program.expect(Type::connect_request).id;
    EXPECT_EQ(server.program.error_of(abi::CmAccept{passive, server_qp}), ECONNABORTED);
    EXPECT_EQ(server.program.take_all(), Types{});
}

TEST_F(Rejecting, ARepThatNobodyWaitsFor) {
    send_rep();
    client.program.die();
    client.sent<Rej>();
    to_client<Rep>();
    to_server<Rej>();
    server.program.expect(Type::rejected, 6);
}

TEST_F(Rejecting, AQpThatIsConnectedAlreadyEndsItsOldConnection) {
    establish();
    Req again = message_in<Req>(req);
    ++again.local_id;
    server.receive(again, client.ipv4);
    to_client<Dreq>();
    EXPECT_EQ(server.sent_message<Rej>().reason, RejectReason::stale_connection);
    to_server<Drep>();
    server.program.expect(Type::disconnected);
    server.receive(again, client.ipv4);
    server.program.expect(Type::connect_request);
}

TEST_F(Disconnecting, EndsWithTimeWaitAndLeavesNothing) {
    establish();
    server.program.must(abi::CmDisconnect{passive});
    EXPECT_EQ(message_in<Dreq>(to_client<Dreq>()).remote_qpn, client_qp.qpn);
    to_server<Drep>();
    client.program.must(abi::CmDisconnect{active});
    for (Host* host : {&client, &server}) {
        EXPECT_EQ(host->program.take_all(), Types{Type::disconnected});
    }
    pass(10s);
    for (Host* host : {&client, &server}) {
        EXPECT_EQ(host->program.take_all(), Types{Type::time_wait_exit});
        EXPECT_EQ(host->manager.connection_count(), 0U);
        EXPECT_TRUE(host->outbox.empty());
    }
}

TEST_F(Disconnecting, FromBothSidesAtOnceIsReportedOnceToEach) {
    establish();
    client.program.must(abi::CmDisconnect{active});
    server.program.must(abi::CmDisconnect{passive});
    to_server<Dreq>();
    to_client<Dreq>();
    to_server<Drep>();
    to_client<Drep>();
    EXPECT_EQ(client.program.take_all(), Types{Type::disconnected});
    EXPECT_EQ(server.program.take_all(), Types{Type::disconnected});
}

TEST_F(Disconnecting, AnyDreqGetsADrep) {
    server.receive(Dreq{.local_id = 5, .remote_id = 6}, client.ipv4);
    const Drep drep = server.sent_message<Drep>();
    EXPECT_EQ(drep.local_id, 6U);
    EXPECT_EQ(drep.remote_id, 5U);
}

TEST_F(Disconnecting, FromASilentPeerStillEnds) {
    establish();
    client.program.must(abi::CmDisconnect{active});
    pass(70s);
    EXPECT_EQ(client.program.take_all(), (Types{Type::disconnected, Type::time_wait_exit}));
}

TEST_F(Disconnecting, AfterAnMraCancelsThePendingRep) {
    send_rep();
    rep = to_client<Rep>();
    client.receive(rep, server);
    to_server<Mra>();
    const Rep sent = message_in<Rep>(rep);
    server.receive(Dreq{sent.remote_id, sent.local_id, server_qp.qpn}, client.ipv4);
    server.sent<Drep>();
    EXPECT_EQ(server.program.take_all(), (Types{Type::established, Type::disconnected}));
    server.program.must(abi::CmDestroy{passive});
    pass(10s);
    EXPECT_TRUE(server.outbox.empty());
    EXPECT_EQ(server.manager.connection_count(), 0U);
}

TEST_F(Disconnecting, BeforeTheClientHasConfirmedWaitsUntilItHas) {
    send_rep();
    to_client<Rep>();
    server.program.must(abi::CmDisconnect{passive});
    to_client<Dreq>();
    EXPECT_EQ(client.program.take_all(), Types{Type::connect_response});
    client.program.must(abi::CmAccept{active});
    EXPECT_EQ(client.program.take_all(), Types{Type::disconnected});
}

TEST_F(Disconnecting, ADeadProgramsDreqIsRepeatedUntilItArrives) {
    establish();
    client.program.die();
    client.sent<Dreq>();
    pass(100ms);
    to_server<Dreq>();
    server.program.expect(Type::disconnected);
    EXPECT_EQ(client.manager.id_count(), 0U);
}

TEST_F(Disconnecting, NeedsThePeersAddressAndTheRightQp) {
    establish();
    const Rep sent = message_in<Rep>(rep);
    const Gid stranger = ip("198.18.0.9");
    server.receive(Dreq{sent.remote_id, sent.local_id, server_qp.qpn}, stranger);
    server.receive(Rej{sent.remote_id, sent.local_id}, stranger);
    server.receive(Dreq{sent.remote_id, sent.local_id, server_qp.qpn + 1}, client.ipv4);
    server.receive(Rej{0, sent.local_id}, client.ipv4);
    EXPECT_EQ(server.program.take_all(), Types{});
}

TEST_F(Datagrams, LearnTheServersQpEvenIfItsAnswerIsLost) {
    server.program.listen({any_ipv4, port}, QpType::ud);
    active = client.program.route({client.ipv4}, {server.ipv4, port}, QpType::ud);
    client.program.must(abi::CmConnect{active, with_text(std::string(180, 'q'))});
    server.receive(to_server<SidrReq>(), client);  // twice
    const CmEvent request = server.program.expect(Type::connect_request);
    EXPECT_EQ(text_of(request), std::string(180, 'q'));
    server.program.must(abi::CmAccept{request.id, with_text("here", server_qp)});
    server.sent<SidrRep>();
    pass(100ms);
    to_server<SidrReq>();
    to_client<SidrRep>();
    const CmEvent found = client.program.expect(Type::established);
    EXPECT_EQ(found.parameters.qpn, server_qp.qpn);
    EXPECT_EQ(found.parameters.qkey, 0x01234567U);
    EXPECT_EQ(found.path.destination, server.ipv4);
    EXPECT_EQ(text_of(found), "here");
    EXPECT_EQ(server.program.take_all(), Types{});
}

TEST_F(Datagrams, WithNoListenerAreUnreachable) {
    server.program.listen({any_ipv4, port});  // in the other port space
    active = client.program.route({client.ipv4}, {server.ipv4, port}, QpType::ud);
    client.program.must(abi::CmConnect{active});
    to_server<SidrReq>();
    to_client<SidrRep>();
    client.program.expect(Type::unreachable, 1);
}

}  // namespace
}  // namespace uroce::cm::test
