#include "dpdk_app/options.hpp"

#include <getopt.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <charconv>

#include "dpdk_app/system/eal.hpp"
#include "dpdk_app/system/errors.hpp"
#include "host_abi/runtime_dir.hpp"
#include "roce_engine/wire/address.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {

const char* const usage =
    "uroced is the process behind one uroce link. `uroce link add` starts it.\n\n"
    "usage: uroced --name NAME [--cable PATH | --vdev SPEC] [--address CIDR]... [--mtu BYTES]\n"
    "              [--cores LIST] [--lid] [--leave-when-unused] [--ready-fd FD]\n";

namespace {

constexpr std::uint32_t least_mtu = wire::min_path_mtu + wire::max_overhead_bytes, most_mtu = 9000;
constexpr std::uint32_t ethernet_mtu = 1500, full_path_mtu_ethernet_mtu = 4200;
static_assert(wire::path_mtu_for(full_path_mtu_ethernet_mtu) == wire::max_path_mtu);

[[noreturn]] void refuse(const std::string& explanation) {
    throw Error(EINVAL, explanation);
}

std::optional<unsigned> whole_number(std::string_view text) {
    unsigned value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

std::uint32_t check_mtu(const std::string& text) {
    const std::optional<unsigned> mtu = whole_number(text);
    if (!mtu || *mtu < least_mtu || *mtu > most_mtu) {
        refuse("--mtu " + text + " is not an Ethernet MTU; give " + std::to_string(least_mtu) +
               " to " + std::to_string(most_mtu) + " bytes");
    }
    return *mtu;
}

// A list such as "2,3" or "4-7".
std::vector<unsigned> check_cores(const std::string& text) {
    const std::vector<unsigned> allowed = allowed_cores();
    std::vector<unsigned> cores;
    for (std::size_t at = 0; at <= text.size();) {
        const std::string_view item = std::string_view(text).substr(at, text.find(',', at) - at);
        at += item.size() + 1;
        const std::size_t dash = item.find('-');
        const std::optional<unsigned> first = whole_number(item.substr(0, dash));
        const auto last =
            dash == std::string_view::npos ? first : whole_number(item.substr(dash + 1));
        if (!first || !last || *last < *first) {
            refuse("--cores " + text + " is not a list of cores; write it like 2, 2,3 or 4-7");
        }
        for (unsigned core = *first; core <= *last; ++core) {
            if (std::find(allowed.begin(), allowed.end(), core) == allowed.end()) {
                refuse("--cores " + text +
                       " names a core that this process may not use; its cores lie between " +
                       std::to_string(allowed.front()) + " and " + std::to_string(allowed.back()));
            }
            if (std::find(cores.begin(), cores.end(), core) != cores.end()) {
                refuse("--cores " + text + " names core " + std::to_string(core) + " twice");
            }
            cores.push_back(core);
        }
    }
    if (cores.size() > abi::max_cores) {
        refuse("--cores " + text + " names more than the " + std::to_string(abi::max_cores) +
               " cores that a link can use");
    }
    return cores;
}

void add_unless_present(std::vector<abi::LinkAddress>& addresses, const abi::LinkAddress& address) {
    const auto is_it = [&](const abi::LinkAddress& other) { return other.gid == address.gid; };
    if (std::none_of(addresses.begin(), addresses.end(), is_it)) addresses.push_back(address);
}

abi::LinkAddress check_address(const std::string& text) {
    const std::optional<abi::LinkAddress> address = parse_link_address(text);
    if (!address) {
        refuse("--address " + text +
               " is not an address; write it like 198.18.0.1/24 or fd00:198:18::1/64");
    }
    const std::array<std::byte, 4> any{};
    if (is_multicast(address->gid) || address->gid == Gid{} ||
        address->gid == ipv4_gid(any.data())) {
        refuse("--address " + text + " is not one host's address; give a unicast one");
    }
    return *address;
}

std::optional<Gid> gid_of(const sockaddr* address) {
    if (address != nullptr && address->sa_family == AF_INET) {
        const auto& ipv4 = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
        return ipv4_gid(reinterpret_cast<const std::byte*>(&ipv4));
    }
    if (address == nullptr || address->sa_family != AF_INET6) return std::nullopt;
    return std::to_array(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr);
}

// Programs name their own machine in many ways, and a loopback link answers to all of them.
void add_host_addresses(std::vector<abi::LinkAddress>& addresses) {
    add_unless_present(addresses, check_address("127.0.0.1/8"));
    add_unless_present(addresses, check_address("::1/128"));
    add_unless_present(addresses, check_address("127.0.1.1/8"));  // the host's name, on Debian
    ifaddrs* interfaces = nullptr;
    if (::getifaddrs(&interfaces) != 0) return;
    for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
        if (const auto gid = gid_of(entry->ifa_addr)) add_unless_present(addresses, {*gid, 128});
    }
    ::freeifaddrs(interfaces);
}

std::vector<abi::LinkAddress> gid_table(const Arguments& arguments, PortKind port) {
    if (arguments.addresses.size() > abi::max_addresses) {
        refuse("a link can have at most " + std::to_string(abi::max_addresses) + " addresses");
    }
    std::vector<abi::LinkAddress> addresses;
    for (const std::string& text : arguments.addresses)
        add_unless_present(addresses, check_address(text));
    if (port == PortKind::loopback) add_host_addresses(addresses);
    if (addresses.empty())
        refuse("a link on a cable or a device needs an address; add --address 198.18.0.1/24");
    if (addresses.size() > abi::max_addresses) addresses.resize(abi::max_addresses);
    std::stable_partition(addresses.begin(), addresses.end(),
                          [](const abi::LinkAddress& address) { return is_ipv4(address.gid); });
    return addresses;
}

}  // namespace

