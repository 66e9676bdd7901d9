// What a run measured, and its JSON. Of the bench's files, only results.cpp includes the JSON
// library, which is slow to compile.
#pragma once

#include "cli/bench/plan.hpp"

namespace uroce::cli::bench {

// The names of metrics, in stored results too.
namespace metric {
inline constexpr const char* gbps = "gbps";
inline constexpr const char* rate = "million_messages_per_second";
inline constexpr const char* cpu_cores = "cpu_cores";
inline constexpr const char* uroced_cores = "uroced_cores";
inline constexpr const char* other_cores = "other_cores";
inline constexpr const char* cpu_per_gigabit = "cpu_ms_per_gigabit";
inline constexpr const char* mean = "mean_us";
inline constexpr const char* p50 = "p50_us";
inline constexpr const char* p99 = "p99_us";
inline constexpr const char* p999 = "p99.9_us";
}  // namespace metric

using Sample = std::map<std::string, double>;

struct Summary {
    double median;
    double min;
    double max;
};

// Bytes of programs' memory, by the way that links reached them.
struct Reached {
    std::uint64_t mapped = 0;
    std::uint64_t copied = 0;

    Reached& operator+=(const Reached& more);
    // "mapped", "copied" or "mixed". Empty if no link counted any.
    std::string way() const;
};

struct Result {
    Case measured;
    std::map<std::string, std::vector<double>> samples;  // by metric
    std::string error;
    Reached reached;  // in all the samples

    std::optional<Summary> summary(const std::string& name) const;
};

// For a device that is not iWARP, by its fact "link layer".
inline const char* transport_on(std::string_view link_layer) {
    return link_layer == "Ethernet" ? name_of(abi::TransportKind::roce) : "infiniband";
}

struct Run {
    std::string label;
    std::string started;
    bool complete = false;
    Facts settings;
    Facts client;
    Facts server;
    std::vector<Result> results;
};

std::string to_json(const Run& run, const std::vector<std::string>& warnings);
// `source` is what an error calls the text.
Run from_json(const std::string& text, const std::string& source);
Run load_run(const std::string& path);

// One line of JSON, without its newline.
std::string to_line(const Facts& facts);
std::optional<Facts> from_line(const std::string& line);

}  // namespace uroce::cli::bench
