#include "verbs_provider/memory/layout.hpp"

#include <cstdlib>
#include <string_view>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/address_space.hpp"

namespace uroce::provider {
namespace {

using abi::CopyReason;

bool copying_is_forced() {
    const char* value = ::secure_getenv("UROCE_MEMORY");
    const std::string_view choice = value != nullptr ? value : "";
    if (!choice.empty() && choice != "copy" && choice != "map") {
        fail(EINVAL, "UROCE_MEMORY is \"" + std::string(choice) + "\": set it to copy or map");
    }
    return choice == "copy";
}

// A mapping can run past the end of its file, and then its last page is the first to be missing.
// Faulting that page in also fails for a device's registers, which are not memory.
bool is_accessible(const MappedArea& area, AddressRange part, bool writable) {
    return (area.protection & (writable ? PROT_WRITE : PROT_READ)) != 0 &&
           (!area.has_file() || populate({part.end - 1, part.end}, false));
}

// Adds a span to the layout, or says why not.
CopyReason try_to_map(Layout& layout, const MappedArea& area, abi::MappedSpan place,
                      FileSearch& search, ControlChannel& control) {
    if (!area.shared) return CopyReason::private_memory;
    if (layout.spans.size() == abi::spans_per_request) {
        if (!layout.staged) layout.staged = std::make_unique<StagedSpans>(control);
        if (!layout.staged->add(layout.spans, search.for_writing))
            return CopyReason::out_of_resources;
        layout.spans.clear();
    }
    SharedFd file = file_behind(area, search);
    if (!file) return CopyReason::no_descriptor;
    if (!lives_in_memory(file->get())) return CopyReason::on_disk;
    layout.spans.push_back({place, std::move(file)});
    return CopyReason::none;
}

}  // namespace

Layout lay_out(AddressRange range, bool writable, ControlChannel& control) {
    if (range.empty()) return {};
    const bool forced = copying_is_forced();
    Layout layout{.copy_reason = forced ? CopyReason::forced : CopyReason::none, .anonymous = true};
    FileSearch search{.for_writing = writable};
    std::uintptr_t reached = range.start;
    const int error = for_each_area(open_own_maps().get(), range, [&](const MappedArea& area) {
        const AddressRange part = area.range.within({reached, range.end});
        if (part.empty()) return true;
        require(part.start == reached && is_accessible(area, part, writable), EFAULT);
        reached = part.end;
        layout.anonymous &= !area.shared && !area.has_file() && (area.protection & PROT_READ) != 0;
        if (forced) return true;
        const CopyReason reason = try_to_map(
            layout, area, {part.start - range.start, part.size(), area.offset_of(part.start)},
            search, control);
        if (layout.copy_reason == CopyReason::none) layout.copy_reason = reason;
        return true;
    });
    if (error == 0) {
        require(reached == range.end, EFAULT);
        return layout;
    }
    // With no list of mappings, as after chroot, the pages are checked as hardware checks them.
    require(populate(range, writable), EFAULT);
    return {.copy_reason = forced ? CopyReason::forced : CopyReason::no_proc};
}

}  // namespace uroce::provider
