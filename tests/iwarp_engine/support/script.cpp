#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {

Data from_hex(std::string_view digits) {
    std::string packed(digits);
    std::erase(packed, ' ');
    Data bytes;
    for (std::size_t at = 0; at < packed.size(); at += 2)
        bytes.push_back(static_cast<std::byte>(std::stoi(packed.substr(at, 2), nullptr, 16)));
    return bytes;
}

std::size_t pour(Bytes bytes, GreetingReader& reader) {
    std::size_t done = 0;
    while (const std::size_t count = std::min(bytes.size() - done, reader.room().size())) {
        std::memcpy(reader.room().data(), &bytes[done], count);
        reader.add(count);
        done += count;
    }
    return done;
}

Opcodes opcodes_of(const std::vector<Segment>& segments) {
    Opcodes opcodes;
    opcodes.reserve(segments.size());
    for (const Segment& segment : segments) opcodes.push_back(segment.header.opcode);
    return opcodes;
}

Outcomes outcomes_in(Cq& cq) {
    Outcomes outcomes;
    for (const abi::Completion& each : cq.drain()) outcomes.emplace_back(each.id, each.status);
    return outcomes;
}

Data farewell_of(End& end) {
    const std::vector<Segment> sent = segments_in(end.output(), end.terms.crc);
    if (sent.empty() || sent.back().header.opcode != Opcode::terminate ||
        sent.back().header.sequence != 1 || end.pair.state() != QpState::error ||
        end.node.engine.next_ended() != &end)
        throw std::runtime_error("the stream has not ended with a Terminate");
    return sent.back().payload;
}

}  // namespace uroce::iwarp::test
