// The NIC's side of host_abi/pulse.hpp. The thread that makes it must be the one to stop it.
#pragma once

#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"
#include "host_abi/pulse.hpp"

namespace uroce {

class HeldPulse {
public:
    HeldPulse();
    HeldPulse(const HeldPulse&) = delete;
    HeldPulse& operator=(const HeldPulse&) = delete;
    ~HeldPulse() { stop(); }

    int fd() const { return fd_.get(); }
    void stop();

private:
    abi::Pulse& pulse() const { return *reinterpret_cast<abi::Pulse*>(mapping_.data()); }

    UniqueFd fd_;
    Mapping mapping_;
    bool held_ = false;
};

}  // namespace uroce
