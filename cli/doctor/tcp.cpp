// What an iWARP link needs of the kernel's TCP.
#include <fmt/core.h>
#include <linux/capability.h>

#include "cli/doctor/checks.hpp"

namespace uroce::cli {
namespace {

const std::string settings = "/proc/sys/net/ipv4/";

// A link ties each socket to its interface, which needed a privilege before Linux 5.7.
void check_binding(Examination& exam) {
    const std::string release = exam.read("/proc/sys/kernel/osrelease");
    const std::vector<std::string> parts = split(release, ".-");
    if (parts.size() < 2 || exam.has_capability(CAP_NET_RAW)) return;
    const std::array version{whole_number(parts[0]).value_or(0),
                             whole_number(parts[1]).value_or(0)};
    if (version >= std::array<std::uint64_t, 2>{5, 7}) return;
    exam.fault(true, "permissions",
               "Linux " + release + " does not let you tie a socket to an interface",
               "use Linux 5.7 or later, or start the link with sudo");
}

// The setting is three numbers, of which the last bounds a connection's bytes in flight.
void check_buffer(Examination& exam, const std::string& name) {
    constexpr std::uint64_t usual_bytes = 4 << 20;
    const std::vector<std::string> sizes = split(exam.read(settings + name));
    const auto most = sizes.size() == 3 ? whole_number(sizes[2]) : std::nullopt;
    if (!most) return;
    const std::string fact =
        fmt::format("{} lets a connection's buffer grow to {} KiB", name, *most >> 10);
    if (*most >= usual_bytes) return exam.ok("tcp", fact);
    exam.advise(
        "tcp", fact + ", which slows a QP on a fast or long path",
        fmt::format("sudo sysctl net.ipv4.{}='{} {} {}'", name, sizes[0], sizes[1], usual_bytes));
}

}  // namespace

void check_tcp(Examination& exam) {
    check_binding(exam);
    check_buffer(exam, "tcp_rmem");
    check_buffer(exam, "tcp_wmem");
    exam.ok("tcp",
            "a program's port is one of the kernel's TCP ports, which a firewall applies to");
}

}  // namespace uroce::cli
