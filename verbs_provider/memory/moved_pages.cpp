#include "verbs_provider/memory/moved_pages.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <set>

#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

constexpr const char* file_name = "uroce-moved";
constexpr std::string_view mapped_name = "/memfd:uroce-moved (deleted)";
constexpr int read_write = PROT_READ | PROT_WRITE;

// Each file costs a descriptor here, and a mapping both here and in the NIC.
constexpr std::size_t max_files = 4096;
// Pages move a step at a time, so that only this much exists twice.
constexpr std::size_t step_bytes = std::size_t{16} << 20;
// Files are sparse and overlong, so that a mapping which mremap() grows has zeros to grow into.
constexpr std::uint64_t room_to_grow = std::uint64_t{1} << 40;

// A handler that wrote to a page between its copy and its replacement would lose the write.
class SignalsBlocked {
public:
    SignalsBlocked() {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &previous_);
    }
    SignalsBlocked(const SignalsBlocked&) = delete;
    ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

private:
    sigset_t previous_{};
};

// Descriptors are handed out lowest first, so the number tells how many are left for the program.
bool leaves_enough_descriptors(int fd) {
    rlimit limit{};
    return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(fd) < limit.rlim_cur / 2;
}

bool map_over(AddressRange pages, int protection, int flags, int fd, std::uint64_t offset) {
    return ::mmap(pages.pointer(), pages.size(), protection, flags | MAP_FIXED, fd,
                  static_cast<off_t>(offset)) != MAP_FAILED;
}

// Not through libc: whole pages hold more than the program's buffer, and in a program built with
// AddressSanitizer, pread and pwrite would report that as an overflow.
ssize_t transfer(long system_call, int fd, void* bytes, std::size_t size, std::uint64_t offset) {
    return ::syscall(system_call, fd, bytes, size, offset);
}

bool read_fully(int fd, void* destination, std::size_t size, std::uint64_t offset) {
    for (std::size_t done = 0; done < size;) {
        const ssize_t read = transfer(SYS_pread64, fd, static_cast<std::byte*>(destination) + done,
                                      size - done, offset + done);
        if (read <= 0) return false;
        done += read;
    }
    return true;
}

void release_file_pages(int fd, std::uint64_t offset, std::size_t size) {
    ::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                static_cast<off_t>(size));
}

// The pages are zero between the two calls, so only the stack may be used until they are read.
bool refill_anonymous(AddressRange pages, int protection, int fd, std::uint64_t offset) {
    const SignalsBlocked blocked;
    if (map_over(pages, read_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) &&
        read_fully(fd, pages.pointer(), pages.size(), offset)) {
        if (protection != read_write) ::mprotect(pages.pointer(), pages.size(), protection);
        release_file_pages(fd, offset, pages.size());
        return true;
    }
    map_over(pages, protection, MAP_SHARED, fd, offset);
    return false;
}

// The kernel swaps the mappings at once, and both show the same bytes, so no write is lost. Once
// each page has its private copy the file is emptied, and MADV_DONTNEED gives zeros again.
bool remap_private(AddressRange pages, int protection, int fd, std::uint64_t offset) {
    if (!map_over(pages, protection, MAP_PRIVATE, fd, offset)) return false;
    if (populate(pages, true)) release_file_pages(fd, offset, pages.size());
    return true;
}

struct Snapshot {
    AddressRange range;
    int protection;
    int fd;
    std::uint64_t file_offset;
    void* copy;  // null if there was no memory for it
};

// In a mapping of their own: the heap may be among the moved pages, which a new child still shares
// with a parent that has gone on.
std::span<Snapshot> snapshots;

void* map_private(std::size_t size) {
    void* pages = ::mmap(nullptr, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages != MAP_FAILED ? pages : nullptr;
}

void forget_snapshots() {
    if (!snapshots.empty()) ::munmap(snapshots.data(), snapshots.size_bytes());
    snapshots = {};
}

UniqueFd any_descriptor() {
    return UniqueFd(::eventfd(0, EFD_CLOEXEC));
}

}  // namespace

bool holds_thread_state(AddressRange range) {
    constexpr std::uintptr_t reach = 4096;  // more than a move's frames take
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    const auto error_number = reinterpret_cast<std::uintptr_t>(&errno);
    const auto thread = static_cast<std::uintptr_t>(::pthread_self());
    return range.overlaps({frame - reach, frame + reach}) ||
           range.overlaps({error_number, error_number + sizeof errno}) ||
           range.overlaps({thread, thread + 1});
}

bool is_anonymous(const MappedArea& area) {
    if (area.shared) return false;
    if (area.has_file()) return area.name == mapped_name;
    return area.name.empty() || area.name == "[heap]" || area.name.starts_with("[anon:");
}

