#include "verbs_provider/memory/placement.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/coverage.hpp"
#include "verbs_provider/memory/moved_pages.hpp"

namespace uroce::provider {
namespace {

using abi::CopyReason;

constexpr std::size_t mebibyte = std::size_t{1} << 20;
// Moving makes every page real, which a program that reserves far more than it uses cannot afford.
constexpr std::size_t max_absent_bytes = 256 * mebibyte;

// Tells a program that registers for each transfer, where moving costs more than it saves, by the
// rate at which its pages move back.
class ChurnMeter {
public:
    void moved_back(std::size_t bytes) {
        const Clock::time_point now = Clock::now();
        const std::chrono::duration<double> cost(static_cast<double>(bytes + overhead_bytes) /
                                                 tolerated_bytes_per_second);
        paid_off_ = std::max(paid_off_, now) + std::chrono::duration_cast<Clock::duration>(cost);
        ++moves_;
    }

    bool excessive() const { return moves_ >= free_moves && paid_off_ > Clock::now() + credit; }

private:
    using Clock = std::chrono::steady_clock;
    static constexpr std::size_t overhead_bytes = mebibyte / 2;  // as costly as the system calls
    static constexpr double tolerated_bytes_per_second = 16.0 * mebibyte;
    static constexpr std::chrono::seconds credit{4};
    static constexpr std::uint64_t free_moves = 8;

    Clock::time_point paid_off_;
    std::uint64_t moves_ = 0;
};

// One for the process, as its pages are, whichever devices it has opened.
struct Ledger {
    std::mutex mutex;
    Coverage held;
    MovedPages moved;
    ChurnMeter churn;
    bool real_device_open = false;
};

Ledger& ledger() {
    // Never destroyed: programs deregister in their exit handlers.
    static Ledger& instance = *new Ledger;
    return instance;
}

bool copying_is_forced() {
    const char* value = ::secure_getenv("UROCE_MEMORY");
    const std::string_view choice = value != nullptr ? value : "";
    if (!choice.empty() && choice != "copy" && choice != "map") {
        fail(EINVAL, "UROCE_MEMORY is \"" + std::string(choice) + "\": set it to copy or map");
    }
    return choice == "copy";
}

// Lays out one region, area by area, moving the pages that may be moved.
class Planner {
public:
    Planner(Ledger& books, AddressRange region) : books_(books), region_(region) {}

    Layout plan(const std::vector<MappedArea>& areas) && {
        for (const MappedArea& area : areas) place(area);
        return std::move(layout_);
    }

private:
    void place(const MappedArea& area) {
        const AddressRange part = area.range.within(region_);
        if (const MovedPages::File* file = books_.moved.file_of(area)) {
            map(part, file->fd, area.offset_of(part.start));
        } else if ((area.protection & PROT_WRITE) == 0) {
            copy(CopyReason::read_only);
        } else if (area.shared) {
            place_shared(area, part);
        } else if (area.name == "[stack]") {
            copy(CopyReason::stack);
        } else if (is_anonymous(area) && area.protection == (PROT_READ | PROT_WRITE)) {
            place_anonymous(part);
        } else {
            const bool file_backed = area.has_file() && !area.name.starts_with("/anon_huge");
            copy(file_backed ? CopyReason::private_file : CopyReason::special_mapping);
        }
    }

    void place_shared(const MappedArea& area, AddressRange part) {
        const SharedFd file = file_behind(area);
        if (!file) return copy(CopyReason::no_descriptor);
        if (!lives_in_memory(file->get())) return copy(CopyReason::special_mapping);
        map(part, file, area.offset_of(part.start));
    }

    void place_anonymous(AddressRange part) {
        const AddressRange pages = part.whole_pages();
        if (pages.size() != part.size()) copy(CopyReason::partial_pages);
        std::size_t unheld = 0;
        for (const AddressRange gap : books_.held.gaps_in(pages)) {
            unheld += gap.size();
            move(gap);
        }
        if (unheld != pages.size()) copy(CopyReason::overlap);
    }

    void move(AddressRange pages) {
        if (const CopyReason reason = obstacle_to_moving(pages); reason != CopyReason::none) {
            return copy(reason);
        }
        const MovedPages::File* file = books_.moved.move_in(pages);
        if (file != nullptr) map(file->origin, file->fd, 0);
        if (file == nullptr || file->origin.end != pages.end) copy(CopyReason::out_of_resources);
    }

    CopyReason obstacle_to_moving(AddressRange pages) {
        if (books_.real_device_open) return CopyReason::real_device;
        if (books_.churn.excessive()) return CopyReason::frequent_registration;
        if (layout_.spans.size() == abi::max_mapped_spans) return CopyReason::out_of_resources;
        if (!status_) status_ = process_status();
        if (!status_->single_threaded) return CopyReason::threads;
        if (status_->has_pinned_pages) return CopyReason::real_device;
        if (holds_thread_state(pages)) return CopyReason::stack;
        if (pages.size() > max_absent_bytes && absent_bytes(pages) > max_absent_bytes) {
            return CopyReason::too_large;
        }
        return CopyReason::none;
    }

