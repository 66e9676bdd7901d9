#include "cli/qualify/survey.hpp"

#include <fmt/format.h>

#include <iostream>

#include "cli/link/report.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"
#include "common/os/process_limits.hpp"

namespace uroce::cli::qualify {
namespace {

LinkReport report_of_link(const bench::Attachment& end) {
    std::optional<LinkReport> report =
        report_of(LinkConnection::open(end.device), {.omit_clients = 1});
    if (!report) throw unknown_link(end.device);
    return *report;
}

std::string device_folder(const bench::Attachment& end) {
    return "/sys/class/infiniband/" + end.device;
}

std::string port_folder(const bench::Attachment& end) {
    return device_folder(end) + "/ports/" + end.device_port;
}

Facts link_facts(const bench::Attachment& end) {
    const LinkReport link = report_of_link(end);
    return {{"link port", link.port},
            {"link addresses", comma_separated(link.addresses)},
            {"link recovery", link.recovery},
            {"link notes", fmt::to_string(fmt::join(link.notes, " "))},
            {"ethernet mtu", std::to_string(link.mtu)}};
}

Facts kernel_device_facts(const bench::Attachment& end) {
    const std::string device = device_folder(end);
    const std::string interface =
        system_file(port_folder(end) + "/gid_attrs/ndevs/" + end.gid_index);
    return {{"device board", system_file(device + "/board_id")},
            {"device description", system_file(device + "/node_desc")},
            {"device driver", symlink_target_name(device + "/device/driver")},
            {"device driver version", system_file(device + "/device/driver/module/version")},
            {"device interface", interface},
            {"lockable memory", soft_limit(RLIMIT_MEMLOCK) == RLIM_INFINITY
                                    ? "unlimited"
                                    : fmt::format("{} KiB", soft_limit(RLIMIT_MEMLOCK) >> 10)},
            {"device rate", system_file(port_folder(end) + "/rate")},
            {"ethernet mtu", system_file("/sys/class/net/" + interface + "/mtu")}};
}

}  // namespace

void add_device_facts(bench::LocalHost& host) {
    const bench::Attachment& end = host.attachment();
    for (const auto& [name, value] :
         host.link_id.empty() ? kernel_device_facts(end) : link_facts(end)) {
        host.facts[name] = value;
    }
}

Facts counters_of(const bench::LocalHost& host) try {
    Facts counters;
    if (!host.link_id.empty()) {
        for (const auto& [name, value] : report_of_link(host.attachment()).counters) {
            counters[name] = std::to_string(value);
        }
        return counters;
    }
    for (const char* kind : {"/counters/", "/hw_counters/"}) {
        const std::string folder = port_folder(host.attachment()) + kind;
        for (const std::string& name : names_in(folder))
            counters[name] = system_file(folder + name);
    }
    counters.erase("lifespan");  // a setting that lies among them
    return counters;
} catch (const Failure& failure) {
    std::cerr << "uroce: " << failure.what() << '\n';
    return {};
}

std::string doctors_findings() {
    using namespace std::chrono_literals;
    bench::Child doctor({{installed_path("uroce"), "doctor"}}, bench::Child::Output::stored);
    doctor.wait(Clock::now() + 30s);
    constexpr std::size_t most_bytes = 32 << 10;  // so that it fits in a message
    return doctor.output().substr(0, most_bytes);
}

}  // namespace uroce::cli::qualify
