// The mapped way into a client's memory: part of a file that both have mapped.
#pragma once

#include <memory>
#include <optional>

#include "dpdk_app/clients/mapping_guard.hpp"
#include "dpdk_app/clients/quota.hpp"
#include "host_abi/control.hpp"
#include "verbs_core/memory/region.hpp"

namespace uroce {

class MappedPages {
public:
    // Null if the file cannot be mapped, in which case the bytes can still be copied.
    static std::unique_ptr<MappedPages> map(const Caller& caller, int fd,
                                            const abi::MappedSpan& where, bool writable);

    const Span& span() const { return span_; }

private:
    Charge for_mapping_;
    Charge for_bytes_;
    Mapping mapping_;
    std::optional<MappingGuard> guard_;
    Span span_{};
};

}  // namespace uroce
