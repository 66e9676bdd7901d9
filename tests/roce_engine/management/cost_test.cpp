// What one request costs does not depend on how many ids and events there are.
#include "instructions.hpp"
#include "two_managers.hpp"

namespace uroce::cm::test {
namespace {

using uroce::test::expect_same_cost;

class Cost : public TwoManagers {
protected:
    // Each is resolving, or has the event that says that it has. Returns the one in the middle.
    Handle start_resolving(unsigned count) {
        std::vector<Handle> ids;
        while (ids.size() < count) {
            ids.push_back(program.must(program.binding({client.ipv4})).id);
            program.must(abi::CmResolveAddress{ids.back(), client.ipv4, {server.ipv4, port}, 2000});
        }
        return ids[count / 2];
    }

    Program& program = client.program;
};

TEST_F(Cost, OfDestroyingAnIdAmongUnreadEvents) {
    expect_same_cost([&](unsigned ids) {
        return [&, id = start_resolving(ids)] { program.must(abi::CmDestroy{id}); };
    });
}

TEST_F(Cost, OfMigratingAnIdAmongUnreadEvents) {
    const Handle other = program.must(abi::CmCreateChannel{}).handle;
    expect_same_cost([&](unsigned ids) {
        return [&, id = start_resolving(ids)] { program.must(abi::CmMigrate{id, other}); };
    });
}

TEST_F(Cost, OfDestroyingAListenerAmongOthersRequests) {
    expect_same_cost([&](unsigned requests) {
        send_req();
        Req request = client.sent_message<Req>();
        for (request.local_id = 1; request.local_id <= requests; ++request.local_id) {
            const auto own_port = static_cast<std::uint16_t>(request.local_id);
            listener = server.program.listen({any_ipv4, own_port});
            request.service_id = service_id(Space::tcp, own_port);
            request.qpn = request.local_id;
            server.receive(request, client.ipv4);
        }
        EXPECT_EQ(server.manager.id_count(), 2 * requests);
        return [&] { server.program.must(abi::CmDestroy{listener}); };
    });
}

TEST_F(Cost, OfLeavingAGroupAmongUnreadJoins) {
    const Handle id = program.must(program.binding({client.ipv4}, abi::QpType::ud)).id;
    expect_same_cost([&](unsigned joins) {
        for (unsigned join = 0; join < joins; ++join)
            program.must(abi::CmJoin{id, ip("239.198.18.1"), join});
        return [&, joins] { program.must(abi::CmLeave{id, joins / 2}); };
    });
}

TEST_F(Cost, OfBindingToAPortThatManyShare) {
    const abi::CmBind bind =
        program.binding({client.ipv4, port}, abi::QpType::rc, {.reuse_address = 1});
    expect_same_cost([&](unsigned ids) {
        for (unsigned made = 0; made < ids; ++made) program.must(bind);
        return [&] { program.must(abi::CmDestroy{program.must(bind).id}); };
    });
}

TEST_F(Cost, OfFindingAPortOnceTheUsualOnesAreTaken) {
    const abi::CmBind bind = program.binding({client.ipv4});
    const auto scenario = [&](unsigned ids) {
        for (unsigned made = 0; made < ids; ++made) program.must(bind);
        return [&] { program.must(bind); };
    };
    // Less than two instructions for each port that is taken.
    EXPECT_LT(uroce::test::instructions_of(scenario, 33'000, 66'000), 66'000U);
}

TEST_F(Cost, OfResolvingWhileOthersWaitForANeighbour) {
    client.neighbours = Reachability::pending;
    expect_same_cost([&](unsigned ids) {
        start_resolving(ids);
        pass(41ms);
        return [&] {
            start_resolving(1);
            pass(200us);
        };
    });
}

// A stopping link asks after each datagram that arrives.
TEST_F(Cost, OfAskingWhetherPeersOweAnAnswer) {
    expect_same_cost([&](unsigned connections) {
        for (unsigned made = 0; made < connections; ++made) send_req();
        return [&] { EXPECT_FALSE(client.manager.is_disconnecting()); };
    });
}

}  // namespace
}  // namespace uroce::cm::test
