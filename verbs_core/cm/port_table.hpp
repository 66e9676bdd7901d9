// Who holds which port of which port space, and who listens there.
#pragma once

#include <array>
#include <map>
#include <random>
#include <unordered_map>

#include "host_abi/cm.hpp"

namespace uroce::cm {

// A port of a port space, as one number.
constexpr std::uint64_t service_id(abi::CmPortSpace space, std::uint16_t port) {
    return (std::uint64_t{static_cast<std::uint16_t>(space)} << 16) + port;
}

// Calls that can fail return an errno, or 0.
class PortTable {
public:
    struct Binding {
        Gid ip;
        bool wildcard;
        bool ipv6_only;
        bool reusable;         // until it listens
        abi::Handle listener;  // the id, once it listens

        auto operator<=>(const Binding&) const = default;
    };

    explicit PortTable(std::uint64_t seed) : random_(seed) {}

    // Fills in a port of 0.
    int bind(abi::Handle id, abi::CmPortSpace space, abi::CmAddress& address,
             const abi::CmOptions& options);
    void unbind(abi::Handle id, std::uint64_t service);

    // They count from the next conflict check on.
    void set_options(abi::Handle id, std::uint64_t service, const abi::CmOptions& options);
    bool may_listen(abi::Handle id, std::uint64_t service) const;
    void listen(abi::Handle id, std::uint64_t service);
    // A wildcard becomes the one address that the id has come to use.
    void narrow(abi::Handle id, std::uint64_t service, const Gid& ip);

    // 0 if there is none.
    abi::Handle listener(std::uint64_t service, const Gid& ip) const;

private:
    using PortBits = std::array<std::uint64_t, (1U << 16) / 64>;

    Binding as_listener(abi::Handle id) const;
    std::uint16_t free_port(abi::CmPortSpace space);
    // `own` is the binding that the new one is to replace.
    bool conflicts(const Binding& binding, std::uint64_t service, const Binding* own = {}) const;
    void add(abi::Handle id, std::uint64_t service, const Binding& binding);
    void replace(abi::Handle id, std::uint64_t service, const Binding& binding);

    std::mt19937_64 random_;
    std::unordered_map<abi::Handle, Binding> by_id_;
    // How many ids have each binding. Any number may share a port, but few of them can differ.
    std::unordered_map<std::uint64_t, std::map<Binding, std::uint32_t>> by_service_;
    std::unordered_map<std::uint64_t, PortBits> taken_ports_;  // by the service of port 0
};

}  // namespace uroce::cm
