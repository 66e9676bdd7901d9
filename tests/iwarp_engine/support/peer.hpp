// Writes the FPDUs of a scripted peer, and reads those of the engine.
#pragma once

#include <array>
#include <vector>

#include "host_abi/rings.hpp"
#include "iwarp_engine/wire/messages.hpp"

namespace uroce::iwarp::test {

using Data = std::vector<std::byte>;
using Remote = abi::SendEntry::Remote;

Data operator+(Data front, Bytes back);

// It shares no code with the engine's.
std::uint32_t reference_crc(Bytes bytes);

Data fpdu_of(const Header& header, Bytes payload = {});

template <typename Message>
Data payload_of(const Message& message) {
    Data payload(Message::bytes);
    encode(message, payload.data());
    return payload;
}

struct Segment {
    template <typename Message>
    Message as() const {
        return decode<Message>(&payload.at(Message::bytes - 1) - (Message::bytes - 1));
    }

    Header header;
    Data payload;
};

// Throws unless the stream is whole FPDUs, with valid headers, zeros for padding and good CRCs.
std::vector<Segment> segments_in(Bytes stream, bool with_crc = true);

// Numbers its messages as a peer must. Each call returns whole FPDUs.
class Peer {
public:
    static constexpr Key sink_key{0x5151};
    static constexpr std::uint64_t sink_address = 0x9000;

    // For an untagged message. A segment that is not the last uses up no number.
    Header next(Opcode opcode, bool last = true);

    Data send(Bytes payload, Opcode opcode = Opcode::send, std::uint32_t invalidated = 0);
    static Data write(const Remote& to, Bytes payload, bool last = true);
    Data immediate(std::uint32_t value, Opcode opcode = Opcode::immediate);
    Data read(const Remote& from, std::uint32_t length);
    Data atomic(const AtomicRequest& request);
    Data add(const Remote& word, std::uint64_t operand);
    // The answer to a READ or an atomic. That of a READ is `bytes` from `offset` on.
    Data answer(const Segment& request, Bytes bytes, std::uint32_t offset = 0);

private:
    std::array<std::uint32_t, queue_count> sent_{};
};

}  // namespace uroce::iwarp::test
