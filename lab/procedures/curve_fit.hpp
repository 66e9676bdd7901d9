// Estimates a marking curve from counts of marks, by maximum likelihood.
#pragma once

#include <array>
#include <vector>

#include "lab/procedures/setup.hpp"

namespace uroce::tester {

// The frames that met a queue of a depth between two bounds.
struct DepthBin {
    double from_bytes = 0;
    double to_bytes = 0;
    double frames = 0;
    double marked = 0;
};

struct Interval {
    double low = 0;
    double high = 0;

    bool holds(double value) const { return value >= low && value <= high; }
};

using CurveValues = std::array<double, 3>;  // Kmin, Kmax, Pmax
using CurveBox = std::array<Interval, 3>;

// The mean chance of a mark within a bin.
double chance_of_mark(const CurveValues& curve, const DepthBin& bin);

// A likelihood-ratio test says which curves the marks rule out. What it says of the three values
// holds together at `confidence`.
class CurveFit {
public:
    // `guess` is one more place from which to search.
    CurveFit(std::vector<DepthBin> bins, const CurveValues& guess, double confidence);

    const std::vector<DepthBin>& bins() const { return bins_; }
    const CurveValues& estimate() const { return estimate_; }
    // All that a value could be.
    const Interval& range(std::size_t axis) const { return everything_[axis]; }

    bool rules_out(const CurveBox& box) const;
    // Whether the value is within `limits`, whatever the other two are.
    bool confines(std::size_t axis, const Interval& limits) const;
    // The values that are not ruled out. They must be known to lie within `limits`.
    Interval interval(std::size_t axis, const Interval& limits) const;

private:
    std::vector<DepthBin> bins_;
    CurveBox everything_;
    CurveValues estimate_{};
    double least_kept_ = 0;  // as a log-likelihood
};

// Wilson's interval for the share of a bin that is marked, at 95%.
Interval share_interval(const DepthBin& bin);

}  // namespace uroce::tester
