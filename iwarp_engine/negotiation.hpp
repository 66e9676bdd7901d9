// What the two ends of a connection agree in their greetings (RFC 6581, section 9).
#pragma once

#include <variant>

#include "host_abi/cm.hpp"
#include "iwarp_engine/wire/greeting.hpp"
#include "iwarp_engine/wire/terminate.hpp"

namespace uroce::iwarp {

// How one end uses the connection from then on.
struct Terms {
    // An initiator begins with an empty Write in any mode, since the responder may be waiting for
    // a first FPDU before it sends one (RFC 5044, section 7.1.2). A responder waits for ever only
    // if it has been promised one: siw's clients expect their servers to speak first.
    enum class Start : std::uint8_t { at_once, by_saying_ready, after_peer, after_peer_or_nudge };

    bool crc;
    bool long_fpdus;
    std::uint8_t inbound_reads;  // READs and atomics that may await their answers
    std::uint8_t outbound_reads;
    Start start = Start::at_once;

    bool awaits_peer() const { return start >= Start::after_peer; }
};

struct Acceptance {
    Greeting reply;
    Terms terms;
};

// `wants_crc` is the link's choice. A connection has CRCs if either end wants them.
Greeting request_for(const abi::CmParameters& own, bool wants_crc);
// A first request does not ask for that mode, in which Linux 6.12 crashes if a connection to siw
// ends before siw has read the ready signal. False if the request has asked already.
bool ask_for_peer_to_peer(Greeting& request);
Acceptance accept(const Greeting& request, const abi::CmParameters& own, bool wants_crc);
Greeting rejection_of(const Greeting& request, const abi::CmParameters& own);
// The initiator's terms, or why it must terminate.
std::variant<Terms, Cause> conclude(const Greeting& request, const Greeting& reply);

// False if the peer needs markers, or has more private data than librdmacm can pass on.
bool is_within_limits(const Greeting& greeting);
// What a program is told of its peer's greeting, with the depths that would suit it.
abi::CmParameters offer_in(const Greeting& greeting);

}  // namespace uroce::iwarp
