#include <iostream>
#include <thread>

#include "cli/commands.hpp"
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

int link_add(LinkSettings settings, bool foreground) {
    check_link_name(settings.name);
    if (settings.cable) settings.cable = absolute_path(*settings.cable);
    if (foreground) become_link(settings);
    if (!start_link(settings)) {
        throw Failure("the name " + settings.name +
                      " is in use by a running link; choose another, " +
                      "or stop that link with `uroce link del " + settings.name + "`");
    }
    if (settings.cable) let_cable_come_up(*settings.cable);
    if (settings.netdev || settings.pci) say_what_was_chosen(settings.name);
    return 0;
}

}  // namespace uroce::cli
