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
    EXPECT_EQ(sender.transmit_buffers().size(), sender.burst_size());
}

TEST_F(ACable, HasABacklogUntilItsLastFramesAreRead) {
    const std::size_t burst = receiver.burst_size();
    send(burst);
    send(1);
    EXPECT_EQ(receiver.receive().size(), burst);
    EXPECT_TRUE(receiver.has_backlog());
    receiver.release_received();
    EXPECT_EQ(receiver.receive().size(), 1U);
    EXPECT_FALSE(receiver.has_backlog());
}

// Bursts of short frames are drafted and long ones are not, and the reader lags as far as it may.
TEST_F(ACable, KeepsPackedFramesOfEveryLengthWholeAsItsRingWraps) {
    const auto length_of = [](std::uint32_t number) {
        const std::uint32_t longest = number / 1000 % 2 == 0 ? wire::max_frame_bytes : 300;
        return number % 3 == 0 ? longest : 1 + number * 7919 % longest;
    };
    std::uint32_t sent = 0;
    for (std::uint32_t received = 0; received < 20'000; receiver.release_received()) {
        for (std::span<Frame> buffers; !(buffers = sender.transmit_buffers()).empty();) {
            buffers = buffers.first(1 + sent % buffers.size());
            for (std::size_t i = 0; i != buffers.size(); ++i, ++sent) {
                Frame& frame = buffers[i];
                if (frame.packable)
                    frame.data = buffers[i - 1].data + packed_stride(buffers[i - 1].length);
                frame.length = length_of(sent);
                std::fill_n(frame.data, frame.length, static_cast<std::byte>(sent));
            }
            sender.transmit(buffers.size());
        }
        for (const Frame& frame : receiver.receive()) {
            ASSERT_EQ(frame.length, length_of(received));
            const auto expected = static_cast<std::byte>(received++);
            ASSERT_EQ(std::count(frame.data, frame.data + frame.length, expected), frame.length);
        }
    }
}

TEST_F(ACable, HasNoBacklogOnceUnplugged) {
    send(receiver.burst_size());
    receiver.receive();
    receiver.plug(nullptr);
    EXPECT_TRUE(receiver.receive().empty());
    EXPECT_FALSE(receiver.has_backlog());
}

}  // namespace
}  // namespace uroce
