// The grammar of the command line. Only this file includes CLI11, which is slow to compile.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/failure.hpp"
#include "toml_file/units.hpp"

namespace uroce::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr int run_failure_status = 125;  // as env and timeout, to stand apart from COMMAND's own
constexpr int ping_failure_status = 2;   // as ping, to stand apart from "no answer"

// What the command line asked for.
struct Request {
    RunOptions run;
    LinkSettings link;
    std::optional<std::string> configuration;
    PingOptions ping;
    DoctorOptions doctor;
    bench::Options bench;
    bench::CompareOptions compare;
    abi::SetFaults faults;
    CaptureOptions capture;
    bool json = false;
    std::function<int()> action;
    int status_on_failure = failure_status;
};

CLI::App& add_command(CLI::App& parent, const char* name, const char* summary, Request& request,
                      const std::function<int()>& action) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of std::function.
    return *parent.add_subcommand(name, summary)->callback([&request, action] {
        if (!request.action) request.action = action;  // the innermost command is called first
    });
}

void add_link_name(CLI::App& command, Request& request) {
    command.add_option("NAME", request.link.name, "The link's name")->required()->type_name("");
}

void add_view_options(CLI::App& command, ViewOptions& view) {
    auto* links = command.add_option("--link", view.links, "Show only this link (repeatable)");
    links->type_name("NAME")->allow_extra_args(false);
    command.add_flag("--lid", view.lid, "Show a loopback link that has a LID and needs no GID")
        ->excludes(links);
    command.add_flag("--no-preload", view.no_preload, "Leave LD_PRELOAD alone, as ASan requires");
}

CLI::App& define_run(CLI::App& app, Request& request) {
    auto& command = add_command(app, "run", "Run a program with the links as its RDMA devices",
                                request, [&] { return run(request.run); });
    add_view_options(command, request.run.view);
    command.add_flag("--require-traffic", request.run.require_traffic,
                     "Fail if no RoCE packet moved");
    command.add_option("COMMAND", "The program and its arguments, after --")->expected(1, -1);
    command.footer(
        "With no link running, the loopback link uroce0 runs for as long as it is used.");
    return command;
}

CLI::Option* add_link_flag(CLI::App& command, const LinkFlag& flag, LinkSettings& link) {
    const auto store = [&](const CLI::results_t& values) {
        for (const std::string& value : values) link.values.push_back({flag.name, value});
        return true;
    };
    auto* option = command.add_option(std::string("--") + flag.name, store, flag.help);
    if (flag.kind == ValueKind::texts) option->take_all();
    return option->type_name(flag.placeholder);
}

void define_link_add(CLI::App& parent, Request& request) {
    auto& command =
        add_command(parent, "add", "Start a link, on loopback unless given a port", request,
                    [&] { return link_add(request.link, request.configuration); });
    add_link_name(command, request);
    std::vector<CLI::Option*> ports;
    for (const LinkFlag& flag : link_flags) {
        CLI::Option* option = add_link_flag(command, flag, request.link);
        if (!flag.chooses_port()) continue;
        for (CLI::Option* other : ports) option->excludes(other);
        ports.push_back(option);
    }
    auto* foreground = command.add_flag_callback(
        "--foreground", [&] { request.link.foreground = true; },
        "Become the link, and log to stderr");
    command
        .add_flag_callback(
            "--background", [&] { request.link.foreground = false; },
            "Override a file's `foreground = true`")
        ->excludes(foreground);
    command.add_option("--config", request.configuration, "TOML keys, which flags override")
        ->type_name("FILE");
}

void define_link(CLI::App& app, Request& request) {
    auto& link = *app.add_subcommand("link", "Start, list and stop links");
    link.require_subcommand(0, 1);
    define_link_add(link, request);
    add_command(link, "show", "List the running links", request, [&] {
        return link_show(request.json);
    }).add_flag("--json", request.json, "Print a JSON array");
    add_link_name(add_command(link, "del", "Stop a link", request,
                              [&] { return link_del(request.link.name); }),
                  request);
}

void define_stat(CLI::App& app, Request& request) {
    auto& command = add_command(app, "stat", "Print a link's counters, objects and clients",
                                request, [&] { return stat(request.link.name, request.json); });
    add_link_name(command, request);
    command.add_flag("--json", request.json, "Print a JSON object");
}

