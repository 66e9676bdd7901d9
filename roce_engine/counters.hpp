// What the engine counts. Where mlx5 has a counter for the same thing, the name is mlx5's.
#pragma once

#include <array>
#include <cstdint>

#include "roce_engine/wire/pause.hpp"
#include "verbs_core/counters.hpp"

namespace uroce {

// In the order in which users see them. Those under CORE are members of VerbsCounters.
// clang-format off
#define UROCE_COUNTERS(X, CORE) \
    X(port_xmit_packets) \
    X(port_xmit_bytes) \
    X(port_rcv_packets) \
    X(port_rcv_bytes) \
    CORE(bytes_mapped) \
    CORE(bytes_copied) \
    X(rx_roce_packets) \
    X(rx_write_requests) \
    X(rx_read_requests) \
    X(rx_atomic_requests) \
    X(rx_icrc_encapsulated) \
    X(rx_malformed) \
    X(rx_no_qp) \
    X(rx_bad_pkey) \
    X(rx_bad_qkey) \
    X(rx_handed_over) \
    X(qps_moved) \
    X(tx_unreachable) \
    X(retransmitted_packets) \
    X(out_of_sequence) \
    X(duplicate_request) \
    X(out_of_buffer) \
    X(packet_seq_err) \
    X(implied_nak_seq_err) \
    X(local_ack_timeout_err) \
    X(roce_adp_retrans) \
    X(rnr_nak_retry_err) \
    X(selective_held_packets) \
    X(selective_hold_overflows) \
    X(selective_queries) \
    X(selective_read_restarts) \
    CORE(qp_failures) \
    CORE(req_cqe_error) \
    CORE(req_cqe_flush_error) \
    CORE(req_remote_access_errors) \
    CORE(req_remote_invalid_request) \
    CORE(req_transport_retries_exceeded) \
    X(req_long_packets_lost) \
    CORE(req_rnr_retries_exceeded) \
    CORE(resp_cqe_error) \
    CORE(resp_cqe_flush_error) \
    X(resp_remote_access_errors) \
    CORE(resp_local_length_error) \
    X(np_ecn_marked_roce_packets) \
    X(np_cnp_sent) \
    X(rp_cnp_handled) \
    X(rp_cnp_ignored) \
    X(rx_global_pause) \
    X(tx_global_pause)
// clang-format on

struct Counters : VerbsCounters {
#define UROCE_DECLARE_COUNTER(name) std::uint64_t name = 0;
#define UROCE_INHERIT_COUNTER(name)
    UROCE_COUNTERS(UROCE_DECLARE_COUNTER, UROCE_INHERIT_COUNTER)
#undef UROCE_INHERIT_COUNTER
#undef UROCE_DECLARE_COUNTER

    struct Priority {
        std::uint64_t tx_packets = 0;
        std::uint64_t tx_bytes = 0;
        std::uint64_t rx_packets = 0;
        std::uint64_t rx_bytes = 0;
        std::uint64_t rx_pause = 0;
        std::uint64_t rx_pause_duration = 0;
        std::uint64_t tx_pause = 0;
    };
    std::array<Priority, priority_count> priorities;

    Counters& operator+=(const Counters& other);
    NamedCounters named() const;
};

}  // namespace uroce
