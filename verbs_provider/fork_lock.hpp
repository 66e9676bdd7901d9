#pragma once

#include <mutex>

namespace uroce::provider {

// While a thread holds it, no other can fork.
std::mutex& fork_lock();

}  // namespace uroce::provider