    void map(AddressRange part, const SharedFd& file, std::uint64_t file_offset) {
        if (layout_.spans.size() == abi::max_mapped_spans)
            return copy(CopyReason::out_of_resources);
        layout_.spans.push_back({{part.start - region_.start, part.size(), file_offset}, file});
    }

    // The first reason is kept, unless it concerns only the edges.
    void copy(CopyReason reason) {
        CopyReason& kept = layout_.copy_reason;
        if (kept == CopyReason::none || kept == CopyReason::partial_pages) kept = reason;
    }

    Ledger& books_;
    AddressRange region_;
    std::optional<ProcessStatus> status_;
    Layout layout_;
};

Layout lay_out(Ledger& books, AddressRange range, bool writable) {
    if (range.empty()) return {};
    const bool forced = copying_is_forced();
    // A small region has nothing to move, and one system call checks it.
    if (range.whole_pages().empty() && !books.moved.any_moved_from(range) &&
        populate(range, writable)) {
        return {.copy_reason = forced ? CopyReason::forced : CopyReason::partial_pages};
    }
    const std::vector<MappedArea> areas = mappings_in(range);
    require(is_accessible(areas, range, writable), EFAULT);
    if (forced) return {.copy_reason = CopyReason::forced};
    return Planner(books, range).plan(areas);
}

// Moves back the pages that were moved from `released` and that no region holds any longer.
void move_back(Ledger& books, AddressRange released) {
    if (books.real_device_open || !books.moved.any_moved_from(released) ||
        books.held.gaps_in(released).empty()) {
        return;
    }
    const ProcessStatus status = process_status();
    if (status.has_pinned_pages) return;
    // Another thread may unmap, at any moment, whatever the released region did not own.
    const AddressRange ours = status.single_threaded ? all_addresses : released;
    for (const MappedArea& area : mappings_in(ours)) {
        const MovedPages::File* file = books.moved.file_of(area);
        if (file == nullptr || !file->origin.overlaps(released)) continue;
        for (const AddressRange gap : books.held.gaps_in(area.range.within(ours))) {
            // Pages that mremap() took elsewhere still serve the regions over their old place.
            const std::uintptr_t home = file->origin.start + area.offset_of(gap.start);
            const AddressRange old_place = file->origin.within({home, home + gap.size()});
            const auto unheld = books.held.gaps_in(old_place);
            if (!old_place.empty() && (unheld.empty() || unheld[0].size() != old_place.size())) {
                continue;
            }
            if (books.moved.move_back(area.piece(gap), status.single_threaded)) {
                books.churn.moved_back(gap.size());
            }
        }
    }
    books.moved.forget_unmapped();
}

}  // namespace

Placement Placement::of(AddressRange range, bool writable) {
    Placement placement;
    const std::lock_guard lock(ledger().mutex);
    placement.layout_ = lay_out(ledger(), range, writable);
    placement.hold(range);
    return placement;
}

Placement Placement::on_demand(AddressRange range) {
    Placement placement;
    const std::lock_guard lock(ledger().mutex);
    placement.layout_.copy_reason = CopyReason::on_demand;
    placement.hold(range);
    return placement;
}

Placement Placement::in_file(FileSpan span) {
    Placement placement;
    placement.layout_.spans.push_back(std::move(span));
    return placement;
}

void Placement::hold(AddressRange range) {
    ledger().held.add(range.touched_pages());
    held_ = range.touched_pages();
    holder_ = ::getpid();
}

Placement::~Placement() {
    if (held_.empty() || holder_ != ::getpid()) return;
    // Pages that cannot move back now stay shared, and a later release tries again.
    attempt([this] {
        const std::lock_guard lock(ledger().mutex);
        ledger().held.remove(held_);
        move_back(ledger(), held_);
    });
}

ForkHandlers fork_handlers_for_pages() {
    ledger();
    return {.prepare =
                [] {
                    ledger().mutex.lock();
                    attempt([] { ledger().moved.take_snapshots(); });
                },
            .in_parent =
                [] {
                    MovedPages::drop_snapshots();
                    ledger().mutex.unlock();
                },
            .in_child =
                [] {
                    ledger().moved.become_snapshots();
                    ledger().held = {};
                    ledger().churn = {};
                    ledger().mutex.unlock();
                }};
}

void stop_moving_pages() {
    attempt([] {
        const std::lock_guard lock(ledger().mutex);
        ledger().real_device_open = true;
    });
}

}  // namespace uroce::provider
