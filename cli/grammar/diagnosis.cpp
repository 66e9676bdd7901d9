// Looking into links, peers and the machine.
#include "cli/grammar/grammar.hpp"
#include "common/toml_file/units.hpp"

namespace uroce::cli {
namespace {

constexpr int ping_failure_status = 2;  // as ping, to stand apart from "no answer"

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

}  // namespace

void define_stat(CLI::App& app, Request& request) {
    StatOptions& options = request.stat;
    auto& command =
        add_command(app, "stat", "Print counters of links, priorities and QPs", request, [&] {
            options.omit_clients = options.watch || options.prometheus;
            return stat(options);
        });
    command.add_option("NAME", options.name, "The link's name; by default, every link")
        ->type_name("");
    command.add_flag("--priorities", options.priorities, "Show each priority");
    command.add_flag("--qps", options.qps, "Show each QP");
    add_number(command, "--qp", options.filter.number, 0, abi::max_qpn_or_psn,
               "Show all about this QP")
        ->default_str("");
    add_number(command, "--pid", options.filter.pid, 1, INT32_MAX, "Show this process's QPs")
        ->default_str("");
    auto* json = command.add_flag("--json", options.json, "Print JSON");
    auto* watch = command.add_flag("-w,--watch", options.watch, "Print rates at each interval");
    add_number(command, "-i,--interval", options.interval_seconds, 0.01, 86400,
               "Seconds in an interval")
        ->needs(watch);
    add_number(command, "-c,--count", options.count, 0, 1e9, "Intervals; 0 means until Ctrl-C")
        ->needs(watch);
    command.add_flag("--prometheus", options.prometheus, "Print Prometheus's text format")
        ->excludes(json)
        ->excludes(watch);
}

void define_fault(CLI::App& app, Request& request) {
    abi::SetFaults& faults = request.faults;
    auto& command =
        add_command(app, "fault", "Damage the frames that a RoCE link receives", request, [&] {
            const CLI::App& given = *app.get_subcommand("fault");
            if (given.parse_order().size() == 1) return show_faults(request.link_name);
            if (given.count("--psn") != 0 && given.count("--times") == 0) faults.times = 1;
            return set_faults(request.link_name, faults);
        });
    add_link_name(command, request.link_name);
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
    auto& command = add_command(app, "capture", "Write a RoCE link's frames as pcapng", request,
                                [&] { return capture(request.link_name, options); });
    add_link_name(command, request.link_name);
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
    command
        .add_option("ADDRESS", options.address,
                    "Its IPv4 or IPv6 address, and %IFACE if that is needed")
        ->required();
    add_number(command, "-c,--count", options.count, 0, 1e9, "Probes; 0 means until Ctrl-C");
    add_number(command, "-i,--interval", options.interval_seconds, 0.001, 3600,
               "Seconds from one probe to the next");
    add_number(command, "-W,--timeout", options.timeout_seconds, 0.001, 3600,
               "Seconds to wait for each answer");
    add_number(command, "-s,--size", options.size, 256, 4096,
               "Bytes of payload in each probe; only uroce answers these")
        ->default_str("");
    command.add_option("-I,--link", options.view.links, "Send from this link")
        ->type_name("NAME")
        ->allow_extra_args(false);
    command.add_flag("-q,--quiet", options.quiet, "Print only the statistics");
    command.footer("The status is 0 if any probe was answered, 1 if none was, and 2 on an error.");
}

void define_doctor(CLI::App& app, Request& request) {
    DoctorOptions& options = request.doctor;
    auto& command =
        add_command(app, "doctor", "Check this machine, or why a command does not use RDMA",
                    request, [&] { return doctor(options); });
    command.add_option("--netdev", options.netdev, "Ask whether a link can use this interface")
        ->type_name("IFACE");
    command.add_option("--pci", options.pci, "Ask whether a link can use this NIC")
        ->type_name("BDF");
    command.add_option("--root", options.root, "Read /proc, /sys and /dev below this folder")
        ->type_name("DIR");
    add_view_options(command, options.view);
    command.add_option("COMMAND", "A program to run and watch, after --")->expected(1, -1);
    command.parse_complete_callback([&command, &options] {
        const bool runs = !options.command.empty();
        for (const char* flag : runs ? std::array{"--netdev", "--pci", "--root"}
                                     : std::array{"--link", "--lid", "--no-preload"}) {
            if (command.count(flag) != 0)
                throw CLI::ValidationError(flag, runs ? "it excludes COMMAND" : "it needs COMMAND");
        }
        if (options.view.transport == abi::TransportKind::iwarp && !options.pci.empty())
            throw CLI::ValidationError("--pci", "it means nothing with --transport iwarp");
    });
    command.footer("Without a COMMAND, the doctor changes nothing.");
}

}  // namespace uroce::cli
