// Keys, bounds, rights and protection domains, for regions and for windows.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

namespace access = abi::access;
using Remote = abi::SendEntry::Remote;

constexpr const char* refused = "nak 0x62 0";

class Access : public Script {
protected:
    // The answer of a new QP to a request for eight bytes.
    std::string answer(Code code, const Remote& remote) {
        give(open(),
             {code, 0, pattern(code == Code::write_only || code == Code::atomic_write ? 8 : 0),
              remote, 8});
        return sent();
    }
    std::string outcome(Qp& qp, const Work& request) {
        qp.post(request);
        sent();
        return completed(qp.send_cq);
    }

    static constexpr std::array<std::pair<Code, std::uint32_t>, 5> rights{
        {{Code::write_only, access::remote_write},
         {Code::atomic_write, access::remote_write},
         {Code::read_request, access::remote_read},
         {Code::fetch_add, access::remote_atomic},
         {Code::compare_swap, access::remote_atomic}}};
};

TEST_F(Access, EachRemoteOperationNeedsItsRightOnTheRegionAndOnTheQp) {
    for (const auto& [code, right] : rights) {
        attributes.access = right;
        const Buffer& allowing = host.make_buffer(8, {.access = right});
        EXPECT_FALSE(answer(code, allowing.remote()).starts_with("nak"));
        EXPECT_EQ(answer(code, host.make_buffer(8, {.access = all_access & ~right}).remote()),
                  refused);
        attributes.access = remote_access & ~right;
        EXPECT_EQ(answer(code, allowing.remote()), "nak 0x61 0");
    }
}

TEST_F(Access, EachRemoteOperationChecksKeyBoundsAndDomain) {
    const Buffer& buffer = host.make_buffer(15);
    const Buffer& foreign = host.make_buffer(8, {.pd = Domain{2}});
    Buffer& removed = host.make_buffer(8);
    host.engine.registry().keys().remove(removed.region.grant);
    for (const auto& [code, right] : rights) {
        for (const Remote& remote :
             {buffer.remote(8), buffer.remote(-8), Remote{~std::uint64_t{7}, buffer.key()},
              Remote{buffer.address(), buffer.key() ^ 1}, Remote{buffer.address(), 0},
              foreign.remote(), removed.remote()}) {
            EXPECT_EQ(answer(code, remote), refused);
        }
    }
    EXPECT_EQ(buffer.bytes, Bytes(15));
    EXPECT_EQ(answer(Code::write_only, buffer.remote(7)), "ack 0");
}

TEST_F(Access, AWriteThatWouldEndOutOfBoundsPlacesNothing) {
    const Buffer& buffer = host.make_buffer(2 * mtu);
    give(open(), {Code::write_first, 0, pattern(mtu), buffer.remote(), 2 * mtu + 1});
    EXPECT_EQ(sent(), refused);
    EXPECT_EQ(buffer.bytes, Bytes(2 * mtu));
}

TEST_F(Access, ARegionRemovedInTheMiddleOfAWriteGetsNoMore) {
    Qp& qp = open();
    give(qp, {Code::write_first, 0, pattern(mtu), target.remote(), 2 * mtu});
    host.engine.registry().keys().remove(target.region.grant);
    give(qp, {Code::write_last, 1, pattern(mtu)});
    EXPECT_EQ(sent(), "nak 0x62 1");
    EXPECT_EQ(slice(target.bytes, mtu, mtu), Bytes(mtu));
}

TEST_F(Access, ABadLocalKeyFailsBeforeAnyPacketLeaves) {
    const abi::Sge read_only = host.make_buffer(8, {.access = 0}).whole();
    const abi::Sge foreign = host.make_buffer(8, {.pd = Domain{2}}).whole();
    const abi::Sge outside = source.sge(source.bytes.size() - 7, 8);
    for (const Work& request :
         {Work{1, WorkOpcode::send, {foreign}},
          Work{1, WorkOpcode::send, {{source.address(), 8, source.key() ^ 1}}},
          Work{1, WorkOpcode::write, {source.sge(0, 3 * mtu), outside}},
          Work{1, WorkOpcode::read, {read_only}}, Work{1, WorkOpcode::fetch_add, {read_only}}}) {
        EXPECT_EQ(outcome(open(), request), "1 local_protection_error");
        EXPECT_TRUE(frames.empty());
    }
    open().post({1, WorkOpcode::send, {read_only}});
    EXPECT_EQ(sent(), "send_only 0");
}

TEST_F(Access, AReceiveThatMayNotBeWrittenFailsAtBothEnds) {
    Qp& qp = open();
    qp.post_receive(1, {host.make_buffer(8, {.access = 0}).whole()});
    give(qp, {Code::send_only, 0, pattern(8)});
    EXPECT_EQ(sent(), "nak 0x63 0");
    EXPECT_EQ(completed(qp.receive_cq), "1 local_protection_error");
}

