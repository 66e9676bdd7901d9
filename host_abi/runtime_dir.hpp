// Where links keep their sockets and state, and what they may be called.
#pragma once

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/errors.hpp"
#include "common/os/message_socket.hpp"

namespace uroce::abi {

inline constexpr const char* runtime_dir_variable = "UROCE_RUNTIME_DIR";
// This lists the links that a program sees, in order, with commas. Unset, it means all that run,
// but for the link that `uroce run --transport iwarp` has started for another program.
inline constexpr const char* links_variable = "UROCE_LINKS";
inline constexpr const char* automatic_iwarp_link = "uroce0-iwarp";

inline constexpr std::size_t max_link_name_length = 63;  // what ibv_device::name holds

inline bool is_link_name(std::string_view name) {
    const auto alphanumeric = [](char c) {
        return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    };
    return !name.empty() && name.size() <= max_link_name_length && alphanumeric(name.front()) &&
           std::all_of(name.begin(), name.end(),
                       [&](char c) { return alphanumeric(c) || c == '_' || c == '-' || c == '.'; });
}

// A link can reach all the memory of its programs. So in a folder that others can write to, the
// link must belong to the caller, to root or to the folder's owner.
inline bool may_be_trusted(uid_t user, const std::string& socket_path) {
    struct stat folder {};
    return user == 0 || user == ::geteuid() ||
           (::stat(socket_path.substr(0, socket_path.rfind('/') + 1).c_str(), &folder) == 0 &&
            (user == folder.st_uid || (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0));
}

// On failure the result is empty and errno is set. EACCES means that the link does not admit us,
// and EPERM that we do not trust it.
inline UniqueFd connect_to_link(const std::string& socket_path, int flags = 0) {
    UniqueFd socket = socket_at(socket_path, ::connect, flags);
    ucred link{};
    socklen_t size = sizeof link;
    if (!socket || ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &link, &size) != 0)
        return {};
    if (may_be_trusted(link.uid, socket_path)) return socket;
    socket.reset();
    errno = EPERM;
    return {};
}

class RuntimeDir {
public:
    RuntimeDir() : RuntimeDir(::secure_getenv(runtime_dir_variable)) {}
    explicit RuntimeDir(const char* chosen) {
        is_default_ = chosen == nullptr || *chosen == '\0';
        // XDG_RUNTIME_DIR is unfit: shells, cron jobs and `su` disagree on whether it is set.
        path_ = is_default_ ? "/tmp/uroce-" + std::to_string(::geteuid()) : chosen;
    }

    const std::string& path() const { return path_; }

    // Creates the folder if need be. Returns what is wrong with it, or nothing.
    std::string prepare() const {
        struct stat status {};
        if ((::mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) ||
            (is_default_ ? ::lstat : ::stat)(path_.c_str(), &status) != 0) {
            return complaint(std::strerror(errno));
        }
        if (!S_ISDIR(status.st_mode)) return complaint("it is not a folder");
        if (is_default_ && (status.st_uid != ::geteuid() || (status.st_mode & 077) != 0)) {
            return complaint("it is not private to you");
        }
        return {};
    }

    std::string socket_path(std::string_view link) const { return file(link, socket_suffix); }
    // A link holds an exclusive flock on this file for as long as it runs, and a record lock
    // beside it, from which F_GETLK tells its process.
    std::string lock_path(std::string_view link) const { return file(link, ".lock"); }
    std::string log_path(std::string_view link) const { return file(link, ".log"); }
    // See link_news.hpp.
    std::string news_path() const { return file("", ".news"); }

    UniqueFd connect(std::string_view link) const { return connect_to_link(socket_path(link)); }

    // Lists the links that we may use, sorted. A link that was killed leaves its socket behind, so
    // only connecting tells whether one runs.
    std::vector<std::string> link_names() const {
        std::vector<std::string> names;
        DIR* folder = ::opendir(path_.c_str());
        if (folder == nullptr) return names;
        while (const dirent* entry = ::readdir(folder)) {
            std::string_view name = entry->d_name;
            if (!name.ends_with(socket_suffix)) continue;
            name.remove_suffix(socket_suffix.size());
            if (is_link_name(name) && is_open_to_us(socket_path(name))) names.emplace_back(name);
        }
        ::closedir(folder);
        std::sort(names.begin(), names.end());
        return names;
    }

private:
    static constexpr std::string_view socket_suffix = ".link";

    static bool is_open_to_us(const std::string& socket) {
        struct stat status {};
        return ::faccessat(AT_FDCWD, socket.c_str(), W_OK, AT_EACCESS) == 0 &&
               ::stat(socket.c_str(), &status) == 0 && may_be_trusted(status.st_uid, socket);
    }

    std::string file(std::string_view link, std::string_view suffix) const {
        return (path_ + '/').append(link).append(suffix);
    }

    std::string complaint(const std::string& cause) const {
        return "cannot use the runtime folder " + path_ + ": " + cause + "; set " +
               runtime_dir_variable + " to a folder of your own";
    }

    std::string path_;
    bool is_default_;
};

// Returns the folder's path, or throws an Error that says why it cannot be used.
inline std::string prepare_runtime_dir() {
    const RuntimeDir folder;
    if (const std::string complaint = folder.prepare(); !complaint.empty())
        throw Error(EACCES, complaint);
    return folder.path();
}

}  // namespace uroce::abi
