// Names the limits of this process that may lie behind a failure, as the shell's `ulimit` does.
#pragma once

#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <exception>
#include <new>
#include <optional>
#include <string>

namespace uroce {

// RLIM_INFINITY, which is the largest number, if there is none.
inline rlim_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    ::getrlimit(resource, &limit);
    return limit.rlim_cur;
}

// As in " (`ulimit -f` is 8 KiB)", or empty. Without an errno, any limit that is low is a suspect.
inline std::string suspect_limits(std::optional<int> error = {}) {
    struct Limit {
        int resource;
        char flag;
        int error;
        bool in_bytes;
        rlim_t ample;
    };
    constexpr std::array<Limit, 6> limits{{{RLIMIT_FSIZE, 'f', EFBIG, true, RLIM_INFINITY},
                                           {RLIMIT_AS, 'v', ENOMEM, true, RLIM_INFINITY},
                                           {RLIMIT_DATA, 'd', ENOMEM, true, RLIM_INFINITY},
                                           {RLIMIT_STACK, 's', 0, true, 1 << 20},
                                           {RLIMIT_NOFILE, 'n', EMFILE, false, 256},
                                           {RLIMIT_NPROC, 'u', EAGAIN, false, 1024}}};
    std::string text;
    for (const Limit& limit : limits) {
        const rlim_t value = soft_limit(limit.resource);
        if (error ? *error != limit.error || value == RLIM_INFINITY : value >= limit.ample)
            continue;
        text += std::string(text.empty() ? " (" : ", ") + "`ulimit -" + limit.flag + "` is " +
                (limit.in_bytes ? std::to_string(value >> 10) + " KiB" : std::to_string(value));
    }
    return text.empty() ? text : text + ')';
}

// The text for an errno, with the limit that causes it.
inline std::string cause_of(int error) {
    return std::strerror(error) + suspect_limits(error);
}

inline std::string cause_of(const std::exception& failure) {
    return dynamic_cast<const std::bad_alloc*>(&failure) != nullptr ? cause_of(ENOMEM)
                                                                    : failure.what();
}

}  // namespace uroce
