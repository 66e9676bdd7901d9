// What `uroce bench` can measure, and the options that choose among it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host_abi/verbs.hpp"

namespace uroce::cli::bench {

using Facts = std::map<std::string, std::string>;

enum class Tool { perftest, qperf, ucx };

struct Test {
    std::string_view name;
    Tool tool;
    bool latency;
    const char* title;
};

inline constexpr auto tests = std::to_array<Test>({
    {"write_bw", Tool::perftest, false, "WRITE"},
    {"read_bw", Tool::perftest, false, "READ"},
    {"send_bw", Tool::perftest, false, "SEND"},
    {"tcp_bw", Tool::qperf, false, "kernel TCP"},
    {"ucx_bw", Tool::ucx, false, "UCX on TCP"},
    {"write_lat", Tool::perftest, true, "WRITE"},
    {"read_lat", Tool::perftest, true, "READ (round trip)"},
    {"send_lat", Tool::perftest, true, "SEND"},
    {"tcp_lat", Tool::qperf, true, "kernel TCP"},
    {"ucx_lat", Tool::ucx, true, "UCX on TCP"},
});

// Null if there is none, as in the results of a later release.
inline const Test* find_test(std::string_view name) {
    for (const Test& test : tests) {
        if (test.name == name) return &test;
    }
    return nullptr;
}

inline constexpr unsigned max_message_bytes = 1U << 30;
inline constexpr unsigned max_qps = 16384;  // perftest's limit

// Where perftest's buffers come from.
namespace memory {
inline constexpr std::string_view heap = "malloc";
inline constexpr std::string_view shared = "shared";
inline constexpr std::array kinds{heap, shared};
}  // namespace memory

struct Case {
    std::string test;
    unsigned bytes = 0;
    unsigned qps = 1;
    std::string memory;  // empty for the baselines

    auto operator<=>(const Case&) const = default;
};

// What perftest would otherwise choose for itself, differently on each device.
struct Settings {
    unsigned seconds = 1;
    unsigned iterations = 10000;
    unsigned mtu = 0;  // until it is known: the largest that both ends take
    unsigned inline_bytes = 0;
    unsigned read_depth = 16;
    unsigned tx_depth = 128;
    unsigned cq_moderation = 16;
    unsigned post_list = 1;
};

// A setting's name is its flag, and its key in results and between two machines.
struct Knob {
    const char* name;
    unsigned Settings::*member;
    unsigned least;
    unsigned most;
    const char* help;
};

inline constexpr auto knobs = std::to_array<Knob>({
    {"seconds", &Settings::seconds, 1, 3600, "The length of a bandwidth or kernel TCP sample"},
    {"iterations", &Settings::iterations, 5, 10'000'000, "Exchanges in other latency samples"},
    {"mtu", &Settings::mtu, 256, 4096, "The path MTU; by default the largest that both ends take"},
    {"inline", &Settings::inline_bytes, 0, 912, "The most bytes that are sent inline"},
    {"read-depth", &Settings::read_depth, 1, 255, "READs in flight on a QP"},
    {"tx-depth", &Settings::tx_depth, 1, 15000, "The send queue's depth"},
    {"cq-moderation", &Settings::cq_moderation, 1, 1024, "Work requests for each completion"},
    {"post-list", &Settings::post_list, 1, 1024, "Work requests in each post"},
});

struct Options {
    std::string device;
    std::string server_device;
    std::optional<abi::TransportKind> transport;  // of its own links
    std::optional<unsigned> gid_index;
    std::string listen;
    std::string server;
    unsigned port = 18600;

    std::vector<std::string> tests;  // none: all whose programs are installed
    std::vector<unsigned> sizes{64, 4096, 65536};
    std::vector<unsigned> latency_sizes{2, 4096};
    std::vector<unsigned> qps{1, 16};
    std::vector<std::string> memory{std::string(memory::heap)};
    unsigned repeats = 5;
    Settings settings;
    std::string label;
    std::string output;
};

struct CompareOptions {
    static constexpr int max_files = 8;
    std::vector<std::string> files;
    std::string html;
};

}  // namespace uroce::cli::bench
