#include "verbs_core/memory/payload_reader.hpp"

namespace uroce {

void PayloadReader::read_listed() {
    for (std::size_t first = 0; first != count_;) {
        AddressSpace& space = *listed_[first].space;
        std::size_t end = first + 1;
        while (end != count_ && listed_[end].space == &space) ++end;
        const std::size_t stop = first + space.read(std::span(copies_).subspan(first, end - first));
        for (; first != stop; ++first) counters_.bytes_copied += copies_[first].length;
        if (stop != end) *listed_[first++].faulted = true;
    }
    count_ = committed_ = 0;
}

}  // namespace uroce
