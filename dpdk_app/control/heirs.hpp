// Looks through /proc for a process that has inherited a link's mark.
#pragma once

#include "common/os/unique_fd.hpp"
#include "host_abi/heir_marks.hpp"

namespace uroce {

// The pidfd of one that lives, or nothing.
UniqueFd find_heir(const abi::HeirMark& mark);

}  // namespace uroce
