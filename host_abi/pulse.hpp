// The page from which a program that polls learns, with one load, that its link has stopped.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

namespace uroce::abi {

// The NIC holds a robust mutex for as long as it runs, and however it ends the kernel erases its
// name there. Programs can only read the page.
struct Pulse {
    // Some of the NIC's threads may outlast this by a moment.
    bool has_stopped() const {
        return (__atomic_load_n(&held.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK) == 0;
    }

    pthread_mutex_t held;
};

}  // namespace uroce::abi
