// Maps the arenas that the NIC cuts rings from, for as long as a ring lies in them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"
#include "host_abi/control.hpp"

namespace uroce::provider {

class RingArenas {
    struct Release {
        RingArenas* arenas;
        std::uint64_t arena;
        void operator()(std::byte* /*ring*/) const { arenas->release(arena); }
    };

public:
    // Points at a ring, and keeps it mapped until the device is closed at the latest.
    using Lease = std::unique_ptr<std::byte, Release>;

    // The lease is empty if the object has no such ring. `fds` came with the reply that placed it.
    Lease lease(const abi::RingPlace& place, std::span<const UniqueFd> fds);

private:
    struct Arena {
        Mapping memory;
        std::size_t rings = 0;
    };

    void release(std::uint64_t arena);

    std::mutex mutex_;
    std::map<std::uint64_t, Arena> arenas_;
};

}  // namespace uroce::provider
