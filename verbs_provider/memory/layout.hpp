// Decides how the NIC reaches each part of a region. Memory that is shared already is mapped, and
// everything else is copied.
#pragma once

#include <vector>

#include "common/os/memory_map.hpp"
#include "host_abi/control.hpp"
#include "verbs_provider/memory/staged_spans.hpp"

namespace uroce::provider {

struct Layout {
    std::unique_ptr<StagedSpans> staged;  // the first spans, if one request cannot carry them all
    std::vector<FileSpan> spans;
    abi::CopyReason copy_reason = abi::CopyReason::none;
    bool anonymous = false;  // all of it is private, readable and of no file
};

// Fails with EFAULT unless all of the range is there, with the permission.
Layout lay_out(AddressRange range, bool writable, ControlChannel& control);

}  // namespace uroce::provider
