// `uroce bench` and `uroce bench compare`.
#include "cli/grammar/grammar.hpp"

namespace uroce::cli {
namespace {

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

}  // namespace uroce::cli
