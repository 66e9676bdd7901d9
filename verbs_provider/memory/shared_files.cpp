#include "verbs_provider/memory/shared_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "common/os/shared_memory.hpp"
#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

// Returns zeros unless `fd` is a regular file.
FileIdentity regular_file_at(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
    return {status.st_dev, status.st_ino};
}

bool refers_to(int fd, FileIdentity file) {
    return regular_file_at(fd) == file;
}

bool has_path(const MappedArea& area) {
    return !area.name.ends_with(" (deleted)");
}

// Remembers each file's descriptor. The program may close one at any time, so each use checks it.
class Sightings {
public:
    int find(FileIdentity file, bool has_path, FileSearch& search) {
        if (const auto seen = fds_.find(file); seen != fds_.end()) {
            // A file with no path does not come back once it has been closed.
            if (seen->second < 0 ? !has_path : refers_to(seen->second, file)) return seen->second;
        }
        // A program that opens and registers files one by one gets ascending numbers for them.
        for (int fd = latest_; fd != latest_ + neighbours; ++fd) {
            if (refers_to(fd, file)) return latest_ = fd;
        }
        if (has_path && surveyed_ > few) return -1;
        if (!std::exchange(search.has_surveyed, true)) survey();
        const int fd = fds_.try_emplace(file, -1).first->second;
        if (fd >= 0) latest_ = fd;
        return fd;
    }

    void add(FileIdentity file, int fd) { fds_[file] = fd; }

private:
    static constexpr int neighbours = 64;
    static constexpr std::size_t few = 256;

    void survey() {
        constexpr std::size_t most_remembered = 1 << 16;
        if (fds_.size() > most_remembered) fds_.clear();
        surveyed_ = 0;
        std::erase_if(fds_, [](const auto& seen) { return seen.second >= 0; });
        const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir("/proc/thread-self/fd"),
                                                         ::closedir);
        while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
            const int fd = std::atoi(entry->d_name);
            fds_[regular_file_at(fd)] = fd;
            ++surveyed_;
        }
    }

    std::map<FileIdentity, int> fds_;
    int latest_ = 0;
    std::size_t surveyed_ = 0;
};

// The fork lock guards it. It is never destroyed: programs register in their exit handlers too.
Sightings& sightings() {
    static Sightings& instance = *new Sightings;
    return instance;
}

// Returns one of the program's own descriptors for the area's file, or -1. Among many descriptors
// it may miss that of a file which has a path, unless that has been added to the sightings.
int find_own_descriptor(const MappedArea& area, FileSearch& search) {
    // The kernel's names for shared memory that was made without a descriptor.
    for (const char* name : {"/dev/zero ", "/anon_hugepage ", "/SYSV", "[anon_shmem:"}) {
        if (area.name.starts_with(name)) return -1;
    }
    const std::lock_guard lock(fork_lock());
    return sightings().find(area.file, has_path(area), search);
}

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
        const std::lock_guard lock(fork_lock());
        sightings().add(file, fd.release());
        return nullptr;
    }
    return std::make_shared<UniqueFd>(std::move(fd));
}

}  // namespace

UniqueFd create_sealed_memfd(const char* name, std::uint64_t size) {
    // Growing a file past the limit would raise SIGXFSZ.
    if (size > largest_shared_memory()) {
        errno = EFBIG;
        return {};
    }
    UniqueFd fd(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
        ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return {};
    }
    return fd;
}

SharedFd file_behind(const MappedArea& area, FileSearch& search) {
    const auto open = [&](const std::string& path) {
        return open_if_same(path, area.file, search.for_writing);
    };
    if (const int fd = find_own_descriptor(area, search); fd >= 0) {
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
