// Starting links, and running programs on them.
#include "cli/grammar/grammar.hpp"
#include "link_settings/command_line.hpp"

namespace uroce::cli {
namespace {

void define_link_add(CLI::App& parent, Request& request) {
    LinkAddOptions& options = request.link_add;
    auto& command = add_command(parent, "add", "Start a link, on loopback unless given a port",
                                request, [&] { return link_add(options); });
    add_link_name(command, options.request.name);
    add_setting_flags(command, options.request);
    auto* foreground = command.add_flag_callback(
        "--foreground", [&] { options.foreground = true; }, "Become the link, and log to stderr");
    command
        .add_flag_callback(
            "--background", [&] { options.foreground = false; },
            "Override a file's `foreground = true`")
        ->excludes(foreground);
    command.add_option("--config", options.configuration, "TOML keys, which flags override")
        ->type_name("FILE");
}

}  // namespace

CLI::Option* add_transport_option(CLI::App& command, std::optional<abi::TransportKind>& transport,
                                  const char* help) {
    using enum abi::TransportKind;
    const auto store = [&transport](const std::string& name) {
        transport = name == name_of(iwarp) ? iwarp : roce;
    };
    return command.add_option_function<std::string>("--transport", store, help)
        ->check(CLI::IsMember({name_of(roce), name_of(iwarp)}))
        ->type_name("NAME");
}

void add_view_options(CLI::App& command, ViewOptions& view) {
    auto* links = command.add_option("--link", view.links, "Show only this link (repeatable)");
    links->type_name("NAME")->allow_extra_args(false);
    add_transport_option(command, view.transport, "Only links of this transport");
    // Callbacks run in the order of their options, so the transport is known by now.
    const auto show_lid_link = [&view] {
        if (view.transport == abi::TransportKind::iwarp)
            throw CLI::ValidationError("--lid", "it means nothing with --transport iwarp");
        view.lid = true;
    };
    command
        .add_flag_callback("--lid", show_lid_link,
                           "Show a loopback link that has a LID and needs no GID")
        ->excludes(links);
    command.add_flag("--no-preload", view.no_preload, "Use LD_LIBRARY_PATH in place of LD_PRELOAD");
}

CLI::App& define_run(CLI::App& app, Request& request) {
    auto& command = add_command(app, "run", "Run a program with the links as its RDMA devices",
                                request, [&] { return run(request.run); });
    add_view_options(command, request.run.view);
    command.add_flag("--require-traffic", request.run.require_traffic,
                     "Fail if no RDMA packet moved");
    command.add_option("COMMAND", "The program and its arguments, after --")->expected(1, -1);
    command.footer(
        "With no link running, the loopback link uroce0 runs for as long as it is used.\n"
        "With --transport iwarp and no such link, uroce0-iwarp does.");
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
                              [&] { return link_del(request.link_name); }),
                  request.link_name);
}

}  // namespace uroce::cli
