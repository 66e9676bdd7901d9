// Memory that the NIC can map. Blocks are cut from one sparse memfd, so that any number of them
// costs the program one descriptor, which is closed with the last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "common/os/mapping.hpp"

namespace uroce::provider {

struct BlockFile;

class SharedBlock {
public:
    // It is zeroed, and starts on a page boundary.
    explicit SharedBlock(std::size_t size);
    SharedBlock(const SharedBlock&) = delete;
    SharedBlock& operator=(const SharedBlock&) = delete;
    ~SharedBlock();

    std::byte* data() const { return mapping_.data(); }

private:
    std::shared_ptr<BlockFile> file_;
    std::uint64_t offset_ = 0;
    Mapping mapping_;
};

}  // namespace uroce::provider
