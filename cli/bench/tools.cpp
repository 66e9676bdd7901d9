#include "cli/bench/tools.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/bench/shared_buffer.hpp"
#include "cli/failure.hpp"
#include "common/base/text.hpp"

namespace uroce::cli::bench {
namespace {

using Words = std::vector<std::string>;

// A setting, as perftest takes it and as its banner repeats it.
struct PerftestOption {
    const char* flag;
    const char* banner;
    unsigned value;
};

std::vector<PerftestOption> perftest_options(const Job& job, const Attachment& end) {
    const Settings& settings = job.settings;
    std::vector<PerftestOption> options;
    if (!end.is_iwarp) options.push_back({"-m", "Mtu", settings.mtu});
    options.push_back(job.test->name.starts_with("read")
                          ? PerftestOption{"-o", "Outstand reads", settings.read_depth}
                          : PerftestOption{"-I", "Max inline data", settings.inline_bytes});
    if (job.test->latency) return options;
    options.insert(options.end(), {{"-q", "Number of qps", job.qps},
                                   {"-t", "TX depth", settings.tx_depth},
                                   {"-Q", "CQ Moderation", settings.cq_moderation}});
    if (settings.post_list > 1) options.push_back({"-l", "Post List", settings.post_list});
    return options;
}

void add(Words& words, const char* flag, unsigned value) {
    words.insert(words.end(), {flag, std::to_string(value)});
}

// Without -F, perftest gives up when the CPU's frequency varies, though it counts constant cycles.
// It would take the ibv_wr_* API only on devices that it knows.
Words perftest_arguments(const Job& job, const Attachment& end, unsigned port) {
    Words words{"-F", "--use_old_post_send", "-d", end.device, "-i", end.device_port};
    if (!end.gid_index.empty()) words.insert(words.end(), {"-x", end.gid_index});
    if (end.is_iwarp) words.emplace_back("-R");  // only librdmacm can connect its QPs
    add(words, "-p", port);
    add(words, "-s", job.bytes);
    for (const PerftestOption& option : perftest_options(job, end))
        add(words, option.flag, option.value);
    if (job.test->latency) {
        add(words, "-n", job.settings.iterations);  // a timed run has no percentiles
    } else {
        add(words, "-D", job.settings.seconds);
        add(words, "-f", 0);
    }
    return words;
}

// perftest closes the file once it has mapped it. The provider finds the inherited descriptor.
void share_buffer(const Job& job, Command& command) {
    command.file = make_shared_buffer(job.bytes, job.qps);
    command.words.push_back(fmt::format("--mmap=/proc/self/fd/{}", Command::file_descriptor));
}

Words qperf_arguments(const Job& job, unsigned port, bool client) {
    Words words{"-lp", std::to_string(port)};
    if (!client) return words;
    add(words, "-t", job.settings.seconds);
    add(words, "-m", job.bytes);
    words.insert(words.end(), {"-uu", "-v", "-e", "6", std::string(job.test->name)});
    return words;
}

Words ucx_arguments(const Job& job, unsigned port, bool client) {
    Words words{"-p", std::to_string(port)};
    if (!client) return words;
    add(words, "-s", job.bytes);
    add(words, "-n", job.settings.iterations);
    add(words, "-w", std::clamp(job.settings.iterations / 10, 1U, 100U));
    words.insert(words.end(), {"-t", job.test->latency ? "tag_lat" : "tag_bw", "-f", "-v"});
    return words;
}

[[noreturn]] void no_result(const Job& job, const std::string& output) {
    throw Failure(program_of(*job.test) + " gave no result: " + last_words(output));
}

// The first line after the heading that is all numbers, with at least `count` of them.
std::vector<double> result_row(const Job& job, const std::string& output, std::size_t count) {
    const std::size_t heading = std::min(output.find(starting_signal(*job.test)), output.size());
    for (const std::string& line : split(output.substr(heading), "\r\n")) {
        if (line.find_first_not_of("0123456789., \t") != std::string::npos) continue;
        std::vector<double> row;
        for (const std::string& cell : split(line, ", \t")) row.push_back(std::atof(cell.c_str()));
        if (row.size() >= count) return row;
    }
    no_result(job, output);
}

// Payload only.
Sample throughput(const Job& job, double messages_per_second) {
    return {{metric::gbps, messages_per_second * job.bytes * 8 / 1e9},
            {metric::rate, messages_per_second / 1e6}};
}

// The programs round to one message and to 0.01 MiB a second, so the size decides which is finer.
Sample throughput(const Job& job, double messages_per_second, double mebibytes_per_second) {
    const double messages_per_mebibyte = double{1 << 20} / job.bytes;
    return throughput(job, 0.01 * messages_per_mebibyte < 1
                               ? mebibytes_per_second * messages_per_mebibyte
                               : messages_per_second);
}

// perftest lowers what a device cannot do and carries on, which would make a comparison unfair.
void check_banner(const Job& job, const Attachment& end, const std::string& output) {
    for (const auto& [flag, banner, value] : perftest_options(job, end)) {
        const std::string shown = field(output, banner);
        if (shown.empty() || std::strtoul(shown.c_str(), nullptr, 10) == value) continue;
        throw Failure(fmt::format(
            "{} changed \"{}\" from {} to {} on this device; ask for that on every device",
            program_of(*job.test), banner, value, std::strtoul(shown.c_str(), nullptr, 10)));
    }
}

Sample perftest_sample(const Job& job, const std::string& output) {
    if (!job.test->latency) {
        // bytes, iterations, peak and mean bandwidth, millions of messages
        const std::vector<double> row = result_row(job, output, 5);
        return throughput(job, 1e6 * row[4], row[3]);
    }
    // bytes, iterations, min, max, median, mean, deviation, 99%, 99.9%
    const std::vector<double> row = result_row(job, output, 9);
    return {{metric::p50, row[4]},
            {metric::mean, row[5]},
            {metric::p99, row[7]},
            {metric::p999, row[8]}};
}

Sample qperf_sample(const Job& job, const std::string& output) {
    const auto figure = [&](const char* name) {
        return std::atof(field(output, name, '=').c_str());
    };
    if (job.test->latency) return {{metric::mean, figure("latency") / 1e3}};
    return throughput(job, figure("bw") / job.bytes);
}

Sample ucx_sample(const Job& job, const std::string& output) {
    // iterations, median latency; then latency, bandwidth and rate, each lately and overall
    const std::vector<double> row = result_row(job, output, 8);
    if (job.test->latency) return {{metric::p50, row[1]}, {metric::mean, row[3]}};
    return throughput(job, row[7], row[5]);
}

}  // namespace

std::string program_of(const Test& test) {
    if (test.tool == Tool::perftest) return "ib_" + std::string(test.name);
    return test.tool == Tool::qperf ? "qperf" : "ucx_perftest";
}

void require_program(const std::string& program, const char* package) {
    if (is_installed(program)) return;
    throw Failure(program + " is not installed; it is in the package " + package);
}

void require_program(const Test& test) {
    const char* baseline = test.tool == Tool::qperf ? "qperf" : "ucx-utils";
    require_program(program_of(test), test.tool == Tool::perftest ? "perftest" : baseline);
}

Command command_for(const Job& job, const Attachment& end, unsigned port,
                    const std::string& server) {
    const bool client = !server.empty();
    Command command;
    switch (job.test->tool) {
        case Tool::perftest:
            command = {perftest_arguments(job, end, port), end.variables};
            if (job.shared_memory) share_buffer(job, command);
            break;
        case Tool::qperf:
            command = {qperf_arguments(job, port, client)};
            break;
        case Tool::ucx:
            command = {ucx_arguments(job, port, client),
                       {{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", end.interface}}};
            // Otherwise a ucx_perftest that was built with MPI takes itself for a rank of a job.
            command.input_is_terminal = true;
            break;
    }
    if (client) command.words.insert(command.words.begin(), server);
    command.words.insert(command.words.begin(), program_of(*job.test));
    return command;
}

std::string_view starting_signal(const Test& test) {
    if (test.tool == Tool::qperf) return test.name;
    return test.tool == Tool::perftest ? "#bytes" : "iterations,";
}

Sample read_sample(const Job& job, const Attachment& end, const std::string& output) {
    if (job.test->tool == Tool::perftest) check_banner(job, end, output);
    const auto baseline = job.test->tool == Tool::qperf ? qperf_sample : ucx_sample;
    Sample sample = (job.test->tool == Tool::perftest ? perftest_sample : baseline)(job, output);
    for (const auto& [name, value] : sample) {
        if (!std::isfinite(value) || value <= 0) no_result(job, output);
    }
    return sample;
}

bool tells_of_failed_calibration(std::string_view output) {
    return output.find("Correlation coefficient r^2") != std::string_view::npos;
}

}  // namespace uroce::cli::bench
