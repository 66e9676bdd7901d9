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

struct CurveFit {
    CurveValues estimate{};
    CurveBox intervals{};
    // Whether every curve in the allowed box is ruled out, at the same confidence.
    bool rejects_allowed = false;
};

// The intervals hold together: they bound the region that a likelihood-ratio test keeps.
CurveFit fit_curve(const std::vector<DepthBin>& bins, const CurveBox& allowed, double confidence);

// Wilson's interval for the share of a bin that is marked, at 95%.
Interval share_interval(const DepthBin& bin);

}  // namespace uroce::tester
