#include "verbs_provider/memory/shared_files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <optional>
#include <string>

#include "verbs_provider/memory/own_descriptors.hpp"

namespace uroce::provider {
namespace {

// The process that holds a record lock on the file, if any does.
std::optional<pid_t> locker_of(int fd) {
    struct flock probe {};
    probe.l_type = F_WRLCK;
    if (::fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type == F_UNLCK) return std::nullopt;
    return probe.l_pid;
}

// Checks the file's identity before it opens it, since opening a device can have effects.
SharedFd open_if_same(const std::string& path, FileIdentity file, bool for_writing) {
    if (!refers_to(UniqueFd(::open(path.c_str(), O_PATH | O_CLOEXEC)).get(), file)) return nullptr;
    UniqueFd fd(::open(path.c_str(), (for_writing ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK));
    if (!fd || !refers_to(fd.get(), file)) return nullptr;
    // The program holds a record lock on the file, through a descriptor that the search missed.
    // Closing this one would drop that lock, so it stays open.
    if (locker_of(fd.get()) == ::getpid()) {
        remember_descriptor(file, fd.release());
        return nullptr;
    }
    return std::make_shared<UniqueFd>(std::move(fd));
}

}  // namespace

SharedFd create_sealed_file(const char* name, std::uint64_t size) {
    // Growing a file past the limit would raise SIGXFSZ.
    if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return nullptr;
    }
    UniqueFd fd(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
        ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return nullptr;
    }
    return std::make_shared<UniqueFd>(std::move(fd));
}

SharedFd file_behind(const MappedArea& area, bool for_writing) {
    const auto open = [&](const std::string& path) {
        return open_if_same(path, area.file, for_writing);
    };
    if (const int fd = find_own_descriptor(area); fd >= 0) {
        // Closing any descriptor of a file drops the process's record locks on it.
        if (locker_of(fd)) return nullptr;
        if (SharedFd file = open("/proc/thread-self/fd/" + std::to_string(fd))) return file;
    }
    if (has_path(area)) return open(std::string(area.name));
    // This reaches deleted files and anonymous shared memory too, but needs privilege.
    std::array<char, 64> link{};
    std::snprintf(link.data(), link.size(), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
                  area.range.start, area.range.end);
    return open(link.data());
}

bool lives_in_memory(int fd) {
    struct statfs system {};
    return ::fstatfs(fd, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
}

}  // namespace uroce::provider
