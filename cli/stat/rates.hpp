// From successive samples to counts per second.
#pragma once

#include "cli/stat/sample.hpp"

namespace uroce::cli {

using Rates = std::map<std::string, double>;

// A link that gave no report has a sample and a time, and no more.
struct Interval {
    Sample end;
    std::chrono::system_clock::time_point time;
    double seconds = 0;
    bool restarted = false;
    Rates rates;
    std::vector<Rates> qp_rates;  // for each of `end.qps`
};

// A link or a QP that is new since the last sample is measured from zero.
class RateMeter {
public:
    explicit RateMeter(std::vector<Sample> first);

    std::vector<Interval> advance(std::vector<Sample> samples);

private:
    void measure(Interval& interval);

    std::map<std::string, Sample> latest_;  // by link
};

}  // namespace uroce::cli
