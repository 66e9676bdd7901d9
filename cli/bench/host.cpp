#include "cli/bench/host.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <ctime>

#include "cli/bench/listening.hpp"
#include "cli/link/report.hpp"
#include "cli/link/view.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"

namespace uroce::cli::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 30s;

std::string version_of(const Command& command) {
    if (!is_installed(command.words.front())) return "";
    Child child(command, Child::Output::live);
    // Not finish(), since perftest exits with a failure after printing its version.
    for (const auto deadline = Clock::now() + patience; child.read_more(deadline);) continue;
    const std::vector<std::string> lines = split(child.output(), "\r\n");
    if (lines.empty()) return "";
    return lines[0].substr(std::min(lines[0].find_first_of("0123456789"), lines[0].size()));
}

Facts machine_facts() {
    utsname system{};
    ::uname(&system);
    const std::string memory = system_file("/proc/meminfo");
    const std::vector<std::string> release =
        split(field(system_file("/etc/os-release"), "PRETTY_NAME", '='), "\"");
    return {
        {"host", system.nodename},
        {"kernel", system.release},
        {"system", release.empty() ? "" : release.front()},
        {"cpu", field(system_file("/proc/cpuinfo"), "model name")},
        {"cores", std::to_string(::sysconf(_SC_NPROCESSORS_ONLN))},
        {"allowed cores", field(system_file("/proc/self/status"), "Cpus_allowed_list")},
        {"governor", system_file("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")},
        {"load at start", split(system_file("/proc/loadavg") + " -").front()},
        {"memory", field(memory, "MemTotal")},
        {"hugepages", field(memory, "HugePages_Total")},
        {"uroce", UROCE_VERSION},
        {"perftest", version_of({{"ib_write_bw", "--version"}})},
        {"qperf", version_of({{"qperf", "--version"}})},
        {"ucx", version_of({{"ucx_info", "-v"}})},
    };
}

// Of the ports that `ibv_devinfo -v` lists, the text of the first that is active.
std::string active_port(const std::string& listing) {
    constexpr std::string_view heading = "\tport:";
    for (std::size_t at = listing.find(heading); at != std::string::npos;) {
        const std::size_t next = listing.find(heading, at + 1);
        std::string port = listing.substr(at, next - at);
        if (field(port, "state").starts_with("PORT_ACTIVE")) return port;
        at = next;
    }
    return {};
}

struct GidEntry {
    std::string index;
    std::string address;
};

// From lines like "GID[  3]:  ::ffff:198.18.0.1, RoCE v2". IPv4 is best, and link-local worst.
std::optional<GidEntry> choose_gid(const std::string& port, std::optional<unsigned> wanted) {
    const auto rank = [](const GidEntry& gid) {
        return gid.address.starts_with("::ffff:") ? 2 : gid.address.starts_with("fe80:") ? 0 : 1;
    };
    std::optional<GidEntry> best;
    for (const std::string& line : split(port, "\n")) {
        const std::vector<std::string> words = split(line, " \t\r[],");
        if (words.size() < 4 || words[0] != "GID") continue;
        const GidEntry gid{words[1], words[3]};
        if (wanted ? whole_number(gid.index) != *wanted : words.back() != "v2") continue;
        if (!best || rank(gid) > rank(*best)) best = gid;
    }
    return best;
}

}  // namespace

LocalHost::LocalHost(const std::string& device, std::optional<unsigned> gid_index)
    : attachment_{.device = device} {
    facts = machine_facts();
    boot_id = system_file("/proc/sys/kernel/random/boot_id");
    use_interface("lo");
    if (device.empty()) return;
    if (is_automatic_link(device) ||
        std::ranges::count(LinkConnection::running_names(), device) != 0) {
        attach_link();
    }
    examine_device(gid_index);
}

void LocalHost::use_interface(const std::string& name) {
    facts["tcp interface"] = attachment_.interface = name;
}

void LocalHost::attach_link() {
    const ViewOptions view{.links = {attachment_.device}, .session = Session::own};
    attachment_.variables = open_view(view, Hold::while_we_live).variables;
    const LinkConnection link = LinkConnection::open(attachment_.device);
    const std::optional<LinkReport> report = report_of(link);
    if (!report) throw unknown_link(link.name());
    uroced_ = link.pid();
    link_id = std::to_string(uroced_);
    const char* memory = std::getenv("UROCE_MEMORY");
    facts["link port"] = split(report->port + " -").front();
    facts["link driver"] = report->driver;
    facts["link cores"] =
        report->cores.empty() ? "shared" : fmt::to_string(fmt::join(report->cores, ","));
    facts["link memory"] = memory != nullptr ? memory : "map";
    if (!report->is_iwarp()) return;
    facts["link crc"] = report->crc;
    const auto is_ipv4 = [](const std::string& cidr) {
        return cidr.find(':') == std::string::npos;
    };
    const auto address = std::ranges::find_if(report->addresses, is_ipv4);
    if (address == report->addresses.end()) {
        throw Failure("link " + link.name() +
                      " has no IPv4 address, which perftest needs; give its interface one");
    }
    facts["link address"] = address->substr(0, address->find('/'));
}

