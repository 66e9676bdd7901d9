// Reads what a process has mapped from its /proc/PID/maps. Nothing here allocates, since the
// dataplane uses it, and so does code that runs inside a program's allocator.
#pragma once

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdint>
#include <string_view>
#include <utility>

namespace uroce {

struct AddressRange {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;

    bool operator==(const AddressRange&) const = default;
    bool empty() const { return end <= start; }
    std::size_t size() const { return empty() ? 0 : end - start; }

    AddressRange within(AddressRange other) const {
        return {std::max(start, other.start), std::min(end, other.end)};
    }
    bool overlaps(AddressRange other) const { return !within(other).empty(); }
};

using FileIdentity = std::pair<dev_t, ino_t>;

// One mapping.
struct MappedArea {
    AddressRange range;
    int protection;
    bool shared;
    std::uint64_t file_offset;
    FileIdentity file;      // zero for private anonymous memory
    std::string_view name;  // valid only while the area is being visited

    bool has_file() const { return file != FileIdentity{}; }
    std::uint64_t offset_of(std::uintptr_t address) const {
        return file_offset + (address - range.start);
    }
};

namespace memory_map {

// Linux's struct procmap_query, which the headers of Debian 12 lack.
struct Query {
    static constexpr std::uint64_t readable = 1, writable = 2, executable = 4, shared = 8,
                                   covering_or_next = 16;
    std::uint64_t size = sizeof(Query);
    std::uint64_t query_flags = covering_or_next;
    std::uint64_t address, start, end, flags, page_bytes, file_offset, inode;
    std::uint32_t device_major, device_minor, name_bytes, build_id_bytes;
    std::uint64_t name_address, build_id_address;
};
inline constexpr unsigned long query_request = _IOWR('f', 17, Query);

// Asks for each area by its address, at a cost that does not grow with the process. Returns an
// errno, or 0. Before Linux 6.11 that is ENOTTY.
template <typename Visitor>
int query_areas(int maps, AddressRange range, Visitor&& visit) {
    std::array<char, PATH_MAX> name;
    for (std::uintptr_t address = range.start; address < range.end;) {
        Query query{.address = address,
                    .name_bytes = name.size(),
                    .name_address = reinterpret_cast<std::uintptr_t>(name.data())};
        if (::ioctl(maps, query_request, &query) != 0) return errno == ENOENT ? 0 : errno;
        // Valgrind 3.19 does not know that the kernel has written it.
        VALGRIND_MAKE_MEM_DEFINED(name.data(), query.name_bytes);
        const auto has = [&](std::uint64_t flag) { return (query.flags & flag) != 0; };
        const MappedArea area{{query.start, query.end},
                              (has(Query::readable) ? PROT_READ : 0) |
                                  (has(Query::writable) ? PROT_WRITE : 0) |
                                  (has(Query::executable) ? PROT_EXEC : 0),
                              has(Query::shared),
                              query.file_offset,
                              {makedev(query.device_major, query.device_minor), query.inode},
                              {name.data(), std::max(query.name_bytes, 1U) - 1}};
        if (query.start >= range.end || !visit(area)) break;
        address = query.end;
    }
    return 0;
}

// A line is "START-END rwxp OFFSET MAJOR:MINOR INODE NAME".
inline MappedArea parse_area(std::string_view line) {
    const auto field = [&line](char separator) {
        const std::string_view text = line.substr(0, line.find(separator));
        line.remove_prefix(std::min(line.size(), text.size() + 1));
        return text;
    };
    const auto number = [&field](char separator, int base = 16) {
        const std::string_view digits = field(separator);
        std::uint64_t value = 0;
        std::from_chars(digits.begin(), digits.end(), value, base);
        return value;
    };
    MappedArea area{.range = {number('-'), number(' ')}};
    for (const char right : field(' ')) {
        if (right == 'r') area.protection |= PROT_READ;
        if (right == 'w') area.protection |= PROT_WRITE;
        if (right == 'x') area.protection |= PROT_EXEC;
        if (right == 's') area.shared = true;
    }
    area.file_offset = number(' ');
    const auto device_major = static_cast<unsigned>(number(':'));
    const auto device_minor = static_cast<unsigned>(number(' '));
    area.file = {makedev(device_major, device_minor), number(' ', 10)};
    area.name = line.substr(std::min(line.size(), line.find_first_not_of(' ')));
    return area;
}

// Reads the text from its beginning, and only as far as it must, since the kernel writes it on
// demand. Returns an errno, or 0. A line too long for the buffer has its name cut short.
template <typename Visitor>
int read_areas(int maps, AddressRange range, Visitor&& visit) {
    std::array<char, PATH_MAX> buffer;
    std::array<char, PATH_MAX> line;
    std::size_t line_size = 0;
    for (off_t offset = 0;;) {
        // Not pread(), which is a cancellation point.
        const long size = ::syscall(SYS_pread64, maps, buffer.data(), buffer.size(), offset);
        if (size <= 0) return size < 0 ? errno : offset == 0 ? ESRCH : 0;
        offset += size;
        for (const char c : std::string_view(buffer.data(), size)) {
            if (c != '\n') {
                if (line_size != line.size()) line[line_size++] = c;
                continue;
            }
            const MappedArea area = parse_area({line.data(), std::exchange(line_size, 0)});
            if (area.range.end <= range.start) continue;
            if (area.range.start >= range.end || !visit(area) || area.range.end >= range.end) {
                return 0;
            }
        }
    }
}

}  // namespace memory_map

// Calls `visit` with each area that overlaps `range`, in ascending order, until it returns false.
// The areas are not cut to the range, and one that grows meanwhile may be visited again. Returns an
// errno, or 0. One thread at a time may use `maps`.
template <typename Visitor>
int for_each_area(int maps, AddressRange range, Visitor&& visit) {
    const int error = memory_map::query_areas(maps, range, visit);
    return error == ENOTTY || error == ENAMETOOLONG ? memory_map::read_areas(maps, range, visit)
                                                    : error;
}

// The addresses around the start of `range` that all have the protection: the whole of the area
// there, and those that follow it, as far as the range reaches.
inline AddressRange accessible_run(int maps, AddressRange range, int protection) {
    AddressRange run{range.start, range.start};
    for_each_area(maps, range, [&](const MappedArea& area) {
        if (area.range.start > run.end || (area.protection & protection) == 0) return false;
        run = {std::min(run.start, area.range.start), std::max(run.end, area.range.end)};
        return true;
    });
    return run;
}

}  // namespace uroce
