// What the engine records about each QP for those who watch it.
#pragma once

#include <cstdint>

namespace uroce::abi {

// How a reliable connection repairs a loss.
enum class Recovery : std::uint8_t { go_back_n, selective };

constexpr const char* name_of(Recovery recovery) {
    return recovery == Recovery::selective ? "selective" : "go-back-n";
}

// Whole frames, with ACKs and retransmissions.
struct QpTraffic {
    std::uint64_t tx_packets = 0;
    std::uint64_t tx_bytes = 0;
    std::uint64_t rx_packets = 0;
    std::uint64_t rx_bytes = 0;
};

// One QP's share of the link's counters of the same names.
struct QpProtocolCounters {
    std::uint64_t retransmitted_packets = 0;
    std::uint64_t local_ack_timeout_err = 0;
    std::uint64_t roce_adp_retrans = 0;
    std::uint64_t packet_seq_err = 0;
    std::uint64_t implied_nak_seq_err = 0;
    std::uint64_t rnr_nak_retry_err = 0;
    std::uint64_t out_of_sequence = 0;
    std::uint64_t duplicate_request = 0;
    std::uint64_t out_of_buffer = 0;
    std::uint64_t np_cnp_sent = 0;
    std::uint64_t rp_cnp_handled = 0;
};

// Why a QP stopped by itself. One that its program moved to the error state has not failed.
enum class QpFailure : std::uint8_t {
    none,
    // Its own request
    retries_exceeded,
    long_packets_lost,  // the same, though the peer answered short ones
    rnr_retries_exceeded,
    remote_access_error,
    remote_invalid_request,
    remote_operation_error,
    bad_response,
    send_protection_error,
    send_length_error,
    invalid_send,
    window_bind_error,
    // Its peer's request
    receive_too_small,
    receive_protection_error,
    invalidation_refused,
    access_refused,
    request_refused,
    // Its TCP connection, under iWARP
    no_receive,
    bad_crc,
    connection_lost,
    // Any
    memory_fault,
    cq_overrun,
};

inline constexpr unsigned qp_failure_count = static_cast<unsigned>(QpFailure::cq_overrun) + 1;

}  // namespace uroce::abi
