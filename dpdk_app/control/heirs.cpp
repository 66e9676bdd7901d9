#include "dpdk_app/control/heirs.hpp"

#include <poll.h>

#include <fstream>
#include <set>

#include "common/os/files.hpp"

namespace uroce {
namespace {

// A process may fork and exit between our listing it and our reading of it, which hides its child
// until the next listing. Only processes that come and go without pause need more than two.
constexpr int most_listings = 8;

bool wears(pid_t process, const abi::HeirMark& mark) {
    constexpr std::string_view label = "Max file locks";
    std::ifstream limits("/proc/" + std::to_string(process) + "/limits");
    for (std::string line; std::getline(limits, line);) {
        if (line.starts_with(label))
            return mark.is_in(std::strtoull(&line[label.size()], nullptr, 10));
    }
    return false;
}

// A zombie keeps its limits.
bool has_ended(const UniqueFd& process) {
    pollfd watched{process.get(), POLLIN, 0};
    return ::poll(&watched, 1, 0) != 0;
}

}  // namespace

UniqueFd find_heir(const abi::HeirMark& mark) {
    std::set<pid_t> seen;
    for (int listing = 0; listing < most_listings; ++listing) {
        const std::size_t seen_before = seen.size();
        for (const std::string& name : names_in("/proc")) {
            const auto process = static_cast<pid_t>(whole_number(name).value_or(0));
            if (process == 0 || !seen.insert(process).second || !wears(process, mark)) continue;
            UniqueFd pidfd = open_pidfd(process);
            if (pidfd && !has_ended(pidfd)) return pidfd;
        }
        if (seen.size() == seen_before) break;
    }
    return {};
}

}  // namespace uroce
