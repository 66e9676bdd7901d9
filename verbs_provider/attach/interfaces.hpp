// libfabric finds a device's addresses among the kernel's interfaces, where a link has none, and
// passes over `lo`. So it is shown one more interface for each link, under the link's name.
#pragma once

namespace uroce::provider {

void redirect_interface_list();

}  // namespace uroce::provider
