// Counts the objects that depend on another, for dependencies that the NIC does not know of.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace uroce::provider {

class UseCount {
    struct Release {
        void operator()(UseCount* count) const { --count->uses_; }
    };

public:
    using Use = std::unique_ptr<UseCount, Release>;

    Use use() {
        ++uses_;
        return Use(this);
    }

    bool none() const { return uses_ == 0; }

private:
    std::atomic<std::uint32_t> uses_ = 0;
};

using Use = UseCount::Use;

}  // namespace uroce::provider
