#include "dpdk_app/clients/descriptor_checks.hpp"

#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <filesystem>
#include <limits>

#include "common/os/errors.hpp"

namespace uroce {
namespace {

bool is_in_proc(int fd) {
    struct statfs filesystem {};
    return ::fstatfs(fd, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

// Of the files in /proc, only a process's memory has this mode and offsets of a full 64 bits.
bool acts_like_memory(int fd) {
    constexpr off_t top_half = std::numeric_limits<off_t>::min();
    struct stat status {};
    return ::fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | S_IRUSR | S_IWUSR) &&
           (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR &&
           ::lseek(fd, top_half, SEEK_SET) == top_half;
}

}  // namespace

UniqueFd checked_pidfd(UniqueFd fd) {
    // Signal 0 is none.
    if (::syscall(SYS_pidfd_send_signal, fd.get(), 0, nullptr, 0) != 0 && errno == EBADF)
        throw Error(EINVAL, "the descriptor for the program is not a pidfd");
    return fd;
}

UniqueFd checked_lifeline(UniqueFd fd) {
    ucred maker{};
    int type = 0;
    socklen_t maker_size = sizeof maker;
    socklen_t type_size = sizeof type;
    // Only a Unix socket that has, or has had, another end knows that end's user.
    if (::getsockopt(fd.get(), SOL_SOCKET, SO_TYPE, &type, &type_size) != 0 ||
        ::getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &maker, &maker_size) != 0 ||
        type != SOCK_SEQPACKET || maker.uid == static_cast<uid_t>(-1)) {
        throw Error(EINVAL, "the descriptor for the program's life is not one of a socket pair");
    }
    return fd;
}

UniqueFd checked_memory_file(UniqueFd fd, bool from_guest) {
    if (!is_in_proc(fd.get()) || (from_guest && !acts_like_memory(fd.get()))) {
        throw Error(EINVAL, "the descriptor for the program's memory is not /proc/self/mem");
    }
    return fd;
}

UniqueFd checked_maps_file(UniqueFd fd) {
    std::error_code ignored;
    const std::string link = "/proc/self/fd/" + std::to_string(fd.get());
    if (!is_in_proc(fd.get()) ||
        std::filesystem::read_symlink(link, ignored).filename() != "maps") {
        throw Error(EINVAL, "the descriptor for the program's mappings is not /proc/self/maps");
    }
    return fd;
}

}  // namespace uroce
