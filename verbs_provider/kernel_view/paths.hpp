// Where a path below /sys/class/infiniband, or one of its kin, leads once links are added.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

namespace uroce::provider {

// This is all that any other path costs, and allocators may call it.
inline bool may_name_a_link(const char* path) {
    const auto begins_with = [path](std::string_view start) {
        return std::strncmp(path, start.data(), start.size()) == 0;
    };
    return path != nullptr &&
           (begins_with("/sys/class/infiniband") || begins_with("/dev/infiniband"));
}

// The device nodes that open() must treat specially.
enum class Node : std::uint8_t { none, management, connection_manager };

struct Destination {
    std::string path;  // the same, unless a link is concerned
    Node node = Node::none;
    std::string link_socket;  // of a node's link
};

Destination destination_of(const char* path);

}  // namespace uroce::provider
