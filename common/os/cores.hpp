// The processor cores of the calling thread.
#pragma once

#include <vector>

#include "common/base/time.hpp"

namespace uroce {

// The cores that the calling thread may run on.
std::vector<unsigned> allowed_cores();
void pin_to_core(unsigned core);
// If this thread may use another. It stays free to come back.
void move_to_another_core();

// Spaces out a thread's moves, and the more so the sooner it wants to move again: with more busy
// threads than cores, no move may help.
class MoveLimit {
public:
    bool allows_move(Time now);

private:
    Time next_move_{};
    Time interval_{};
};

}  // namespace uroce
