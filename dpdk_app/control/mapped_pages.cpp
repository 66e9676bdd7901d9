#include "dpdk_app/control/mapped_pages.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <csignal>
#include <map>

namespace uroce {
namespace {

// Page tables are filled ahead, on the control thread, up to the size where that would hold it up.
constexpr std::uint64_t max_populated_bytes = std::uint64_t{1} << 30;

// By first address. It changes only while every core is paused, when none can fault.
std::map<std::byte*, MappedPages*> guarded;

}  // namespace

void MappedPages::install_fault_handler() {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
        if (rescue(static_cast<std::byte*>(info->si_addr))) return;
        ::signal(SIGBUS, SIG_DFL);
        ::raise(SIGBUS);
    };
    ::sigaction(SIGBUS, &action, nullptr);
}

std::unique_ptr<MappedPages> MappedPages::map(int fd, const abi::MappedSpan& where, bool writable) {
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
    pages->mapping_ = Mapping::shared(fd, bytes, where.file_offset - lead,
                                      PROT_READ | (writable ? PROT_WRITE : 0),
                                      bytes <= max_populated_bytes ? MAP_POPULATE : 0);
    if (!pages->mapping_) return {};
    pages->span_ = {where.offset, where.length, pages->mapping_.data() + lead, &pages->lost_};
    return pages;
}

void MappedPages::guard() {
    guarded[mapping_.data()] = this;
}

void MappedPages::unguard() {
    guarded.erase(mapping_.data());
}

bool MappedPages::rescue(std::byte* address) {
    const auto after = guarded.upper_bound(address);
    if (after == guarded.begin()) return false;
    MappedPages& pages = *std::prev(after)->second;
    const Mapping& mapping = pages.mapping_;
    if (address >= mapping.data() + mapping.size()) return false;
    pages.lost_ = true;
    return ::mmap(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
                  MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

}  // namespace uroce
