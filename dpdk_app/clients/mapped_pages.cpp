#include "dpdk_app/clients/mapped_pages.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/os/errors.hpp"

namespace uroce {
namespace {

// Page tables are filled ahead, on the control thread, up to the size where that would hold it up.
constexpr std::uint64_t max_populated_bytes = std::uint64_t{1} << 30;

}  // namespace

std::unique_ptr<MappedPages> MappedPages::map(const Caller& caller, int fd,
                                              const abi::MappedSpan& where, bool writable) {
    struct stat file {};
    struct statfs filesystem {};
    if (::fstat(fd, &file) != 0 || ::fstatfs(fd, &filesystem) != 0 || !S_ISREG(file.st_mode))
        return {};
    const auto size = static_cast<std::uint64_t>(file.st_size);
    if (where.length > size || where.file_offset > size - where.length) return {};

    const auto page = static_cast<std::uint64_t>(
        filesystem.f_type == HUGETLBFS_MAGIC ? filesystem.f_bsize : ::getpagesize());
    const std::uint64_t lead = where.file_offset % page;
    const std::uint64_t bytes = (lead + where.length + page - 1) / page * page;
    auto pages = std::make_unique<MappedPages>();
    try {
        pages->for_mapping_ = caller.charge(Resource::mappings);
        pages->for_bytes_ = caller.charge(Resource::mapped_bytes, bytes);
    } catch (const Error&) {
        return {};
    }
    pages->mapping_ = Mapping::shared(fd, bytes, where.file_offset - lead,
                                      PROT_READ | (writable ? PROT_WRITE : 0),
                                      bytes <= max_populated_bytes ? MAP_POPULATE : 0);
    if (!pages->mapping_) return {};
    const MappingGuard& guard = pages->guard_.emplace(pages->mapping_);
    pages->span_ = {where.offset, where.length, pages->mapping_.data() + lead, &guard.lost()};
    return pages;
}

}  // namespace uroce
