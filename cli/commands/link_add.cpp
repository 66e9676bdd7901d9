#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/launcher.hpp"
#include "cli/link/report.hpp"
#include "link_settings/request.hpp"
#include "link_settings/table.hpp"

namespace uroce::cli {
namespace {

void say_what_was_chosen(const std::string& name, bool only_with_notes) {
    const std::optional<LinkReport> link =
        report_of(LinkConnection::open(name), {.omit_clients = 1});
    if (!link) throw unknown_link(name);
    if (only_with_notes && link->notes.empty()) return;
    std::cout << name << ": " << link->port_and_transport();
    if (link->is_iwarp()) {
        std::cout << ", CRC " << link->crc << '\n';
    } else {
        std::cout << ", driver " << link->driver << ", MTU " << link->mtu << ", path MTU "
                  << link->path_mtu << '\n';
    }
    for (const std::string& note : link->notes) std::cout << "  " << note << '\n';
}

}  // namespace

int link_add(LinkAddOptions options) {
    LinkRequest& request = options.request;
    check_link_name(request.name);
    const bool file_says_foreground =
        options.configuration && add_file_settings(*options.configuration, request);
    // A link in the background leaves the current folder.
    for (GivenValue& value : request.values) {
        const auto setting = std::ranges::find(setting_table(), value.key, &Setting::name);
        if (setting->kind == ValueKind::path) value.text = absolute_path(value.text);
    }
    if (options.foreground.value_or(file_says_foreground)) become_link(request);
    if (!start_link(request)) {
        throw Failure("the name " + request.name +
                      " is in use by a running link; choose another, " +
                      "or stop that link with `uroce link del " + request.name + "`");
    }
    const bool is_virtual = request.find("vdev") != nullptr;
    if (is_virtual || request.find("netdev") != nullptr || request.find("pci") != nullptr)
        say_what_was_chosen(request.name, is_virtual);
    return 0;
}

}  // namespace uroce::cli
