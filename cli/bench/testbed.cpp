#include "cli/bench/testbed.hpp"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "cli/bench/remote.hpp"
#include "cli/commands/commands.hpp"
#include "cli/link/connection.hpp"
#include "cli/link/launcher.hpp"
#include "common/base/text.hpp"

namespace uroce::cli::bench {
namespace {

using namespace std::chrono_literals;

std::string fact(const Facts& facts, const std::string& name) {
    const auto found = facts.find(name);
    return found == facts.end() ? "" : found->second;
}

// Allows each exchange several time slices, which is what pollers need on a busy machine.
Clock::duration patience_for(const Job& job) {
    const double exchanges = job.test->latency ? job.settings.iterations : 0;
    return duration_of(60 + 4.0 * job.settings.seconds + exchanges * (0.03 + job.bytes / 1e8));
}

// On iWARP, perftest trades its parameters and its credits for SENDs through the devices, from
// private memory. That would make every case with shared memory look mixed.
std::uint64_t most_chatter_bytes(const Job& job, std::uint64_t payload_bytes) {
    return 4096 + std::uint64_t{1024} * job.qps + payload_bytes / 100;
}

}  // namespace

OwnLinks::OwnLinks() : folder_(std::filesystem::temp_directory_path() / "uroce-bench-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr) throw system_failure("cannot create " + folder_);
    ::setenv(abi::runtime_dir_variable, folder_.c_str(), 1);
}

// The links leave by themselves if we are killed.
void OwnLinks::start(abi::TransportKind transport) const {
    for (const auto& [name, address] :
         {std::pair{server_link, "198.18.0.1/24"}, std::pair{client_link, "198.18.0.2/24"}}) {
        LinkRequest request{.name = name, .leave_when_unused = true};
        if (transport == abi::TransportKind::iwarp) {
            request.values = {{"transport", name_of(transport)}};
        } else {
            request.values = {{"cable", absolute_path(folder_ + "/cable")}, {"address", address}};
        }
        start_link(request, Session::own);
        LinkConnection::open(name).hold_while_alive(::getpid());
    }
}

OwnLinks::~OwnLinks() {
    try {
        for (const std::string& name : LinkConnection::running_names()) link_del(name);
        std::filesystem::remove_all(folder_);
    } catch (const std::exception& failure) {
        std::cerr << "uroce: " << failure.what() << '\n';
    }
}

Testbed::Testbed(const Options& options, bool needs_devices) {
    std::string device = options.device;
    std::string server_device = options.server_device.empty() ? device : options.server_device;
    if (needs_devices && device.empty()) {
        if (!options.server.empty()) throw Failure("name this machine's device with --device");
        own_links_ = std::make_unique<OwnLinks>();
        own_links_->start(options.transport.value_or(abi::TransportKind::roce));
        device = OwnLinks::client_link;
        server_device = OwnLinks::server_link;
    }
    client_ = std::make_shared<LocalHost>(device, options.gid_index);
    if (options.server.empty()) {
        server_ = std::make_unique<LocalHost>(server_device, options.gid_index);
    } else {
        Conversation& server =
            own_conversation_.emplace(connect_to(options.server, options.port, "bench"));
        use_remote_server(server, greet(server));
    }
    if (!needs_devices) return;
    check_transports();
    check_gids();
    if (is_iwarp() && !remote_address_ && fact(server_facts(), "link address").empty()) {
        throw Failure("the address of the iWARP device " + server_device +
                      " is not known; give it to --listen, and in a second command to --server");
    }
}

Testbed::Testbed(std::shared_ptr<LocalHost> client, Conversation& server, const Facts& introduction,
                 Clock::duration patience)
    : client_(std::move(client)), patience_(patience) {
    use_remote_server(server, introduction);
    check_gids();
}

void Testbed::use_remote_server(Conversation& server, const Facts& introduction) {
    remote_address_ = server.peer_address();
    client_->use_interface(server.interface());
    server_ = std::make_unique<RemoteHost>(server, introduction);
}

// A server without a device says so itself, when it is asked to use one.
void Testbed::check_transports() const {
    const bool server_is_iwarp =
        fact(server_facts(), "transport") == name_of(abi::TransportKind::iwarp);
    if (is_iwarp() == server_is_iwarp || fact(server_facts(), "device").empty()) return;
    throw Failure(std::string("only the ") + (server_is_iwarp ? "server" : "client") +
                  "'s device is an iWARP device; choose two of one transport");
}

// Under iWARP, perftest's two ends meet through their devices, and not beside them.
std::string Testbed::address_for(const Job& job) const {
    if (remote_address_) return *remote_address_;
    const bool meets_on_device = is_iwarp() && job.test->tool == Tool::perftest;
    return meets_on_device ? fact(server_facts(), "link address") : "127.0.0.1";
}

void Testbed::check_gids() const {
    const std::string ours = fact(client_facts(), "gid");
    const std::string theirs = fact(server_facts(), "gid");
    if (ours.empty() || theirs.empty()) return;
    if (ours.starts_with("::ffff:") == theirs.starts_with("::ffff:")) return;
    throw Failure("this end's GID is " + ours + " and the other's is " + printable(theirs) +
                  "; choose two of one IP version with --gid-index");
}

unsigned Testbed::path_mtu() const {
    const auto mtu = [](const Facts& facts) {
        return whole_number(fact(facts, "active mtu")).value_or(4096);
    };
    return static_cast<unsigned>(std::min(mtu(client_facts()), mtu(server_facts())));
}

// The links' own time is left out, since one that has cores to itself polls even when idle.
double Testbed::cores_of_other_work() {
    const auto others_seconds = [&] {
        if (one_machine()) {
            const CpuTime both = cpu_time();
            return std::pair{both.machine - both.uroced, 0.};
        }
        const CpuTime ours = client_->cpu_time();
        const CpuTime theirs = server_->cpu_time();
        return std::pair{ours.machine - ours.uroced, theirs.machine - theirs.uroced};
    };
    constexpr auto moment = 200ms;  // the kernel counts in hundredths of a second
    const Clock::time_point start = Clock::now();
    const auto before = others_seconds();
    sleep_until(Clock::now() + moment);
    const auto after = others_seconds();
    return std::max({0., after.first - before.first, after.second - before.second}) /
           seconds_since(start);
}

Observation Testbed::take(const Job& job) {
    if (job.test->tool == Tool::ucx && !job.test->latency) return {run_ucx_bandwidth(job)};
    if (job.test->tool != Tool::perftest) return {run(job)};
    const Reached before = reached();
    Sample sample = run(job);
    const Reached after = reached();
    Reached bytes{after.mapped - before.mapped, after.copied - before.copied};
    if (is_iwarp() && bytes.mapped != 0 && bytes.copied <= most_chatter_bytes(job, bytes.mapped))
        bytes.copied = 0;
    return {std::move(sample), bytes};
}

// ucx_perftest counts messages, not seconds, so a short run first finds the rate.
Sample Testbed::run_ucx_bandwidth(Job job) {
    double& rate = ucx_rates_[job.bytes];
    if (rate == 0) {
        job.settings.iterations = std::clamp((256U << 20) / job.bytes, 5U, 20000U);
        rate = 1e6 * run(job).at(metric::rate);
    }
    job.settings.iterations =
        static_cast<unsigned>(std::clamp(rate * job.settings.seconds, 5., 1e7));
    return run(job);
}

Sample Testbed::run(const Job& job) {
    constexpr unsigned most_attempts = 4;
    for (unsigned attempt = 1;; ++attempt) {
        const unsigned port = server_->start_server(job);
        try {
            Sample sample = run_client(job, port);
            server_->stop_server();
            return sample;
        } catch (const Failure& failure) {
            const std::string said = server_->stop_server();
            if (attempt < most_attempts && tells_of_failed_calibration(failure.what())) continue;
            throw Failure(failure.what() + ("\nThe server's last output: " + said));
        }
    }
}

Sample Testbed::run_client(const Job& job, unsigned port) {
    const Clock::time_point deadline = Clock::now() + patience_.value_or(patience_for(job));
    Child client(command_for(job, client_->attachment(), port, address_for(job)),
                 Child::Output::live);
    const auto cores = cores_in_use(job, client, deadline);
    client.finish(deadline);
    Sample sample = read_sample(job, client_->attachment(), client.output());
    if (cores) {
        sample[metric::cpu_cores] = cores->machine;
        sample[metric::cpu_per_gigabit] = 1e3 * cores->machine / sample[metric::gbps];
        if (cores->uroced > 0) sample[metric::uroced_cores] = cores->uroced;
    }
    return sample;
}

// Only while traffic flows: before and after it, the programs spin to calibrate their clocks.
std::optional<CpuTime> Testbed::cores_in_use(const Job& job, Child& client,
                                             Clock::time_point deadline) {
    if (job.test->latency) return std::nullopt;
    const auto has_started = [&] {
        const std::string& output = client.output();
        return output.find('\n', output.find(starting_signal(*job.test))) != std::string::npos;
    };
    while (!has_started()) {
        if (!client.read_more(deadline)) return std::nullopt;
    }
    const CpuTime before = cpu_time();
    const Clock::time_point start = Clock::now();
    client.read_more(start + duration_of(0.9 * job.settings.seconds));
    const CpuTime after = cpu_time();
    const double seconds = seconds_since(start);
    constexpr double shortest_seconds = 0.1;  // the kernel counts in hundredths
    if (seconds < shortest_seconds) return std::nullopt;
    return CpuTime{(after.machine - before.machine) / seconds,
                   job.test->tool == Tool::perftest ? (after.uroced - before.uroced) / seconds : 0};
}

// Of both ends, with what they share counted once.
CpuTime Testbed::cpu_time() {
    CpuTime time = client_->cpu_time();
    const CpuTime theirs = server_->cpu_time();
    if (!one_machine()) time.machine += theirs.machine;
    if (!one_link()) time.uroced += theirs.uroced;
    return time;
}

Reached Testbed::reached() {
    Reached bytes = client_->reached();
    if (!one_link()) bytes += server_->reached();
    return bytes;
}

}  // namespace uroce::cli::bench
