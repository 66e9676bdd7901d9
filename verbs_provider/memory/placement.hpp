// Decides how the NIC reaches each part of a region: by mapping the same pages, or by copying.
#pragma once

#include <sys/types.h>

#include <utility>
#include <vector>

#include "host_abi/control.hpp"
#include "verbs_provider/fork_handlers.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/shared_files.hpp"

namespace uroce::provider {

struct FileSpan {
    abi::MappedSpan place;
    SharedFd file;
};

struct Layout {
    std::vector<FileSpan> spans;
    abi::CopyReason copy_reason = abi::CopyReason::none;
};

// A region's hold on its addresses. No page under a hold is moved, in or back, so a hold must be
// taken before the NIC learns of its region, and kept until the NIC has forgotten it.
class Placement {
public:
    Placement() = default;
    Placement(Placement&& other) noexcept { swap(other); }
    Placement& operator=(Placement&& other) noexcept {
        Placement(std::move(other)).swap(*this);
        return *this;
    }
    ~Placement();

    // Fails with EFAULT unless the whole range is mapped with the permission.
    static Placement of(AddressRange range, bool writable);
    // Follows the addresses, whatever is mapped there now or later.
    static Placement on_demand(AddressRange range);
    // For memory that the provider itself has mapped from a file.
    static Placement in_file(FileSpan span);

    // Once only, so that a region keeps no descriptor open.
    Layout take_layout() { return std::exchange(layout_, {}); }

private:
    void hold(AddressRange range);
    void swap(Placement& other) noexcept {
        std::swap(layout_, other.layout_);
        std::swap(held_, other.held_);
        std::swap(holder_, other.holder_);
    }

    Layout layout_;
    AddressRange held_;
    pid_t holder_ = 0;  // a forked child inherits the object, but not the hold
};

// These give a child its own copy of the moved pages.
ForkHandlers fork_handlers_for_pages();

// For good: a real device pins pages, and would keep using those that a move has replaced.
void stop_moving_pages();

}  // namespace uroce::provider
