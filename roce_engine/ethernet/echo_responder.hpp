// Answers ping, for a link whose addresses no kernel answers for.
#pragma once

#include "common/base/fixed_queue.hpp"
#include "roce_engine/config.hpp"
#include "roce_engine/wire/ethernet.hpp"

namespace uroce {

class EchoResponder {
public:
    explicit EchoResponder(const EngineConfig& config) : config_(config) {}

    // Ignores all but whole echo requests to our addresses, and those too while replies back up.
    void handle(const wire::EthernetFrame& frame);

    bool has_frame() const { return !replies_.empty(); }
    std::uint32_t poll_frame(std::byte* frame);

private:
    struct Reply {
        std::uint32_t length;
        std::array<std::byte, wire::max_frame_bytes - wire::vlan_bytes> bytes;
    };

    const EngineConfig& config_;
    FixedQueue<Reply> replies_{8};
};

}  // namespace uroce
