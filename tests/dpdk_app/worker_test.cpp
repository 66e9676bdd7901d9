// A core whose sibling has no room for more frames, and which must therefore leave its port unread.
#include "dpdk_app/roce/worker.hpp"

#include <gtest/gtest.h>

#include "common/os/clock.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {
namespace {

// It receives nothing, and never lets its worker sleep.
struct FakePort : Port {
    FakePort() : Port(max_burst_frames) {
        for (Frame& frame : buffers) frame.data = bytes.data();
    }

    std::span<const Frame> receive() override { return {}; }
    void release_received() override {}
    std::span<Frame> transmit_buffers() override { return full ? std::span<Frame>() : buffers; }
    void transmit(std::size_t /*count*/) override {}
    Time prepare_to_block(bool /*wants_room*/, Time /*idle_for*/) override {
        ++blockings;
        return {};
    }

    bool full = false;
    unsigned blockings = 0;
    std::array<std::byte, wire::max_frame_bytes> bytes{};
    std::array<Frame, max_burst_frames> buffers{};
};

class AFullSibling : public testing::Test {
protected:
    AFullSibling() {
        worker.set_port(port);
        worker.add_sibling(1, relay);
        relay.full = true;
    }

    sim::Network network;
    Host host{network, config_for(1)};
    FakePort port;
    FakePort relay;
    std::vector<Doorbells*> clients;
    FaultPlan faults;
    Worker worker{host.engine, clients, faults, false};
};

TEST_F(AFullSibling, KeepsTheCoreAwakeUntilItHasReadItsPort) {
    ASSERT_FALSE(worker.turn());
    relay.full = false;
    worker.rest();
    EXPECT_EQ(port.blockings, 0U);

    ASSERT_FALSE(worker.turn());
    worker.rest();
    EXPECT_EQ(port.blockings, 1U);
}

// The answer that would stop a timer may be in the port.
TEST_F(AFullSibling, HoldsTimersBack) {
    host.engine.resolve({.destination = address_of(2)}, monotonic_now() - std::chrono::seconds(1));
    const Time overdue = host.engine.next_deadline();
    worker.turn();
    EXPECT_EQ(host.engine.next_deadline(), overdue);

    relay.full = false;
    worker.turn();
    EXPECT_GT(host.engine.next_deadline(), overdue);
}

}  // namespace
}  // namespace uroce::test
