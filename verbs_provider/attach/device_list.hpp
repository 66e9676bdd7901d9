// The list of devices: one for each running link, followed by the machine's real ones.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::provider {

ibv_device** get_device_list(int* count);
void free_device_list(ibv_device** list);
ibv_context* import_device(int command_fd);

}  // namespace uroce::provider
