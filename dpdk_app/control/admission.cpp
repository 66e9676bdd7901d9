#include "dpdk_app/control/admission.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <filesystem>
#include <limits>

#include "dpdk_app/system/errors.hpp"
#include "host_abi/message_socket.hpp"

namespace uroce {
namespace {

constexpr mode_t for_owner = S_IRUSR | S_IWUSR, for_group = S_IRGRP | S_IWGRP;

void check_folder_is_open(const std::string& folder, const Group& group) {
    struct stat status {};
    if (::stat(folder.c_str(), &status) != 0) throw_errno("look at " + folder);
    const mode_t needed = status.st_gid == group.id ? S_IRGRP | S_IXGRP : S_IROTH | S_IXOTH;
    if ((status.st_mode & needed) == needed) return;
    throw Error(EACCES, "group " + group.name + " cannot enter the runtime folder " + folder +
                            "; make one with `mkdir -m 755`, and name it in UROCE_RUNTIME_DIR for "
                            "the link and its users");
}

// Of the files in /proc, only a process's memory has this mode and offsets of a full 64 bits.
bool acts_like_memory(int fd) {
    constexpr off_t top_half = std::numeric_limits<off_t>::min();
    struct stat status {};
    return ::fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | for_owner) &&
           (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR &&
           ::lseek(fd, top_half, SEEK_SET) == top_half;
}

}  // namespace

UniqueFd listen_at(const std::string& path, const std::optional<Group>& group) {
    if (group) check_folder_is_open(std::filesystem::path(path).parent_path(), *group);
    ::unlink(path.c_str());
    UniqueFd socket = abi::socket_at(path, ::bind, SOCK_NONBLOCK);
    if (!socket) throw_errno("listen on " + path);
    if (group && ::chown(path.c_str(), static_cast<uid_t>(-1), group->id) != 0) {
        const int error = errno;
        ::unlink(path.c_str());
        throw_errno("admit group " + group->name + ", which only root and its members can", error);
    }
    if (::chmod(path.c_str(), for_owner | (group ? for_group : 0)) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
        throw_errno("listen on " + path);
    }
    return socket;
}

UniqueFd checked_pidfd(UniqueFd fd) {
    // Signal 0 is none.
    if (::syscall(SYS_pidfd_send_signal, fd.get(), 0, nullptr, 0) != 0 && errno == EBADF)
        throw Error(EINVAL, "the descriptor for the program is not a pidfd");
    return fd;
}

UniqueFd checked_pipe(UniqueFd fd) {
    if (::fcntl(fd.get(), F_GETPIPE_SZ) < 0)
        throw Error(EINVAL, "the descriptor for the program's life is not a pipe");
    return fd;
}

UniqueFd checked_memory_file(UniqueFd fd, bool from_guest) {
    struct statfs filesystem {};
    if (::fstatfs(fd.get(), &filesystem) != 0 || filesystem.f_type != PROC_SUPER_MAGIC ||
        (from_guest && !acts_like_memory(fd.get()))) {
        throw Error(EINVAL, "the descriptor for the program's memory is not /proc/self/mem");
    }
    return fd;
}

}  // namespace uroce
