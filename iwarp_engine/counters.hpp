// What the engine counts. A packet is an FPDU, and TCP's own headers are not counted.
#pragma once

#include <array>

#include "verbs_core/counters.hpp"

namespace uroce::iwarp {

struct Counters : VerbsCounters {
    std::uint64_t port_xmit_packets = 0, port_xmit_bytes = 0;
    std::uint64_t port_rcv_packets = 0, port_rcv_bytes = 0;
    std::uint64_t rx_write_requests = 0, rx_read_requests = 0, rx_atomic_requests = 0;
    std::uint64_t rx_crc_errors = 0, out_of_buffer = 0, resp_remote_access_errors = 0;
    std::uint64_t tx_terminates = 0, rx_terminates = 0;
};

// In the order in which users see them.
inline constexpr auto counter_names =
    std::to_array<std::pair<const char*, std::uint64_t Counters::*>>({
        {"port_xmit_packets", &Counters::port_xmit_packets},
        {"port_xmit_bytes", &Counters::port_xmit_bytes},
        {"port_rcv_packets", &Counters::port_rcv_packets},
        {"port_rcv_bytes", &Counters::port_rcv_bytes},
        {"bytes_mapped", &Counters::bytes_mapped},
        {"bytes_copied", &Counters::bytes_copied},
        {"rx_write_requests", &Counters::rx_write_requests},
        {"rx_read_requests", &Counters::rx_read_requests},
        {"rx_atomic_requests", &Counters::rx_atomic_requests},
        {"rx_crc_errors", &Counters::rx_crc_errors},
        {"out_of_buffer", &Counters::out_of_buffer},
        {"tx_terminates", &Counters::tx_terminates},
        {"rx_terminates", &Counters::rx_terminates},
        {"qp_failures", &Counters::qp_failures},
        {"req_cqe_error", &Counters::req_cqe_error},
        {"req_cqe_flush_error", &Counters::req_cqe_flush_error},
        {"req_remote_access_errors", &Counters::req_remote_access_errors},
        {"req_remote_invalid_request", &Counters::req_remote_invalid_request},
        {"resp_cqe_error", &Counters::resp_cqe_error},
        {"resp_cqe_flush_error", &Counters::resp_cqe_flush_error},
        {"resp_remote_access_errors", &Counters::resp_remote_access_errors},
        {"resp_local_length_error", &Counters::resp_local_length_error},
    });

}  // namespace uroce::iwarp
