// The mapped way into a client's memory: part of a file that both have mapped.
//
// The client can truncate the file, and touching the missing pages raises SIGBUS. A handler then
// puts scratch memory in the mapping's place and marks its span as lost.
#pragma once

#include <memory>

#include "host_abi/control.hpp"
#include "host_abi/mapping.hpp"
#include "roce_engine/memory/region.hpp"

namespace uroce {

class MappedPages {
public:
    static void install_fault_handler();

    // Null if the file cannot be mapped, in which case the bytes can still be copied.
    static std::unique_ptr<MappedPages> map(int fd, const abi::MappedSpan& where, bool writable);

    const Span& span() const { return span_; }

    // The handler knows a mapping between these, which are for Dataplane::call.
    void guard();
    void unguard();

private:
    static bool rescue(std::byte* address);

    Mapping mapping_;
    std::atomic<bool> lost_{false};
    Span span_{};
};

}  // namespace uroce
