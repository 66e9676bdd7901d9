// The loader unmaps libraries with system calls of its own, so dlclose is watched from outside.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <span>
#include <vector>

#include "verbs_provider/attach/real_library.hpp"
#include "verbs_provider/kernel_view/next.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/unmap_watch.hpp"

namespace uroce::provider {
namespace {

// The segments of loaded libraries that hold registered memory.
std::vector<AddressRange> watched_segments() {
    std::vector<AddressRange> segments;
    for_each_loaded([&](const dl_phdr_info& library) {
        for (const auto& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
            const std::uintptr_t start = library.dlpi_addr + segment.p_vaddr;
            const AddressRange pages = touched_pages({start, start + segment.p_memsz});
            if (segment.p_type == PT_LOAD && is_watched(pages)) segments.push_back(pages);
        }
    });
    return segments;
}

}  // namespace
}  // namespace uroce::provider

UROCE_EXPORT int dlclose(void* library) noexcept {
    using namespace uroce::provider;
    const std::vector<uroce::AddressRange> before = watched_segments();
    const int result = UROCE_NEXT(dlclose)(library);
    if (before.empty()) return result;
    const std::vector<uroce::AddressRange> after = watched_segments();
    for (const uroce::AddressRange segment : before) {
        if (std::ranges::count(after, segment) == 0) revoke_regions_in(segment);
    }
    return result;
}
