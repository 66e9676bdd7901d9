// MPA's request and reply, with which a connection begins (RFC 5044, section 7.1, and RFC 6581).
#pragma once

#include <optional>
#include <vector>

#include "iwarp_engine/wire/fpdu.hpp"

namespace uroce::iwarp {

struct Greeting {
    enum class Kind : std::uint8_t { request, reply };

    // What RFC 6581 puts in front of the private data.
    struct Enhancement {
        bool operator==(const Enhancement&) const = default;
        static constexpr std::uint16_t not_negotiated = 0x3fff;

        std::uint16_t inbound_reads;
        std::uint16_t outbound_reads;
        // The initiator will say that it is ready with an empty message, of one of the kinds below.
        bool peer_to_peer = false;
        bool ready_by_write = false;
        bool ready_by_read = false;
    };

    bool operator==(const Greeting&) const = default;

    Kind kind;
    std::uint8_t revision = 2;
    bool markers = false;
    bool crc = false;
    bool rejects = false;
    // Its sender takes FPDUs that are longer than a TCP segment. The RFCs reserve this bit, and
    // Linux's siw gives it this meaning.
    bool long_fpdus = false;
    std::optional<Enhancement> enhancement;
    std::vector<std::uint8_t> private_data;

    std::vector<std::byte> encode() const;
};

// Takes a greeting in any number of pieces, and no byte beyond it.
class GreetingReader {
public:
    explicit GreetingReader(Greeting::Kind kind);

    // Where the next bytes go. It is empty once the greeting is whole, or cannot be one.
    std::span<std::byte> room() { return std::span(bytes_).subspan(filled_); }
    void add(std::size_t count);

    // For when there is no more room. Nothing if the bytes were no greeting of that kind.
    const std::optional<Greeting>& greeting() const { return greeting_; }

private:
    Greeting::Kind kind_;
    std::vector<std::byte> bytes_;
    std::size_t filled_ = 0;
    std::optional<Greeting> greeting_;
};

}  // namespace uroce::iwarp
