// Reads outgoing payloads from memory that the NIC has not mapped. The copies are listed, so that
// a whole burst costs one system call.
#pragma once

#include <array>

#include "verbs_core/counters.hpp"
#include "verbs_core/memory/region.hpp"

namespace uroce {

class PayloadReader {
public:
    explicit PayloadReader(VerbsCounters& counters) : counters_(counters) {}

    // `faulted` is set if the piece turns out to be unreadable.
    void list(const Piece& piece, std::byte* to, bool& faulted) {
        if (count_ == copies_.size()) read_listed();
        copies_[count_] = {to, piece.address, piece.length};
        listed_[count_++] = {piece.space, &faulted};
    }

    // A payload is committed once all its pieces are listed. Until then it can be given up.
    void commit() { committed_ = count_; }
    void drop_uncommitted() { count_ = committed_; }

    void read_committed() {
        drop_uncommitted();
        if (count_ != 0) read_listed();
    }

private:
    struct Listed {
        AddressSpace* space;
        bool* faulted;
    };

    void read_listed() {
        for (std::size_t first = 0; first != count_;) {
            AddressSpace& space = *listed_[first].space;
            std::size_t end = first + 1;
            while (end != count_ && listed_[end].space == &space) ++end;
            const std::size_t stop =
                first + space.read(std::span(copies_).subspan(first, end - first));
            for (; first != stop; ++first) counters_.bytes_copied += copies_[first].length;
            if (stop != end) *listed_[first++].faulted = true;
        }
        count_ = committed_ = 0;
    }

    VerbsCounters& counters_;
    std::size_t count_ = 0;
    std::size_t committed_ = 0;
    std::array<Copy, max_copies_per_call> copies_;
    std::array<Listed, max_copies_per_call> listed_;
};

}  // namespace uroce
