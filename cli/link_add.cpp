#include <iostream>
#include <thread>

#include "cli/commands.hpp"
#include "cli/configuration.hpp"
#include "cli/link_report.hpp"

namespace uroce::cli {
namespace {

using namespace std::chrono_literals;

// A program that starts right after a cable's second end expects both ports to be up.
void let_cable_come_up(const std::string& path) {
    const auto deadline = std::chrono::steady_clock::now() + 5s;
    while (std::chrono::steady_clock::now() < deadline) {
        int ends = 0;
        int ends_up = 0;
        for (const LinkReport& link : all_reports()) {
            if (link.port != "cable " + path) continue;
            ++ends;
            if (link.state == "up") ++ends_up;
        }
        if (ends < 2 || ends_up >= 2) return;
        std::this_thread::sleep_for(10ms);
    }
}

void say_what_was_chosen(const std::string& name) {
    for (const LinkReport& link : all_reports()) {
        if (link.name != name) continue;
        std::cout << name << ": " << link.port << ", driver " << link.driver << ", MTU " << link.mtu
                  << ", path MTU " << link.path_mtu << '\n';
    }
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
    if (const Setting* cable = settings.find("cable")) let_cable_come_up(cable->value);
    if (settings.find("netdev") != nullptr || settings.find("pci") != nullptr) {
        say_what_was_chosen(settings.name);
    }
    return 0;
}

}  // namespace uroce::cli
