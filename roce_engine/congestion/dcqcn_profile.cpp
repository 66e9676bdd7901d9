#include "roce_engine/congestion/dcqcn_profile.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace uroce {
namespace {

using namespace std::chrono_literals;

// From Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM 2015).
constexpr DcqcnProfile paper{.old_alpha_weight = 255.0 / 256,
                             .alpha_period = 55us,
                             .initial_alpha = 1,
                             .least_time_between_cuts = 0us,
                             .every_cut_sets_target = true,
                             .increase_period = 55us,
                             .increase_bytes = 10'000'000,
                             .fast_recovery_steps = 5,
                             .additive_step = 40e6,
                             .hyper_step = 40e6,
                             .least_time_between_cnps = 50us};

struct Parameter {
    std::string_view name;
    std::uint32_t least;
    std::uint32_t most;
    void (*set)(DcqcnProfile& profile, std::uint32_t value);
};

constexpr std::uint32_t most_microseconds = 1'000'000, most_megabits = 1'000'000;

using P = DcqcnProfile;
using V = std::uint32_t;
// clang-format off
constexpr auto parameters = std::to_array<Parameter>({
    {"dce_tcp_g", 0, 1023, [](P& p, V v) { p.old_alpha_weight = v / 1024.0; }},
    {"dce_tcp_rtt", 1, most_microseconds, [](P& p, V v) { p.alpha_period = v * 1us; }},
    {"initial_alpha_value", 0, 1024, [](P& p, V v) { p.initial_alpha = v / 1024.0; }},
    {"rate_reduce_monitor_period", 0, most_microseconds, [](P& p, V v) { p.least_time_between_cuts = v * 1us; }},
    {"rpg_gd", 10, 20, [](P& p, V v) { p.cut_per_alpha = 1024.0 / (1U << v); }},
    {"rpg_min_dec_fac", 0, 100, [](P& p, V v) { p.least_share_after_cut = v / 100.0; }},
    {"rpg_min_rate", 1, most_megabits, [](P& p, V v) { p.least_rate = v * 1e6; }},
    {"clamp_tgt_rate", 0, 1, [](P& p, V v) { p.every_cut_sets_target = v != 0; }},
    {"rpg_time_reset", 10, most_microseconds, [](P& p, V v) { p.increase_period = v * 1us; }},
    {"rpg_byte_reset", 64, 1U << 24, [](P& p, V v) { p.increase_bytes = std::uint64_t{v} * 64; }},
    {"rpg_threshold", 0, 31, [](P& p, V v) { p.fast_recovery_steps = v; }},
    {"rpg_ai_rate", 1, most_megabits, [](P& p, V v) { p.additive_step = v * 1e6; }},
    {"rpg_hai_rate", 1, most_megabits, [](P& p, V v) { p.hyper_step = v * 1e6; }},
    {"min_time_between_cnps", 0, most_microseconds, [](P& p, V v) { p.least_time_between_cnps = v * 1us; }},
});
// clang-format on

}  // namespace

std::optional<DcqcnProfile> DcqcnProfile::named(std::string_view name) {
    if (name == "connectx") return DcqcnProfile{};
    if (name == "paper") return paper;
    return std::nullopt;
}

std::optional<std::string> DcqcnProfile::set(std::string_view name, std::uint64_t value) {
    const auto* parameter = std::find_if(parameters.begin(), parameters.end(),
                                         [name](const Parameter& p) { return p.name == name; });
    if (parameter == parameters.end()) {
        std::string names;
        for (const Parameter& each : parameters) names.append(", ").append(each.name);
        return "names no parameter of DCQCN; they are" + names.substr(1);
    }
    if (value < parameter->least || value > parameter->most) {
        return "is out of range; give " + std::to_string(parameter->least) + " to " +
               std::to_string(parameter->most);
    }
    parameter->set(*this, static_cast<std::uint32_t>(value));
    return std::nullopt;
}

}  // namespace uroce
