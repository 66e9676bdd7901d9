// What every link depends on: its folder, limits, cores and memory.
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "cli/doctor/checks.hpp"
#include "cli/link/connection.hpp"

namespace uroce::cli {
namespace {

constexpr std::uint64_t comfortable_cores = 4;  // two programs and two links

// Of a list such as "0-3,8".
std::uint64_t count_cores(const std::string& list) {
    std::uint64_t count = 0;
    for (const std::string& range : split(list, ",")) {
        const std::size_t dash = range.find('-');
        count += 1 + whole_number(range.substr(dash + 1)).value_or(0) -
                 whole_number(range.substr(0, dash)).value_or(0);
    }
    return count;
}

// The tightest cgroup v2 quota above this process, in cores.
std::optional<double> cpu_quota(const Examination& exam) {
    std::optional<double> tightest;
    std::string folder = "/sys/fs/cgroup";
    // The line reads "0::/PATH", so the first piece is a colon, which stands for the root.
    for (const std::string& level : split(':' + field(exam.read("/proc/self/cgroup"), "0"), "/")) {
        if (!level.starts_with(':')) folder.append("/").append(level);
        const std::vector<std::string> words = split(exam.read(folder + "/cpu.max"));
        if (words.size() != 2 || !whole_number(words[0])) continue;
        const double cores = std::atof(words[0].c_str()) / std::atof(words[1].c_str());
        tightest = std::min(cores, tightest.value_or(cores));
    }
    return tightest;
}

bool can_read_own_memory_by_pid() {
    char source = 1;
    char target = 0;
    const iovec from{&source, 1};
    const iovec to{&target, 1};
    return ::process_vm_readv(::getpid(), &to, 1, &from, 1, 0) == 1;
}

}  // namespace

void check_mapped_path(Examination& exam) {
    const char* setting = std::getenv("UROCE_MEMORY");
    if (!UniqueFd(::memfd_create("uroce-doctor", MFD_CLOEXEC))) {
        exam.fault(true, "memory", "memfd_create is refused, and rings and mapping need it",
                   "allow memfd_create in the seccomp profile");
    } else if (setting != nullptr && std::string_view(setting) == "copy") {
        exam.advise("memory", "the mapped path, which is the fast one, is off: UROCE_MEMORY=copy",
                    "unset UROCE_MEMORY");
    } else {
        exam.ok("memory", "the mapped path is available; `uroce stat` shows which regions take it");
    }
}

void check_copied_path(Examination& exam) {
    const std::uint64_t scope = exam.number("/proc/sys/kernel/yama/ptrace_scope");
    const bool filtered = !can_read_own_memory_by_pid();
    if (!filtered && (scope < 2 || (scope == 2 && exam.has_capability(CAP_SYS_PTRACE)))) {
        return exam.ok("memory", "the copied path can use process_vm_readv");
    }
    const bool fallback = ::access("/proc/self/mem", R_OK | W_OK) == 0;
    exam.fault(!fallback, "memory",
               fmt::format("{} forbids process_vm_readv, {}",
                           filtered ? "a seccomp filter" : fmt::format("ptrace_scope {}", scope),
                           fallback ? "so copies go through /proc/PID/mem, which is slower"
                                    : "and /proc/self/mem is closed, so nothing can be copied"),
               filtered     ? "allow process_vm_readv and process_vm_writev in the seccomp profile"
               : scope == 2 ? "sudo sysctl kernel.yama.ptrace_scope=1"
                            : "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot");
}

void check_runtime_folder(Examination& exam) {
    const abi::RuntimeDir folder;
    const std::string& path = folder.path();
    const bool exists = ::access(path.c_str(), F_OK) == 0;
    const std::string parent =
        path.substr(0, path.rfind('/', path.find_last_not_of('/')) + 1) + '.';
    // prepare() would create a folder that is missing.
    const bool usable = (!exists || folder.prepare().empty()) &&
                        ::access((exists ? path : parent).c_str(), W_OK | X_OK) == 0;
    if (usable) {
        exam.ok("permissions",
                "the runtime folder " + path + (exists ? " is usable" : " can be created"));
    } else {
        exam.fault(true, "permissions", "you cannot use the runtime folder " + path,
                   fmt::format("set {} to a folder of your own", abi::runtime_dir_variable));
    }
}

void check_limits(Examination& exam) {
    if (const std::string limits = suspect_limits(); !limits.empty()) {
        exam.advise("limits", "a link started from here may fail, or refuse large queues" + limits,
                    "raise that limit in the shell that starts the link");
    }
}

void check_cores(Examination& exam) {
    const std::string list = field(exam.read("/proc/self/status"), "Cpus_allowed_list");
    const std::uint64_t count = count_cores(list);
    const std::string fact = fmt::format("this process may use {} ({})", count, list);
    if (count >= comfortable_cores) {
        exam.ok("cores", fact + "; --cores gives a link its own");
    } else {
        exam.advise("cores", fact + ", so links and programs will take turns",
                    "leave out --cores; for full speed, have a core for each link and program");
    }
    if (const auto quota = cpu_quota(exam); quota && *quota < static_cast<double>(count)) {
        exam.advise("cores",
                    fmt::format("a cgroup quota of {:.3g} cores will stall a polling link", *quota),
                    "limit the container with a cpuset (--cpuset-cpus), not a quota (--cpus)");
    }
    const std::string governor = exam.read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
    if (!governor.empty() && governor != "performance") {
        exam.advise("cores", "the frequency governor is " + governor + ", so latency will vary",
                    "sudo cpupower frequency-set -g performance");
    }
}

void check_hugepages(Examination& exam) {
    const std::string pools = "/sys/kernel/mm/hugepages/";
    const auto available = [&](const std::string& pool) {
        const std::uint64_t unused = exam.number(pools + pool + "/free_hugepages");
        return unused - std::min(unused, exam.number(pools + pool + "/resv_hugepages"));
    };
    const std::string small = "hugepages-2048kB";
    const std::uint64_t pages = available(small);
    const std::uint64_t large_pages = available("hugepages-1048576kB");
    const std::uint64_t total = exam.number(pools + small + "/nr_hugepages");
    const std::string fact =
        fmt::format("{} of {} pages of 2 MiB are free, and {} of 1 GiB", pages, total, large_pages);
    constexpr std::uint64_t pages_for_a_link = 128, pages_for_one_queue = 18;
    if (pages >= pages_for_a_link || large_pages != 0) return exam.ok("hugepages", fact);
    exam.fault(!exam.options.pci.empty() && pages < pages_for_one_queue, "hugepages",
               fact + "; --pci needs some, and other links do without",
               fmt::format("echo {} | sudo tee {}{}/nr_hugepages", total + pages_for_a_link - pages,
                           pools, small));
}

}  // namespace uroce::cli
