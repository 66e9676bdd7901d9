// Runs a user's command on the links of a view.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "cli/link/view.hpp"

namespace uroce::cli {

// As shells report them.
inline constexpr int not_executable_status = 126;
inline constexpr int not_found_status = 127;
inline constexpr int signal_status_base = 128;

[[noreturn]] void become(const std::vector<std::string>& command, const View& view);

struct WatchedRun {
    int wait_status;
    std::uint64_t packets = 0;  // that the links moved meanwhile
    std::string packet_kind;    // "RoCE", "iWARP", or "RDMA" if there are links of both
    std::set<std::string> iwarp_links;
};

// As a child, which gets our signals. Fails if a link does not answer when its count matters.
WatchedRun run_watched(const std::vector<std::string>& command, const View& view);

}  // namespace uroce::cli
