// DCQCN's parameters. Rates are in bits a second.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/time.hpp"

namespace uroce {

// The defaults are a ConnectX's.
struct DcqcnProfile {
    // Alpha estimates how congested the path is, from 0 to 1.
    double old_alpha_weight = 1019.0 / 1024;
    Time alpha_period = std::chrono::microseconds(1);
    double initial_alpha = 1023.0 / 1024;

    Time least_time_between_cuts = std::chrono::microseconds(4);
    double cut_per_alpha = 0.5;
    double least_share_after_cut = 0.5;
    double least_rate = 1e6;
    // Otherwise a run of cuts keeps the rate before the first as the one to recover to.
    bool every_cut_sets_target = false;

    Time increase_period = std::chrono::microseconds(300);
    std::uint64_t increase_bytes = 32767 * 64;
    std::uint32_t fast_recovery_steps = 1;
    double additive_step = 5e6;
    double hyper_step = 50e6;

    Time least_time_between_cnps = std::chrono::microseconds(4);

    // "connectx" or "paper".
    static std::optional<DcqcnProfile> named(std::string_view name);

    // Takes a ConnectX's name and unit for a parameter. Returns what is wrong, or nothing.
    std::optional<std::string> set(std::string_view name, std::uint64_t value);
};

}  // namespace uroce
