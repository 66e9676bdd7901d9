// Routes and neighbours that someone else keeps: the kernel, when a link shares its interface.
#pragma once

#include <optional>

#include "common/net/address.hpp"

namespace uroce {

// Whether the Ethernet address of the next hop to some IP address is known.
enum class Reachability : std::uint8_t { resolved, pending, unreachable };

// A host may route by the source too.
struct AddressPair {
    Gid source;
    Gid destination;
    auto operator<=>(const AddressPair&) const = default;
};

struct NextHop {
    MacAddress mac;
    bool is_stale = false;  // it may be used, but whoever uses it should ask again
    bool operator==(const NextHop&) const = default;
};

class NeighbourSource {
public:
    virtual ~NeighbourSource() = default;

    // Answers change only while no core is asking.
    virtual std::optional<NextHop> find(const AddressPair& pair) const = 0;

    // Starts finding out, or checking the answer. It does not wait, and any core may call it.
    virtual void ask(const AddressPair& pair) = 0;

    // Whether it would learn from the answer to an ARP request that the link sends itself.
    virtual bool overhears_answers() const { return false; }
};

}  // namespace uroce
