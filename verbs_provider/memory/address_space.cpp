#include "verbs_provider/memory/address_space.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <string>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

// The memory file of a process that is not dumpable belongs to root, even for the process itself.
// So the process is dumpable for the length of this call, and no child may inherit that.
UniqueFd open_memory_file(const std::string& path) {
    const auto open = [&] { return UniqueFd(::open(path.c_str(), O_RDWR | O_CLOEXEC)); };
    const std::lock_guard lock(fork_lock());
    UniqueFd file = open();
    if (file || errno != EACCES || ::prctl(PR_GET_DUMPABLE) == 1) return file;
    ::prctl(PR_SET_DUMPABLE, 1UL);
    file = open();
    ::prctl(PR_SET_DUMPABLE, 0UL);
    return file;
}

// Once the main thread has exited, /proc/self shows no memory.
bool main_thread_lives() {
    const UniqueFd maps(::open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
    char first = 0;
    return ::read(maps.get(), &first, 1) == 1;
}

}  // namespace

std::size_t page_bytes() {
    return static_cast<std::size_t>(::getpagesize());
}

std::uintptr_t page_start(std::uintptr_t address) {
    return address & ~(page_bytes() - 1);
}

std::uintptr_t page_end(std::uintptr_t address) {
    return page_start(address + std::min(page_bytes() - 1, UINTPTR_MAX - address));
}

AddressRange touched_pages(AddressRange range) {
    if (range.empty()) return {};
    return {page_start(range.start), page_end(range.end)};
}

bool populate(AddressRange range, bool for_writing) {
    const int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    const AddressRange pages = touched_pages(range);
    // The second call, for no bytes, fails only if the kernel does not know the advice.
    return ::madvise(reinterpret_cast<void*>(pages.start), pages.size(), advice) == 0 ||
           ::madvise(nullptr, 0, advice) != 0;
}

// This bypasses open(), which is a cancellation point.
UniqueFd open_own_maps() {
    return UniqueFd(static_cast<int>(
        ::syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC)));
}

MemoryFiles open_memory_files() {
    const std::string folder = main_thread_lives() ? "/proc/self/" : "/proc/thread-self/";
    return {require_open(open_memory_file(folder + "mem"), folder + "mem"),
            require_open(UniqueFd(::open((folder + "maps").c_str(), O_RDONLY | O_CLOEXEC)),
                         folder + "maps")};
}

}  // namespace uroce::provider
