// uroced: the process behind one link.
#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <cstdio>

#include "common/icrc/icrc.hpp"
#include "common/os/program_start.hpp"
#include "common/os/service_manager.hpp"
#include "common/os/signals.hpp"
#include "dpdk_app/control/server.hpp"
#include "host_abi/runtime_dir.hpp"
#include "link_settings/command_line.hpp"
#include "ports/cable/cable_layout.hpp"
#include "ports/dpdk/pci.hpp"
#include "ports/dpdk/probing.hpp"

namespace uroce {
namespace {

constexpr int exit_name_in_use = 3;

// Tells whoever started the link how the start went, once.
void tell_starter(UniqueFd& starter, const std::string& news) {
    if (starter) ::dprintf(starter.get(), "%s\n", news.c_str());
    starter.reset();
}

UniqueFd claim_name(const abi::RuntimeDir& folder, const std::string& name) {
    abi::prepare_runtime_dir();
    const std::string path = folder.lock_path(name);
    UniqueFd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!lock) throw_errno("open " + path);
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
        const struct flock whole_file { .l_type = F_WRLCK };
        ::fcntl(lock.get(), F_SETLK, &whole_file);
        return lock;
    }
    if (errno != EWOULDBLOCK) throw_errno("lock " + path);
    throw Error(EADDRINUSE,
                "the name " + name +
                    " is in use by a running link; choose another, or run `uroce link del " + name +
                    "` first");
}

// Each client and each completion channel costs descriptors.
void raise_descriptor_limit() {
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Otherwise the link would start, and then fail every program or never come up.
void check_limits(const LinkSettings& settings) {
    if (settings.port.kind == PortKind::cable)
        blaming("cable", [] { insist_on_shared_memory(sizeof(cable::Layout), "a cable"); });
    insist_on_shared_memory(huge_page_bytes, "a link");
    if (const rlim_t seconds = soft_limit(RLIMIT_CPU); seconds != RLIM_INFINITY)
        spdlog::warn("`ulimit -t` will end this link after {} s on the processor", seconds);
}

void stop_for_signal(EventLoop& loop, int signal_fd) {
    signalfd_siginfo signal{};
    if (::read(signal_fd, &signal, sizeof signal) > 0)
        spdlog::info("received SIG{}", ::sigabbrev_np(static_cast<int>(signal.ssi_signo)));
    loop.stop();
}

void run_link(const LinkSettings& settings, UniqueFd& starter) {
    const abi::RuntimeDir folder;
    const UniqueFd name_lock = claim_name(folder, settings.name);
    raise_descriptor_limit();
    check_limits(settings);
    EventLoop loop;
    Watch signals(loop, catch_signals({SIGTERM, SIGINT, SIGHUP, SIGXCPU}),
                  [&] { stop_for_signal(loop, signals.fd()); });
    Eal eal(folder.path(), settings.cores, needs_of_eal(settings.port), settings.name);
    const std::unique_ptr<Link> link = open_link(settings, eal, loop);
    Server server(*link, loop, folder.socket_path(settings.name));

    spdlog::info("link {} is ready, with {}", settings.name,
                 settings.transport == abi::TransportKind::iwarp
                     ? "iWARP"
                     : fmt::format("the {} ICRC", wire::icrc_kernel().name));
    if (!starter) tell_service_manager_ready();  // a link in the background is not the service
    tell_starter(starter, "ready");
    loop.run();
    spdlog::info("link {} is stopping", settings.name);
    signals.wait_for(0);
    server.shut_down();
}

}  // namespace
}  // namespace uroce

int main(int argc, char** argv) {
    using namespace uroce;
    prepare_program();
    UniqueFd starter;
    UrocedArguments arguments;
    bool has_log = false;
    try {
        spdlog::set_default_logger(spdlog::stderr_logger_mt("uroced"));
        spdlog::cfg::load_env_levels();
        arguments = read_uroced_arguments(argc, argv, UROCE_VERSION);
        starter.reset(arguments.ready_fd);
        if (!arguments.answer.empty()) {
            std::fputs(arguments.answer.c_str(), stdout);
            return EXIT_SUCCESS;
        }
        LinkSettings settings = check_request(arguments.request);
        if (PortSpec& port = settings.port; port.kind == PortKind::pci)
            port.argument = blaming("pci", [&] { return check_pci_device(port.argument); });
        has_log = true;
        if (!arguments.only_check) run_link(settings, starter);
        return EXIT_SUCCESS;
    } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        const bool name_in_use = error != nullptr && error->number() == EADDRINUSE;
        const std::string place = arguments.request.place_of(failure);
        const std::string cause = place + cause_of(failure);
        // The user gave the file to `uroce`, so all of its mistakes are reported under that name.
        const char* speaker = place.empty() ? "uroced" : "uroce";
        // If the name is in use, the log belongs to the link that has it.
        if (!starter || (has_log && !name_in_use))
            std::fprintf(stderr, "%s: %s\n", speaker, cause.c_str());
        tell_starter(starter, cause);
        return name_in_use ? exit_name_in_use : EXIT_FAILURE;
    }
}