class Window : public Access {
protected:
    static std::uint32_t key_of(const Grant& window) {
        return static_cast<std::uint32_t>(window.key);
    }

    // Onto bytes 16 to 31.
    static Work bind(const Grant& window, const Buffer& buffer,
                     std::uint32_t granted = access::remote_write) {
        return {.id = 1,
                .opcode = WorkOpcode::bind_window,
                .bind = {buffer.address(16), 16, key_of(window), key_of(window) + 1, buffer.key(),
                         granted}};
    }

    Qp& qp = open();
    Grant& type_1 = host.make_window(Grant::Kind::window_type_1);
    Grant& type_2 = host.make_window(Grant::Kind::window_type_2);
};

TEST_F(Window, Type1GrantsItsOwnRangeAndRightsUntilItIsBoundAgain) {
    EXPECT_EQ(answer(Code::write_only, {0, key_of(type_1)}), refused);
    EXPECT_EQ(outcome(qp, bind(type_1, target)), "1 success");
    const std::uint32_t key = key_of(type_1);
    EXPECT_EQ(answer(Code::write_only, {target.address(24), key}), "ack 0");
    EXPECT_EQ(slice(target.bytes, 24, 8), pattern(8));
    EXPECT_EQ(answer(Code::write_only, {target.address(25), key}), refused);
    EXPECT_EQ(answer(Code::write_only, {target.address(15), key}), refused);
    EXPECT_EQ(answer(Code::read_request, {target.address(16), key}), refused);
    EXPECT_EQ(outcome(open(), {1, WorkOpcode::send, {{target.address(16), 8, key}}}),
              "1 local_protection_error");

    EXPECT_EQ(outcome(qp, bind(type_1, target)), "1 success");
    EXPECT_EQ(answer(Code::write_only, {target.address(16), key}), refused);
    EXPECT_EQ(target.region.bound_windows, 1U);
}

TEST_F(Window, Type2ServesOnlyItsQpUntilThePeerInvalidatesIt) {
    EXPECT_EQ(outcome(qp, bind(type_2, target, access::remote_write | access::zero_based)),
              "1 success");
    const Remote start{0, key_of(type_2)};
    EXPECT_EQ(answer(Code::write_only, start), refused);
    qp.post_receive(2, {});
    give_all(qp, {{Code::write_only, 0, pattern(8), start},
                  {.code = Code::send_only_invalidate, .psn = 1, .immediate = start.key},
                  {Code::write_only, 2, pattern(8, 1), start}});
    EXPECT_EQ(sent(), "nak 0x62 2");
    EXPECT_EQ(slice(target.bytes, 16, 8), pattern(8));
    const abi::Completion completion = qp.receive_cq.poll().value();
    EXPECT_EQ(completion.flags, abi::completion_flag::with_invalidate);
    EXPECT_EQ(completion.immediate, start.key);
}

TEST_F(Window, Type2MustBeInvalidatedBetweenBinds) {
    EXPECT_EQ(outcome(qp, bind(type_2, target)), "1 success");
    EXPECT_EQ(
        outcome(qp, {.id = 2, .opcode = WorkOpcode::local_invalidate, .immediate = key_of(type_2)}),
        "2 success");
    EXPECT_EQ(target.region.bound_windows, 0U);
    EXPECT_EQ(outcome(qp, bind(type_2, target)), "1 success");
    EXPECT_EQ(outcome(qp, bind(type_2, target)), "1 window_bind_error");
}

TEST_F(Window, ABindNeedsTheRegionsConsent) {
    for (const Work& request :
         {bind(type_1, host.make_buffer(31)), bind(type_1, host.make_buffer(32, {.pd = Domain{2}})),
          bind(type_1, host.make_buffer(32, {.access = access::local_write})),
          bind(type_1, host.make_buffer(32, {.access = access::bind_window})),
          bind(type_1, target, access::zero_based), bind(source.region.grant, target),
          bind(host.make_window(Grant::Kind::window_type_1, Domain{2}), target)}) {
        EXPECT_EQ(outcome(open(), request), "1 window_bind_error");
    }
}

TEST_F(Window, APeerCannotInvalidateARegionOrAnotherQpsWindow) {
    outcome(qp, bind(type_2, target));
    for (const std::uint32_t key : {target.key(), key_of(type_2)}) {
        Qp& other = open();
        other.post_receive(1, {});
        give(other, {.code = Code::send_only_invalidate, .immediate = key});
        EXPECT_EQ(sent(), refused);
    }
    EXPECT_EQ(target.region.bound_windows, 1U);
}

}  // namespace
}  // namespace uroce::test
