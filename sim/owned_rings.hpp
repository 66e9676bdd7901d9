// The program's ends of the rings, in ordinary memory, for hosts that have the engine in-process.
#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "host_abi/rings.hpp"

namespace uroce {

template <typename Header>
class OwnedRing {
public:
    explicit OwnedRing(abi::RingShape shape)
        : lines_(abi::Ring<Header>::bytes_for(shape) / sizeof(Line) + 1),
          ring_(reinterpret_cast<std::byte*>(lines_.data()), shape) {}
    OwnedRing(const OwnedRing&) = delete;
    OwnedRing(OwnedRing&&) noexcept = default;
    OwnedRing& operator=(OwnedRing&&) noexcept = default;

    const abi::Ring<Header>& ring() const { return ring_; }

private:
    struct alignas(abi::cache_line_bytes) Line {
        std::array<std::byte, abi::cache_line_bytes> bytes;
    };

    std::vector<Line> lines_;
    abi::Ring<Header> ring_;
};

class WorkProducer : public OwnedRing<abi::WorkRingHeader> {
public:
    using OwnedRing::OwnedRing;

    bool full() const {
        const abi::WorkRingHeader& header = ring().header();
        return header.producer - header.consumer == ring().capacity();
    }

    // False if the ring is full.
    template <typename Entry>
    bool post(const Entry& entry, std::span<const std::byte> rest) {
        if (full()) return false;
        const std::uint32_t index = ring().header().producer;
        std::memcpy(ring().entry(index), &entry, sizeof entry);
        std::copy(rest.begin(), rest.end(), ring().entry(index) + sizeof entry);
        ring().header().producer = index + 1;
        return true;
    }

    bool post_receive(std::uint64_t id, const std::vector<abi::Sge>& sges) {
        return post(abi::ReceiveEntry{id, static_cast<std::uint32_t>(sges.size()), 0},
                    std::as_bytes(std::span(sges)));
    }
};

class CompletionConsumer : public OwnedRing<abi::CompletionRingHeader> {
public:
    explicit CompletionConsumer(std::uint32_t entries)
        : OwnedRing(abi::completion_ring_shape(entries)) {}

    std::optional<abi::Completion> poll() {
        std::atomic<std::uint32_t>& consumer = ring().header().consumer;
        const std::uint32_t index = consumer.load(std::memory_order_relaxed);
        const abi::CompletionEntry& entry = abi::completion_at(ring(), index);
        if (entry.sequence.load(std::memory_order_acquire) != index + 1) return std::nullopt;
        const abi::Completion completion = entry.completion;
        consumer.store(index + 1, std::memory_order_release);
        return completion;
    }

    void arm(abi::Arm kind) { ring().header().arm = kind; }
};

}  // namespace uroce
