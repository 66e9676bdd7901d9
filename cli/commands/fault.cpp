#include <fmt/core.h>

#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/link/connection.hpp"

namespace uroce::cli {
namespace {

std::string in_largest_unit(std::uint64_t nanoseconds) {
    for (const char* unit : {"ns", "us", "ms"}) {
        if (nanoseconds % 1000 != 0) return std::to_string(nanoseconds) + unit;
        nanoseconds /= 1000;
    }
    return std::to_string(nanoseconds) + "s";
}

// The flags that would set them again.
std::string as_flags(const abi::SetFaults& faults) {
    std::string flags;
    for (const FaultKind& kind : fault_kinds) {
        if (faults.*kind.fraction > 0)
            flags += fmt::format(" {} {}", kind.flag, faults.*kind.fraction);
    }
    if (faults.delay > 0) flags += " --delay-time " + in_largest_unit(faults.delay_ns);
    if (faults.qpn != abi::SetFaults::any) flags += fmt::format(" --qp {:#08x}", faults.qpn);
    const bool has_psn = faults.psn != abi::SetFaults::any;
    if (has_psn) flags += fmt::format(" --psn {:#08x}", faults.psn);
    if (has_psn || faults.times != 0) flags += fmt::format(" --times {}", faults.times);
    if (faults.seed != 0) flags += fmt::format(" --seed {}", faults.seed);
    return flags;
}

}  // namespace

int set_faults(const std::string& name, const abi::SetFaults& faults) {
    if (!LinkConnection::open(name).ask(faults)) throw unknown_link(name);
    return 0;
}

int show_faults(const std::string& name) {
    const auto answer = LinkConnection::open(name).ask(abi::QueryFaults{});
    if (!answer) throw unknown_link(name);
    if (answer->reply.faults.is_on()) {
        std::cout << "Faults on link " << name << ':' << as_flags(answer->reply.faults)
                  << "\nFrames damaged since they were set: " << answer->reply.damaged_frames
                  << '\n';
    } else {
        std::cout << "Link " << name << " has no faults\n";
    }
    return 0;
}

}  // namespace uroce::cli
