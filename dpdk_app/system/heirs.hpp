// Looks through /proc for a process that has inherited a link's mark.
#pragma once

#include "host_abi/heir_marks.hpp"
#include "host_abi/unique_fd.hpp"

namespace uroce {

// The pidfd of one that lives, or nothing.
UniqueFd find_heir(const abi::HeirMark& mark);

}  // namespace uroce