const MovedPages::File* MovedPages::file_of(const MappedArea& area) const {
    const auto found = files_.find(area.file);
    return area.shared && found != files_.end() ? &found->second : nullptr;
}

bool MovedPages::any_moved_from(AddressRange range) const {
    return std::any_of(files_.begin(), files_.end(),
                       [&](const auto& entry) { return entry.second.origin.overlaps(range); });
}

const MovedPages::File* MovedPages::move_in(AddressRange pages) {
    if (files_.size() >= max_files) return nullptr;
    SharedFd shared = create_sealed_file(file_name, pages.size() + room_to_grow);
    if (!shared) shared = create_sealed_file(file_name, pages.size());
    struct stat status {};
    if (!shared || !leaves_enough_descriptors(shared->get()) ||
        ::fstat(shared->get(), &status) != 0) {
        return nullptr;
    }
    if (!spare_descriptor_) spare_descriptor_ = any_descriptor();
    const int fd = shared->get();
    const auto entry = files_.emplace(FileIdentity{status.st_dev, status.st_ino}, File{shared});

    // The heap may be among the pages: nothing but the stack is written from here to the mmap.
    std::uintptr_t reached = pages.start;
    while (reached != pages.end) {
        const SignalsBlocked blocked;
        const AddressRange step = pages.within({reached, reached + step_bytes});
        const std::uint64_t offset = reached - pages.start;
        const ssize_t written = transfer(SYS_pwrite64, fd, step.pointer(), step.size(), offset);
        if (written != static_cast<ssize_t>(step.size()) ||
            !map_over(step, read_write, MAP_SHARED | MAP_POPULATE, fd, offset)) {
            break;
        }
        reached = step.end;
    }
    if (reached == pages.start) {
        files_.erase(entry.first);
        return nullptr;
    }
    entry.first->second.origin = {pages.start, reached};
    return &entry.first->second;
}

bool MovedPages::move_back(const MappedArea& piece, bool single_threaded) const {
    const int fd = file_of(piece)->fd->get();
    const auto restore =
        single_threaded && !holds_thread_state(piece.range) ? refill_anonymous : remap_private;
    for (std::uintptr_t at = piece.range.start; at < piece.range.end; at += step_bytes) {
        const AddressRange step = piece.range.within({at, at + step_bytes});
        if (!restore(step, piece.protection, fd, piece.offset_of(at))) return false;
    }
    return true;
}

void MovedPages::forget_unmapped() {
    std::set<FileIdentity> mapped;
    for (const MappedArea& area : mappings_in(all_addresses)) {
        if (area.shared) mapped.insert(area.file);
    }
    std::erase_if(files_, [&](const auto& entry) { return !mapped.contains(entry.first); });
    if (files_.empty()) spare_descriptor_.reset();
}

void MovedPages::list_snapshots() {
    spare_descriptor_.reset();
    std::vector<MappedArea> areas = mappings_in(all_addresses);
    spare_descriptor_ = any_descriptor();
    std::erase_if(areas, [&](const MappedArea& area) { return file_of(area) == nullptr; });
    if (areas.empty()) return;
    void* list = map_private(areas.size() * sizeof(Snapshot));
    require(list != nullptr, ENOMEM);
    snapshots = {static_cast<Snapshot*>(list), areas.size()};
    std::ranges::transform(areas, snapshots.begin(), [&](const MappedArea& area) {
        return Snapshot{area.range, area.protection, file_of(area)->fd->get(), area.file_offset,
                        map_private(area.range.size())};
    });
}

void MovedPages::take_snapshots() {
    if (files_.empty()) return;
    list_snapshots();
    // Only now is the heap, which may be among the pages, as the child will need it.
    for (const Snapshot& snapshot : snapshots) {
        if (snapshot.copy == nullptr) continue;
        read_fully(snapshot.fd, snapshot.copy, snapshot.range.size(), snapshot.file_offset);
    }
}

void MovedPages::drop_snapshots() {
    for (const Snapshot& snapshot : snapshots) {
        if (snapshot.copy != nullptr) ::munmap(snapshot.copy, snapshot.range.size());
    }
    forget_snapshots();
}

void MovedPages::become_snapshots() {
    for (const auto& [range, protection, fd, file_offset, copy] : snapshots) {
        if (copy != nullptr &&
            ::mremap(copy, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                     range.pointer()) != MAP_FAILED) {
            ::mprotect(range.pointer(), range.size(), protection);
        } else {
            // Without a snapshot, at least the child's writes stay its own.
            map_over(range, protection, MAP_PRIVATE, fd, file_offset);
        }
    }
    forget_snapshots();
    files_.clear();
    spare_descriptor_.reset();
}

}  // namespace uroce::provider
