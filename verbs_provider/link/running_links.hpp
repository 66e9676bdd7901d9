// Finds the links that this program may see, without waiting long for one that is suspended.
#pragma once

#include <optional>
#include <vector>

#include "host_abi/control.hpp"
#include "verbs_provider/link/device.hpp"

namespace uroce::provider {

struct RunningLink {
    Device* device;
    std::optional<abi::LinkInfo> info;  // none if the link does not answer
};

enum class Explain : bool { nothing, trouble };

// Where this program looks for links.
abi::RuntimeDir runtime_dir();

// Lists them in the order of UROCE_LINKS, or else by name. A link that does not answer is included
// only if it has answered this process before.
std::vector<RunningLink> running_links(Explain explain = Explain::trouble);

}  // namespace uroce::provider
