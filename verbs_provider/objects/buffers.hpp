// The buffers of ibv_alloc_buf, which the NIC maps when they are registered.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

struct ibv_buf;

namespace uroce::provider {

bool is_ours(ibv_buf* buffer);

void* allocate_buffer(ibv_pd* pd, std::size_t size, ibv_buf** handle);
void free_buffer(ibv_buf* buffer);

// Fails with EINVAL unless the buffer was allocated for `pd`, and holds all of the range.
void require_within_buffer(ibv_pd* pd, ibv_buf* buffer, const void* address, std::size_t length);

}  // namespace uroce::provider
