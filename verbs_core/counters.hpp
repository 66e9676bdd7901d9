// What the verbs core counts on one dataplane core. docs/counters.md explains each name.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace uroce {

using NamedCounters = std::vector<std::pair<std::string, std::uint64_t>>;

struct VerbsCounters {
    std::uint64_t bytes_mapped = 0, bytes_copied = 0;
    std::uint64_t qp_failures = 0;
    std::uint64_t req_cqe_error = 0, req_cqe_flush_error = 0;
    std::uint64_t req_remote_access_errors = 0, req_remote_invalid_request = 0;
    std::uint64_t req_transport_retries_exceeded = 0, req_rnr_retries_exceeded = 0;
    std::uint64_t resp_cqe_error = 0, resp_cqe_flush_error = 0, resp_local_length_error = 0;
};

}  // namespace uroce
