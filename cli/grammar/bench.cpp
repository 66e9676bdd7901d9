// `uroce bench`, `uroce bench compare` and `uroce qualify`.
#include "cli/grammar/grammar.hpp"

namespace uroce::cli {
namespace {

void add_meeting(CLI::App& command, bench::Options& options) {
    command.add_option("--device", options.device, "Any verbs device: a link, an HCA or rxe")
        ->type_name("NAME");
    auto* listen = command.add_option("--listen", options.listen,
                                      "Be the server of two machines, at this IPv4 address");
    auto* server = command.add_option("--server", options.server, "Be the client of this machine");
    listen->type_name("ADDRESS")->excludes(server);
    server->type_name("HOST");
    add_number(command, "--port", options.port, 1, 65535, "The TCP port where the two meet");
    command.add_option("--gid-index", options.gid_index, "By default, a RoCE v2 GID is found")
        ->check(between(0, 255))
        ->type_name("N");
}

void add_output(CLI::App& command, bench::Options& options) {
    command.add_option("--output", options.output, "Write STEM.json and STEM.html")
        ->type_name("STEM");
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
    const std::vector<std::string> kinds(bench::memory::kinds.begin(), bench::memory::kinds.end());
    as_list(command
                .add_option("--memory", options.memory,
                            "Where perftest's buffers come from; by default, malloc")
                ->check(CLI::IsMember(kinds)));
    add_number(command, "--repeats", options.repeats, 1, 1000, "Samples of each case");
    for (const bench::Knob& knob : bench::knobs) {
        unsigned& value = options.settings.*knob.member;
        auto* option = add_number(command, std::string("--") + knob.name, value, knob.least,
                                  knob.most, knob.help);
        if (value < knob.least) option->default_str("");
    }
}

}  // namespace

void define_bench(CLI::App& app, Request& request) {
    auto& command = add_command(app, "bench", "Measure verbs devices with perftest, beside TCP",
                                request, [&] { return bench::run(request.bench); });
    add_meeting(command, request.bench);
    command
        .add_option("--server-device", request.bench.server_device,
                    "The other end, on this machine; by default the same")
        ->type_name("NAME")
        ->needs("--device")
        ->excludes("--listen", "--server");
    add_transport_option(command, request.bench.transport, "With no device: that of its own links")
        ->excludes("--device", "--listen", "--server");
    add_bench_plan(command, request.bench);
    command.add_option("--label", request.bench.label, "The run's name in reports");
    add_output(command, request.bench);
    command.footer(
        "With no device, it measures two links of its own: on a cable, or for iwarp on loopback.");

    auto& compare = add_command(command, "compare", "Lay stored results side by side", request,
                                [&] { return bench::compare(request.compare); });
    compare.add_option("FILE", request.compare.files, "Results in JSON; ratios are to the first")
        ->required()
        ->expected(1, bench::CompareOptions::max_files);
    compare.add_option("--html", request.compare.html, "Write a report too")->type_name("FILE");
    compare.footer("");
}

void define_qualify(CLI::App& app, Request& request) {
    using qualify::Plan;
    auto& [meeting, plan] = request.qualify;
    auto& command =
        add_command(app, "qualify", "Check and measure RoCE between two machines, for a report",
                    request, [&] { return qualify::run(request.qualify); });
    add_meeting(command, meeting);
    command.get_option("--device")->required();
    command.parse_complete_callback([&ends = meeting] {
        if (ends.listen.empty() && ends.server.empty())
            throw CLI::RequiredError("--listen or --server");
    });
    command.add_option("--only", plan.steps, "The steps to take; by default, all")
        ->check(CLI::IsMember(qualify::step_names()))
        ->delimiter(',')
        ->type_name("LIST")
        ->excludes("--listen");
    add_number(command, "--repeats", plan.repeats, 1, Plan::most_repeats,
               "Samples of each case of the benchmark")
        ->excludes("--listen");
    add_number(command, "--timeout", plan.timeout_seconds, 1, Plan::longest_timeout_seconds,
               "Seconds after which a check or a sample has failed")
        ->excludes("--listen");
    add_output(command, meeting);
    command.footer("Run it with --listen on one machine, and then with --server on the other.");
}

}  // namespace uroce::cli
