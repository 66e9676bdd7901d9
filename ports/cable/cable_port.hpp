// The dataplane's end of a cable. While the other end is missing, frames fall on the floor.
#pragma once

#include <memory>

#include "common/os/cores.hpp"
#include "ports/cable/cable_layout.hpp"
#include "ports/cable/store_chooser.hpp"
#include "ports/port.hpp"

namespace uroce {

class CablePort final : public Port {
public:
    CablePort() : Port(cable::burst_size) {}

    // Null unplugs it. The connection must last until the next call.
    void plug(const cable::Connection* connection);

    std::span<const Frame> receive() override;
    void release_received() override;
    std::span<Frame> transmit_buffers() override;
    void transmit(std::size_t count) override;
    bool peer_has_caught_up() override {
        return peer_ != nullptr && peer_->received.load() == sent_;
    }
    Time prepare_to_block(bool wants_room, Time idle_for) override;
    void resume() override;

private:
    std::uint32_t room();
    void keep_off_peers_core();
    void wake_peer_if(cable::Sleep at_least);

    cable::End* own_ = nullptr;
    cable::End* peer_ = nullptr;
    int wake_peer_ = -1;
    std::uint32_t sent_ = 0;
    std::uint32_t next_offset_ = 0;  // in the ring
    std::uint32_t received_ = 0;
    std::uint32_t known_peer_received_ = 0;
    std::uint32_t unreleased_ = 0;
    StoreChooser stores_;
    bool in_bulk_ = false;   // the last burst was of many large frames
    bool drafting_ = false;  // or of short ones

    bool has_blocked_ = false;  // since the last frame came
    MoveLimit moves_;
    std::array<Frame, cable::burst_size> incoming_{};
    std::array<Frame, cable::burst_size> outgoing_{};
    // For short frames, and for those that have nowhere to go.
    struct alignas(cable::cache_line_bytes) Drafts {
        std::array<std::byte, cable::frame_indent> indent;
        std::array<std::byte, std::size_t{cable::burst_size} * cable::buffer_bytes> buffers;
    };
    std::unique_ptr<Drafts> drafts_ = std::make_unique_for_overwrite<Drafts>();
};

}  // namespace uroce
