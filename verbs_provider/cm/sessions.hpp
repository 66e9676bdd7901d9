// This process's sessions with the links' connection managers, and the choice between them.
#pragma once

#include <memory>
#include <vector>

#include "host_abi/cm.hpp"
#include "verbs_provider/link/control_channel.hpp"

namespace uroce::provider::cm {

struct ScopedAddress : abi::CmAddress {
    std::uint32_t interface_index;  // 0 unless the address needs one, and has been given it
};

struct Session {
    explicit Session(const Device& device);

    bool owns(const Gid& address) const;

    ControlChannel control;
    abi::LinkInfo info{};
    bool is_responsive = true;  // if not, the link is suspended, and `info` is its last answer
    std::weak_ptr<UniqueFd> newest_end_of_session;
    bool has_had_channels = false;
};

using Sessions = std::vector<std::shared_ptr<Session>>;

// Makes `sessions` match the links that this program may see, in their order. Suspended links come
// last, so that they are chosen only where no other will do.
void refresh(Sessions& sessions);

// The link by which a destination is reached, and the two addresses to use.
struct Way {
    std::shared_ptr<Session> session;
    Gid source;
    Gid destination;  // differs from the one asked for where that meant "this machine"
};

// Chooses the first of the links that are best placed. Fails if none has an address of its family.
Way choose_way(const Sessions& sessions, const Gid& destination);

// The links that an address may mean, if it came with the index of an interface.
Sessions within_scope(const Sessions& sessions, const ScopedAddress& address);

}  // namespace uroce::provider::cm
