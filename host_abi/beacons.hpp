// A link that is on a network shows where its socket is, for users who look in another folder. The
// beacon is an abstract socket's name, which everyone in the network namespace can list.
#pragma once

#include <filesystem>
#include <fstream>

#include "common/os/sockets.hpp"

namespace uroce::abi {

inline constexpr std::string_view beacon_prefix = "uroce/link:";

inline UniqueFd light_beacon(const std::string& socket_path) {
    return claim_abstract_name(std::string(beacon_prefix) +
                               std::filesystem::absolute(socket_path).string());
}

// The paths of the sockets. Anyone can light a beacon, so these are only claims.
inline std::vector<std::filesystem::path> find_beacons() {
    const std::string mark = " @" + std::string(beacon_prefix);
    std::vector<std::filesystem::path> paths;
    std::ifstream sockets("/proc/net/unix");
    for (std::string line; std::getline(sockets, line);) {
        // The kernel shows each zero byte as @.
        if (const std::size_t at = line.find(mark); at != std::string::npos)
            paths.emplace_back(
                line.erase(line.find_last_not_of('@') + 1).erase(0, at + mark.size()));
    }
    return paths;
}

}  // namespace uroce::abi
