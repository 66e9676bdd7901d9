// A socket to the NIC that this process alone holds, and that stands for its address space.
//
// It closes when the process executes another program, whose memory the NIC must not write. Nothing
// else would show that: the process is the same, and a child may keep the control socket open. The
// socket also tells the NIC of each registered range that the process unmaps.
#pragma once

#include <mutex>

#include "common/os/unique_fd.hpp"
#include "host_abi/control.hpp"
#include "verbs_provider/descriptor_identity.hpp"

namespace uroce::provider {

class Lifeline {
public:
    Lifeline();
    Lifeline(const Lifeline&) = delete;
    ~Lifeline();

    UniqueFd take_nics_end() { return std::move(nics_end_); }

    // Returns once the NIC has carried it out, or has gone. It neither allocates nor is a
    // cancellation point.
    void revoke(const abi::Revocation& revocation) const;

private:
    static void close_inherited_ends();
    bool is_still_ours() const { return identity_of(our_end_.get()) == identity_; }

    mutable std::mutex turn_;
    UniqueFd nics_end_;
    UniqueFd our_end_;
    FileIdentity identity_;
};

}  // namespace uroce::provider
