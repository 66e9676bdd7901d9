// A pipe that ends when this process executes another program, where the NIC must not go on
// writing. Nothing else tells the NIC so: the process is the same, and a child may keep the socket
// open.
#pragma once

#include "host_abi/unique_fd.hpp"
#include "verbs_provider/fork_handlers.hpp"

namespace uroce::provider {

class Lifeline {
public:
    Lifeline();
    Lifeline(const Lifeline&) = delete;
    ~Lifeline();

    UniqueFd take_nics_end() { return std::move(nics_end_); }

    // These make a child let go of every lifeline.
    static ForkHandlers fork_handlers();

private:
    UniqueFd nics_end_;
    UniqueFd our_end_;
};

}  // namespace uroce::provider
