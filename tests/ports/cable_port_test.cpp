// What a port says of itself, with both ends of a cable in one thread.
#include "ports/cable/cable_port.hpp"

#include <gtest/gtest.h>

#include "common/os/shared_memory.hpp"

namespace uroce {
namespace {

class ACable : public testing::Test {
protected:
    ACable() {
        sender.plug(&first_);
        receiver.plug(&second_);
    }

    void send(std::size_t count) {
        for (Frame& frame : sender.transmit_buffers()) frame.length = wire::least_frame_bytes;
        sender.transmit(count);
    }

    CablePort sender;
    CablePort receiver;

private:
    cable::Connection end(unsigned side) const {
        return {Mapping::shared(memory_.fd.get(), sizeof(cable::Layout)), side, {}, {}};
    }

    SharedMemory memory_ = SharedMemory::create("uroce-cable", sizeof(cable::Layout), false);
    cable::Connection first_ = end(0), second_ = end(1);
};

TEST_F(ACable, OffersTheBurstThatItStates) {
    EXPECT_EQ(sender.transmit_buffers().size(), sender.capabilities().burst_size);
}

TEST_F(ACable, HasABacklogUntilItsLastFramesAreRead) {
    const std::size_t burst = receiver.capabilities().burst_size;
    send(burst);
    send(1);
    EXPECT_EQ(receiver.receive().size(), burst);
    EXPECT_TRUE(receiver.has_backlog());
    receiver.release_received();
    EXPECT_EQ(receiver.receive().size(), 1U);
    EXPECT_FALSE(receiver.has_backlog());
}

TEST_F(ACable, HasNoBacklogOnceUnplugged) {
    send(receiver.capabilities().burst_size);
    receiver.receive();
    receiver.plug(nullptr);
    EXPECT_TRUE(receiver.receive().empty());
    EXPECT_FALSE(receiver.has_backlog());
}

}  // namespace
}  // namespace uroce
