// uroce-switch: the process behind `uroce switch`.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>

#include "common/os/clock.hpp"
#include "common/os/program_start.hpp"
#include "common/os/shared_memory.hpp"
#include "common/os/signals.hpp"
#include "host_abi/runtime_dir.hpp"
#include "ports/cable/cable_layout.hpp"
#include "ports/dpdk/pci.hpp"
#include "ports/dpdk/shared_eal.hpp"
#include "switch_app/report.hpp"

namespace uroce::switch_app {
namespace {

constexpr int usage_status = 2;

bool print(const std::string& text) {
    return std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
}

std::unique_ptr<Eal> start_dpdk(std::vector<Attachment>& attachments) {
    std::vector<PortSpec> devices;
    for (auto& [device, patient, origin] : attachments) {
        try {
            if (device.kind == PortKind::cable)
                insist_on_shared_memory(sizeof(cable::Layout), "a cable");
            if (device.kind == PortKind::pci) device.argument = check_pci_device(device.argument);
        } catch (const Error& error) {
            throw Error(error.number(), origin + error.what());
        }
        devices.push_back(device);
    }
    return start_shared_eal(devices, abi::prepare_runtime_dir);
}

// Returns false if the last report could not be written.
bool run(SwitchOptions options) {
    UniqueFd signals = catch_signals({SIGTERM, SIGINT, SIGHUP, SIGUSR1});
    const std::unique_ptr<Eal> eal = start_dpdk(options.attachments);
    EventLoop loop;
    RealTimeSwitch running(options, loop);
    const auto report = [&] {
        return print(options.json ? counters_as_json(running) : counters_as_table(running));
    };

    const int signals_fd = signals.get();
    const Watch watch(loop, std::move(signals), [&] {
        signalfd_siginfo signal{};
        if (::read(signals_fd, &signal, sizeof signal) <= 0) return;
        if (signal.ssi_signo != SIGUSR1) return loop.stop();
        report();
    });
    Alarm end(loop, [&] { loop.stop(); });
    if (options.duration != never) end.set(monotonic_now() + options.duration);

    std::fprintf(stderr, "%sthe switch is ready\n", describe_ports(options).c_str());
    loop.run();
    return report();
}

}  // namespace
}  // namespace uroce::switch_app

int main(int argc, char** argv) {
    using namespace uroce::switch_app;
    uroce::prepare_program();
    try {
        spdlog::set_default_logger(spdlog::stderr_logger_mt("switch"));
        const SwitchOptions options = read_options(argc, argv);
        const bool written = options.help    ? print(usage_text)
                             : options.check ? print(describe_ports(options))
                                             : run(options);
        if (!written) uroce::throw_errno("write the output");
        return EXIT_SUCCESS;
    } catch (const uroce::UsageError& mistake) {
        std::fprintf(stderr, "uroce: %s; see `uroce switch --help`\n", mistake.what());
        return usage_status;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "uroce: %s\n", uroce::cause_of(failure).c_str());
        return EXIT_FAILURE;
    }
}