// For a program of its own, which reads its flags itself.
void define_program(CLI::App& app, Request& request, std::vector<std::string>& words,
                    const char* name, const char* summary) {
    std::vector<std::string> flags;
    if (!words.empty() && words.front() == name) {
        flags.assign(words.begin() + 1, words.end());
        words.resize(1);
    }
    add_command(app, name, summary, request, [name, flags] { return hand_over(name, flags); });
}

void define_env(CLI::App& app, Request& request) {
    auto& command = add_command(app, "env", "Print the environment of `uroce run` for a shell",
                                request, [&] { return env(request.run.view); });
    add_view_options(command, request.run.view);
    command.footer("Use it as: eval \"$(uroce env)\"");
}

// CLI::Range would let "nan" through, and print its limits with six decimals.
CLI::Validator between(double least, double most) {
    const auto check = [=](const std::string& text) {
        char* end = nullptr;
        const double value = std::strtod(text.c_str(), &end);
        return !text.empty() && *end == '\0' && value >= least && value <= most
                   ? ""
                   : fmt::format("{} is not a number from {} to {}", text, least, most);
    };
    return {check, ""};
}

template <typename Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, Number& number, double least,
                        double most, const char* help) {
    auto* option = command.add_option(name, number, help)->check(between(least, most));
    return option->type_name("N")->capture_default_str();
}

