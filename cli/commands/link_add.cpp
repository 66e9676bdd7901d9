#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/configuration.hpp"
#include "cli/link/report.hpp"

namespace uroce::cli {
namespace {

void say_what_was_chosen(const std::string& name) {
    const std::optional<LinkReport> link =
        report_of(LinkConnection::open(name), {.omit_clients = 1});
    if (!link) throw unknown_link(name);
    std::cout << name << ": " << link->port << ", driver " << link->driver << ", MTU " << link->mtu
              << ", path MTU " << link->path_mtu << '\n';
}

}  // namespace

int link_add(LinkSettings settings, const std::optional<std::string>& configuration) {
    check_link_name(settings.name);
    if (configuration) apply_configuration(*configuration, settings);
    for (Setting& setting : settings.values) {
        if (setting.flag == "cable") setting.value = absolute_path(setting.value);
    }
    bool started = false;
    try {
        if (settings.foreground.value_or(false)) {
            // Once we are uroced, nobody is left to say which line is wrong.
            if (configuration) check_settings(settings);
            become_link(settings);
        }
        started = start_link(settings);
    } catch (const Failure& failure) {
        throw Failure(with_origin(failure.what(), settings));
    }
    if (!started) {
        throw Failure("the name " + settings.name +
                      " is in use by a running link; choose another, " +
                      "or stop that link with `uroce link del " + settings.name + "`");
    }
    if (settings.find("netdev") != nullptr || settings.find("pci") != nullptr) {
        say_what_was_chosen(settings.name);
    }
    return 0;
}

}  // namespace uroce::cli
