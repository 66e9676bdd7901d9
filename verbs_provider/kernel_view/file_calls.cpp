// The C library's functions that take a path. It calls its own open() directly, so each needs to
// be met at the door. All their arguments travel in registers, as longs do.
#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include "verbs_provider/kernel_view/next.hpp"
#include "verbs_provider/kernel_view/paths.hpp"
#include "verbs_provider/mad/device_node.hpp"

namespace uroce::provider {
namespace {

using PathFirst = long (*)(const char*, long, long, long, long);
using PathSecond = long (*)(long, const char*, long, long, long);
using PathThird = long (*)(long, long, const char*, long, long);

template <typename Call>
long with_path(const char* path, long /*second*/, Call call) {
    return may_name_a_link(path) ? call(destination_of(path).path.c_str()) : call(path);
}

template <typename Call>
long opening_path(const char* path, long flags, Call call) {
    if (!may_name_a_link(path)) return call(path);
    const Destination destination = destination_of(path);
    if (destination.node == Node::management)
        return open_mad_node(destination.link_socket, static_cast<int>(flags));
    // Ours is reached through librdmacm alone: see cm/device_node.cpp.
    return call(destination.node == Node::connection_manager ? path : destination.path.c_str());
}

}  // namespace

#define PATH_FIRST(lead, function)                                                      \
    UROCE_INTERPOSE(long, function, const char* path, long a, long b, long c, long d) { \
        return lead(path, a, [=](const char* led) {                                     \
            return UROCE_NEXT_AS(PathFirst, function)(led, a, b, c, d);                 \
        });                                                                             \
    }
#define PATH_SECOND(lead, function)                                                      \
    UROCE_INTERPOSE(long, function, long at, const char* path, long a, long b, long c) { \
        return lead(path, a, [=](const char* led) {                                      \
            return UROCE_NEXT_AS(PathSecond, function)(at, led, a, b, c);                \
        });                                                                              \
    }

PATH_FIRST(opening_path, open)
PATH_FIRST(opening_path, open64)
PATH_FIRST(opening_path, __open_2)
PATH_FIRST(opening_path, __open64_2)
PATH_SECOND(opening_path, openat)
PATH_SECOND(opening_path, openat64)
PATH_SECOND(opening_path, __openat_2)
PATH_SECOND(opening_path, __openat64_2)
PATH_FIRST(with_path, fopen)
PATH_FIRST(with_path, fopen64)
PATH_FIRST(with_path, freopen)
PATH_FIRST(with_path, freopen64)

PATH_FIRST(with_path, opendir)
PATH_FIRST(with_path, scandir)
PATH_FIRST(with_path, scandir64)
PATH_FIRST(with_path, nftw)
PATH_FIRST(with_path, nftw64)
PATH_FIRST(with_path, chdir)

PATH_FIRST(with_path, stat)
PATH_FIRST(with_path, stat64)
PATH_FIRST(with_path, lstat)
PATH_FIRST(with_path, lstat64)
PATH_SECOND(with_path, fstatat)
PATH_SECOND(with_path, fstatat64)
PATH_SECOND(with_path, statx)
PATH_FIRST(with_path, access)
PATH_FIRST(with_path, eaccess)
PATH_FIRST(with_path, euidaccess)
PATH_SECOND(with_path, faccessat)
PATH_FIRST(with_path, getxattr)
PATH_FIRST(with_path, lgetxattr)
PATH_FIRST(with_path, listxattr)
PATH_FIRST(with_path, llistxattr)

PATH_FIRST(with_path, readlink)
PATH_FIRST(with_path, __readlink_chk)
PATH_SECOND(with_path, readlinkat)
PATH_SECOND(with_path, __readlinkat_chk)
PATH_FIRST(with_path, realpath)
PATH_FIRST(with_path, __realpath_chk)
PATH_FIRST(with_path, canonicalize_file_name)

// What is built for a glibc older than 2.33, as all of conda-forge is, calls these in place of
// stat.
#define PATH_THIRD(function)                                                                   \
    UROCE_INTERPOSE(long, function, long version, long at, const char* path, long a, long b) { \
        return with_path(path, a, [=](const char* led) {                                       \
            return UROCE_NEXT_AS(PathThird, function)(version, at, led, a, b);                 \
        });                                                                                    \
    }

PATH_SECOND(with_path, __xstat)
PATH_SECOND(with_path, __xstat64)
PATH_SECOND(with_path, __lxstat)
PATH_SECOND(with_path, __lxstat64)
PATH_THIRD(__fxstatat)
PATH_THIRD(__fxstatat64)

// glob is given our functions to search with, so that the matches keep the kernel's spelling.
static int searching(const char* pattern, int flags, glob_t* matches) {
    if (!may_name_a_link(pattern) || (flags & GLOB_ALTDIRFUNC) != 0) return flags;
    matches->gl_opendir = [](const char* path) {
        return reinterpret_cast<void*>(our_opendir(path, 0, 0, 0, 0));
    };
    matches->gl_readdir = [](void* folder) { return ::readdir(static_cast<DIR*>(folder)); };
    matches->gl_closedir = [](void* folder) { ::closedir(static_cast<DIR*>(folder)); };
    matches->gl_lstat = matches->gl_stat = [](const char* path, struct stat* status) {
        return static_cast<int>(our_stat(path, reinterpret_cast<long>(status), 0, 0, 0));
    };
    return flags | GLOB_ALTDIRFUNC;
}

UROCE_INTERPOSE(int, glob, const char* pattern, int flags, int (*on_error)(const char*, int),
                glob_t* matches) {
    return UROCE_NEXT(glob)(pattern, searching(pattern, flags, matches), on_error, matches);
}

UROCE_INTERPOSE(int, glob64, const char* pattern, int flags, int (*on_error)(const char*, int),
                glob_t* matches) {
    return UROCE_NEXT_AS(decltype(&our_glob), glob64)(pattern, searching(pattern, flags, matches),
                                                      on_error, matches);
}

}  // namespace uroce::provider
