#include "verbs_provider/memory/own_descriptors.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

// Returns zeros unless `fd` is a regular file.
FileIdentity identity_of(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return {};
    return {status.st_dev, status.st_ino};
}

// Remembers each file's descriptor. The program may close one at any time, so each use checks it.
class Sightings {
public:
    int find(FileIdentity file, bool has_path) {
        if (const auto seen = fds_.find(file); seen != fds_.end()) {
            // A file with no path does not come back once it has been closed.
            if (seen->second < 0 ? !has_path : refers_to(seen->second, file)) return seen->second;
        }
        // A program that opens and registers files one by one gets ascending numbers for them.
        for (int fd = latest_; fd != latest_ + neighbours; ++fd) {
            if (refers_to(fd, file)) return latest_ = fd;
        }
        if (has_path && surveyed_ > few) return -1;
        survey();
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
            fds_[identity_of(fd)] = fd;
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

}  // namespace

bool refers_to(int fd, FileIdentity file) {
    return identity_of(fd) == file;
}

int find_own_descriptor(const MappedArea& area) {
    // The kernel's names for shared memory that was made without a descriptor.
    for (const char* name : {"/dev/zero ", "/anon_hugepage ", "/SYSV", "[anon_shmem:"}) {
        if (area.name.starts_with(name)) return -1;
    }
    const std::lock_guard lock(fork_lock());
    return sightings().find(area.file, has_path(area));
}

void remember_descriptor(FileIdentity file, int fd) {
    const std::lock_guard lock(fork_lock());
    sightings().add(file, fd);
}

}  // namespace uroce::provider
