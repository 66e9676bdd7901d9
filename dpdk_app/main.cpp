// uroced: the process behind one link.
#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <cstdio>

#include "dpdk_app/control/server.hpp"
#include "dpdk_app/devices/dpdk_device.hpp"
#include "dpdk_app/system/service_manager.hpp"
#include "dpdk_app/system/signals.hpp"
#include "host_abi/runtime_dir.hpp"

namespace uroce {
namespace {

constexpr int exit_name_in_use = 3;

// Tells whoever started the link how the start went, once.
void tell_starter(UniqueFd& starter, const std::string& news) {
    if (starter) ::dprintf(starter.get(), "%s\n", news.c_str());
    starter.reset();
}

UniqueFd claim_name(const abi::RuntimeDir& folder, const std::string& name) {
    if (const std::string complaint = folder.prepare(); !complaint.empty())
        throw Error(EACCES, complaint);
    const std::string path = folder.lock_path(name);
    UniqueFd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!lock) throw_errno("open " + path);
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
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

void run_link(const Options& options, UniqueFd& starter) {
    const abi::RuntimeDir folder;
    const UniqueFd name_lock = claim_name(folder, options.name);
    raise_descriptor_limit();
    EventLoop loop;
    Watch signals(loop, catch_signals({SIGTERM, SIGINT, SIGHUP}), [&loop] { loop.stop(); });
    Eal eal(folder.path(), options.cores, DpdkDevice::needs_of_eal(options), options.name);
    Link link(options, eal, loop);
    Server server(link, loop, folder.socket_path(options.name));

    spdlog::info("link {} is ready, with the {} ICRC", options.name, wire::icrc_kernel().name);
    if (!starter) tell_service_manager_ready();  // a link in the background is not the service
    tell_starter(starter, "ready");
    loop.run();
    spdlog::info("link {} is stopping", options.name);
    signals.wait_for(0);
    server.shut_down();
}

}  // namespace
}  // namespace uroce

int main(int argc, char** argv) {
    using namespace uroce;
    UniqueFd starter;
    try {
        spdlog::set_default_logger(spdlog::stderr_logger_mt("uroced"));
        spdlog::cfg::load_env_levels();
        const Arguments arguments = read_arguments(argc, argv);
        starter.reset(arguments.ready_fd);
        if (arguments.help || arguments.version) {
            std::fputs(arguments.help ? usage : "uroced " UROCE_VERSION "\n", stdout);
        } else if (arguments.check) {
            check_arguments(arguments);
        } else {
            run_link(check_arguments(arguments), starter);
        }
        return EXIT_SUCCESS;
    } catch (const std::exception& failure) {
        if (!starter) std::fprintf(stderr, "uroced: %s\n", failure.what());
        tell_starter(starter, failure.what());
        const auto* error = dynamic_cast<const Error*>(&failure);
        return error != nullptr && error->number() == EADDRINUSE ? exit_name_in_use : EXIT_FAILURE;
    }
}