void LocalHost::examine_device(std::optional<unsigned> gid_index) {
    const std::string& device = attachment_.device;
    require_program("ibv_devinfo", "ibverbs-utils");
    Child child({{"ibv_devinfo", "-v", "-d", device}, attachment_.variables}, Child::Output::live);
    try {
        child.finish(Clock::now() + patience);
    } catch (const Failure& failure) {
        throw Failure("cannot open device " + device + " (" + failure.what() +
                      "); `uroce link show` and `ibv_devices` list the devices");
    }
    const std::string port = active_port(child.output());
    if (port.empty()) throw Failure("device " + device + " has no active port; check its cable");
    attachment_.device_port = field(port, "port");

    facts["device"] = device;
    facts["device vendor"] = field(child.output(), "vendor_id");
    facts["device part"] = field(child.output(), "vendor_part_id");
    facts["device firmware"] = field(child.output(), "fw_ver");
    facts["link layer"] = field(port, "link_layer");
    attachment_.is_iwarp = field(child.output(), "transport").starts_with("iWARP");
    facts["transport"] = attachment_.is_iwarp ? name_of(abi::TransportKind::iwarp)
                                              : transport_on(facts["link layer"]);
    if (attachment_.is_iwarp) {
        if (!gid_index) return;
        throw Failure("--gid-index means nothing for " + device + ", which is an iWARP device");
    }
    facts["active mtu"] = split(field(port, "active_mtu") + " -").front();
    if (facts["link layer"] != "Ethernet" && !gid_index) return;

    const std::optional<GidEntry> gid = choose_gid(port, gid_index);
    if (!gid) {
        throw Failure("device " + device +
                      (gid_index ? " has no GID at that index; `ibv_devinfo -v` lists them"
                                 : " has no RoCE v2 GID; give its interface an IP address"));
    }
    facts["gid"] = gid->address;
    facts["gid index"] = attachment_.gid_index = gid->index;
}

unsigned LocalHost::start_server(const Job& job) {
    require_program(*job.test);
    if (job.test->tool == Tool::perftest && attachment_.device.empty()) {
        throw Failure("there is no verbs device to measure; name one with --device");
    }
    const unsigned port = free_tcp_port();
    auto server =
        std::make_unique<Child>(command_for(job, attachment_, port), Child::Output::stored);
    // An iWARP NIC listens by itself, and the kernel's tables need not show that.
    const bool may_listen_unseen =
        job.test->tool == Tool::perftest && attachment_.is_iwarp && link_id.empty();
    const Clock::time_point surely_listening = Clock::now() + 2s;
    await_server(*server, program_of(*job.test), [&] {
        return is_listening(port) || (may_listen_unseen && Clock::now() > surely_listening);
    });
    server_ = std::move(server);
    return port;
}

std::string LocalHost::stop_server() {
    const std::unique_ptr<Child> server = std::move(server_);
    return last_words(server ? server->output() : "");
}

// The whole machine's time, since rxe and TCP do much of their work in no process of ours.
CpuTime LocalHost::cpu_time() {
    CpuTime time;
    const std::string table = system_file("/proc/stat");
    const std::vector<std::string> ticks = split(table.substr(0, table.find('\n')));
    for (const std::size_t column : {1, 2, 3, 6, 7}) {  // user, nice, system, irq, softirq
        if (column < ticks.size()) time.machine += std::atof(ticks[column].c_str());
    }
    time.machine /= static_cast<double>(::sysconf(_SC_CLK_TCK));

    clockid_t clock{};
    timespec used{};
    if (uroced_ != 0 && ::clock_getcpuclockid(uroced_, &clock) == 0 &&
        ::clock_gettime(clock, &used) == 0) {
        time.uroced = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
    }
    return time;
}

Reached LocalHost::reached() {
    if (link_id.empty()) return {};
    std::optional<LinkReport> report =
        report_of(LinkConnection::open(attachment_.device), {.omit_clients = 1});
    if (!report) throw unknown_link(attachment_.device);
    return {report->counters["bytes_mapped"], report->counters["bytes_copied"]};
}

}  // namespace uroce::cli::bench
