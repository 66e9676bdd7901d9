// Leads libraries that spell out /sys/class/infiniband or /dev/infiniband to a link's own files.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "verbs_provider/attach/imports.hpp"
#include "verbs_provider/link/device.hpp"

namespace uroce::provider {
namespace {

// These belong to UCX, to NCCL with its plug-ins, and to AMD's port of NCCL.
constexpr std::array libraries{"libucs*.so*", "libuct_ib*.so*", "lib[nr]ccl*.so*"};

constexpr std::string_view device_class = "/sys/class/infiniband/";
constexpr std::string_view device_nodes = "/dev/infiniband/";
// UCX only checks that the node is a character device that it may read and write.
constexpr const char* stand_in_node = "/dev/null";

// A path, translated if it names a link that this process has listed. Those of real devices and
// dead links stay as they are. It must not allocate: UCX opens files from its memory hooks.
class Path {
public:
    explicit Path(const char* asked) : path_(asked) {
        std::string_view rest = asked != nullptr ? asked : "";
        if (rest.starts_with(device_nodes)) {
            if (listed_link(rest.substr(device_nodes.size())) != nullptr) path_ = stand_in_node;
        } else if (rest.starts_with(device_class)) {
            rest.remove_prefix(device_class.size());
            const std::string_view name = rest.substr(0, rest.find('/'));
            if (const Device* device = listed_link(name)) {
                rest.remove_prefix(name.size());
                const int length =
                    std::snprintf(room_.data(), room_.size(), "%s%.*s", device->ibdev_path,
                                  static_cast<int>(rest.size()), rest.data());
                if (length < PATH_MAX) path_ = room_.data();
            }
        }
    }

    const char* get() const { return path_; }

private:
    const char* path_;
    std::array<char, PATH_MAX> room_;
};

// A caller that creates no file passes no mode, and the kernel then ignores what stands for it.
int open_file(const char* path, int flags, mode_t mode) {
    return ::open(Path(path).get(), flags, mode);
}

std::FILE* open_stream(const char* path, const char* mode) {
    return std::fopen(Path(path).get(), mode);
}

DIR* open_folder(const char* path) {
    return ::opendir(Path(path).get());
}

int stat_file(const char* path, struct stat* status) {
    return ::stat(Path(path).get(), status);
}

// Libraries built with a glibc older than 2.33 call this in place of stat.
int stat_file_versioned(int /*version*/, const char* path, struct stat* status) {
    return stat_file(path, status);
}

int check_access(const char* path, int mode) {
    return ::access(Path(path).get(), mode);
}

char* resolve(const char* path, char* resolved) {
    return ::realpath(Path(path).get(), resolved);
}

}  // namespace

void redirect_kernel_paths() {
    std::vector<Redirection> redirections;
    for (const char* library : libraries) {
        redirections.insert(redirections.end(), {{library, "open", open_file},
                                                 {library, "open64", open_file},
                                                 {library, "__open_2", open_file},
                                                 {library, "__open64_2", open_file},
                                                 {library, "fopen", open_stream},
                                                 {library, "fopen64", open_stream},
                                                 {library, "opendir", open_folder},
                                                 {library, "stat", stat_file},
                                                 {library, "stat64", stat_file},
                                                 {library, "__xstat", stat_file_versioned},
                                                 {library, "__xstat64", stat_file_versioned},
                                                 {library, "access", check_access},
                                                 {library, "realpath", resolve},
                                                 {library, "__realpath_chk", resolve}});
    }
    redirect_imports(redirections);
}

}  // namespace uroce::provider
