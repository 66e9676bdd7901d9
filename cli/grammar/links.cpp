// Starting links, and running programs on them.
#include "cli/grammar/grammar.hpp"

namespace uroce::cli {
namespace {

void add_view_options(CLI::App& command, ViewOptions& view) {
    auto* links = command.add_option("--link", view.links, "Show only this link (repeatable)");
    links->type_name("NAME")->allow_extra_args(false);
    command.add_flag("--lid", view.lid, "Show a loopback link that has a LID and needs no GID")
        ->excludes(links);
    command.add_flag("--no-preload", view.no_preload, "Leave LD_PRELOAD alone, as ASan requires");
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

}  // namespace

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

void define_env(CLI::App& app, Request& request) {
    auto& command = add_command(app, "env", "Print the environment of `uroce run` for a shell",
                                request, [&] { return env(request.run.view); });
    add_view_options(command, request.run.view);
    command.footer("Use it as: eval \"$(uroce env)\"");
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

}  // namespace uroce::cli
