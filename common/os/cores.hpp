// The processor cores of the calling thread.
#pragma once

#include <vector>

namespace uroce {

// The cores that the calling thread may run on.
std::vector<unsigned> allowed_cores();
void pin_to_core(unsigned core);
// If this thread may use another. It stays free to come back.
void move_to_another_core();

}  // namespace uroce
