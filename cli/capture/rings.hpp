// Reads the rings that a link's cores fill, as one stream in order of time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/mapping.hpp"
#include "host_abi/diagnosis.hpp"

namespace uroce::cli {

class CaptureRings {
public:
    CaptureRings(int memfd, const abi::CaptureLayout& layout);

    // Notes how far the link has got. take() goes no further than it must to get there.
    void look();
    // The oldest frame, whose bytes are put in `bytes`.
    std::optional<abi::CaptureRecord> take(std::string& bytes);

    // As of the last look.
    std::uint64_t dropped_frames() const { return dropped_frames_; }

private:
    struct Source {
        abi::CaptureRing ring;
        std::uint64_t read = 0;
        std::uint64_t seen_written = 0;
    };

    Mapping memory_;
    std::vector<Source> sources_;
    std::uint64_t dropped_frames_ = 0;
};

}  // namespace uroce::cli
