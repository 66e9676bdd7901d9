// Completion channels and asynchronous events. Both are pipes that the NIC writes.
#pragma once

#include <infiniband/verbs.h>

#include "common/os/unique_fd.hpp"
#include "host_abi/control.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

struct Channel : ibv_comp_channel {
    abi::Handle handle;
    UniqueFd pipe;
    UseCount cqs;
};

inline Channel* ours(ibv_comp_channel* channel) {
    return static_cast<Channel*>(channel);
}

ibv_comp_channel* create_channel(ibv_context* context);
void destroy_channel(ibv_comp_channel* channel);

// These two block, and a thread may be cancelled in them. They return 0, or -1 with errno set.
int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context);
int get_async_event(ibv_context* context, ibv_async_event* event);

// The object that an event names. Events of the port and the device name none, and get no context.
struct EventSubject {
    ibv_context* context;
    abi::Handle handle;
};
EventSubject subject_of(const ibv_async_event& event);

}  // namespace uroce::provider
