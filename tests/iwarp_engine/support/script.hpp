// The fixture for tests that read as scripts: one open stream, a buffer, and a scripted peer.
#pragma once

#include <gtest/gtest.h>

#include "tests/iwarp_engine/support/node.hpp"
#include "tests/roce_engine/support/frames.hpp"

namespace uroce::iwarp::test {

using abi::QpFailure;
using abi::QpState;
using abi::WorkOpcode;
using uroce::test::pattern;
using uroce::test::slice;
using Event = abi::AsyncEventType;
using Events = std::vector<Event>;
using Opcodes = std::vector<Opcode>;
using Outcomes = std::vector<std::pair<std::uint64_t, Status>>;

// Spaces are ignored.
Data from_hex(std::string_view digits);
// Returns how many of the bytes the reader has taken.
std::size_t pour(Bytes bytes, GreetingReader& reader);
Opcodes opcodes_of(const std::vector<Segment>& segments);
// The ids and statuses of the completions that are new.
Outcomes outcomes_in(Cq& cq);
// The payload of the Terminate with which the stream has ended. Throws if it has not.
Data farewell_of(End& end);

struct Script : ::testing::Test {
    std::vector<Segment> sent() { return segments_in(end.output()); }
    void post_read(std::uint64_t id, const abi::Sge& to) {
        end.post({id, WorkOpcode::read, {to}, {0x1000, 0x77}});
    }
    void post_send(std::uint64_t id) { end.post({id, WorkOpcode::send, {buffer.sge(0, 8)}}); }
    bool is_untouched() const { return buffer.bytes == Data(buffer.bytes.size()); }

    Node node;
    End& end = node.connect();
    Buffer& buffer = node.make_buffer(4096);
    Peer peer;
};

}  // namespace uroce::iwarp::test
