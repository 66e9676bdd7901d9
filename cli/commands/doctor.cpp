#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/failure.hpp"

namespace uroce::cli {
namespace {

int examine_command(const DoctorOptions& options) {
    Examination exam{options};
    check_command(exam, options.command, open_view(options.view, Hold::while_we_live));
    std::cout << '\n';
    print_table(exam.findings);
    return exam.problems != 0 ? 1 : 0;
}

std::string all_clear(const Examination& exam, bool all_ports) {
    if (!exam.for_iwarp) {
        return all_ports ? "Nothing stops a link on loopback or a cable. To ask about a port, add "
                           "--netdev IFACE or --pci BDF."
                         : "Found nothing that stops a link on that port.";
    }
    const std::string verdict =
        all_ports
            ? "Nothing stops an iWARP link on loopback. To ask about a port, add --netdev IFACE."
            : "Found nothing that stops an iWARP link on that port.";
    return verdict + (exam.options.view.transport ? "" : " For RoCE, add --transport roce.");
}

}  // namespace

int doctor(const DoctorOptions& options) {
    if (!options.command.empty()) return examine_command(options);
    Examination exam{options};
    exam.for_iwarp = options.view.transport == abi::TransportKind::iwarp;
    if (exam.read("/proc/self/status").empty()) {
        throw Failure("cannot read " + options.root + "/proc/self/status; is /proc mounted there?");
    }
    check_runtime_folder(exam);
    check_links(exam);
    check_limits(exam);
    check_cores(exam);
    check_mapped_path(exam);
    check_copied_path(exam);
    exam.for_iwarp ? check_tcp(exam) : check_hugepages(exam);
    const bool all_ports = options.netdev.empty() && options.pci.empty();
    if (all_ports || !options.netdev.empty()) check_interfaces(exam);
    if (!exam.for_iwarp && (all_ports || !options.pci.empty())) check_pci(exam);

    print_table(exam.findings);
    if (exam.problems != 0) {
        std::cout << "\nProblems that will stop a link: " << exam.problems << '\n';
        return 1;
    }
    std::cout << '\n' << all_clear(exam, all_ports) << '\n';
    return 0;
}

}  // namespace uroce::cli
