// An iWARP engine with the programs' side of its queues and memory. The test stands in for TCP.
//
//     Node node;
//     End& end = node.connect();
//     end.post_receive(1, {node.make_buffer(64).whole()});
//     end.feed(Peer().send(payload));
//     const std::vector<Segment> sent = segments_in(end.output());
#pragma once

#include "iwarp_engine/engine.hpp"
#include "tests/iwarp_engine/support/peer.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::iwarp::test {

using uroce::test::all_access;
using uroce::test::Buffer;
using uroce::test::BufferOptions;
using uroce::test::Cq;
using uroce::test::default_pd;
using uroce::test::Reach;
using uroce::test::Srq;
using uroce::test::Work;

inline constexpr std::uint32_t most_sges = 8, most_inline_bytes = 320;

struct EndOptions {
    Terms terms{.crc = true, .long_fpdus = false, .inbound_reads = 4, .outbound_reads = 4};
    std::uint32_t tcp_segment_bytes = 1024;
    std::uint32_t depth = 16;
    std::uint32_t cq_entries = 2 * depth;
    Srq* srq = nullptr;
};

class Node;

// A QP, and the stream that serves it.
struct End : uroce::test::EventLog, Stream {
    End(Node& on, const EndOptions& chosen);

    void open();
    // These return false if the ring is full.
    bool post(const Work& work);
    bool post_receive(std::uint64_t id, const std::vector<abi::Sge>& sges);
    std::optional<Refusal> move_to(abi::QpState state);

    // Returns how many bytes the engine has read. It reads none while the stream waits.
    std::size_t feed(Bytes bytes);
    bool has_turn() const { return is_open() && linked(); }
    // One batch, which TCP has yet to take.
    Data transmit();
    void note_taken();
    // All that it has to send, with its farewell if it has ended.
    Data output();

    Node& node;
    const EndOptions options;
    Cq send_cq{options.cq_entries};
    Cq receive_cq{options.cq_entries};
    WorkProducer sends;
    WorkProducer receives;
    IwarpQp pair;
};

class Node {
public:
    // `mixed` maps only the middle third. Nodes that make the same objects have the same keys.
    Buffer& make_buffer(Data content, const BufferOptions& options = {});
    Buffer& make_buffer(std::size_t bytes, const BufferOptions& options = {}) {
        return make_buffer(Data(bytes), options);
    }
    // Of type 2, with every remote right.
    Grant& make_window(const End& end, const Buffer& buffer, std::uint64_t offset,
                       std::uint64_t length);
    Srq& make_srq(std::uint32_t entries);
    // Its QP is in RESET.
    End& make_end(const EndOptions& options = {});
    End& connect(const EndOptions& options = {});

    Registry registry{1, nullptr};
    Engine engine{registry};
    uroce::test::Memory memory;
    Time now{};

private:
    std::deque<Buffer> buffers_;
    std::deque<Grant> windows_;
    std::deque<Srq> srqs_;
    std::deque<End> ends_;
};

inline std::uint32_t key_of(const Grant& grant) {
    return static_cast<std::uint32_t>(grant.key);
}

}  // namespace uroce::iwarp::test
