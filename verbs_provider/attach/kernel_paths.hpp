// Leads libraries that spell out /sys/class/infiniband or /dev/infiniband to a link's own files.
#pragma once

namespace uroce::provider {

void redirect_kernel_paths();

}  // namespace uroce::provider
