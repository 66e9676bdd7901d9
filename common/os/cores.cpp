#include "common/os/cores.hpp"

#include <sched.h>

#include <algorithm>

#include "common/os/errors.hpp"

namespace uroce {

std::vector<unsigned> allowed_cores() {
    cpu_set_t set;
    if (::sched_getaffinity(0, sizeof set, &set) != 0) throw_errno("read the CPU affinity");
    std::vector<unsigned> cores;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
        if (CPU_ISSET(core, &set)) cores.push_back(core);
    }
    return cores;
}

void pin_to_core(unsigned core) {
    cpu_set_t set{};
    CPU_SET(core, &set);
    ::sched_setaffinity(0, sizeof set, &set);
}

void move_to_another_core() {
    cpu_set_t allowed;
    if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(::sched_getcpu(), &others);
    if (CPU_COUNT(&others) == 0 || ::sched_setaffinity(0, sizeof others, &others) != 0) return;
    ::sched_setaffinity(0, sizeof allowed, &allowed);
}

bool MoveLimit::allows_move(Time now) {
    constexpr Time least_interval = std::chrono::milliseconds(1),
                   longest_interval = std::chrono::milliseconds(128);
    if (now < next_move_) return false;
    interval_ =
        now - next_move_ < interval_ ? std::min(2 * interval_, longest_interval) : least_interval;
    next_move_ = now + interval_;
    return true;
}

}  // namespace uroce
