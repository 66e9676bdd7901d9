#include "link_settings/arguments.hpp"

#include <getopt.h>

#include <array>
#include <charconv>
#include <variant>

#include "common/os/errors.hpp"

namespace uroce {

namespace {

using Field =
    std::variant<std::string Arguments::*, std::optional<std::string> Arguments::*,
                 std::vector<std::string> Arguments::*, int Arguments::*, bool Arguments::*>;

struct Flag {
    const char* name;
    Field field;
};

constexpr auto flags = std::to_array<Flag>({
    {"name", &Arguments::name},
    {"cable", &Arguments::cable},
    {"vdev", &Arguments::vdev},
    {"netdev", &Arguments::netdev},
    {"pci", &Arguments::pci},
    {"driver", &Arguments::driver},
    {"devargs", &Arguments::devargs},
    {"rx-ring", &Arguments::rx_ring},
    {"tx-ring", &Arguments::tx_ring},
    {"vlan", &Arguments::vlan},
    {"gateway", &Arguments::gateways},
    {"address", &Arguments::addresses},
    {"mtu", &Arguments::mtu},
    {"cores", &Arguments::cores},
    {"speed", &Arguments::speed},
    {"pfc", &Arguments::pfc},
    {"trust", &Arguments::trust},
    {"dscp-priority", &Arguments::dscp_priorities},
    {"tos", &Arguments::tos},
    {"dcqcn", &Arguments::dcqcn},
    {"dcqcn-set", &Arguments::dcqcn_parameters},
    {"cnp-dscp", &Arguments::cnp_dscp},
    {"group", &Arguments::group},
    {"lid", &Arguments::lid},
    {"leave-when-unused", &Arguments::leave_when_unused},
    {"ready-fd", &Arguments::ready_fd},
    {"check", &Arguments::check},
    {"help", &Arguments::help},
    {"version", &Arguments::version},
});

void store(std::string& field, const char* text) {
    field = text;
}
void store(std::optional<std::string>& field, const char* text) {
    field = text;
}
void store(std::vector<std::string>& field, const char* text) {
    field.emplace_back(text);
}
void store(int& field, const char* text) {
    field = static_cast<int>(whole_number(text).value_or(-1));
}
void store(bool& field, const char* /*text*/) {
    field = true;
}

}  // namespace

const char* const usage =
    "The process behind one uroce link, which `uroce link add` starts\n"
    "Usage: uroced --name NAME [--leave-when-unused] [--ready-fd FD] [--check] [FLAG]...\n\n"
    "The other flags are those of `uroce link add`, apart from --config and --foreground.\n";

Arguments read_arguments(int argc, char** argv) {
    std::vector<option> options;
    for (const Flag& flag : flags) {
        const bool is_switch = std::holds_alternative<bool Arguments::*>(flag.field);
        options.push_back({flag.name, is_switch ? no_argument : required_argument, nullptr, 0});
    }
    options.emplace_back();

    Arguments arguments;
    for (int index = 0, result = 0;
         (result = ::getopt_long(argc, argv, "", options.data(), &index)) != -1;) {
        if (result != 0) refuse("see `uroced --help`");
        std::visit([&](auto field) { store(arguments.*field, optarg); }, flags[index].field);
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
