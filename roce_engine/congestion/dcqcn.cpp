#include "roce_engine/congestion/dcqcn.hpp"

#include <algorithm>
#include <cmath>

namespace uroce {
namespace {

// Recovery halves the distance to the target, so it would never quite arrive.
constexpr double recovered_share = 0.99;

}  // namespace

void Dcqcn::handle_cnp(const DcqcnProfile& profile, double link_rate, Time now) {
    if (is_limiting()) advance(profile, link_rate, now);
    if (!is_limiting()) {
        rate_ = target_ = link_rate;
        alpha_ = profile.initial_alpha;
        alpha_raised_at_ = now;
        return cut(profile, now);
    }
    // Alpha falls in each period with no CNP, and rises once in a period with any.
    const double weight = profile.old_alpha_weight;
    if (const std::int64_t periods = (now - alpha_raised_at_) / profile.alpha_period) {
        alpha_ = alpha_ * std::pow(weight, periods) + (1 - weight);
        alpha_raised_at_ += periods * profile.alpha_period;
    }
    if (now >= next_cut_) cut(profile, now);
}

void Dcqcn::advance(const DcqcnProfile& profile, double link_rate, Time now) {
    for (; is_limiting() && next_increase_ <= now; next_increase_ += profile.increase_period) {
        ++timer_steps_;
        increase(profile, link_rate);
    }
}

void Dcqcn::count_sent(const DcqcnProfile& profile, double link_rate, std::uint32_t bytes) {
    counted_bytes_ += bytes;
    for (; is_limiting() && counted_bytes_ >= profile.increase_bytes;
         counted_bytes_ -= profile.increase_bytes) {
        ++byte_steps_;
        increase(profile, link_rate);
    }
}

void Dcqcn::cut(const DcqcnProfile& profile, Time now) {
    if (profile.every_cut_sets_target || timer_steps_ + byte_steps_ != 0) target_ = rate_;
    const double share =
        std::max(1 - alpha_ * profile.cut_per_alpha, profile.least_share_after_cut);
    rate_ = std::max(rate_ * share, std::min(profile.least_rate, rate_));
    next_cut_ = now + profile.least_time_between_cuts;
    next_increase_ = now + profile.increase_period;
    counted_bytes_ = timer_steps_ = byte_steps_ = 0;
}

void Dcqcn::increase(const DcqcnProfile& profile, double link_rate) {
    if (std::min(timer_steps_, byte_steps_) > profile.fast_recovery_steps) {
        target_ += profile.hyper_step;
    } else if (std::max(timer_steps_, byte_steps_) > profile.fast_recovery_steps) {
        target_ += profile.additive_step;
    }
    target_ = std::min(target_, link_rate);
    rate_ = (rate_ + target_) / 2;
    if (rate_ >= recovered_share * link_rate) *this = {};
}

}  // namespace uroce
