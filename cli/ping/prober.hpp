// Times a connection manager's answer to a service lookup (SIDR) for port 0. Nothing can listen
// there, so every stack answers at once that it has no such service, and no program is disturbed.
#pragma once

#include "cli/link/connection.hpp"
#include "cli/system/waiting.hpp"
#include "host_abi/cm.hpp"

namespace uroce::cli {

struct Peer {
    Gid address;
    std::uint32_t interface_index;  // 0 for any
};

struct Source {
    std::string link;
    Gid address{};
    std::uint32_t path_mtu = 0;  // the link's largest
    bool is_the_peer = false;
};

// Fails if none of the links can reach the peer.
Source choose_source(const std::vector<std::string>& links, const Peer& peer);

// A session with a link's connection manager.
class Prober {
public:
    struct Outcome {
        std::optional<double> milliseconds;
        const char* trouble = "";
    };

    Prober(const Source& source, const Gid& peer);

    // With a `payload_bytes` of 0 the probe is plain. Only uroce answers a padded one.
    Outcome probe(Clock::duration timeout, std::uint32_t payload_bytes);

private:
    Outcome exchange(Clock::duration timeout, std::uint32_t payload_bytes);
    Outcome failure(const char* trouble) const;
    bool arrives(Clock::duration timeout) const;
    abi::CmEvent take() const;

    LinkConnection link_;
    Gid source_;
    Gid peer_;
    abi::Handle channel_ = 0;
    UniqueFd events_;
};

}  // namespace uroce::cli
