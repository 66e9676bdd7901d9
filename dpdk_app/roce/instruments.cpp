#include "dpdk_app/roce/instruments.hpp"

#include "common/os/clock.hpp"

namespace uroce {
namespace {

bool is_multicast(const Frame& frame) {
    return (frame.data[0] & std::byte{1}) != std::byte{};
}

}  // namespace

// The clock is read anew, since a frame may have come after the turn began.
std::span<const Frame> Instruments::admit(Origin origin, std::span<const Frame> frames) {
    FaultInjector* faults = injector(origin);
    return note_received(origin,
                         faults != nullptr ? faults->apply(frames, monotonic_now()) : frames);
}

// What a loopback port sends is captured as it comes back.
void Instruments::note_sent(std::span<const Frame> frames) {
    if (!loopback_) capture(frames, abi::Direction::outbound, false);
}

Time Instruments::next_due(Origin origin) const {
    return injector(origin) != nullptr ? injector(origin)->next_due() : never;
}

std::span<const Frame> Instruments::take_due(Origin origin, Time now) {
    return note_received(origin, injector(origin)->take_due(now));
}

void Instruments::tidy() {
    const bool has_faults = plan_.faults.is_on() || next_due() != never;
    if (!has_faults) injectors_ = {};
    in_use_ = has_faults || !taps_.empty();
}

void Instruments::follow_new_plan() {
    for (unsigned origin = 0; origin < injectors_.size(); ++origin) {
        std::unique_ptr<FaultInjector>& faults = injectors_[origin];
        if (!faults && plan_.faults.is_on())
            faults = std::make_unique<FaultInjector>(plan_, faults_);
        if (faults) faults->restart(origin * abi::max_cores + core_);
    }
    tidy();
}

void Instruments::add(CaptureTap& tap) {
    taps_.push_back(&tap);
    tidy();
}

void Instruments::remove(CaptureTap& tap) {
    std::erase(taps_, &tap);
    tidy();
}

void Instruments::add_counters_to(Totals& totals) const {
    totals["fault_dropped"] += faults_.dropped;
    totals["fault_marked"] += faults_.marked;
    totals["fault_corrupted"] += faults_.corrupted;
    totals["fault_delayed"] += faults_.delayed;
    totals["fault_duplicated"] += faults_.duplicated;
    totals["fault_reordered"] += faults_.reordered;
    totals["fault_delay_overflows"] += faults_.overflows;
    totals["capture_frames"] += captured_;
    totals["capture_dropped"] += not_captured_;
}

// The link's own multicasts have been captured already, on their way to the port.
std::span<const Frame> Instruments::note_received(Origin origin, std::span<const Frame> frames) {
    capture(frames, abi::Direction::inbound, origin == Origin::self);
    return frames;
}

void Instruments::capture(std::span<const Frame> frames, abi::Direction direction,
                          bool only_unicast) {
    if (taps_.empty() || frames.empty()) return;
    const Time unix_time = std::chrono::system_clock::now().time_since_epoch();
    for (CaptureTap* tap : taps_) {
        for (const Frame& frame : frames) {
            if (frame.length == 0 || (only_unicast && is_multicast(frame))) continue;
            ++(tap->add(frame, direction, unix_time) ? captured_ : not_captured_);
        }
        tap->publish();
    }
}

}  // namespace uroce
