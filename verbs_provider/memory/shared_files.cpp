#include "verbs_provider/memory/shared_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace uroce::provider {
namespace {

bool is_file(const struct stat& status, FileIdentity file) {
    return S_ISREG(status.st_mode) && FileIdentity{status.st_dev, status.st_ino} == file;
}

bool refers_to(int fd, FileIdentity file) {
    struct stat status {};
    return ::fstat(fd, &status) == 0 && is_file(status, file);
}

// One of the program's own descriptors for the file, or -1.
int find_open(FileIdentity file) {
    DIR* folder = ::opendir("/proc/self/fd");
    if (folder == nullptr) return -1;
    int found = -1;
    while (const dirent* entry = found < 0 ? ::readdir(folder) : nullptr) {
        const int fd = std::atoi(entry->d_name);
        if (entry->d_name[0] != '.' && refers_to(fd, file)) found = fd;
    }
    ::closedir(folder);
    return found;
}

bool has_record_locks(int fd) {
    struct flock probe {};
    probe.l_type = F_WRLCK;
    return ::fcntl(fd, F_OFD_GETLK, &probe) != 0 || probe.l_type != F_UNLCK;
}

// Looks before it opens, since opening a device can have effects.
SharedFd open_if_same(const std::string& path, FileIdentity file) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !is_file(status, file)) return nullptr;
    UniqueFd fd(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
    if (!fd || !refers_to(fd.get(), file)) return nullptr;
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

SharedFd file_behind(const MappedArea& area) {
    if (const int fd = find_open(area.file); fd >= 0) {
        // Closing any descriptor of a file drops the process's record locks on it.
        if (has_record_locks(fd)) return nullptr;
        if (SharedFd file = open_if_same("/proc/self/fd/" + std::to_string(fd), area.file)) {
            return file;
        }
    }
    if (SharedFd file = open_if_same(area.name, area.file)) return file;
    // This reaches deleted files and anonymous shared memory too, but needs privilege.
    std::array<char, 64> link{};
    std::snprintf(link.data(), link.size(), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
                  area.range.start, area.range.end);
    return open_if_same(link.data(), area.file);
}

bool lives_in_memory(int fd) {
    struct statfs system {};
    return ::fstatfs(fd, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
}

}  // namespace uroce::provider
