// MIDDLE packets that came one after another, and whose headers differ only in their PSNs and IPv4
// ids. Nearly all the packets of a long message come so, and a run of them is checked and placed as
// one.
#pragma once

#include "common/net/frame.hpp"
#include "roce_engine/wire/packet.hpp"

namespace uroce::wire {

class Run {
public:
    // `model` is a MIDDLE packet that was parsed from `frame`. It is no part of the run.
    Run(const Packet& model, const Frame& frame)
        : model_(model), frame_(frame), end_(model.psn() + 1) {}

    // Makes this the run that follows the model, or the run before, in the first of `frames`. It
    // ends with any packet that asks for an ACK, and before any whose ICRC is wrong.
    void gather(std::span<const Frame> frames);

    const Packet& model() const { return model_; }
    std::uint32_t packets() const { return count_; }
    std::uint32_t bytes() const { return count_ * model_.payload_bytes(); }
    Psn end() const { return end_; }
    bool ack_requested() const { return ack_requested_; }
    std::span<const std::byte* const> payloads() const {
        return std::span(payloads_).first(count_);
    }

private:
    const Packet& model_;
    const Frame& frame_;
    Psn end_;
    std::uint32_t count_ = 0;
    bool ack_requested_ = false;
    std::array<const std::byte*, max_burst_frames> payloads_;
};

}  // namespace uroce::wire
