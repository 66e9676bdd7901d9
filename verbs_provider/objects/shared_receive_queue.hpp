// Shared receive queues, plain and XRC.
#pragma once

#include <infiniband/verbs.h>

#include "verbs_provider/datapath/work_queue.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

struct SharedReceiveQueue : ibv_srq {
    WorkQueue receives;
    bool xrc;
    std::uint32_t number;
    UseCount qps;
    ibv_cq* cq;  // only for XRC
    Use cq_use;
    Use domain_use;
};

inline SharedReceiveQueue& ours(ibv_srq* srq) {
    return *static_cast<SharedReceiveQueue*>(srq);
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes);
ibv_srq* create_extended_srq(ibv_context* context, ibv_srq_init_attr_ex* attributes);
void modify_srq(ibv_srq* srq, ibv_srq_attr* attributes, int mask);
void query_srq(ibv_srq* srq, ibv_srq_attr* attributes);
void get_srq_number(ibv_srq* srq, std::uint32_t* number);
void destroy_srq(ibv_srq* srq);

}  // namespace uroce::provider
