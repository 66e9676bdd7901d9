// Routes and neighbours that someone else keeps: the kernel, when a link shares its interface.
#pragma once

#include <optional>

#include "common/net/address.hpp"

namespace uroce {

// Whether the Ethernet address of the next hop to some IP address is known.
enum class Reachability : std::uint8_t { resolved, pending, unreachable };

class NeighbourSource {
public:
    virtual ~NeighbourSource() = default;

    // The Ethernet address of the next hop. Answers change only while no core is asking.
    virtual std::optional<MacAddress> find(const Gid& destination) const = 0;

    // Starts finding out, or checking the answer. It does not wait, and any core may call it.
    virtual void ask(const Gid& destination) = 0;
};

}  // namespace uroce