void add_delay_time(CLI::App& command, std::uint64_t& nanoseconds) {
    const auto store = [&nanoseconds](const std::string& text) {
        const double value = std::round(toml_file::parse_nanoseconds(text).value_or(0));
        if (!(value >= 1 && value <= abi::max_delay_ns)) {
            throw CLI::ValidationError(
                "--delay-time",
                fmt::format("{} is not a time from 1ns to {}s, such as 250us or 5ms", text,
                            abi::max_delay_ns / 1'000'000'000));
        }
        nanoseconds = static_cast<std::uint64_t>(value);
    };
    auto* time =
        command.add_option_function<std::string>("--delay-time", store, "As in 250us or 5ms");
    command.get_option("--delay")->needs(time->type_name("TIME")->needs("--delay"));
}

void define_fault(CLI::App& app, Request& request) {
    abi::SetFaults& faults = request.faults;
    auto& command =
        add_command(app, "fault", "Damage the frames that a link receives", request, [&] {
            const CLI::App& given = *app.get_subcommand("fault");
            if (given.parse_order().size() == 1) return show_faults(request.link.name);
            if (given.count("--psn") != 0 && given.count("--times") == 0) faults.times = 1;
            return set_faults(request.link.name, faults);
        });
    add_link_name(command, request);
    auto* clear = command.add_flag("--clear")->description("Stop damaging frames");
    for (const FaultKind& kind : fault_kinds) {
        command.add_option(kind.flag, faults.*kind.fraction, kind.help)
            ->type_name("FRACTION")
            ->excludes(clear);
    }
    add_delay_time(command, faults.delay_ns);
    const auto add_aim = [&](const char* flag, auto& number, double most, const char* help) {
        add_number(command, flag, number, 0, most, help)->default_str("")->excludes(clear);
    };
    add_aim("--qp", faults.qpn, abi::max_qpn_or_psn, "Only packets for this QP of the link");
    add_aim("--psn", faults.psn, abi::max_qpn_or_psn, "Only packets with this PSN");
    add_aim("--times", faults.times, 1e15,
            "Damage only N frames: by default 1 with --psn, else 0 for no limit");
    command.add_option("--seed", faults.seed, "Seeds the choice of frames")->type_name("N");
    command.parse_complete_callback([&command, clear] {
        const auto is_given = [&](const FaultKind& kind) { return command.count(kind.flag) != 0; };
        if (command.parse_order().size() > 1 && !*clear &&
            std::ranges::none_of(fault_kinds, is_given))
            throw CLI::ValidationError("a fault is required too, such as --drop 1");
    });
    command.footer(
        "Each use replaces the one before. With only NAME, it shows the present faults.");
}

void define_capture(CLI::App& app, Request& request) {
    CaptureOptions& options = request.capture;
    auto& command = add_command(app, "capture", "Write a link's frames as pcapng", request,
                                [&] { return capture(request.link.name, options); });
    add_link_name(command, request);
    command
        .add_option("-w,--output", options.output, "A file or FIFO; by default, standard output")
        ->type_name("FILE");
    add_number(command, "-c,--count", options.count, 0, 1e15, "End after N frames; 0 means never");
    add_number(command, "--duration", options.seconds, 0, 1e9,
               "End after N seconds; 0 means never");
    add_number(command, "-s,--snaplen", options.snap_bytes, 1, abi::max_snap_bytes,
               "Bytes to keep of each frame");
    add_number(command, "-B,--buffer", options.buffer_mib, 1, abi::max_capture_ring_mib,
               "MiB for each core, where frames wait for the reader");
    command.footer("To watch live: uroce capture NAME | tshark -l -r -");
}

void define_ping(CLI::App& app, Request& request) {
    PingOptions& options = request.ping;
    auto& command = add_command(app, "ping", "Time the answers of a RoCE endpoint", request, [&] {
        request.status_on_failure = ping_failure_status;
        return ping(options);
    });
    command.add_option("ADDRESS", options.address, "Its IPv4 or IPv6 address")->required();
    add_number(command, "-c,--count", options.count, 0, 1e9, "Probes; 0 means until Ctrl-C");
    add_number(command, "-i,--interval", options.interval_seconds, 0.001, 3600,
               "Seconds from one probe to the next");
    add_number(command, "-W,--timeout", options.timeout_seconds, 0.001, 3600,
               "Seconds to wait for each answer");
    command.add_option("-I,--link", options.view.links, "Send from this link")
        ->type_name("NAME")
        ->allow_extra_args(false);
    command.add_flag("-q,--quiet", options.quiet, "Print only the statistics");
    command.footer("The status is 0 if any probe was answered, 1 if none was, and 2 on an error.");
}

void define_doctor(CLI::App& app, Request& request) {
    DoctorOptions& options = request.doctor;
    auto& command = add_command(app, "doctor", "Check this machine, and change nothing", request,
                                [&] { return doctor(options); });
    command.add_option("--netdev", options.netdev, "Ask whether a link can use this interface")
        ->type_name("IFACE");
    command.add_option("--pci", options.pci, "Ask whether a link can use this NIC")
        ->type_name("BDF");
    command.add_option("--root", options.root, "Read /proc, /sys and /dev below this folder")
        ->type_name("DIR");
}

void add_bench_ends(CLI::App& command, bench::Options& options) {
    auto* device =
        command.add_option("--device", options.device, "Any verbs device: a link, an HCA or rxe");
    auto* server_device = command.add_option("--server-device", options.server_device,
                                             "The other end, on this machine; by default the same");
    auto* listen = command.add_option("--listen", options.listen,
                                      "Be the server of two machines, at this IPv4 address");
    auto* server = command.add_option("--server", options.server, "Be the client of this machine");
    device->type_name("NAME");
    server_device->type_name("NAME")->needs(device)->excludes(listen)->excludes(server);
    listen->type_name("ADDRESS")->excludes(server);
    server->type_name("HOST");
    add_number(command, "--port", options.port, 1, 65535, "The TCP port where the two meet");
    command.add_option("--gid-index", options.gid_index, "By default, a RoCE v2 GID is found")
        ->check(between(0, 255))
        ->type_name("N");
}

void add_bench_plan(CLI::App& command, bench::Options& options) {
    std::vector<std::string> names;
    names.reserve(bench::tests.size());
    for (const bench::Test& test : bench::tests) names.emplace_back(test.name);
    const auto as_list = [](CLI::Option* option) { option->delimiter(',')->type_name("LIST"); };
    as_list(command.add_option("--tests", options.tests, "By default, all")
                ->check(CLI::IsMember(names)));
    as_list(add_number(command, "--sizes", options.sizes, 1, bench::max_message_bytes,
                       "Bytes in the messages of bandwidth tests"));
    as_list(add_number(command, "--latency-sizes", options.latency_sizes, 1,
                       bench::max_message_bytes, "Bytes in the messages of latency tests"));
    as_list(add_number(command, "--qps", options.qps, 1, bench::max_qps,
                       "QP counts for bandwidth tests"));
    add_number(command, "--repeats", options.repeats, 1, 1000, "Samples of each case");
    for (const bench::Knob& knob : bench::knobs) {
        unsigned& value = options.settings.*knob.member;
        auto* option = add_number(command, std::string("--") + knob.name, value, knob.least,
                                  knob.most, knob.help);
        if (value < knob.least) option->default_str("");
    }
}

void define_bench(CLI::App& app, Request& request) {
    auto& command = add_command(app, "bench", "Measure verbs devices with perftest, beside TCP",
                                request, [&] { return bench::run(request.bench); });
    add_bench_ends(command, request.bench);
    add_bench_plan(command, request.bench);
    command.add_option("--label", request.bench.label, "The run's name in reports");
    command.add_option("--output", request.bench.output, "Write STEM.json and STEM.html")
        ->type_name("STEM");
    command.footer("With no device, it measures two links of its own on a cable.");

    auto& compare = add_command(command, "compare", "Lay stored results side by side", request,
                                [&] { return bench::compare(request.compare); });
    compare.add_option("FILE", request.compare.files, "Results in JSON; ratios are to the first")
        ->required()
        ->expected(1, bench::CompareOptions::max_files);
    compare.add_option("--html", request.compare.html, "Write a report too")->type_name("FILE");
    compare.footer("");
}

// Cuts COMMAND off the words of `uroce run`. CLI11 must not see it, since it rewrites words such
// as "[a,b]".
std::vector<std::string> take_command(std::vector<std::string>& words, const CLI::App& run) {
    auto end = words.begin() + 1;
    while (end != words.end() && end->starts_with('-') && *end != "--") {
        const CLI::Option* option = run.get_option_no_throw(*end++);
        if (option != nullptr && option->get_expected_min() > 0 && end != words.end()) ++end;
    }
    std::vector<std::string> command(end != words.end() && *end == "--" ? end + 1 : end,
                                     words.end());
    words.erase(end, words.end());
    return command;
}

int usage_error(const CLI::App& app, const std::string& mistake) {
    std::string path = app.get_name();
    for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
        level = level->get_subcommands().front();
        path += ' ' + level->get_name();
    }
    std::cerr << "uroce: " << mistake << "; see `" << path << " --help`\n";
    return usage_status;
}

int dispatch(std::vector<std::string> words) {
    Request request;
    CLI::App app("A RoCEv2 NIC in user space, for unmodified RDMA programs.", "uroce");
    app.set_version_flag("--version", "uroce " UROCE_VERSION);
    app.require_subcommand(0, 1);
    const CLI::App& run_command = define_run(app, request);
    define_link(app, request);
    define_stat(app, request);
    define_fault(app, request);
    define_capture(app, request);
    define_program(app, request, words, "switch", "Join links with a switch that has PFC and ECN");
    define_program(app, request, words, "lab", "Find out whether a switch is really lossless");
    define_env(app, request);
    define_ping(app, request);
    define_doctor(app, request);
    define_bench(app, request);

    const bool runs = !words.empty() && words.front() == run_command.get_name();
    if (runs) request.run.command = take_command(words, run_command);
    try {
        std::reverse(words.begin(), words.end());  // as CLI11 takes them
        app.parse(words);
    } catch (const CLI::Success& help) {
        return app.exit(help);
    } catch (const CLI::ParseError& mistake) {
        return usage_error(app, mistake.what());
    }
    if (!request.action) return usage_error(app, "a subcommand is required");
    if (run_command.parsed() && request.run.command.empty()) {
        return usage_error(app, "COMMAND is required, as in `uroce run -- ibv_devinfo`");
    }

    try {
        const int status = request.action();
        if (!std::cout.flush()) throw system_failure("cannot write the output");
        return status;
    } catch (const std::exception& failure) {
        std::cerr << "uroce: " << failure.what() << '\n';
        return runs ? run_failure_status : request.status_on_failure;
    }
}

}  // namespace
}  // namespace uroce::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the grammar above can throw here.
int main(int argc, char** argv) {
    return uroce::cli::dispatch({argv + 1, argv + argc});
}
