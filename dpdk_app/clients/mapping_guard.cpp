#include "dpdk_app/clients/mapping_guard.hpp"

#include <csignal>
#include <map>
#include <mutex>

namespace uroce {
namespace {

// The handler may take it: the signal comes from touching shared memory, which no holder does.
std::mutex guards_mutex;
std::map<std::byte*, MappingGuard*> guards;  // by first address

}  // namespace

MappingGuard::MappingGuard(const Mapping& mapping) : data_(mapping.data()), size_(mapping.size()) {
    static std::once_flag installed;
    std::call_once(installed, [] {
        struct sigaction action {};
        action.sa_flags = SA_SIGINFO;
        action.sa_sigaction = [](int, siginfo_t* info, void*) {
            if (rescue(static_cast<std::byte*>(info->si_addr))) return;
            ::signal(SIGBUS, SIG_DFL);
            ::raise(SIGBUS);
        };
        ::sigaction(SIGBUS, &action, nullptr);
    });
    const std::scoped_lock lock(guards_mutex);
    guards[data_] = this;
}

MappingGuard::~MappingGuard() {
    const std::scoped_lock lock(guards_mutex);
    guards.erase(data_);
}

bool MappingGuard::rescue(std::byte* address) {
    const std::scoped_lock lock(guards_mutex);
    const auto after = guards.upper_bound(address);
    if (after == guards.begin()) return false;
    MappingGuard& guard = *std::prev(after)->second;
    if (address >= guard.data_ + guard.size_) return false;
    guard.lost_ = true;
    return ::mmap(guard.data_, guard.size_, PROT_READ | PROT_WRITE,
                  MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

}  // namespace uroce
