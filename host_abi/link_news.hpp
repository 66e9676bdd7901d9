// How a listener on a wildcard address hears that a link has started, with no thread to watch for
// it.
//
// The listener holds a FIFO in the runtime folder open for reading, with a lock on the byte that
// stands for its port. A new link opens the FIFO for writing and closes it, which every reader sees
// as a hang-up. The locks tell the link whose requests it should not refuse yet.
#pragma once

#include <fcntl.h>

#include "host_abi/cm.hpp"
#include "host_abi/runtime_dir.hpp"

namespace uroce::abi {

// `service` is the port space, and then 16 bits of port.
inline struct flock lock_on(std::uint64_t service, short type) {
    return {.l_type = type, .l_start = static_cast<off_t>(service & UINT32_MAX), .l_len = 1};
}

inline UniqueFd open_link_news(const RuntimeDir& folder, int access) {
    return UniqueFd(
        ::open(folder.news_path().c_str(), access | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
}

inline void announce_link(const RuntimeDir& folder) {
    constexpr mode_t for_all_to_read = 0644;
    if (::mkfifo(folder.news_path().c_str(), for_all_to_read) == 0)
        ::fchmodat(AT_FDCWD, folder.news_path().c_str(), for_all_to_read, AT_SYMLINK_NOFOLLOW);
    open_link_news(folder, O_WRONLY);
}

// The result hangs up for good when a link starts. It is empty if the folder is out of reach.
inline UniqueFd await_links(const RuntimeDir& folder, CmPortSpace space, std::uint16_t port) {
    UniqueFd news = open_link_news(folder, O_RDONLY);
    const struct flock lock = lock_on(static_cast<std::uint64_t>(space) << 16 | port, F_RDLCK);
    ::fcntl(news.get(), F_OFD_SETLK, &lock);
    return news;
}

inline bool has_wildcard_listener(const RuntimeDir& folder, std::uint64_t service) {
    struct flock lock = lock_on(service, F_WRLCK);
    return ::fcntl(open_link_news(folder, O_RDONLY).get(), F_OFD_GETLK, &lock) == 0 &&
           lock.l_type != F_UNLCK;
}

}  // namespace uroce::abi
