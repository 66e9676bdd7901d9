// Bounds the memory in which a client's QPs hold packets that came early. Any core may charge it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace uroce {

class HoldQuota {
public:
    // What is charged to a quota is charged to its parent too.
    explicit HoldQuota(std::uint64_t limit_bytes, std::shared_ptr<HoldQuota> parent = {})
        : limit_bytes_(limit_bytes), parent_(std::move(parent)) {}

    std::uint64_t used_bytes() const { return used_bytes_.load(std::memory_order_relaxed); }

    // False, with nothing charged, if that would pass a limit.
    bool charge(std::uint64_t bytes) {
        bool fits = true;
        for (HoldQuota* payer = this; payer != nullptr; payer = payer->parent_.get()) {
            fits &= payer->used_bytes_.fetch_add(bytes, std::memory_order_relaxed) + bytes <=
                    payer->limit_bytes_;
        }
        if (!fits) refund(bytes);
        return fits;
    }

    void refund(std::uint64_t bytes) {
        for (HoldQuota* payer = this; payer != nullptr; payer = payer->parent_.get())
            payer->used_bytes_.fetch_sub(bytes, std::memory_order_relaxed);
    }

private:
    const std::uint64_t limit_bytes_;
    const std::shared_ptr<HoldQuota> parent_;
    std::atomic<std::uint64_t> used_bytes_ = 0;
};

}  // namespace uroce
