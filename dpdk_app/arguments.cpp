#include "dpdk_app/arguments.hpp"

#include <getopt.h>

#include <array>
#include <charconv>

#include "dpdk_app/system/errors.hpp"

namespace uroce {

const char* const usage =
    "uroced is the process behind one uroce link. `uroce link add` starts it.\n\n"
    "usage: uroced --name NAME [--cable PATH | --netdev IFACE | --pci BDF | --vdev SPEC]\n"
    "              [--driver NAME] [--devargs TEXT] [--rx-ring N] [--tx-ring N]\n"
    "              [--address CIDR]... [--gateway ADDRESS]... [--vlan ID] [--mtu BYTES]\n"
    "              [--cores LIST] [--lid] [--leave-when-unused] [--ready-fd FD] [--check]\n";

Arguments read_arguments(int argc, char** argv) {
    constexpr std::array<option, 21> flags{{{"name", required_argument, nullptr, 'n'},
                                            {"cable", required_argument, nullptr, 'c'},
                                            {"vdev", required_argument, nullptr, 'd'},
                                            {"netdev", required_argument, nullptr, 'N'},
                                            {"pci", required_argument, nullptr, 'p'},
                                            {"driver", required_argument, nullptr, 'D'},
                                            {"devargs", required_argument, nullptr, 'A'},
                                            {"rx-ring", required_argument, nullptr, 'R'},
                                            {"tx-ring", required_argument, nullptr, 'T'},
                                            {"vlan", required_argument, nullptr, 'V'},
                                            {"gateway", required_argument, nullptr, 'g'},
                                            {"address", required_argument, nullptr, 'a'},
                                            {"mtu", required_argument, nullptr, 'm'},
                                            {"cores", required_argument, nullptr, 'C'},
                                            {"lid", no_argument, nullptr, 'l'},
                                            {"leave-when-unused", no_argument, nullptr, 'u'},
                                            {"ready-fd", required_argument, nullptr, 'r'},
                                            {"check", no_argument, nullptr, 'k'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {"version", no_argument, nullptr, 'v'},
                                            {}}};
    Arguments arguments;
    for (int flag = 0; (flag = ::getopt_long(argc, argv, "", flags.data(), nullptr)) != -1;) {
        switch (flag) {
            // clang-format off
            case 'n': arguments.name = optarg; break;
            case 'c': arguments.cable = optarg; break;
            case 'd': arguments.vdev = optarg; break;
            case 'N': arguments.netdev = optarg; break;
            case 'p': arguments.pci = optarg; break;
            case 'D': arguments.driver = optarg; break;
            case 'A': arguments.devargs = optarg; break;
            case 'R': arguments.rx_ring = optarg; break;
            case 'T': arguments.tx_ring = optarg; break;
            case 'V': arguments.vlan = optarg; break;
            case 'g': arguments.gateways.emplace_back(optarg); break;
            case 'a': arguments.addresses.emplace_back(optarg); break;
            case 'm': arguments.mtu = optarg; break;
            case 'C': arguments.cores = optarg; break;
            case 'l': arguments.lid = true; break;
            case 'u': arguments.leave_when_unused = true; break;
            case 'r': arguments.ready_fd = static_cast<int>(whole_number(optarg).value_or(-1)); break;
            case 'k': arguments.check = true; break;
            case 'h': arguments.help = true; break;
            case 'v': arguments.version = true; break;
            default: refuse("see `uroced --help`");
                // clang-format on
        }
    }
    if (optind != argc) refuse(std::string("unexpected argument ") + argv[optind]);
    return arguments;
}

void refuse(const std::string& explanation) {
    throw Error(EINVAL, explanation);
}

std::optional<unsigned> whole_number(std::string_view text) {
    unsigned value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

}  // namespace uroce
