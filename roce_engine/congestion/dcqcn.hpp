// One QP's rate under DCQCN. It has no timers: it catches up with the clock when it is asked.
#pragma once

#include "roce_engine/congestion/dcqcn_profile.hpp"

namespace uroce {

class Dcqcn {
public:
    // From the first CNP until the rate is back at the link's.
    bool is_limiting() const { return rate_ != 0; }
    double bits_per_second() const { return rate_; }

    void handle_cnp(const DcqcnProfile& profile, double link_rate, Time now);

    // The rest only while it is limiting.

    Time next_increase() const { return next_increase_; }
    void advance(const DcqcnProfile& profile, double link_rate, Time now);
    void count_sent(const DcqcnProfile& profile, double link_rate, std::uint32_t bytes);

private:
    void cut(const DcqcnProfile& profile, Time now);
    void increase(const DcqcnProfile& profile, double link_rate);

    double rate_ = 0;
    double target_ = 0;
    double alpha_ = 0;
    Time alpha_raised_at_{};
    Time next_cut_{};
    Time next_increase_{};
    std::uint64_t counted_bytes_ = 0;
    // The increases since the last cut, by what caused them.
    std::uint32_t timer_steps_ = 0;
    std::uint32_t byte_steps_ = 0;
};

}  // namespace uroce
