// What the running links have met with.
#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "cli/link/report.hpp"

namespace uroce::cli {
namespace {

// A counter that should stay at zero.
struct Symptom {
    const char* counter;
    const char* what;
    const char* remedy;
};

constexpr std::array<Symptom, 3> iwarp_symptoms{{
    {"rx_crc_errors", "packets with a bad CRC, which TCP's checksum let through",
     "look for a faulty NIC or middlebox on the path, and keep --crc on"},
    {"cm_malformed", "peers that did not open with a usable MPA frame",
     "check that the peer is an iWARP device, and that no other service has that TCP port"},
    {"cm_timeouts", "connections that timed out as they opened or closed",
     "let the program's TCP port through the firewalls on the path"},
}};

// A link of another version cannot be asked, and that is for other commands to say.
std::optional<LinkReport> report_if_given(const LinkConnection& link) {
    try {
        return report_of(link, {.omit_clients = 1});
    } catch (const Failure&) {
        return std::nullopt;
    }
}

void check_roce_link(Examination& exam, LinkReport& link) {
    const std::uint64_t failures = link.counters["req_long_packets_lost"];
    if (failures == 0) return;
    exam.advise("mtu",
                fmt::format("link {} has lost only the long packets of {} QP{}, so an MTU in the "
                            "path may be too small",
                            link.name, failures, failures == 1 ? "" : "s"),
                "`uroce ping PEER` finds the path's MTU");
}

void check_iwarp_link(Examination& exam, LinkReport& link) {
    const std::string subject = fmt::format("link {} ({})", link.name, link.port_and_transport());
    if (link.state != "up") {
        exam.advise("links", subject + " is down", "bring its interface up");
    } else if (link.addresses.empty()) {
        exam.advise("links", subject + " has no address", "use `ip address add` on its interface");
    } else {
        exam.ok("links", subject + " is up, with CRC " + link.crc);
    }
    for (const auto& [counter, what, remedy] : iwarp_symptoms) {
        if (const std::uint64_t count = link.counters[counter])
            exam.advise("links", fmt::format("link {} counts {}: {}", link.name, what, count),
                        remedy);
    }
}

// Automatic links come and go, and say nothing of what the machine is for.
bool has_a_say(const LinkReport& link, const DoctorOptions& options) {
    if (options.view.transport || !options.pci.empty() || is_automatic_link(link.name))
        return false;
    return options.netdev.empty() || link.port == "netdev " + options.netdev;
}

}  // namespace

void check_links(Examination& exam) {
    const abi::RuntimeDir folder;
    // Asking would create a folder that is missing.
    if (folder.link_names().empty() || !folder.prepare().empty()) return;
    bool has_roce = false, has_iwarp = false;
    for (const LinkConnection& link : LinkConnection::all()) {
        if (!link.answers()) {
            exam.advise("links", "link " + link.name() + " does not answer",
                        fmt::format("continue process {}, or run `uroce link del {}`", link.pid(),
                                    link.name()));
        } else if (std::optional<LinkReport> report = report_if_given(link)) {
            (report->is_iwarp() ? check_iwarp_link : check_roce_link)(exam, *report);
            if (has_a_say(*report, exam.options))
                (report->is_iwarp() ? has_iwarp : has_roce) = true;
        }
    }
    if (has_iwarp && !has_roce) exam.for_iwarp = true;
}

}  // namespace uroce::cli
