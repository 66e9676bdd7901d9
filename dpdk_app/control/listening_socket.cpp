#include "dpdk_app/control/listening_socket.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "common/os/errors.hpp"
#include "common/os/message_socket.hpp"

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

}  // namespace

UniqueFd listen_at(const std::string& path, const std::optional<Group>& group) {
    const std::string folder = std::filesystem::path(path).parent_path();
    if (group) blaming("group", [&] { check_folder_is_open(folder, *group); });
    ::unlink(path.c_str());
    UniqueFd socket = socket_at(path, ::bind, SOCK_NONBLOCK);
    if (!socket) throw_errno("listen on " + path);
    if (group && ::chown(path.c_str(), static_cast<uid_t>(-1), group->id) != 0) {
        const int error = errno;
        ::unlink(path.c_str());
        blaming("group", [&] {
            throw_errno("admit group " + group->name + ", which only root and its members can",
                        error);
        });
    }
    if (::chmod(path.c_str(), for_owner | (group ? for_group : 0)) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
        throw_errno("listen on " + path);
    }
    return socket;
}

}  // namespace uroce
