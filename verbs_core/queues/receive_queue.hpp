// Where a responder finds its receives: a QP's own queue, or a shared one.
#pragma once

#include <memory>

#include "verbs_core/memory/region.hpp"
#include "verbs_core/queues/completion_queue.hpp"
#include "verbs_core/queues/work_queue.hpp"

namespace uroce {

struct ReceiveQueue {
    ReceiveQueue() = default;
    ReceiveQueue(const WorkQueue& ring, Domain domain) : work(ring), pd(domain) {}

    WorkQueue work;
    Domain pd{};

    // The rest is for shared queues.
    Observer* observer = nullptr;
    std::uint32_t number = 0;
    std::uint32_t limit = 0;  // 0: not armed
    Domain xrc_domain{};
    CompletionQueue* xrc_cq = nullptr;
    CoreLock lock;

    bool is_shared() const { return taken_ != nullptr; }
    void make_shared();
    void move_to(abi::WorkRing ring);

    enum class Taking : std::uint8_t { taken, empty, too_small };

    // A receive with room for less than `least_bytes` stays at the head of the queue.
    Taking take(ReceiveWork& receive, std::uint32_t least_bytes) {
        const CoreGuard guard(lock);
        if (work.empty()) return Taking::empty;
        work.read(work.head(), receive);
        if (receive.sges.total_bytes() < least_bytes) return Taking::too_small;
        if (is_shared()) taken_at(receive.index) = {receive.id, receive.index};
        work.take();
        if (limit != 0 && work.size() < limit) {
            limit = 0;
            observer->on_event(abi::AsyncEventType::srq_limit_reached);
        }
        return Taking::taken;
    }

    // Under `lock`, for a shared queue: where the id of the receive that was taken at `index` is.
    std::uint32_t place_of(std::uint32_t index);
    void release(std::uint32_t place);

    // For a receive that will never complete, since its QP is reset or destroyed.
    void abandon(const ReceiveWork& receive);

private:
    struct Taken {
        std::uint64_t id;
        std::uint32_t index;
    };

    Taken& taken_at(std::uint32_t place) { return taken_[place & taken_mask_]; }

    // Our own copy of the ids that are taken and not released, since the ring is the program's.
    // It is left uninitialised, so that a deep queue costs memory only as it is used.
    std::unique_ptr<Taken[]> taken_;
    std::uint32_t taken_mask_ = 0;
};

}  // namespace uroce
