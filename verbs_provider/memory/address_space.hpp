// What the kernel says about this process's memory.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace uroce::provider {

std::size_t page_bytes();

struct AddressRange {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;

    bool empty() const { return end <= start; }
    std::size_t size() const { return empty() ? 0 : end - start; }
    void* pointer() const { return reinterpret_cast<void*>(start); }

    AddressRange within(AddressRange other) const {
        return {std::max(start, other.start), std::min(end, other.end)};
    }
    bool overlaps(AddressRange other) const { return !within(other).empty(); }

    // The pages that lie wholly inside, and those that it touches at all.
    AddressRange whole_pages() const;
    AddressRange touched_pages() const;
};

inline constexpr AddressRange all_addresses{0, UINTPTR_MAX};

using FileIdentity = std::pair<dev_t, ino_t>;

// A line of /proc/self/maps.
struct MappedArea {
    AddressRange range;
    int protection;
    bool shared;
    std::uint64_t file_offset;
    FileIdentity file;  // zero for private anonymous memory
    std::string name;

    bool has_file() const { return file != FileIdentity{}; }
    std::uint64_t offset_of(std::uintptr_t address) const {
        return file_offset + (address - range.start);
    }
    // The same mapping, cut down to `part`.
    MappedArea piece(AddressRange part) const;
};

// The areas that overlap `range`, ascending and uncut.
std::vector<MappedArea> mappings_in(AddressRange range);

bool is_accessible(std::span<const MappedArea> areas, AddressRange range, bool for_writing);

// Faults the pages in. False if some cannot be, or if the kernel is older than 5.14.
bool populate(AddressRange range, bool for_writing);

// How much of these whole pages has never been touched, or is swapped out.
std::size_t absent_bytes(AddressRange pages);

struct ProcessStatus {
    bool single_threaded = false;
    bool has_pinned_pages = false;  // by a device or io_uring, which would keep the old ones
};
ProcessStatus process_status();

}  // namespace uroce::provider
