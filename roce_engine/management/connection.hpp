// What is known about one connection, and the timers that govern it.
#pragma once

#include "common/base/time.hpp"
#include "roce_engine/management/messages.hpp"

namespace uroce::cm {

// Timeouts travel as exponents.
constexpr Time duration_of(std::uint8_t exponent) {
    return Time(4096LL << exponent);
}

// What we advertise, as Linux does: 4.3 s for an answer, 15 retries, and 69 s after an MRA.
inline constexpr std::uint8_t response_timeout = 20;
inline constexpr std::uint8_t max_retries = 15;
inline constexpr std::uint8_t service_timeout = 24;

// An early duplicate is harmless, so retries start here and double up to the response timeout.
inline constexpr Time first_retry_after = duration_of(14);
// These make up for that, so that we wait as long as Linux does. Its neighbour table may take 53 s
// to find a peer's new Ethernet address.
inline constexpr std::uint8_t extra_retries = 5;
// However many MRAs a peer sends.
inline constexpr Time longest_wait = std::chrono::minutes(15);
// How long a finished connection still answers duplicates.
inline constexpr Time remembered_for = 2 * duration_of(response_timeout);

enum class State : std::uint8_t {
    req_sent,
    req_received,
    rep_sent,
    rep_received,
    established,
    dreq_sent,
    time_wait,  // the QP's packets may still be in the network
    finished,   // kept only to recognise duplicates
    sidr_sent,
    sidr_received,
};

struct Connection {
    State state;
    abi::Handle owner;  // who hears its events; 0 once nobody does
    abi::QpType type;
    bool passive;
    bool peer_left;  // a DREQ overtook our RTU
    std::uint32_t local_id;
    std::uint32_t remote_id;
    std::uint64_t transaction;
    std::uint64_t service_id;
    abi::AddressVector path;

    // Our side's view of the two QPs.
    std::uint32_t local_qpn;
    std::uint32_t remote_qpn;
    std::uint32_t receive_psn;
    std::uint32_t send_psn;
    std::uint8_t path_mtu;
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t retry_count;
    std::uint8_t rnr_retry;
    std::uint8_t ack_timeout;

    // What a timeout or a duplicate makes us repeat.
    std::optional<Mad> last_sent;
    std::uint16_t padded_bytes;
    std::uint8_t retries_left;
    Time retry_interval;
    Time first_sent_at;
    Time patient_until;  // set by the peer's MRAs
    Time deadline = never;
};

}  // namespace uroce::cm
