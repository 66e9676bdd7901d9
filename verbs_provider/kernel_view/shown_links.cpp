#include "verbs_provider/kernel_view/shown_links.hpp"

#include <utility>

#include "common/os/interface_name.hpp"
#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

thread_local bool hiding_links = false;

}  // namespace

HidingLinks::HidingLinks() : was_active_(std::exchange(hiding_links, true)) {}

HidingLinks::~HidingLinks() {
    hiding_links = was_active_;
}

bool HidingLinks::is_active() {
    return hiding_links;
}

Interface ShownLink::interface() const {
    const HidingLinks hiding;
    if (info.interface_index != 0)
        return {interface_name(info.interface_index), info.interface_index, false};
    const std::string name = std::string(device.name).substr(0, IF_NAMESIZE - 1);
    const std::uint32_t namesake = ::if_nametoindex(name.c_str());
    return {name, namesake != 0 ? namesake : index_beyond_kernels(name), namesake == 0};
}

std::vector<ShownLink> shown_links() noexcept {
    std::vector<ShownLink> links;
    if (hiding_links) return links;
    const HidingLinks hiding;
    attempt_unnoticed([&] {
        for (const auto& [device, info] : running_links(Explain::nothing)) {
            if (info) links.push_back({*device, *info});
        }
    });
    return links;
}

}  // namespace uroce::provider
