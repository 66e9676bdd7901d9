// Under `uroce doctor -- COMMAND`, notes how far this process gets. Otherwise it does nothing.
#pragma once

#include <string_view>

#include "host_abi/journal.hpp"

namespace uroce::provider {

using abi::journal::Step;

void note(Step step, std::string_view subject) noexcept;
void note_libraries() noexcept;

}  // namespace uroce::provider
