// The ways that `uroce stat` and `uroce link show` print, each in a file of its own.
#pragma once

#include "cli/stat/rates.hpp"

namespace uroce::cli {

// text.cpp
void print_text(const std::vector<Sample>& samples, const StatOptions& options);

// json.cpp
void print_json(const std::vector<Sample>& samples, const StatOptions& options);
void print_json_summaries(const std::vector<Sample>& samples);
void print_json_lines(const std::vector<Interval>& intervals, const StatOptions& options);

// prometheus.cpp
void print_prometheus(const std::vector<Sample>& samples);

// watch_text.cpp
class WatchTable {
public:
    explicit WatchTable(const StatOptions& options) : with_priorities_(options.priorities) {}

    void print(const std::vector<Interval>& intervals);

private:
    bool with_priorities_;
    std::size_t source_width_ = 0;  // the heading is printed again whenever it grows
};

}  // namespace uroce::cli
