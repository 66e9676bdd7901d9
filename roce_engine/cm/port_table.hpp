// Who holds which port of which port space, and who listens there.
#pragma once

#include <random>
#include <unordered_map>
#include <vector>

#include "host_abi/cm.hpp"

namespace uroce::cm {

// Calls that can fail return an errno, or 0.
class PortTable {
public:
    struct Binding {
        abi::Handle id;
        abi::Gid ip;
        bool wildcard;
        bool ipv6_only;
        bool reusable;  // until it listens
        bool listening;
    };

    explicit PortTable(std::uint64_t seed) : random_(seed) {}

    // Fills in a port of 0.
    int bind(abi::Handle id, abi::CmPortSpace space, abi::CmAddress& address,
             const abi::CmOptions& options);
    void unbind(abi::Handle id, std::uint64_t service);

    // They count from the next conflict check on.
    void set_options(abi::Handle id, std::uint64_t service, const abi::CmOptions& options);
    int listen(abi::Handle id, std::uint64_t service);
    // A wildcard becomes the one address that the id has come to use.
    void narrow(abi::Handle id, std::uint64_t service, const abi::Gid& ip);

    // 0 if there is none.
    abi::Handle listener(std::uint64_t service, const abi::Gid& ip) const;

private:
    std::uint16_t free_port(abi::CmPortSpace space);
    bool conflicts(const Binding& binding, std::uint64_t service) const;
    Binding& binding_of(abi::Handle id, std::uint64_t service);

    std::mt19937_64 random_;
    std::unordered_map<std::uint64_t, std::vector<Binding>> by_service_;
};

}  // namespace uroce::cm
