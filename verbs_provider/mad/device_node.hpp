// /dev/infiniband/umadN for a link. It is a socket that the link serves, so only ioctl needs us.
#pragma once

#include <string>

namespace uroce::provider {

// `flags` are those of open(). Returns a descriptor, or -1 with errno set.
int open_mad_node(const std::string& link_socket_path, int flags);

// Also knows a node that was duplicated, inherited or sent here.
bool is_mad_node(int fd);

}  // namespace uroce::provider
