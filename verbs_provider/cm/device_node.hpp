// Stands in for /dev/infiniband/rdma_cm, below the stock librdmacm.
#pragma once

namespace uroce::provider {

// From here on, librdmacm's new event channels are ours and not the kernel's.
void redirect_librdmacm();

}  // namespace uroce::provider
