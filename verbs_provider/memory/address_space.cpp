#include "verbs_provider/memory/address_space.hpp"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

// Reads a file of procfs only as far as it is asked to, since the kernel writes it on demand.
class Lines {
public:
    explicit Lines(const char* path) : file_(std::fopen(path, "re")) {
        require(file_ != nullptr, errno);
    }
    Lines(const Lines&) = delete;
    ~Lines() {
        std::free(line_);
        std::fclose(file_);
    }

    // Without its newline. Null at the end.
    const char* next() {
        // NOLINTNEXTLINE(clang-analyzer-unix.Stream): the destructor closes it.
        const ssize_t size = ::getline(&line_, &capacity_, file_);
        require(size > 0 || std::feof(file_) != 0, ENOMEM);
        if (size <= 0) return nullptr;
        line_[size - 1] = '\0';
        return line_;
    }

private:
    std::FILE* file_;
    char* line_ = nullptr;
    std::size_t capacity_ = 0;
};

MappedArea parse_area(const char* line) {
    MappedArea area{};
    std::array<char, 5> rights{};
    unsigned major_number = 0;
    unsigned minor_number = 0;
    std::uint64_t inode = 0;
    int name_at = 0;
    const int fields =
        std::sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                    &area.range.start, &area.range.end, rights.data(), &area.file_offset,
                    &major_number, &minor_number, &inode, &name_at);
    require(fields == 7, EIO);
    area.protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) |
                      (rights[2] == 'x' ? PROT_EXEC : 0);
    area.shared = rights[3] == 's';
    area.file = {makedev(major_number, minor_number), inode};
    area.name = line + name_at;
    return area;
}

std::uintptr_t page_start(std::uintptr_t address) {
    return address & ~(page_bytes() - 1);
}

std::uintptr_t page_end(std::uintptr_t address) {
    return page_start(address + std::min(page_bytes() - 1, UINTPTR_MAX - address));
}

}  // namespace

std::size_t page_bytes() {
    return static_cast<std::size_t>(::getpagesize());
}

AddressRange AddressRange::whole_pages() const {
    return {page_end(start), page_start(end)};
}

AddressRange AddressRange::touched_pages() const {
    return empty() ? AddressRange{} : AddressRange{page_start(start), page_end(end)};
}

MappedArea MappedArea::piece(AddressRange part) const {
    MappedArea cut = *this;
    cut.range = range.within(part);
    cut.file_offset = offset_of(cut.range.start);
    return cut;
}

std::vector<MappedArea> mappings_in(AddressRange range) {
    std::vector<MappedArea> areas;
    Lines lines("/proc/self/maps");
    while (const char* line = lines.next()) {
        char* dash = nullptr;
        if (std::strtoull(line, &dash, 16) >= range.end) break;
        if (std::strtoull(dash + 1, nullptr, 16) <= range.start) continue;
        MappedArea area = parse_area(line);
        // An area that grows while the file is being read can be listed again.
        if (!areas.empty() && area.range.start < areas.back().range.end) {
            area = area.piece({areas.back().range.end, area.range.end});
        }
        if (!area.range.empty()) areas.push_back(std::move(area));
    }
    return areas;
}

bool is_accessible(std::span<const MappedArea> areas, AddressRange range, bool for_writing) {
    const int needed = for_writing ? PROT_WRITE : PROT_READ;
    std::uintptr_t reached = range.start;
    for (const MappedArea& area : areas) {
        if (area.range.start > reached || (area.protection & needed) == 0) return false;
        reached = area.range.end;
    }
    return reached >= range.end;
}

bool populate(AddressRange range, bool for_writing) {
    const AddressRange pages = range.touched_pages();
    return ::madvise(pages.pointer(), pages.size(),
                     for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

std::size_t absent_bytes(AddressRange pages) {
    std::vector<unsigned char> present(std::size_t{1} << 16);
    const std::size_t step = present.size() * page_bytes();
    std::size_t absent = 0;
    for (std::uintptr_t at = pages.start; at < pages.end; at += step) {
        const AddressRange part = pages.within({at, at + step});
        if (::mincore(part.pointer(), part.size(), present.data()) != 0) return pages.size();
        for (const unsigned char page : std::span(present).first(part.size() / page_bytes())) {
            if ((page & 1) == 0) absent += page_bytes();
        }
    }
    return absent;
}

ProcessStatus process_status() {
    ProcessStatus status;
    Lines lines("/proc/self/status");
    while (const char* line = lines.next()) {
        unsigned long number = 0;
        if (std::sscanf(line, "VmPin: %lu", &number) == 1) status.has_pinned_pages = number != 0;
        if (std::sscanf(line, "Threads: %lu", &number) == 1) status.single_threaded = number == 1;
    }
    return status;
}

}  // namespace uroce::provider
