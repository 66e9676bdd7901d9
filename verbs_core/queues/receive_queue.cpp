#include "verbs_core/queues/receive_queue.hpp"

#include <utility>

namespace uroce {
namespace {

// One for each QP, and the far fewer whose completions wait for a copy.
constexpr std::uint32_t most_taken = 2 * abi::shares_of_a_link * abi::max_qps;

}  // namespace

void ReceiveQueue::make_shared() {
    taken_mask_ = std::min(work.capacity(), most_taken) - 1;
    taken_ = std::make_unique_for_overwrite<Taken[]>(taken_mask_ + 1);
}

void ReceiveQueue::move_to(abi::WorkRing ring) {
    const std::uint32_t mask = std::min(ring.capacity(), most_taken) - 1;
    auto moved = std::make_unique_for_overwrite<Taken[]>(mask + 1);
    for (std::uint32_t place = work.oldest_taken(); place != work.head(); ++place) {
        moved[place & mask] = taken_at(place);
    }
    taken_ = std::move(moved);
    taken_mask_ = mask;
    work.move_to(ring);
}

// An id moves only as its first place is released.
std::uint32_t ReceiveQueue::place_of(std::uint32_t index) {
    std::uint32_t place = work.oldest_taken();
    if (index - place < work.head() - place) return index;
    while (place + 1 != work.head() && taken_at(place).index != index) ++place;
    return place;
}

void ReceiveQueue::release(std::uint32_t place) {
    if (place != work.oldest_taken()) {
        taken_at(place) = taken_at(work.oldest_taken());
        work.set_id_at(place, taken_at(place).id);
    }
    work.release();
}

void ReceiveQueue::abandon(const ReceiveWork& receive) {
    const CoreGuard guard(lock);
    release(is_shared() ? place_of(receive.index) : work.oldest_taken());
    work.note_abandoned();
}

}  // namespace uroce
