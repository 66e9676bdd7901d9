// Where a responder finds its receives: a QP's own queue, or a shared one.
#pragma once

#include "roce_engine/memory/region.hpp"
#include "roce_engine/transport/completion_queue.hpp"
#include "roce_engine/transport/work_queue.hpp"

namespace uroce {

struct ReceiveQueue {
    WorkQueue work;
    Domain pd{};

    // The rest is for shared queues.
    Observer* observer = nullptr;
    std::uint32_t number = 0;
    std::uint32_t limit = 0;  // 0: not armed
    Domain xrc_domain{};
    CompletionQueue* xrc_cq = nullptr;
    CoreLock lock;

    bool take(ReceiveWork& receive) {
        const CoreGuard guard(lock);
        if (work.empty()) return false;
        work.read(work.head(), receive);
        work.pop();
        if (limit != 0 && work.size() < limit) {
            limit = 0;
            observer->on_event(abi::AsyncEventType::srq_limit_reached);
        }
        return true;
    }
};

}  // namespace uroce
