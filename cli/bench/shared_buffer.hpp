// The file that perftest maps as its buffer. It is on tmpfs and has no name, so it goes with the
// last process that has it open, however that ends.
#pragma once

#include "common/os/unique_fd.hpp"

namespace uroce::cli::bench {

// For one end of a case. Fails if the machine cannot spare the memory.
UniqueFd make_shared_buffer(unsigned message_bytes, unsigned qps);

}  // namespace uroce::cli::bench
