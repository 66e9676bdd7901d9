// How a link that leaves when unused knows the descendants of a command that `uroce run` started.
//
// A daemon sheds its parent, session, descriptors and environment, but keeps its resource limits,
// which anyone may read in /proc. So the marks lie in the soft RLIMIT_LOCKS, which Linux has not
// enforced since 2.4. It has room for the two newest.
#pragma once

#include <sys/resource.h>

#include <cstdint>

#include "host_abi/control.hpp"

namespace uroce::abi {

class HeirMark {
public:
    explicit HeirMark(const LinkInfo& link) : bits_(link.started_at_ns % (mask - 1) + 1) {}

    bool is_in(rlim_t limit) const { return (limit & mask) == bits_ || limit >> width == bits_; }

    // Marks this process, and so all that it starts. It fails only under a finite hard limit.
    void wear() const {
        rlimit limit{};
        if (::getrlimit(RLIMIT_LOCKS, &limit) != 0 || is_in(limit.rlim_cur)) return;
        limit.rlim_cur = (limit.rlim_cur & mask) << width | bits_;
        ::setrlimit(RLIMIT_LOCKS, &limit);
    }

    static void shed_all() {
        rlimit limit{};
        if (::getrlimit(RLIMIT_LOCKS, &limit) != 0) return;
        limit.rlim_cur = limit.rlim_max;
        ::setrlimit(RLIMIT_LOCKS, &limit);
    }

private:
    static constexpr unsigned width = 31;
    static constexpr rlim_t mask = (rlim_t{1} << width) - 1;

    rlim_t bits_;  // never all zeros or all ones, which is what an unmarked limit holds
};

}  // namespace uroce::abi
