// The grammar of the command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/failure.hpp"

namespace uroce::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr int run_failure_status = 125;  // as env and timeout, to stand apart from COMMAND's own

// What the command line asked for.
struct Request {
    RunOptions run;
    LinkSettings link;
    bool foreground = false;
    bool json = false;
    std::function<int()> action;
};

CLI::App& add_command(CLI::App& parent, const char* name, const char* summary, Request& request,
                      const std::function<int()>& action) {
    return *parent.add_subcommand(name, summary)->callback([&request, action] {
        request.action = action;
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

void define_link_add(CLI::App& parent, Request& request) {
    auto& command =
        add_command(parent, "add", "Start a link, on loopback unless given a port", request,
                    [&] { return link_add(request.link, request.foreground); });
    LinkSettings& link = request.link;
    add_link_name(command, request);
    auto* cable = command.add_option("--cable", link.cable,
                                     "Port: a cable to the link that "
                                     "names the same PATH");
    cable->type_name("PATH");
    auto* netdev =
        command.add_option("--netdev", link.netdev, "Port: an interface, shared with the kernel");
    netdev->type_name("IFACE")->excludes(cable);
    auto* pci = command.add_option("--pci", link.pci, "Port: a NIC that DPDK owns");
    pci->type_name("BDF")->excludes(cable, netdev);
    command.add_option("--vdev", link.vdev, "Port: a DPDK virtual device")
        ->type_name("SPEC")
        ->excludes(cable, netdev, pci);
    command.add_option("--driver", link.driver, "For --netdev: auto, af_packet or af_xdp")
        ->type_name("NAME");
    command.add_option("--devargs", link.devargs, "For --pci: the DPDK driver's arguments")
        ->type_name("TEXT");
    command.add_option("--rx-ring", link.rx_ring, "Frames in the port's receive ring")
        ->type_name("N");
    command.add_option("--tx-ring", link.tx_ring, "Frames in the port's transmit ring")
        ->type_name("N");
    command.add_option("--gateway", link.gateways, "The router, once for each IP version")
        ->type_name("ADDRESS")
        ->allow_extra_args(false);
    command.add_option("--vlan", link.vlan, "Tag frames with this VLAN")->type_name("ID");
    command.add_option("--address", link.addresses, "An IPv4 or IPv6 address (repeatable)")
        ->type_name("CIDR")
        ->allow_extra_args(false);
    command.add_option("--mtu", link.mtu, "The Ethernet MTU")->type_name("BYTES");
    command.add_option("--cores", link.cores, "Pin the dataplane to this core, and poll")
        ->type_name("LIST");
    command.add_flag("--foreground", request.foreground, "Become the link, and log to stderr");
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

void define_env(CLI::App& app, Request& request) {
    auto& command = add_command(app, "env", "Print the environment of `uroce run` for a shell",
                                request, [&] { return env(request.run.view); });
    add_view_options(command, request.run.view);
    command.footer("Use it as: eval \"$(uroce env)\"");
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
    define_env(app, request);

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
        return runs ? run_failure_status : failure_status;
    }
}

}  // namespace
}  // namespace uroce::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the grammar above can throw here.
int main(int argc, char** argv) {
    return uroce::cli::dispatch({argv + 1, argv + argc});
}
