#include "dpdk_app/control/held_pulse.hpp"

#include <fcntl.h>

#include "common/os/errors.hpp"

namespace uroce {

HeldPulse::HeldPulse()
    : fd_(checked_fd(::memfd_create("uroce-pulse", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                     "make shared memory")) {
    if (::ftruncate(fd(), sizeof(abi::Pulse)) != 0) throw_errno("make shared memory");
    mapping_ = Mapping::shared(fd(), sizeof(abi::Pulse));
    // The mutex holds pointers that this process follows, so ours stays the only writable mapping.
    constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
    if (!mapping_ || ::fcntl(fd(), F_ADD_SEALS, seals) != 0) throw_errno("make shared memory");

    pthread_mutexattr_t attributes;
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    // Where robust mutexes are missing the pulse reads as stopped, and programs ask the socket.
    held_ = ::pthread_mutex_init(&pulse().held, &attributes) == 0 &&
            ::pthread_mutex_lock(&pulse().held) == 0;
    ::pthread_mutexattr_destroy(&attributes);
}

void HeldPulse::stop() {
    if (std::exchange(held_, false)) ::pthread_mutex_unlock(&pulse().held);
}

}  // namespace uroce
