// Hands a region's spans to the NIC a few at a time, so that registering thousands of files takes
// no more of the program's descriptors than registering a few.
#pragma once

#include <span>

#include "host_abi/control.hpp"
#include "verbs_provider/memory/shared_files.hpp"

namespace uroce::provider {

class ControlChannel;

struct FileSpan {
    abi::MappedSpan place;
    SharedFd file;
};

// The NIC unmaps the spans when this goes, unless a region has taken them.
class StagedSpans {
public:
    explicit StagedSpans(ControlChannel& control) : control_(control) {}
    StagedSpans(const StagedSpans&) = delete;
    StagedSpans& operator=(const StagedSpans&) = delete;
    ~StagedSpans();

    // Takes as many as one request carries. Once the NIC has refused some, it is not asked again.
    bool add(std::span<const FileSpan> spans, bool writable);

    abi::Handle handle() const { return handle_; }

private:
    ControlChannel& control_;
    abi::Handle handle_ = 0;
    bool refused_ = false;
};

}  // namespace uroce::provider
