#include "lab/tester/storm.hpp"

namespace uroce::tester {

void Storm::begin(const StormOrder& order, Time now) {
    order_ = order;
    counts_ = {.longest_gap = counts_.longest_gap};
    next_frame_ = std::max(now, order.not_before);
    ends_ = never;
}

void Storm::end(Time now) {
    if (is_raging()) ends_ = now;
}

std::uint32_t Storm::write_frame(std::byte* frame, Time now) {
    if (counts_.frames++ == 0) {
        counts_.began = last_frame_ = now;
        if (order_.length != never) ends_ = std::min(ends_, now + order_.length);
    }
    counts_.longest_gap = std::max(counts_.longest_gap, gap_at(now));
    last_frame_ = now;

    std::uint16_t quanta = wire::longest_pause_quanta;
    next_frame_ = now + std::min(order_.renewal, interval(settings_.link_bits_per_second));
    if (now >= ends_) {
        quanta = 0;
        counts_.ended = now;
        next_frame_ = ends_ = never;
    }
    return wire::write_pause(frame, settings_.mac,
                             order_.priority
                                 ? wire::Pause::of(only_priority(*order_.priority), quanta)
                                 : wire::Pause::of_whole_port(quanta));
}

}  // namespace uroce::tester