Arguments read_arguments(int argc, char** argv) {
    constexpr std::array<option, 12> flags{{{"name", required_argument, nullptr, 'n'},
                                            {"cable", required_argument, nullptr, 'c'},
                                            {"vdev", required_argument, nullptr, 'd'},
                                            {"address", required_argument, nullptr, 'a'},
                                            {"mtu", required_argument, nullptr, 'm'},
                                            {"cores", required_argument, nullptr, 'C'},
                                            {"lid", no_argument, nullptr, 'l'},
                                            {"leave-when-unused", no_argument, nullptr, 'u'},
                                            {"ready-fd", required_argument, nullptr, 'r'},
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
            case 'a': arguments.addresses.emplace_back(optarg); break;
            case 'm': arguments.mtu = optarg; break;
            case 'C': arguments.cores = optarg; break;
            case 'l': arguments.lid = true; break;
            case 'u': arguments.leave_when_unused = true; break;
            case 'r': arguments.ready_fd = static_cast<int>(whole_number(optarg).value_or(-1)); break;
            case 'h': arguments.help = true; break;
            case 'v': arguments.version = true; break;
            default: refuse("see `uroced --help`");
                // clang-format on
        }
    }
    if (optind != argc) refuse(std::string("unexpected argument ") + argv[optind]);
    return arguments;
}

Options check_arguments(const Arguments& arguments) {
    if (!abi::is_link_name(arguments.name)) {
        refuse(
            "a link's name has 1 to " + std::to_string(abi::max_link_name_length) +
            " letters, digits, dots, dashes or underscores, and begins with a letter or a digit");
    }
    if (arguments.cable && arguments.vdev)
        refuse("a link has one port; give --cable or --vdev, not both");

    Options options{.name = arguments.name,
                    .lid = arguments.lid,
                    .leave_when_unused = arguments.leave_when_unused};
    if (arguments.cable || arguments.vdev) {
        options.port = arguments.cable ? PortKind::cable : PortKind::vdev;
        options.port_argument = arguments.cable ? *arguments.cable : *arguments.vdev;
        if (options.port_argument.empty()) refuse("--cable needs a path, and --vdev a device");
        if (options.lid) refuse("--lid works only on a loopback link; leave out --cable or --vdev");
    }
    options.addresses = gid_table(arguments, options.port);
    options.mtu = options.port == PortKind::vdev ? ethernet_mtu : full_path_mtu_ethernet_mtu;
    if (arguments.mtu) options.mtu = check_mtu(*arguments.mtu);
    if (arguments.cores) options.cores = check_cores(*arguments.cores);
    return options;
}

}  // namespace uroce
