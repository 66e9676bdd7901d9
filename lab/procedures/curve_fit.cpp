#include "lab/procedures/curve_fit.hpp"

#include <cmath>
#include <numbers>

namespace uroce::tester {
namespace {

// So that one stray mark, or one that is missing, does not rule a curve out.
constexpr double stray_chance = 2e-4;
constexpr int coarse_points = 9;
constexpr int halvings = 9;

struct Candidate {
    CurveValues curve{};
    double log_likelihood = -std::numeric_limits<double>::infinity();
};

// The curve's integral from 0 to `depth`.
double area(const CurveValues& curve, double depth) {
    const auto [kmin, kmax, pmax] = curve;
    const double climbed = std::clamp(depth - kmin, 0.0, std::max(kmax - kmin, 0.0));
    const double ramp = climbed > 0 ? pmax * climbed * climbed / (2 * (kmax - kmin)) : 0;
    return ramp + std::max(depth - kmax, 0.0);
}

double log_likelihood(const std::vector<DepthBin>& bins, const CurveValues& curve) {
    double sum = 0;
    for (const DepthBin& bin : bins) {
        const double chance =
            std::clamp(chance_of_mark(curve, bin), stray_chance, 1 - stray_chance);
        if (bin.marked != 0) sum += bin.marked * std::log(chance);
        if (bin.marked != bin.frames) sum += (bin.frames - bin.marked) * std::log(1 - chance);
    }
    return sum;
}

// Tries a cube of `points` a side about `centre`, moved into the box. True if `best` improved.
bool try_around(const std::vector<DepthBin>& bins, const CurveBox& box, const CurveValues centre,
                const CurveValues& step, int points, Candidate& best) {
    bool improved = false;
    for (int index = 0; index < points * points * points; ++index) {
        CurveValues curve{};
        bool is_repeat = false;
        for (int axis = 0, rest = index; axis < 3; ++axis, rest /= points) {
            const int offset = rest % points - points / 2;
            curve[axis] =
                std::clamp(centre[axis] + offset * step[axis], box[axis].low, box[axis].high);
            is_repeat |= offset != 0 && box[axis].low == box[axis].high;
        }
        if (is_repeat || curve[0] > curve[1]) continue;
        const double value = log_likelihood(bins, curve);
        if (value <= best.log_likelihood + 1e-3) continue;
        best = {curve, value};
        improved = true;
    }
    return improved;
}

// Pmax moves in proportion to itself, since 1% and 100% are both usual.
Candidate climb(const std::vector<DepthBin>& bins, const CurveBox& box, const CurveValues& start) {
    Candidate best{.curve = start};
    double scale = 1.0 / 16;
    for (int halved = 0; halved < halvings;) {
        const double depth_step = scale * bins.back().to_bytes;
        const CurveValues step{depth_step, depth_step, 4 * scale * std::max(best.curve[2], 1e-3)};
        if (try_around(bins, box, best.curve, step, 3, best)) continue;
        scale /= 2;
        ++halved;
    }
    return best;
}

Candidate better(const Candidate& a, const Candidate& b) {
    return a.log_likelihood >= b.log_likelihood ? a : b;
}

// The value that chi-squared with three degrees of freedom stays under.
double chi_squared_bound(double confidence) {
    Interval range{0, 100};
    for (int i = 0; i < 40; ++i) {
        const double x = (range.low + range.high) / 2;
        const double below =
            std::erf(std::sqrt(x / 2)) - std::sqrt(2 * x / std::numbers::pi) * std::exp(-x / 2);
        (below < confidence ? range.low : range.high) = x;
    }
    return range.high;
}

}  // namespace

double chance_of_mark(const CurveValues& curve, const DepthBin& bin) {
    return (area(curve, bin.to_bytes) - area(curve, bin.from_bytes)) /
           (bin.to_bytes - bin.from_bytes);
}

CurveFit::CurveFit(std::vector<DepthBin> bins, const CurveValues& guess, double confidence)
    : bins_(std::move(bins)) {
    const double deepest = bins_.back().to_bytes;
    everything_ = {{{0, deepest}, {0, deepest}, {0, 1}}};
    Candidate coarse;
    const double spacing = deepest / (coarse_points - 1);
    try_around(bins_, everything_, {deepest / 2, deepest / 2, 0.5},
               {spacing, spacing, 1.0 / (coarse_points - 1)}, coarse_points, coarse);
    const Candidate best =
        better(climb(bins_, everything_, coarse.curve), climb(bins_, everything_, guess));
    estimate_ = best.curve;
    least_kept_ = best.log_likelihood - chi_squared_bound(confidence) / 2;
}

bool CurveFit::rules_out(const CurveBox& box) const {
    return climb(bins_, box, estimate_).log_likelihood < least_kept_;
}

bool CurveFit::confines(std::size_t axis, const Interval& limits) const {
    const auto rules_out_part = [&](const Interval& part) {
        CurveBox box = everything_;
        box[axis] = part;
        return part.low >= part.high || rules_out(box);
    };
    return limits.holds(estimate_[axis]) && rules_out_part({range(axis).low, limits.low}) &&
           rules_out_part({limits.high, range(axis).high});
}

Interval CurveFit::interval(std::size_t axis, const Interval& limits) const {
    const auto bound_towards = [&](double outside) {
        CurveValues inside = estimate_;
        for (int i = 0; i < halvings; ++i) {
            CurveBox box = everything_;
            const double middle = (inside[axis] + outside) / 2;
            box[axis] = {middle, middle};
            const Candidate there = climb(bins_, box, inside);
            if (there.log_likelihood >= least_kept_) {
                inside = there.curve;
            } else {
                outside = middle;
            }
        }
        return outside;
    };
    return {bound_towards(limits.low), bound_towards(limits.high)};
}

Interval share_interval(const DepthBin& bin) {
    constexpr double z = 1.96;
    const double centre = bin.marked + z * z / 2;
    const double spread = z * std::sqrt(bin.marked * (1 - bin.marked / bin.frames) + z * z / 4);
    return {(centre - spread) / (bin.frames + z * z), (centre + spread) / (bin.frames + z * z)};
}

}  // namespace uroce::tester
