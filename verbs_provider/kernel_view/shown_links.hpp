// The links that this folder adds to what the kernel says.
#pragma once

#include <string>
#include <vector>

#include "verbs_provider/link/running_links.hpp"

namespace uroce::provider {

// While one lives, its thread sees only what the kernel has.
class HidingLinks {
public:
    HidingLinks();
    HidingLinks(const HidingLinks&) = delete;
    ~HidingLinks();

    static bool is_active();

private:
    bool was_active_;
};

// The network interface of a link's GIDs. If the kernel has none, one is made up.
struct Interface {
    std::string name;
    std::uint32_t index;
    bool is_made_up;
};

struct ShownLink {
    Device& device;
    abi::LinkInfo info;

    Interface interface() const;
};

// It never fails or prints, and keeps errno, since most callers know nothing of RDMA.
std::vector<ShownLink> shown_links() noexcept;

}  // namespace uroce::provider
